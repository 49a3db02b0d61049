"""Sums a method's loss term over a batch, and refuses one that is not a sum over examples."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, Literal
from jax.interpreters.partial_eval import dce_jaxpr

from lljax.errors import require

Term = Callable[[Any], jax.Array]


def summed_term(name: str, term: Term, batch: Any) -> jax.Array:
    """The total of `term(batch)` over the examples, less any that are padding."""
    losses = term(batch)
    if not any(jnp.shape(losses)[:1] == x.shape[:1] for x in jax.tree.leaves(batch)):
        _require_sum(name, term, batch)
    if not (isinstance(batch, dict) and "weights" in batch):
        return jnp.sum(losses)
    if not jnp.ndim(losses):  # Padding has no weight, so a sum is taken again row by row.
        losses = jax.vmap(term)(jax.tree.map(lambda x: x[:, None], batch))
    return (losses.T * batch["weights"]).sum()


def _require_sum(name: str, term: Term, batch: Any) -> None:
    """The engine divides by the number of examples, which would shrink a mean or a penalty.

    Both are told from the traced program, since a value could be zero by chance. A constant that
    changes when the batch is doubled is its size.
    """
    doubled = jax.tree.map(lambda x: jnp.concatenate([x, x]), batch)
    program, longer = (_traced(term, each) for each in (batch, doubled))
    by_size = {operation for operation, _ in _constants(program) - _constants(longer)}
    require(
        "div" not in by_size,
        f"The loss {name!r} is a mean over the batch, and would be divided by the batch's size "
        "again. Return the loss of each example.",
    )
    require(
        "mul" in by_size or all(_reads_input(program, part) for part in _addends(program)),
        f"The loss {name!r}, or a part of it, does not depend on the batch, and add_loss would "
        "divide it by the batch's size. Add a term on the parameters alone with "
        "fit.add_penalty(name, function), where function(params) returns one number.",
    )


def _traced(term: Term, batch: Any) -> Jaxpr:
    program = jax.make_jaxpr(term)(batch).jaxpr
    return dce_jaxpr(program, [True], instantiate=True)[0]


def _constants(program: Jaxpr) -> set[tuple[str, float]]:
    """Each operation that yields a scalar, with each of its constant operands."""
    return {
        (equation.primitive.name, float(operand.val))
        for equation in program.eqns
        if equation.primitive.name in ("mul", "div") and not equation.outvars[0].aval.shape  # type: ignore[attr-defined]
        for operand in equation.invars
        if isinstance(operand, Literal)
    }


def _addends(program: Jaxpr) -> Iterator[Any]:
    """The values that are added up to give its result, but for zeros."""
    sums = {e.outvars[0]: e.invars for e in program.eqns if e.primitive.name in ("add", "sub")}
    waiting = [*program.outvars]
    while waiting:
        value = waiting.pop()
        if isinstance(value, Literal):
            yield from [value] if value.val else []
        elif value in sums:
            waiting += sums[value]
        else:
            yield value


def _reads_input(program: Jaxpr, value: Any) -> bool:
    return any(dce_jaxpr(program.replace(outvars=[value]), [True])[1])
