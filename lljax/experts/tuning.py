"""Fits of a BERT, or of adapters on it, to rows that can be gone through several times."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lljax.errors import require_positive
from lljax.fingerprint import seed_for
from lljax.memory import Rows
from lljax.models import Lora
from lljax.streams.network import Network
from lljax.streams.runtime import ready
from lljax.streams.stream import Stream
from lljax.training import Artifact, Budget, Fit
from lljax.training.rows import RowBatches, count
from lljax.training.trees import Params


@dataclass(frozen=True)
class Tuning:
    """How an expert or a discriminator is trained, with the study's optimizer and SAM.

    Attributes:
        lora: The adapters that are trained with the head. With None, the whole model is.
    """

    lora: Lora | None = field(default_factory=Lora)
    epochs: float = 3
    learning_rate: float = 5e-4

    def __post_init__(self) -> None:
        require_positive(self, "epochs", "learning_rate")

    def fit(
        self,
        stream: Stream,
        stage: int,
        phase: str,
        network: Network,
        rows: Rows,
        start: Artifact | None,
        data: Any,
        compiled: dict[Any, Any],
    ) -> Artifact:
        """Trains `start`, or the backbone, on `rows`, which `data` describes."""
        study, name = stream.study, stream.tasks[stage].name
        stored = ("lora", "head") if self.lora else ("body", "head")

        def first() -> Params:
            params = network.allocate(stream.runtime.pretrained | (start.load() if start else {}))
            if self.lora and not start:
                params["lora"] = self.lora.init(params["body"], seed_for(study.seed, phase))
            return params

        def make() -> Fit:
            taken = ready(rows, np.ones(network.outputs, bool))
            return Fit(
                first,
                network.objective,
                study.make_optimizer(learning_rate=self.learning_rate),
                RowBatches(taken, study.batch_size, seed_for(study.seed, name, phase)),
                trainable=lambda path: path.startswith(stored),
                finish=lambda params: {part: params[part] for part in stored},
                compiled=compiled,
                if_diverged=f"Lower the {phase}'s Tuning.learning_rate.",
                is_extensible=False,
            )

        steps = math.ceil(self.epochs * count(rows) / study.batch_size)
        inputs = stream.lineage(start) | stream.settings()
        inputs |= {"data": data, "tuning": self, "learning_rate": None}
        return stream.run.fit(name, phase, inputs, Budget(steps), make)
