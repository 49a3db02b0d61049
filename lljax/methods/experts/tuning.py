"""Fits of a BERT, or of adapters on it, to rows that can be gone through several times."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lljax.errors import require_positive
from lljax.fingerprint import seed_for
from lljax.models import Lora
from lljax.models.trees import Params
from lljax.study.optimizers import is_whole, make_optimizer
from lljax.study.unused import Unused
from lljax.training import Artifact, Budget, Dataset, Epochs, Fit, Method, Stage


@dataclass(frozen=True)
class Tuning(Method):
    """Says how an expert or a discriminator is trained, with the study's optimizer and SAM.

    Attributes:
        lora: The adapters that are trained with the head. With None, the whole model is.
        epochs: How many times its rows are gone through.
        learning_rate: The learning rate, which takes the place of the study's.

    Example:
        >>> from lljax.experts import Experts, Tuning
        >>> Experts(tuning=Tuning(lora=None, learning_rate=3e-5)).name
        'g2d, full'
    """

    lora: Lora | None = field(default_factory=Lora)
    epochs: float = 3
    learning_rate: float = 5e-4
    needs = ("one_pass", "questions")

    def __post_init__(self) -> None:
        require_positive(self, "epochs", "learning_rate")

    def configure(self, stage: Stage, fit: Fit, state: None) -> Fit:
        return self.of(stage, fit, "expert", stage.previous, stage.data, stage.data.row_count)

    def train(self, stage: Stage, fit: Fit, state: None) -> Artifact:
        return stage.fit("expert", fit)

    def of(
        self,
        stage: Stage,
        fit: Fit,
        phase: str,
        start: Artifact | None,
        data: Dataset,
        size: int,
    ) -> Fit:
        """Returns `fit` from `start`, or from the backbone, on the `size` rows of `data`."""
        study, stored = stage.study, ("lora", "head") if self.lora else ("body", "head")
        problem: Any = fit.problem

        def first() -> Params:
            params = problem.grow(stage.runtime.pretrained | (start.params() if start else {}))
            if self.lora and not start:
                params["lora"] = self.lora.init(params["body"], seed_for(study.seed, phase))
            return params

        epochs = Epochs([data], study.batch_size, seed=stage.seed_for(phase))
        fit = stage.starting_from(fit, start).replace(
            params=first,
            batches={**fit.batches, "main": epochs},
            budget=Budget(math.ceil(self.epochs * size / study.batch_size)),
            optimizer=make_optimizer(study.optimizer, self.learning_rate),
            trainable=lambda path: path.startswith(stored),
            finish=lambda params: {part: params[part] for part in stored},
        )
        fit = fit.with_execution(if_diverged=f"Lower the {phase}'s Tuning.learning_rate.")
        return fit.record(tuning=self, learning_rate=None)

    def _unused(self, study: Any) -> Iterator[Unused]:
        yield study, "learning_rate", "experts are trained at Tuning.learning_rate"
        if is_whole(getattr(study, "optimizer", None)):
            yield self, "learning_rate", "the study's optimizer has its own learning rate"
