"""From MODEL and the tasks to a body, its first weights, and the arrays that it reads."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol

import jax
import numpy as np

from lljax.continual.bodies import BertBody, Body, MlpBody, ResNetBody, T5Body
from lljax.data.tasks import Task
from lljax.data.tasks.images import reshaped
from lljax.errors import require
from lljax.fingerprint import checksums, digest, seed_for
from lljax.models import PretrainedT5, Tokenizer, load_t5, t5x
from lljax.models.binding import fresh_params
from lljax.models.files import fetch, reading
from lljax.models.mlp import MlpConfig
from lljax.models.pretrained import TINY
from lljax.models.pretrained_bert import BERT_KINDS, PretrainedBert, load_bert
from lljax.models.pretrained_resnet import TIMM_RESNETS, load_resnet
from lljax.models.resnet import ResNetConfig
from lljax.models.t5 import EOS
from lljax.training import trees
from lljax.training.step import BATCH_AXIS
from lljax.training.trees import Params

MLP = "mlp"
_TINY_RESNET = ResNetConfig((1, 1), (8, 16), 8)
_CHUNK = 10_000  # Texts tokenized at once.


class ModelSettings(Protocol):
    """What a study says of its model, as `ClassificationStudy` does."""

    @property
    def model(self) -> str: ...

    @property
    def pretrained(self) -> bool: ...

    @property
    def tokenizer(self) -> str | None: ...

    @property
    def seed(self) -> int: ...

    @property
    def dtype(self) -> str: ...

    @property
    def max_length(self) -> int: ...

    @property
    def image_size(self) -> int: ...

    @property
    def hidden_sizes(self) -> Sequence[int]: ...


@dataclass(frozen=True)
class Backbone:
    """A body with what it starts from.

    Attributes:
        encode: Turns a task's inputs into an array of `input_shape` rows.
        vocabulary: A digest of the tokenizer, for text.
        load_weights: Reads the pre-trained weights. With None, they are drawn from `seed`.
    """

    body: Body
    input_shape: tuple[int, ...]
    encode: Callable[[np.ndarray], np.ndarray]
    vocabulary: str | None = None
    load_weights: Callable[[], Params] | None = None
    seed: int = 0

    def params(self) -> Params:
        seed = seed_for(self.seed, "body") % 2**31
        draw = partial(fresh_params, self.body.module, self.body.config, seed)
        unused = ("pooler/", "decoder/logits_dense/")
        return trees.split((self.load_weights or draw)(), lambda path: path.startswith(unused))[1]

    def lineage(self, model: object | None) -> dict[str, Any]:
        """The inputs of any phase that runs `model`. None is the backbone as it comes."""
        return {
            "model": model or self,
            "body": self.body,
            "input_shape": self.input_shape,
            "vocabulary": self.vocabulary,
        }

    @cached_property
    def fingerprint(self) -> str:
        if not self.load_weights:
            return f"random weights of seed {self.seed}"
        return f"weights of digest {digest(checksums(jax.tree.leaves(self.params())))}"


def load_backbone(study: ModelSettings, tasks: Sequence[Task]) -> Backbone:
    data, kind = tasks[0].kind, _kind(study.model, tasks[0].kind)
    reads = {MLP: ("images", "vectors"), "resnet": ("images",)}.get(kind, ("text",))
    require(
        data in reads,
        f"The tasks have {data}, and {study.model} reads {' or '.join(reads)}. Set MODEL to a "
        "BERT, DistilBERT, RoBERTa or T5 for text, a ResNet for images, or mlp for images or "
        "vectors.",
    )
    make = {MLP: _mlp, "resnet": _resnet, "t5": _t5}.get(kind, _bert)
    backbone = replace(make(study, tasks), seed=study.seed)
    is_trained = study.pretrained and study.model != TINY
    return backbone if is_trained else replace(backbone, load_weights=None)


def data_kind(model: str) -> str:
    """What a model is first meant for: "images" or "text"."""
    return "images" if _kind(model, "images") in (MLP, "resnet") else "text"


def _kind(model: str, data: str) -> str:
    require(model, "MODEL is empty. Name a hub model, a folder, or mlp.")
    if model == TINY:
        return {"text": "bert", "images": "resnet"}.get(data, MLP)
    if model == MLP or t5x.find_checkpoint(model):
        return MLP if model == MLP else "t5"
    folder = fetch(model, ["config.json"])
    with reading(f"the config.json in {folder}"):
        settings = json.loads((folder / "config.json").read_bytes())
        kind = settings.get("model_type") or settings.get("architecture")
        kind = "resnet" if kind in TIMM_RESNETS else kind
    kinds = ("resnet", "t5", *BERT_KINDS)
    require(kind in kinds, f"{model} is a {kind!r}. A classifier is one of {', '.join(kinds)}.")
    return kind


def _image_shape(tasks: Sequence[Task], most: int) -> tuple[int, int, int]:
    height, width, channels = np.max([task.train.inputs.shape[1:] for task in tasks], 0).tolist()
    return min(height, most), min(width, most), channels


def _mlp(study: ModelSettings, tasks: Sequence[Task]) -> Backbone:
    shape: tuple[int, ...] = tasks[0].train.inputs.shape[1:]
    encode: Callable[..., np.ndarray] = np.asarray
    if tasks[0].kind == "images":
        shape = _image_shape(tasks, study.image_size)
        encode = partial(reshaped, shape=shape)
    else:
        sizes = {task.train.inputs.shape[1] for task in tasks}
        require(len(sizes) == 1, f"All tasks' vectors must have one size, not {sorted(sizes)}.")
    config = MlpConfig((math.prod(shape), *study.hidden_sizes), dtype=study.dtype)
    return Backbone(MlpBody(config), shape, encode)


def _resnet(study: ModelSettings, tasks: Sequence[Task]) -> Backbone:
    config, weights = (_TINY_RESNET, None) if study.model == TINY else load_resnet(study.model)
    body = ResNetBody(replace(config, dtype=study.dtype, axis_name=BATCH_AXIS), study.image_size)
    shape = (*_image_shape(tasks, study.image_size)[:2], 3)
    return Backbone(body, shape, partial(reshaped, shape=shape), load_weights=weights)


def _bert(study: ModelSettings, _: Sequence[Task]) -> Backbone:
    return bert_backbone(load_bert(study.model, study.dtype), study.max_length)


def bert_backbone(bert: PretrainedBert, length: int) -> Backbone:
    most = bert.config.max_length
    require(4 < length <= most, f"{bert.name} reads from 5 to {most} tokens, not {length}.")
    body = BertBody(replace(bert.config, has_pooler=False), bert.tokenizer.sep_token_id)
    encode = partial(_in_chunks, bert.tokenize_sides, length)
    return Backbone(body, (length,), encode, bert.tokenizer_mark, bert.load_params)


def _t5(study: ModelSettings, _: Sequence[Task]) -> Backbone:
    return t5_backbone(load_t5(study.model, study.dtype, study.tokenizer), study.max_length)


def t5_backbone(t5: PretrainedT5, length: int) -> Backbone:
    require(length > 3, f"A T5 needs at least 4 tokens, not {length}.")
    encode = partial(_in_chunks, partial(_t5_tokens, t5.tokenizer), length)
    return Backbone(T5Body(t5.config), (length,), encode, t5.tokenizer.digest, t5.load_params)


def _in_chunks(tokens: Callable[..., Any], length: int, texts: np.ndarray) -> np.ndarray:
    """Gives `tokens` a list of first texts and, for pairs, one of second texts."""
    rows = np.zeros((len(texts), length), np.int32)
    for start in range(0, len(texts), _CHUNK):
        chunk = texts[start : start + _CHUNK]
        # No token has nearly 32 characters, so this spares tokenizing the rest of a long text.
        heads = [[text[: 32 * length] for text in side] for side in chunk.reshape(len(chunk), -1).T]
        rows[start : start + _CHUNK] = tokens(heads, length)
    return rows


def _t5_tokens(tokenizer: Tokenizer, sides: list[list[str]], length: int) -> np.ndarray:
    """Each text is followed by the end token. The longer of a pair is shortened first."""
    rows, room = np.zeros((len(sides[0]), length), np.int32), length - len(sides)
    for row, (first, *rest) in zip(
        rows, zip(*map(tokenizer.encode, sides), strict=True), strict=True
    ):
        first = first[: max(room // 2, room - sum(map(len, rest)))]
        tokens = [*first, EOS, *(t for second in rest for t in (*second[: room - len(first)], EOS))]
        row[: len(tokens)] = tokens
    return rows
