"""Fits of a BERT, or of adapters on it, to rows that can be gone through several times."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from lljax.errors import require_positive
from lljax.fingerprint import seed_for
from lljax.memory import Rows
from lljax.models import Lora
from lljax.models.trees import Params
from lljax.study.optimizers import is_whole, make_optimizer
from lljax.study.unused import Unused
from lljax.training import Artifact, Fit, Method


@dataclass(frozen=True)
class Tuning(Method):
    """How an expert or a discriminator is trained, with the study's optimizer and SAM.

    Attributes:
        lora: The adapters that are trained with the head. With None, the whole model is.
        epochs: Over its rows.
        learning_rate: In place of the study's.

    Example:
        >>> from lljax.experts import Experts, Tuning
        >>> Experts(tuning=Tuning(lora=None, learning_rate=3e-5)).name
        'g2d, full'
    """

    lora: Lora | None = field(default_factory=Lora)
    epochs: float = 3
    learning_rate: float = 5e-4
    studies = ("stream",)

    def __post_init__(self) -> None:
        require_positive(self, "epochs", "learning_rate")

    def configure(self, stage: Any, fit: Fit, state: None) -> Fit:
        return self.of(stage, fit, "expert", stage.previous, stage.rows, stage.stop - stage.start)

    def train(self, stage: Any, fit: Fit, state: None) -> Artifact:
        return stage.fit("expert", fit)

    def of(
        self,
        stage: Any,
        fit: Fit,
        phase: str,
        start: Artifact | None,
        rows: Callable[[], Rows],
        size: int,
    ) -> Fit:
        """`fit` from `start`, or from the backbone, on the `size` rows that `rows` loads."""
        study, stored = stage.study, ("lora", "head") if self.lora else ("body", "head")
        problem: Any = fit.problem

        def first() -> Params:
            known = stage.runtime.pretrained | (start.params() if start else {})
            params = problem.allocate(known, stage.first_head() if phase == "expert" else None)
            if self.lora and not start:
                params["lora"] = self.lora.init(params["body"], seed_for(study.seed, phase))
            return params

        steps, seed = self.epochs * size / study.batch_size, seed_for(study.seed, stage.name, phase)
        fit = stage.in_epochs(fit, rows, steps, seed).replace(
            params=first,
            optimizer=make_optimizer(study.optimizer, self.learning_rate),
            trainable=lambda path: path.startswith(stored),
            finish=lambda params: {part: params[part] for part in stored},
            if_diverged=f"Lower the {phase}'s Tuning.learning_rate.",
        )
        return fit.record(**stage.lineage(start), tuning=self, learning_rate=None)

    def _unused(self, study: Any) -> Iterator[Unused]:
        yield study, "learning_rate", "experts are trained at Tuning.learning_rate"
        if is_whole(study.optimizer):
            yield self, "learning_rate", "the study's optimizer has its own learning rate"
