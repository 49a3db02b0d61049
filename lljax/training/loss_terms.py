"""Sums a method's loss term over a batch, and refuses one that is not a sum over examples.

The engine divides by the number of examples n, which would shrink a mean or a penalty. A sum grows
as n, and those two do not. That is told from the term's traced program at two sizes of batch, since
a value could be zero by chance. A term whose growth cannot be told is accepted.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from lljax.errors import require

Term = Callable[[Any], jax.Array]
# The powers of n that the parts of a value grow as: none for zero, and None if they are not known.
_Powers = set[float] | None

_ADDING = ("add", "sub", "concatenate", "stack", "reduce_sum", "neg", "convert_element_type")
_ARRANGING = ("broadcast_in_dim", "reshape", "select_n", "squeeze", "transpose")


def summed_term(
    name: str, term: Term, batch: Any, over: str | None, tokens: jax.Array | None
) -> tuple[jax.Array, str]:
    """Returns the total of `term(batch)` without any padding, and what that is to be divided by.

    Args:
        name: The name of the term.
        term: Gives a loss for each example or token, or their sum.
        batch: One device's part of a batch.
        over: "examples", "tokens", or None to tell them apart by the shape of the losses.
        tokens: Each token's weight, if the problem's loss is a mean over tokens.
    """
    losses = term(batch)
    require(
        over != "tokens" or tokens is not None,
        f"The loss {name!r} is a mean over tokens, and this model's loss is one over examples.",
    )
    if tokens is not None and jnp.shape(losses)[:2] == tokens.shape:
        return (losses.T * tokens.T).sum(), over or "tokens"
    return _over_examples(name, term, batch, losses), over or "examples"


def _over_examples(name: str, term: Term, batch: Any, losses: jax.Array) -> jax.Array:
    require(
        0 not in (_growth(term, batch, jnp.shape(losses)) or ()),
        f"The loss {name!r}, or a part of it, is a mean over the batch or does not depend on the "
        "batch, and add_loss would divide it by the batch's size. In place of a mean, return the "
        "loss of each example. Add a term on the parameters alone with fit.add_penalty(name, "
        "function), where function(params) returns one number.",
    )
    if not (isinstance(batch, dict) and "weights" in batch):
        return jnp.sum(losses)
    if not jnp.ndim(losses):  # Padding has no weight, so a sum is taken again row by row.
        losses = jax.vmap(term)(jax.tree.map(lambda x: x[:, None], batch))
    return (losses.T * batch["weights"]).sum()


def _growth(term: Term, batch: Any, shape: tuple[int, ...]) -> _Powers:
    def traced(times: int) -> ClosedJaxpr:
        return jax.make_jaxpr(term)(jax.tree.map(lambda x: jnp.concatenate([x] * times), batch))

    try:  # A batch of one is traced to other operations, so the batch itself is not compared.
        small = traced(2)
        if small.out_avals[0].shape != shape:  # It gives a loss for each example.
            return {1}
        large = traced(4)
    except Exception:  # The term is written for one size of batch.
        return None
    return _follow(small, large, [{0}] * len(small.in_avals))[0]


def _follow(small: ClosedJaxpr, large: ClosedJaxpr, inputs: Sequence[_Powers]) -> list[_Powers]:
    """Returns the powers of a program's outputs, given its trace for a batch twice as large."""
    if [e.primitive for e in small.eqns] != [e.primitive for e in large.eqns]:
        return [None] * len(small.out_avals)
    known = dict(zip(small.jaxpr.invars, inputs, strict=True))
    known |= zip(small.jaxpr.constvars, map(_of_constant, small.consts, large.consts), strict=False)

    def read(ours: Sequence[Any], theirs: Sequence[Any]) -> list[_Powers]:
        return [
            _of_constant(a.val, getattr(b, "val", 0)) if isinstance(a, Literal) else known.get(a)
            for a, b in zip(ours, theirs, strict=False)
        ]

    for ours, theirs in zip(small.eqns, large.eqns, strict=True):
        operands = read(ours.invars, theirs.invars)
        if ours.primitive.name == "jit":
            results = _follow(ours.params["jaxpr"], theirs.params["jaxpr"], operands)
        else:
            results = [_of_operation(ours, theirs, operands)] * len(ours.outvars)
        for a, b, powers in zip(ours.outvars, theirs.outvars, results, strict=False):
            is_per_example = _size(a) != _size(b)
            known[a] = {0} if powers is None and is_per_example else powers
    return read(small.jaxpr.outvars, large.jaxpr.outvars)


def _of_constant(small: Any, large: Any) -> _Powers:
    if isinstance(small, jax.core.Tracer) or np.ndim(small):
        return {0}
    if not jnp.issubdtype(jnp.result_type(small), jnp.number):
        return {0}
    a, b = (abs(np.asarray(each).item()) for each in (small, large))
    if a == b:
        return {0} if a else set()
    return {round(math.log2(b / a), 1)} if a and b else None


def _of_operation(ours: JaxprEqn, theirs: JaxprEqn, operands: Sequence[Any]) -> _Powers:
    if (name := ours.primitive.name) == "select_n":
        operands = operands[1:]
    if None in operands:
        return None
    powers = set[float]().union(*operands)
    if name in ("mul", "dot_general"):
        powers = {a + b for a in operands[0] for b in operands[1]}
    elif name == "div":
        powers = {a - max(operands[1], default=0) for a in operands[0]}
    elif name == "max":
        powers = {max(powers, default=0)}
    elif name not in (*_ADDING, *_ARRANGING):
        is_fixed = [*map(_size, ours.invars)] == [*map(_size, theirs.invars)]
        return {0} if is_fixed and powers <= {0} else None
    if name in ("reduce_sum", "dot_general"):
        given = ours.params
        axes = given["axes"] if name == "reduce_sum" else given["dimension_numbers"][0][0]
        a, b = (math.prod(e.invars[0].aval.shape[axis] for axis in axes) for e in (ours, theirs))  # type: ignore[attr-defined]
        return {power + math.log2(b / a) for power in powers} if a else set()
    return powers


def _size(value: Any) -> int:
    return math.prod(getattr(value.aval, "shape", ()))
