"""Mode Connectivity SGD, which is the thesis's Eq. 2.25."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp

from lljax.errors import require_not_negative, require_positive
from lljax.methods.replay import WithMemory
from lljax.models.trees import Params
from lljax.training import Artifact, Fit, Stage, Sums


@dataclass(frozen=True)
class McSgd(WithMemory):
    """Fine-tunes, then seeks a model that lines of low loss join to that one and the one before.

    Attributes:
        memory: Chooses the examples on which the line from the previous model is scored. The other
            line is scored on the new task.
        points: How many points of each line are scored. The loss is their mean, where Eq. 2.25
            has their sum.
        start: How far from the previous model towards the fine-tuned one the search begins.
        step_share: The search's steps, as a share of the task's. With 0 there is no search.
        rate_factor: A factor on the learning rate in the search.

    Example:
        >>> from lljax.methods import McSgd
        >>> McSgd(points=5).name
        'mc_sgd'

    Reference:
        Mirzadeh et al., Linear Mode Connectivity in Multitask and Continual Learning, 2021.
    """

    points: int = 10
    start: float = 0.25
    step_share: float = 0.2
    rate_factor: float = 1.0
    needs = ("epochs",)

    def __post_init__(self) -> None:
        require_positive(self, "points", "rate_factor")
        require_not_negative(self, "step_share")

    def train(self, stage: Stage, fit: Fit, state: Artifact | None) -> Artifact:
        tuned = stage.fit("train", fit)
        if not state or not self.step_share:
            return tuned
        steps = math.ceil(self.step_share * fit.main.steps)
        search = fit.replace(
            params=lambda: _between(fit.params(), stage.load(tuned), self.start),
            budget=replace(fit.budget, steps=steps, rate=fit.budget.rate * self.rate_factor),
        )
        search = search.add_replay(stage.batches(state.load, "replay"))
        search = search.wrap_loss("old_line", self.on_line, on="replay", end=fit.params)
        search = search.wrap_loss("new_line", self.on_line, end=lambda: stage.load(tuned))
        return stage.fit("connect", search)

    def on_line(self, loss: Callable[..., Sums], params: Params, rows: Any, end: Params) -> Sums:
        @jax.checkpoint
        def at(place: jax.Array) -> dict[str, jax.Array]:
            return loss(_between(end, params, place), rows).terms

        # Only the line's last point, the model itself, moves the running statistics.
        last, others = loss(params, rows), jax.lax.map(at, jnp.arange(1, self.points) / self.points)
        means = jax.tree.map(lambda a, b: (a + b.sum()) / self.points, last.terms, others)
        return last._replace(terms=means)

    def _unused(self, study: Any) -> Iterator[tuple[Any, str, str]]:
        if not self.step_share:
            yield self, "points start rate_factor", "with a step_share of 0 there is no search"


def _between(first: Params, second: Params, place: Any) -> Params:
    return jax.tree.map(lambda a, b: a + place * (b - a), first, second)
