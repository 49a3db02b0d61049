"""What a way of pruning works with: one task's rows, and fits of a classifier on some of them."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import optax

from lljax.data.tasks import Task
from lljax.fingerprint import seed_for
from lljax.memory import Rows
from lljax.models.backbone import Backbone
from lljax.models.trees import Params
from lljax.models.vision.augmentation import augmented
from lljax.problems import Classify
from lljax.training import Artifact, Budget, Callback, Fit, Problem, RowBatches, Run, Sums
from lljax.training.fit import Source
from lljax.training.rows import take


@dataclass(frozen=True)
class Augmented(Problem):
    """A classifier that trains on randomly changed images. Its parameters are under "base"."""

    classifier: Classify
    shift: int
    least_area: float | None

    def loss(self, params: Params, batch: Any) -> Sums:
        sums = self.classifier.loss(params["base"], self.changed(batch))
        return sums._replace(statistics=sums.statistics and {"base": sums.statistics})

    def changed(self, rows: Any) -> Any:
        inputs = augmented(rows["inputs"], rows["seeds"], self.shift, self.least_area)
        return rows | {"inputs": inputs}

    def logits(self, params: Params, batch: Any, train: bool = True) -> jax.Array:
        return self.classifier.logits(params["base"], batch, train)

    def is_right(self, params: Params, rows: Any) -> jax.Array:
        return self.logits(params, rows).argmax(1) == rows["labels"]

    def is_statistic(self, path: str) -> bool:
        return self.classifier.is_statistic(path.removeprefix("base/"))


class Trainer:
    """What a pruner's `scores` is given.

    Attributes:
        study: The `PruningStudy`, with its settings.
        size: The number of training examples.
        labels: Theirs, as they are trained on.
        flipped: A mask of those that were made wrong.
        rows: Gives a split's `inputs`, as the backbone reads them, and `labels`.
        logits, is_right: Functions of a model's parameters and some rows, for `apply`.
    """

    def __init__(self, study: Any, run: Run, task: Task, backbone: Backbone):
        self.study, self.run, self.task, self.backbone = study, run, task, backbone
        self.classifier = Classify(backbone.body, len(task.classes), study.seed)
        self.problem = Augmented(self.classifier, study.shift, study.least_area)
        self.logits, self.is_right = self.problem.logits, self.problem.is_right
        self.size, classes = len(task.train.labels), len(task.classes)
        generator = np.random.default_rng(seed_for(study.seed, "flips"))
        self.flipped = generator.permutation(self.size) < round(study.flipped_share * self.size)
        shifts = self.flipped * generator.integers(1, classes, self.size)
        self.labels = ((task.train.labels + shifts) % classes).astype(np.int32)
        self.rows = functools.cache(self._encode)

    @functools.cached_property
    def lineage(self) -> dict[str, Any]:
        """The inputs of any fit."""
        names = ["seed", "optimizer", "learning_rate", "momentum", "weight_decay", "batch_size"]
        names += ("flipped_share", "shift", "least_area")
        settings = {name: getattr(self.study, name) for name in names}
        return settings | self.backbone.lineage(None) | {"data": self.task.train}

    def steps(self, epochs: float, size: int | None = None) -> int:
        """`study.steps` stands in for the study's epochs over all examples."""
        study, size = self.study, size or self.size
        each = study.steps / study.epochs / self.size if study.steps else 1 / study.batch_size
        return math.ceil(round(epochs * size * each, 6))

    def apply(
        self,
        function: Callable[..., Any],
        params: Params,
        split: str = "train",
        chosen: np.ndarray | None = None,
    ) -> Any:
        """`function` over a split, or the `chosen` of it, in evaluation mode."""
        rows = self.rows(split) if chosen is None else take(self.rows(split), chosen)
        return self.run.partitioner.apply(function, params, rows, self.study.eval_batch_size)

    def batches(self, phase: str, kept: np.ndarray | slice = slice(None)) -> RowBatches:
        seed = seed_for(self.study.seed, phase)
        return RowBatches(take(self.rows("train"), kept), self.study.batch_size, seed)

    def fit(
        self,
        phase: str,
        inputs: dict[str, Any],
        steps: int,
        batches: Source,
        draw: int = 0,
        callback: Callback | None = None,
    ) -> Artifact:
        """Trains `plain_fit` as a phase.

        Args:
            phase: Its name.
            inputs: What it depends on, beside the study's settings and data.
            steps, batches, draw: As for `plain_fit`.
            callback: Works between steps. Its last state is the model's `kept("search")`.
        """
        fit = self.plain_fit(steps, batches, draw).record(**inputs)
        fit = fit.add_callback("search", callback, keep=True) if callback else fit
        return self.run.fit(self.task.name, phase, fit)

    def plain_fit(self, steps: int, batches: Source, draw: int = 0) -> Fit:
        """From first weights, which each `draw` has its own of, at a rate that falls to zero."""

        def first() -> Params:
            seed = seed_for(self.study.seed, draw) if draw else self.study.seed
            body = replace(self.backbone, seed=seed).params()
            return {"base": replace(self.classifier, seed=seed).allocate({"body": body})}

        return Fit(
            self.problem,
            first,
            {"main": batches},
            self.optimizer(),
            Budget(steps, decay=True),
            self.lineage | {"steps": steps},  # They set the schedule, and when a callback works.
            if_diverged="Lower LEARNING_RATE.",
        )

    def optimizer(self, decay_steps: int | None = None) -> optax.GradientTransformation:
        """The study's, at a rate that is constant, or that falls to zero in so many steps."""
        study = self.study
        settings = study.optimizer, study.learning_rate, study.momentum, study.weight_decay
        return _optimizer(*settings, decay_steps)

    def _encode(self, split: str) -> Rows:
        inputs, labels = getattr(self.task, split)
        labels = self.labels if split == "train" else labels
        return {"inputs": self.backbone.encode(inputs), "labels": labels}


@functools.lru_cache(maxsize=8)  # One object, so that its step is compiled once.
def _optimizer(
    name: str, rate: float, momentum: float, weight_decay: float, steps: int | None
) -> optax.GradientTransformation:
    schedule: Any = optax.linear_schedule(rate, 0, steps) if steps else rate
    if name == "adam":
        return optax.adamw(schedule, weight_decay=weight_decay)
    decay = optax.add_decayed_weights(weight_decay)
    return optax.chain(decay, optax.sgd(schedule, momentum or None))
