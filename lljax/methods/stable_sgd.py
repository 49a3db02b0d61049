"""Stable SGD."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from lljax.errors import require, require_positive
from lljax.training import Fit, Method


@dataclass(frozen=True)
class StableSgd(Method):
    """Seeks wide minima by noise: a high rate that falls with each task, small batches and dropout.

    A setting of None leaves the study's or the model's own.

    Attributes:
        learning_rate: For the first task.
        decay: The factor on it for each later one.
        dropout: The body's rate.
        batch_size: Examples in a step.

    Example:
        >>> from lljax.methods import StableSgd
        >>> StableSgd(learning_rate=0.1, decay=0.8).name
        'stable_sgd'

    Reference:
        Mirzadeh et al., Understanding the Role of Training Regimes in Continual Learning, 2020.
    """

    learning_rate: float | None = None
    decay: float = 0.9
    dropout: float | None = 0.25
    batch_size: int | None = None
    studies = ("classification",)

    def __post_init__(self) -> None:
        require_positive(self, "learning_rate", "decay", "batch_size")
        require(0 <= (self.dropout or 0) < 1, f"A dropout rate is below 1, not {self.dropout}.")

    def check(self, stage: Any) -> None:
        stage.run.partitioner.check_batch_size(self.batch_size or stage.study.batch_size)
        require(
            not self.learning_rate or stage.study.training["learning_rate"],
            "Your optimizer has its own learning rate. Set StableSgd.learning_rate to None.",
        )

    def configure(self, stage: Any, fit: Fit, state: None) -> Fit:
        if self.batch_size:
            fit = stage.resized(fit, self.batch_size)
        if self.dropout is not None:
            problem: Any = fit.problem
            problem = replace(problem, body=problem.body.with_dropout(self.dropout))
            fit = fit.replace(problem=problem).record(dropout=self.dropout)
        first = (self.learning_rate or stage.study.learning_rate) / stage.study.learning_rate
        rate = fit.budget.rate * first * self.decay**stage.index
        return fit.replace(budget=replace(fit.budget, rate=rate))

    def _unused(self, study: Any) -> Iterator[tuple[Any, str, str]]:
        for name in ("learning_rate", "batch_size"):
            if getattr(self, name) and not hasattr(study.initialization, "epochs"):  # That trains.
                yield study, name, f"StableSgd.{name} is set in its place"
