"""DER++."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from lljax.errors import require_not_negative
from lljax.memory import Rows
from lljax.methods.replay import WithMemory
from lljax.models.trees import Params
from lljax.problems.classify import Classify, label_losses
from lljax.training import Artifact, Fit, Stage, Sums


@dataclass(frozen=True)
class DarkReplay(WithMemory):
    """Replays examples with the logits that they had, as well as their labels.

    The paper stores logits all along training, and draws a batch for each term. Here they are
    those at the end of an example's task, and one batch serves both. Outputs that had not arrived
    by then count as zero.

    Attributes:
        alpha: The weight of the mean squared change in the logits of the classes so far.
        beta: The weight of the labels' loss.

    Example:
        >>> from lljax.memory import ClassBalanced
        >>> from lljax.methods import DarkReplay
        >>> DarkReplay(ClassBalanced(200), alpha=0.1, beta=0.5).name
        'der_pp'

    Reference:
        Buzzega et al., Dark Experience for General Continual Learning, 2020.
    """

    alpha: float = 0.1
    beta: float = 1.0
    name = "der_pp"
    needs = ("rows", "classes")

    def __post_init__(self) -> None:
        require_not_negative(self, "alpha", "beta")

    def configure(self, stage: Stage, fit: Fit, state: Artifact | None) -> Fit:
        if not state:
            return fit

        def rows() -> Rows:
            kept = state.load()
            return kept and kept | {"scores": _widened(kept["scores"], stage.problem.outputs)}

        return fit.add_replay(stage.batches(rows, "replay"), loss=self.loss)

    def consolidate(self, stage: Stage, model: Artifact, state: Artifact | None) -> Artifact:
        problem = stage.trained_runtime.problem

        def with_logits(new: Rows) -> Rows:
            rows = {"inputs": problem.body.without_padding(new["inputs"])}
            logits = stage.apply(problem.logits, stage.load(model), rows)
            return {"scores": logits[:, : problem.format.arrived]}

        return stage.remember(self.memory, state, with_logits)

    def loss(self, problem: Classify, params: Params, rows: Any) -> Sums:
        scores, moved = problem.scores(params, rows)
        changes = jnp.mean((scores - rows["scores"]) ** 2, -1, where=rows["class_mask"])
        terms = {"logits": self.alpha * changes, "label": self.beta * label_losses(scores, rows)}
        return Sums({name: x.sum() for name, x in terms.items()}, jnp.float32(len(scores)), moved)


def _widened(scores: np.ndarray, outputs: int) -> np.ndarray:
    return np.pad(scores, [(0, 0), (0, outputs - scores.shape[1])])
