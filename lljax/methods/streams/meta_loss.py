"""Meta-MbPA's objective: the loss after one step of local adaptation (Eq. 6.1 and 6.2)."""

import functools
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lljax.errors import require, require_choice, require_not_negative, require_positive
from lljax.memory import Rows
from lljax.memory.episodic import Memory
from lljax.memory.rows import count, take
from lljax.methods import stream_memory
from lljax.models.trees import Params
from lljax.training import Fit, Method, Stage, Sums

logger = logging.getLogger(__name__)

Objective = Callable[[Params, Any], Sums]


@dataclass(frozen=True)
class MetaLoss(Method):
    """Takes the loss of each example x at w - α ∇L(w; the neighbours of x in memory).

    Attributes:
        learning_rate: α, the rate of the inner step.
        neighbours: k, the number of examples that the inner step is taken on.
        order: "second" differentiates through the inner gradient, and "first" holds it fixed.
        group: How many examples share one inner step, on the k nearest to any of them. The thesis
            has 1. The cost of a batch falls in proportion.
        at_once: The most neighbours whose activations are held at a time. None holds all.

    Example:
        >>> from lljax.streams import MetaLoss, MetaMbpa
        >>> MetaMbpa(meta=MetaLoss(learning_rate=1e-3, order="first", group=8)).name
        'meta_mbpa'
    """

    learning_rate: float = 1e-5
    neighbours: int = 32
    order: str = "second"
    group: int = 1
    at_once: int | None = field(default=None, compare=False)
    needs = ("one_pass",)

    def __post_init__(self) -> None:
        require_positive(self, "neighbours", "group", "at_once")
        require_choice(self, "order", "first", "second")
        require_not_negative(self, "learning_rate")

    def configure(self, stage: Stage, fit: Fit, state: None) -> Fit:
        one_pass: Any = stream_memory.one_pass_of(fit)
        require(one_pass.memory, "MetaLoss needs a memory. Chain it after ExperienceReplay.")
        written = getattr(one_pass.memory.selection, "rate", 1) * len(one_pass.stream)
        if written < self.neighbours and not stage.run.is_finished(stage.name, "train"):
            line = "By the end of %s, the memory holds about %d examples, and the meta loss asks "
            line += "for %d. It uses them all. Raise WRITE_RATE, or lower NEIGHBOURS."
            logger.warning(line, stage.name, written, self.neighbours)
        one_pass = replace(stream_memory.with_keys(stage, one_pass), regroup=self)
        return fit.train_on(one_pass).wrap_loss("meta", self.objective)

    def regroup(
        self, rows: Rows, memory: Memory, now: int, collate: Callable[[Rows], Rows]
    ) -> dict[str, Rows]:
        """Returns a step's rows in groups as `own`, and each group's neighbours as `near`."""
        size = count(rows)
        places = np.arange(size + -size % self.group).reshape(-1, self.group)
        groups = take(rows, places % size)  # Rows with no weight fill up the last group.
        groups["weights"] = groups["weights"] * (places < size)
        return {
            "own": collate(groups),
            "near": collate(memory.gather(self.near(memory, groups, now))),
        }

    def objective(self, plain: Objective, params: Params, groups: Any) -> Sums:
        """Returns the loss of the groups that `regroup` made, each after its inner step."""
        one = functools.partial(self._adapted_loss, plain, params)
        if len(groups["own"]["weights"]) == 1:
            return one(jax.tree.map(lambda x: x[0], groups))
        return jax.tree.map(jnp.sum, jax.lax.map(jax.checkpoint(one, prevent_cse=False), groups))

    def near(self, memory: Memory, rows: Rows, now: int) -> np.ndarray:
        """Returns the neighbours of each group of `rows`, among which its own rows never are."""
        groups, k = len(rows["keys"]), self.neighbours
        keys = rows["keys"].reshape(groups * self.group, -1)
        by_rank = memory.nearest(keys, k + self.group, now)[0].reshape(groups, self.group, -1)
        chosen = np.full((groups, k), -1)
        for row, found, own, real in zip(
            chosen, by_rank, rows["positions"], rows["weights"] > 0, strict=True
        ):
            found = found[real].T[found[real].T >= 0]
            found = found[~np.isin(memory.rows["positions"][found], own[real])]
            found = np.array([*dict.fromkeys(found.tolist())][:k], int)
            row[: len(found)] = found
        return chosen

    def _adapted_loss(self, plain: Objective, params: Params, group: Any) -> Sums:
        def total(params: Params, rows: Any) -> tuple[jax.Array, jax.Array]:
            sums = plain(params, rows)
            return sums.total, sums.count

        start = params if self.order == "second" else jax.lax.stop_gradient(params)
        gradient = functools.partial(jax.grad(total, has_aux=True), start)
        size = math.gcd(self.at_once or 0, self.neighbours)
        if size == self.neighbours:
            grads, weight = gradient(group["near"])
        else:
            parts = jax.tree.map(lambda x: x.reshape(-1, size, *x.shape[1:]), group["near"])
            of_part = jax.checkpoint(gradient, prevent_cse=False)
            (grads, weight), _ = jax.lax.scan(
                lambda total, part: (optax.tree.add(total, of_part(part)), None),
                (optax.tree.zeros_like(params), jnp.float32(0)),
                parts,
            )
        step = -self.learning_rate / jnp.maximum(weight, 1)
        return plain(optax.tree.add_scale(params, step, grads), group["own"])
