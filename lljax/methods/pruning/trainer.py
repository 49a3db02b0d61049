"""What a way of pruning is given: shortcuts for the fits and phases of its one stage."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import jax
import numpy as np

from lljax.fingerprint import seed_for
from lljax.memory.rows import take
from lljax.models.trees import Params
from lljax.problems import Classify
from lljax.training import Artifact, Budget, Callback, Epochs, Fit, Problem, Stage, Sums, Table
from lljax.training.fit import AnyBatches
from lljax.training.problem import ON_HOST


@dataclass(frozen=True)
class BaseClassifier(Problem):
    """A classifier whose parameters are under "base", so that SAMA's can lie beside them."""

    classifier: Classify
    backbone: Any = field(default=None, compare=False, kw_only=True, metadata=ON_HOST)

    def loss(self, params: Params, batch: Any) -> Sums:
        sums = self.classifier.loss(params["base"], batch)
        return sums._replace(statistics=sums.statistics and {"base": sums.statistics})

    def logits(self, params: Params, batch: Any, train: bool = True) -> jax.Array:
        return self.classifier.logits(params["base"], batch, train)

    def augment(self, batch: Any) -> Any:
        return self.classifier.augment(batch)

    def is_right(self, params: Params, rows: Any) -> jax.Array:
        return self.logits(params, rows).argmax(1) == rows["labels"]

    def is_statistic(self, path: str) -> bool:
        return self.classifier.is_statistic(path.removeprefix("base/"))

    def pretrained(self) -> Params:
        return self.drawn(self.classifier.seed)

    def drawn(self, seed: int) -> Params:
        """Returns first parameters, of which all that are random are drawn from `seed`."""
        body = replace(self.backbone, seed=seed).params()
        return {"base": replace(self.classifier, seed=seed).allocate({"body": body})}


class Trainer:
    """Trains models on the task of a pruning study, and runs them over its examples.

    Args:
        stage: The study's one stage.

    Attributes:
        study: The `PruningStudy`, with its settings.
        size: The number of training examples.
        labels: The training labels, as they are trained on.
        logits: Maps a model's parameters and some rows to their logits, for `apply`.
        is_right: Maps a model's parameters and some rows to whether each is classified rightly.
    """

    def __init__(self, stage: Stage):
        self.stage, self.study, self.task = stage, stage.study, stage.data.task
        self.size, self.labels = stage.data.size(), stage.data.labels
        self.logits, self.is_right = stage.problem.logits, stage.problem.is_right

    def steps(self, epochs: float, size: int | None = None) -> int:
        """Returns the steps of so many epochs over `size` examples, by default over all."""
        study = self.study
        # The study's `steps`, if it has any, stand for its epochs over all examples.
        each = study.steps / study.epochs / self.size if study.steps else 1 / study.batch_size
        return math.ceil(round(epochs * (size or self.size) * each, 6))

    def apply(
        self,
        function: Callable[..., Any],
        params: Params,
        split: str = "train",
        chosen: np.ndarray | slice = slice(None),
    ) -> Any:
        """Runs `function(params, batch)` over a split, or over the `chosen` of its rows."""
        return self.stage.apply(function, params, take(self.stage.data.rows(split), chosen))

    def batches(self, phase: str, kept: np.ndarray | slice = slice(None)) -> Epochs:
        """Returns epochs of the `kept` training examples, in an order of the phase's own."""
        part = Table(phase, {"train": lambda: take(self.stage.rows(), kept)})
        return Epochs([part], self.study.batch_size, seed=seed_for(self.study.seed, phase))

    def plain_fit(self, steps: int, batches: AnyBatches, draw: int = 0) -> Fit:
        """Returns the study's fit on these batches. Each `draw` has first weights of its own."""
        fit = self.stage.plain_fit().replace(batches={"main": batches})
        if draw:
            seed = seed_for(self.study.seed, draw)
            fit = fit.replace(params=functools.partial(self.stage.problem.drawn, seed))
        # The steps set the schedule, so a finished fit cannot be given more.
        return fit.replace(budget=Budget(steps, decay=True)).record(steps=steps)

    def fit(
        self,
        phase: str,
        inputs: dict[str, Any],
        steps: int,
        batches: AnyBatches,
        draw: int = 0,
        callback: Callback | None = None,
    ) -> Artifact:
        """Trains a model, unless that has been done, and returns it.

        Args:
            phase: The name under which it is stored.
            inputs: What it depends on, beside the study's settings and data.
            steps: The number of steps, over which the learning rate falls to zero.
            batches: What it is trained on, as `batches` returns it.
            draw: A number for its first weights. Models of different draws start differently.
            callback: Works between steps. Its last state is the model's `kept("search")`.
        """
        fit = self.plain_fit(steps, batches, draw).record(**inputs)
        if callback:
            fit = fit.add_callback("search", callback, keep=True)
        return self.stage.fit(phase, fit)

    def epoch_ends(self, epochs: int) -> list[int]:
        """Returns the step after which each of so many epochs ends."""
        return [self.steps(epoch + 1) for epoch in range(epochs)]


class Pruner(Protocol):
    @property
    def name(self) -> str: ...

    def scores(self, trainer: Trainer) -> Artifact:
        """Stores the column `scores`, with one for each training example."""
        ...


def commit_scores(
    trainer: Trainer, pruner: Any, models: list[Artifact], scores: Any, phase: str = "scores"
) -> Artifact:
    """Stores a pruner's scores in the run, unless it has them.

    Args:
        trainer: What the pruner was given.
        pruner: The pruner, whose settings and code are recorded.
        models: The fits that the scores are made from.
        scores: A function that gives one for each training example. The lowest are pruned first.
        phase: The name under which they are stored.

    Returns:
        The artifact that the pruner's `scores(trainer)` has to return.
    """
    stage = trainer.stage
    inputs = {"pruner": pruner, "models": models, "size": trainer.size, "seed": stage.study.seed}
    return stage.run.map(stage.name, phase, inputs, lambda: {"scores": scores()})


def highest(scores: np.ndarray, size: int) -> np.ndarray:
    """Returns the places of the `size` highest scores, in order of place. Ties fall at random."""
    ties = np.random.default_rng(0).random(len(scores))
    return np.sort(np.lexsort((ties, -scores))[:size])
