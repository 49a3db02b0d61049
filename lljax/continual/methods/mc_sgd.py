"""Mode Connectivity SGD (Mirzadeh et al., Linear Mode Connectivity in Multitask and Continual
Learning, 2021), which is the thesis's Eq. 2.25."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp

from lljax.continual.classifier import Classifier, cross_entropy, is_trained
from lljax.continual.learner import Learner
from lljax.continual.methods.base import Update
from lljax.continual.methods.rehearsal import Rehearsal
from lljax.continual.scenarios import SCENARIOS
from lljax.errors import require_not_negative, require_positive
from lljax.memory import MemoryPolicy, PerClass
from lljax.training import Artifact, trees
from lljax.training.trees import Params
from lljax.transforms import replay_mixing


@dataclass(frozen=True)
class McSgd:
    """Fine-tunes, then seeks a model that lines of low loss join to that one and the one before.

    The line from the previous model is scored on `memory`, and the other on the new task.

    Attributes:
        points: On each line. The loss is their mean, where Eq. 2.25 has the sum.
        start: How far from the previous model towards the fine-tuned one the search begins.
        step_share: The search's steps, as a share of the task's. With 0 there is no search.
        rate_factor: A factor on the learning rate in the search.
    """

    memory: MemoryPolicy = field(default_factory=PerClass)
    points: int = 10
    start: float = 0.25
    step_share: float = 0.2
    rate_factor: float = 1.0
    name = "mc_sgd"
    scenarios = SCENARIOS

    def __post_init__(self) -> None:
        require_positive(self, "points", "rate_factor")
        require_not_negative(self, "step_share")

    def prepare(self, learner: Learner) -> Update:
        rehearsal, shaping = Rehearsal(learner, self.memory), replay_mixing()

        def update(stage: int, previous: Artifact | None) -> Artifact:
            if not stage or not previous or not self.step_share:
                return learner.fit(stage, previous)
            memory, tuned = rehearsal.take_in(stage - 1, previous), learner.fit(stage, previous)

            def begin(old: Params) -> Params:
                ends = {"previous": old, "tuned": learner.load(tuned)}
                trained = {name: trees.split(end, is_trained)[0] for name, end in ends.items()}
                return _between(old, ends["tuned"], self.start) | {"ends": trained}

            return learner.fit(
                stage,
                previous,
                phase="connect",
                inputs={"method": self, "memory": memory, "tuned": tuned},
                objective=self.objective,
                shaping=shaping,
                replay=rehearsal.rows,
                begin=begin,
                share=self.step_share,
                rate=self.rate_factor,
            )

        return update

    def objective(self, classifier: Classifier, params: Params, rows: Any) -> tuple[Any, ...]:
        end = params["ends"]["previous" if "replayed" in rows else "tuned"]
        trained, rest = trees.split(params, is_trained)

        @jax.checkpoint
        def at(place: jax.Array) -> jax.Array:
            return cross_entropy(
                classifier, trees.merge(rest, _between(end, trained, place)), rows
            )[0]

        # Only the line's last point, the model itself, moves the running statistics.
        loss, weight, *moved = cross_entropy(classifier, params, rows)
        loss += jax.lax.map(at, jnp.arange(1, self.points) / self.points).sum()
        return loss / self.points, weight, *moved


def _between(first: Params, second: Params, place: Any) -> Params:
    return jax.tree.map(lambda a, b: a + place * (b - a), first, second)
