"""Predictions of a run of classification."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from etils import epath

from lljax.continual import FinishedRun
from lljax.continual.backbone import bert_backbone, t5_backbone
from lljax.continual.bodies import BertBody, T5Body
from lljax.data.tasks.images import reshaped
from lljax.data.tasks.task import as_inputs, kind_of
from lljax.errors import require
from lljax.models import load_t5
from lljax.models.pretrained_bert import load_bert
from lljax.streams.problem import likeliest
from lljax.training import MeshPartitioner
from lljax.training.ledger import read_ledger

_BATCH_SIZE = 32


class ClassifierRun:
    def __init__(self, folder: epath.Path, manifest: dict[str, Any], model: str):
        self._run, self._manifest = FinishedRun(folder), manifest
        self.stages, self.needs_task = self._run.stages, manifest["scenario"] == "task-incremental"
        trained = next(e.inputs for e in read_ledger(folder) if "input_shape" in e.inputs)
        self.shape: Any = tuple(trained["input_shape"])
        body = self._run.classifier.body
        self.reads = "images" if len(self.shape) == 3 else "vectors"
        self._encode: Callable[..., np.ndarray] = np.asarray
        if isinstance(body, BertBody | T5Body):
            backbone = (
                bert_backbone(load_bert(model), *self.shape)
                if isinstance(body, BertBody)
                else t5_backbone(load_t5(model, tokenizer=manifest.get("tokenizer")), *self.shape)
            )
            require(
                backbone.vocabulary == trained["vocabulary"],
                f"{model} has another tokenizer than the run had. Give the right one as --model.",
            )
            self.reads, self._encode = "text", backbone.encode
        elif self.reads == "images":
            self._encode = partial(reshaped, shape=self.shape)

    def predict(self, examples: Any, task: str | None) -> list[dict[str, Any]]:
        given, classifier = as_inputs(examples, "The input"), self._run.classifier
        require(kind_of(given) == self.reads, f"This run reads {self.reads}, not {kind_of(given)}.")
        inputs = self._encode(given)
        require(
            inputs.shape[1:] == self.shape, f"This run reads vectors of {self.shape[0]} numbers."
        )
        # Where domains share an output under several names, it has the first.
        names: dict[int, str] = {}
        for each in self._manifest["tasks"]:
            if each["name"] in ([task] if task else self.stages):
                names = dict(zip(each["outputs"], each["classes"], strict=True)) | names
        rows = {"inputs": inputs, "competing": np.ones((len(inputs), 1), bool)}
        params = self._run.stored_params(self.stages[-1])
        logits = np.concatenate(
            [*MeshPartitioner().map(classifier.logits, params, rows, _BATCH_SIZE)]
        )
        return likeliest(logits[:, [*names]], [*names.values()])
