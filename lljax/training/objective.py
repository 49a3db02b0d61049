"""What a fit minimises: its problem's loss, and the terms that methods add."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from lljax.errors import require
from lljax.models.trees import Params
from lljax.training.loss_terms import summed_term
from lljax.training.problem import Problem, Sums

REPLAYED = "replay/"  # How the names of the replayed batch's terms begin, in a joined loss.


class Loss(NamedTuple):
    """A part of the objective. The method of `Fit` that adds it says how it is called.

    Attributes:
        function: Computes it.
        batch: The name of the batch that it is on.
        role: "base" replaces the problem's loss, "term" adds to it, "wrapper" replaces the sum of
            those, and "penalty" adds a term on the parameters alone.
        over: What a term is a mean over: "examples", "tokens", or None to go by its shape.
    """

    function: Callable[..., Any]
    batch: str
    role: str
    over: str | None = None


@dataclass(frozen=True)
class Objective:
    """The loss on each of a fit's batches."""

    problem: Problem
    losses: Mapping[str, Loss]
    view: Callable[[Params], Params] | None = None

    def __call__(
        self, name: str, extras: Params, params: Params, batch: Any, tokens_per_example: Any = 1
    ) -> Sums:
        """Returns the whole loss on one part of the batch `name`.

        Args:
            name: The batch's name in the fit.
            extras: The frozen arrays of each loss.
            params: All parameters, frozen ones included.
            batch: The part.
            tokens_per_example: The mean over the whole batch, if the problem counts tokens.
        """

        def having(role: str) -> dict[str, Callable[..., Any]]:
            return {
                key: functools.partial(loss.function, **extras.get(key, {}))
                for key, loss in self.losses.items()
                if (loss.batch, loss.role) == (name, role)
            }

        def with_terms(params: Params, batch: Any) -> Sums:
            params = self._seen(params)
            base = having("base").get(name, type(self.problem).loss)
            sums = base(self.problem, params, batch)
            require(
                isinstance(sums, Sums) and isinstance(sums.terms, dict),
                f"The loss on the batch {name!r} must return lljax.training.Sums: a dict of each "
                "term's sum over the examples, and their number.",
            )
            tokens = self.problem.token_weights(batch)
            for key, term in having("term").items():
                of_batch = functools.partial(term, self.problem, params)
                total, over = summed_term(key, of_batch, batch, self.losses[key].over, tokens)
                # The step divides by the number of tokens, where this term wants that of examples.
                scale = tokens_per_example if over == "examples" else 1
                sums = _with_term(sums, key, scale * total)
            return sums

        objective: Callable[[Params, Any], Sums] = with_terms
        for wrapper in having("wrapper").values():
            objective = functools.partial(wrapper, objective)
        sums = objective(params, self.problem.augment(batch))
        for key, penalty in having("penalty").items():
            value = penalty(self._seen(params))
            require(
                not jnp.ndim(value),
                f"The penalty {key!r} has the shape {jnp.shape(value)}. Return one number.",
            )
            # Each part of the batch bears its share, since the total is divided by the whole count.
            sums = _with_term(sums, key, sums.count * jnp.float32(value))
        return sums

    def joined(self, weight: Any, params: Params, pair: tuple[Any, Any]) -> Sums | None:
        """Returns the sums on a new batch plus `weight` times those on a replayed one, in one pass.

        The count is the new batch's. It returns None if the two cannot share a pass.
        """
        if self.losses or not (both := self.problem.paired_losses(self._seen(params), *pair)):
            return None
        new, replayed = both
        weighted = {REPLAYED + key: weight * total for key, total in replayed.terms.items()}
        return Sums(new.terms | weighted, new.count)

    def _seen(self, params: Params) -> Params:
        return self.view(params) if self.view else params


def _with_term(sums: Sums, name: str, total: jax.Array) -> Sums:
    require(name not in sums.terms, f"The loss has a term {name!r} already. Rename yours.")
    return sums._replace(terms=sums.terms | {name: total})
