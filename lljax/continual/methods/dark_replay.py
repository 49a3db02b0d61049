"""DER++ (Buzzega et al., Dark Experience for General Continual Learning, 2020)."""

from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp

from lljax.continual.classifier import Classifier, cross_entropy, label_losses
from lljax.continual.learner import Learner
from lljax.continual.methods.base import Update
from lljax.continual.methods.rehearsal import Rehearsal
from lljax.continual.methods.replay import replaying
from lljax.continual.scenarios import SCENARIOS
from lljax.errors import require_not_negative
from lljax.memory import MemoryPolicy, PerClass
from lljax.training.trees import Params
from lljax.transforms import replay_mixing


@dataclass(frozen=True)
class DarkReplay:
    """Replays examples with the scores that they had, as well as their labels.

    The paper stores scores all along training, and draws a batch for each term. Here they are
    those at the end of an example's task, and one batch serves both.

    Attributes:
        alpha: The weight of the mean squared change in the competing outputs' scores.
        beta: The weight of the labels' loss.
    """

    memory: MemoryPolicy = field(default_factory=PerClass)
    alpha: float = 0.1
    beta: float = 1.0
    name = "der_pp"
    scenarios = SCENARIOS

    def __post_init__(self) -> None:
        require_not_negative(self, "alpha", "beta")

    def prepare(self, learner: Learner) -> Update:
        rehearsal = Rehearsal(learner, self.memory, scores=True)
        return replaying(self, learner, rehearsal, replay_mixing(), self.objective)

    def objective(self, classifier: Classifier, params: Params, rows: Any) -> tuple[Any, ...]:
        if "replayed" not in rows:
            return cross_entropy(classifier, params, rows)
        scores, moved = classifier.scores(params, rows)
        changes = jnp.mean((scores - rows["scores"]) ** 2, -1, where=rows["competing"])
        losses = self.alpha * changes + self.beta * label_losses(scores, rows)
        return losses.sum(), jnp.float32(len(losses)), *moved
