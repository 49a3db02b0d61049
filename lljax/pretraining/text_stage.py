"""The one stage of continued pre-training: a task of text, and a BERT with two heads."""

import functools
import math
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import optax

from lljax.data.tasks import Task
from lljax.data.texts import TextSource
from lljax.errors import require
from lljax.fingerprint import checksums, digest, seed_for
from lljax.memory import Rows
from lljax.metrics import f1_scores
from lljax.models import trees
from lljax.models.backbone import bert_backbone
from lljax.models.bert.pretrained import PretrainedBert
from lljax.models.bert.token_head import load_token_head
from lljax.models.trees import Params
from lljax.pretraining.token_rows import token_blocks
from lljax.problems import Classify, Plain
from lljax.problems.masked_text import Masking, TwoHeads
from lljax.training import Artifact, Budget, Fit, RowBatches, Run, Stage
from lljax.training.batches import PairedBatches

_WARMUP = 0.06


class TextStage(Stage):
    """Its batches are paired: each has `task` rows, `text` rows or both.

    Attributes:
        task: Its examples.
        rows: Gives a split's `inputs`, as the BERT reads them, and `labels`.
    """

    problem: TwoHeads

    def __init__(self, study: Any, run: Run, task: Task, bert: PretrainedBert):
        self.task, self._bert, tokenizer = task, bert, bert.tokenizer
        self.backbone = replace(bert_backbone(bert, study.max_length), seed=study.seed)
        spared = (bert.config.pad, tokenizer.cls_token_id, tokenizer.sep_token_id)
        masking = Masking(study.mask_rate, tokenizer.mask_token_id, len(tokenizer), spared)
        classifier = Classify(self.backbone.body, len(task.classes), study.seed)
        super().__init__(study, run, task.name, (), TwoHeads(classifier, masking))
        self.rows = functools.cache(self._encode)
        self._texts: dict[int, np.ndarray] = {}

    @property
    def old_outputs(self) -> np.ndarray:
        return np.zeros(len(self.task.classes), bool)

    @functools.cached_property
    def token_head(self) -> Params:
        """The head for hidden tokens, as it was pre-trained."""
        return load_token_head(self.study.model, self._bert.config)

    def text(self, corpus: TextSource | None) -> np.ndarray:
        """The corpus as rows that open and close as the task's do. None gives the task's own."""
        if not corpus:
            return self.rows("train")["inputs"]
        if id(corpus) not in self._texts:
            study, tokenizer = self.study, self._bert.tokenizer
            rows = token_blocks(tokenizer, corpus.texts(), study.max_length - 2)
            require(
                len(rows) >= study.batch_size,
                f"The corpus has {len(rows)} rows of {study.max_length} tokens, which is less than "
                f"one batch of {study.batch_size}. Add text, or lower BATCH_SIZE or MAX_LENGTH.",
            )
            ends = [(0, 0), (tokenizer.cls_token_id, tokenizer.sep_token_id)]
            self._texts[id(corpus)] = np.pad(rows, [(0, 0), (1, 1)], constant_values=ends)
        return self._texts[id(corpus)]

    def batches(self, rows: Rows, purpose: str) -> RowBatches:
        """Epochs of `rows`, in an order that each `purpose` has its own of."""
        return RowBatches(rows, self.study.batch_size, seed_for(self.study.seed, purpose))

    def load(self, model: Artifact | None) -> Params:
        if model:
            return model.params()
        return {"base": self.problem.classifier.allocate({"body": self.backbone.params()})}

    def plain_fit(self) -> Fit:
        study, task = self.study, self.task
        epoch = math.ceil(len(task.train.labels) / study.batch_size)
        steps = study.steps or math.ceil(study.epochs * epoch)
        main = PairedBatches({"task": self.batches(self.rows("train"), "task")})
        fit = self.adamw_fit(study.learning_rate, steps).add_batches("main", main)
        return fit.replace(
            budget=Budget(steps, eval_every=epoch),
            dev_score=lambda params: self._scores(params, "dev")[study.metric],
        ).record(
            learning_rate=study.learning_rate, data=[task.train, task.dev], metric=study.metric
        )

    def adamw_fit(self, learning_rate: float, steps: int) -> Fit:
        """A fit from the pre-trained weights, which has yet to be given batches."""
        names = ("seed", "batch_size", "max_length", "mask_rate")
        settings = {name: getattr(self.study, name) for name in names} | {
            "model": self.backbone,
            "vocabulary": self.backbone.vocabulary,
            "head": self.problem.classifier,
            "steps": steps,  # They set the schedule.
        }
        first, optimizer = functools.partial(self.load, None), _adamw(learning_rate, steps)
        advice = "Lower LEARNING_RATE."
        return Fit(self.problem, first, {}, optimizer, Budget(steps), settings, if_diverged=advice)

    def with_token_head(self, fit: Fit) -> Fit:
        """`fit` with the pre-trained head for hidden tokens, unless its parameters have one."""
        head, sums = self.token_head, checksums(jax.tree.leaves(self.token_head))
        headed = fit.replace(
            params=lambda: trees.merge({"base": {"token_head": head}}, fit.params())
        )
        return headed.record(token_head=f"weights of digest {digest(sums)}")

    def score(self, predictor: Plain) -> dict[str, Any]:
        def compute() -> dict[str, Any]:
            params = self.load(predictor.model)
            return {split: self._scores(params, split) for split in ("test", "dev")}

        inputs = {"model": predictor.model, "data": self.task.test}
        scores = self.run.map(self.name, "scores", inputs, compute).load()
        return {split: [each] for split, each in scores.items()}

    def _scores(self, params: Params, split: str) -> dict[str, float]:
        rows = self.rows(split)
        said = self.apply(self.problem.predict, params, {"task": rows})
        return f1_scores(rows["labels"], said, len(self.task.classes))

    def _encode(self, split: str) -> Rows:
        inputs, labels = getattr(self.task, split)
        return {"inputs": self.backbone.encode(inputs), "labels": labels}


@functools.lru_cache(maxsize=8)  # One object, so that its step is compiled once.
def _adamw(peak: float, steps: int) -> optax.GradientTransformation:
    """SAMA looks a step ahead, so the schedule is within the optimizer."""
    warmup = math.ceil(_WARMUP * steps)
    rise, fall = (
        optax.linear_schedule(peak / warmup, peak, warmup),
        optax.linear_schedule(peak, 0, steps - warmup),
    )
    return optax.adamw(optax.join_schedules([rise, fall], [warmup]), eps=1e-6, weight_decay=0.01)
