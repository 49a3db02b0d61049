"""Stable SGD."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from lljax.errors import require, require_positive
from lljax.training import Fit, Method, Stage


@dataclass(frozen=True)
class StableSgd(Method):
    """Seeks wide minima by noise: a high rate that falls with each task, small batches and dropout.

    A setting of None leaves the study's or the model's own.

    Attributes:
        learning_rate: The learning rate for the first task.
        decay: The factor on the learning rate for each later task.
        dropout: The rate of dropout in the body.
        batch_size: The examples in a step.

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

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("epochs",) if self.dropout is None else ("epochs", "dropout")

    def __post_init__(self) -> None:
        require_positive(self, "learning_rate", "decay", "batch_size")
        require(0 <= (self.dropout or 0) < 1, f"A dropout rate is below 1, not {self.dropout}.")

    def check(self, stage: Stage) -> None:
        if self.batch_size:
            stage.run.partitioner.check_batch_size(self.batch_size)
        require(
            not self.learning_rate or stage.plain_fit().settings.get("learning_rate"),
            "Your optimizer has its own learning rate. Set StableSgd.learning_rate to None.",
        )

    def configure(self, stage: Stage, fit: Fit, state: None) -> Fit:
        if self.batch_size:
            fit = fit.train_on(replace(fit.main, batch_size=self.batch_size))
        if self.dropout is not None:
            problem: Any = fit.problem
            fit = fit.replace(problem=problem.with_dropout(self.dropout))
            fit = fit.record(dropout=self.dropout)
        first = self.learning_rate / fit.settings["learning_rate"] if self.learning_rate else 1
        rate = fit.budget.rate * first * self.decay**stage.index
        return fit.replace(budget=replace(fit.budget, rate=rate))

    def _unused(self, study: Any) -> Iterator[tuple[Any, str, str]]:
        is_pretrained_here = hasattr(getattr(study, "initialization", None), "epochs")
        for name in ("learning_rate", "batch_size"):
            if getattr(self, name) and not is_pretrained_here:
                yield study, name, f"StableSgd.{name} is set in its place"
