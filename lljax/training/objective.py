"""What a fit lowers: its problem's loss, and the terms that methods add."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from lljax.errors import require
from lljax.models.trees import Params
from lljax.training.loss_terms import summed_term


class Sums(NamedTuple):
    """A loss on part of a batch. Sums add up over devices, where means would not.

    Attributes:
        terms: By name, each summed over the examples. The loss is their total over `count`.
        count: How many examples, or tokens, there are.
        statistics: The model's running statistics as this batch moves them, if it has any.
    """

    terms: dict[str, jax.Array]
    count: jax.Array  # type: ignore[assignment]
    statistics: Params | None = None

    @property
    def total(self) -> jax.Array:
        return functools.reduce(jnp.add, self.terms.values())


class Problem:
    """A model and its loss, as pure functions. It holds no data and no parameters.

    A subclass is a frozen dataclass, so that equal problems share their compiled steps.
    """

    def loss(self, params: Params, batch: Any) -> Sums:
        """The plain loss, in training mode."""
        raise NotImplementedError

    def logits(self, params: Params, batch: Any, train: bool = True) -> jax.Array:
        """The scores of all outputs, [examples, ..., outputs], with no class masked."""
        raise NotImplementedError

    def example_loss(self, params: Params, example: Any) -> jax.Array:
        """The loss of one example, which has no batch axis, in evaluation mode."""
        return self.loss(params, jax.tree.map(lambda x: x[None], example)).total

    def is_statistic(self, path: str) -> bool:
        """Whether the array at this path is a running statistic, which no gradient moves."""
        return False


class Loss(NamedTuple):
    """A part of the objective. The method of `Fit` that adds it says what it does."""

    function: Callable[..., Any]
    batch: str
    role: str  # "base", "term", "wrapper" or "penalty"


@dataclass(frozen=True)
class Objective:
    """The loss on each of a fit's batches."""

    problem: Problem
    losses: Mapping[str, Loss]
    view: Callable[[Params], Params] | None = None

    def __call__(self, name: str, extras: Params, params: Params, batch: Any) -> Sums:
        def having(role: str) -> dict[str, Callable[..., Any]]:
            return {
                key: functools.partial(loss.function, **extras.get(key, {}))
                for key, loss in self.losses.items()
                if (loss.batch, loss.role) == (name, role)
            }

        view = self.view or (lambda params: params)

        def whole(params: Params, batch: Any) -> Sums:
            params = view(params)
            base = having("base").get(name, type(self.problem).loss)
            sums = base(self.problem, params, batch)
            for key, term in having("term").items():
                added = summed_term(key, functools.partial(term, self.problem, params), batch)
                sums = _with_term(sums, key, added)
            return sums

        objective: Callable[[Params, Any], Sums] = whole
        for wrapper in having("wrapper").values():
            objective = functools.partial(wrapper, objective)
        sums = objective(params, batch)
        for key, penalty in having("penalty").items():
            value = penalty(view(params))
            require(
                not jnp.ndim(value),
                f"The penalty {key!r} has the shape {jnp.shape(value)}. Return one number.",
            )
            # Each part of the batch bears its share, since the total is divided by the whole count.
            sums = _with_term(sums, key, sums.count * jnp.float32(value))
        return sums


def _with_term(sums: Sums, name: str, total: jax.Array) -> Sums:
    require(name not in sums.terms, f"The loss has a term {name!r} already. Rename yours.")
    return sums._replace(terms=sums.terms | {name: total})
