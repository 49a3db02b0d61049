"""Elastic weight consolidation between stages."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import jax
import optax

from lljax.errors import require, require_choice, require_not_negative, require_positive
from lljax.training.artifact import Artifact
from lljax.training.partitioning import Partitioner
from lljax.training.trees import Params
from lljax.transforms import EwcState, ewc_consolidate, ewc_penalty, ewc_resize


@dataclass(frozen=True)
class Ewc:
    """Holds each stage near the models before it, where their Fisher information is high.

    The Fisher of a stage is taken on that stage's training examples. A head's new rows are free.

    Attributes:
        strength: λ in λ Σ F (w - w*)².
        examples: How many examples each Fisher is the mean over.
        labels: "data" for their own labels or docids, or "model" for ones drawn from the model.
        decay: None for one penalty per stage, or γ for online EWC.
    """

    strength: float = field(compare=False)  # Not an input of the Fisher, which can so be reused.
    examples: int = 1024
    labels: str = "data"
    decay: float | None = None

    def __post_init__(self) -> None:
        require_not_negative(self, "strength")
        require(0 <= (self.decay or 0) <= 1, f"Ewc.decay must be from 0 to 1, not {self.decay}.")
        require_positive(self, "examples")
        require_choice(self, "labels", "data", "model")

    def add(self, past: Artifact | None, anchor: Params, fisher: Params) -> Params:
        """What to commit as the next `past`, once a stage has ended at `anchor`."""
        state = EwcState(**past.load()) if past else None
        with _on_host():
            return ewc_consolidate(state, anchor, fisher, self.decay)._asdict()

    def penalty(
        self, consolidated: Artifact, partitioner: Partitioner
    ) -> optax.GradientTransformation:
        def init(params: Params) -> EwcState:
            with _on_host():
                state = ewc_resize(EwcState(**consolidated.load()), params)
            return partitioner.place(state)

        return ewc_penalty(self.strength)._replace(init=init)


def _on_host() -> AbstractContextManager:
    """For arithmetic on whole arrays, which may be more than one chip holds."""
    return jax.default_device(jax.local_devices(backend="cpu")[0])
