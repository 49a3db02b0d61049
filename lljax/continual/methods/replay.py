"""Methods that shape each gradient by that of a batch from memory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import optax

from lljax.continual.classifier import cross_entropy
from lljax.continual.learner import Learner
from lljax.continual.methods.base import Method, Update
from lljax.continual.methods.rehearsal import Rehearsal
from lljax.continual.scenarios import SCENARIOS
from lljax.errors import require_not_negative
from lljax.memory import MemoryPolicy, PerClass
from lljax.training import Artifact
from lljax.transforms import agem, replay_mixing


@dataclass(frozen=True)
class ExperienceReplay:
    """Adds the loss on a batch from `memory`, times `weight` (Chaudhry et al. 2019)."""

    memory: MemoryPolicy = field(default_factory=PerClass)
    weight: float = 1.0
    name = "er"
    scenarios = SCENARIOS

    def __post_init__(self) -> None:
        require_not_negative(self, "weight")

    def prepare(self, learner: Learner) -> Update:
        return replaying(self, learner, Rehearsal(learner, self.memory), replay_mixing(self.weight))


@dataclass(frozen=True)
class AGem:
    """Takes no step that would raise the loss on a batch from `memory` (Chaudhry et al. 2019)."""

    memory: MemoryPolicy = field(default_factory=PerClass)
    name = "agem"
    scenarios = SCENARIOS

    def prepare(self, learner: Learner) -> Update:
        return replaying(self, learner, Rehearsal(learner, self.memory), agem())


def replaying(
    method: Method,
    learner: Learner,
    rehearsal: Rehearsal,
    shaping: optax.GradientTransformation,
    objective: Callable[..., tuple[Any, ...]] = cross_entropy,
) -> Update:
    """The first task is learnt plainly, so runs of all these methods can share it."""

    def update(stage: int, previous: Artifact | None) -> Artifact:
        if not stage or not previous:
            return learner.fit(stage, previous)
        inputs = {"method": method, "memory": rehearsal.take_in(stage - 1, previous)}
        return learner.fit(
            stage,
            previous,
            inputs=inputs,
            objective=objective,
            shaping=shaping,
            replay=rehearsal.rows,
        )

    return update
