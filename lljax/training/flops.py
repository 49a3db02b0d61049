"""The model FLOPs of a traced program: those of its matrix products and convolutions."""

import math
from typing import Any

import jax
from jax.interpreters.partial_eval import dce_jaxpr


def count(traced: jax.stages.Traced, is_step: bool = False) -> float | None:
    """Over all devices, at two for each multiply-add, and without what remat computes again.

    XLA's own count takes a loop's body once, and needs a compiler for the chip.

    Args:
        traced: Where it depends on the platform, it is counted as an accelerator runs it.
        is_step: Whether it is `train_steps`, of which one step is counted.

    Returns:
        None if the data decide how often a product is taken, as in decoding.
    """
    total = _of_program(traced.jaxpr, is_step)
    return None if math.isnan(total) else total


def _of_program(jaxpr: Any, is_step: bool) -> float:
    # A backward rule also states the gradients of frozen weights, which are never computed.
    equations = dce_jaxpr(getattr(jaxpr, "jaxpr", jaxpr), True)[0].eqns
    own = (e for e in equations if "rematted_computation" not in str(e.source_info.name_stack))
    return float(sum(_of_equation(equation, is_step) for equation in own))


def _of_equation(equation: Any, is_step: bool) -> float:
    name, params = equation.primitive.name, equation.params
    if name in ("dot_general", "conv_general_dilated"):
        left, right = (each.aval.shape for each in equation.invars)
        dimensions, outputs = params["dimension_numbers"], equation.outvars[0].aval.size
        if name == "dot_general":
            return 2 * outputs * math.prod(left[axis] for axis in dimensions[0][0])
        window = math.prod(right) / right[dimensions.rhs_spec[0]]
        # The gradient of a strided convolution dilates its input with zeros.
        return 2 * outputs * window / math.prod(params["lhs_dilation"])
    if name == "while":
        body = _of_program(params["body_jaxpr"], False)
        return body if is_step or not body else math.nan
    if name == "cond":  # The last of a choice by platform is the default.
        branches = params["branches"][-1 if params.get("branches_platforms") else 0 :]
        return max(_of_program(branch, is_step) for branch in branches)
    inner = (each for each in params.values() if hasattr(each, "eqns"))
    times = params["mesh"].size if name == "shard_map" else params.get("length", 1)
    return times * sum(_of_program(each, is_step) for each in inner)
