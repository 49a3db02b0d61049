"""Checks of the arguments of `update`, and support for `optax.masked` and `optax.partition`.

Those two wrappers replace the parameters outside a transform's group with `optax.MaskedNode`, but
pass its gradient functions on untouched, and these still need every parameter. The transform takes
the hidden ones from the extra argument `all_params`.
"""

from collections.abc import Callable
from typing import Any

import jax
import optax

from lljax.transforms._trees import restructure_like, same_leaves

GradFn = Callable[[optax.Params], optax.Updates]


def require_params(name: str, params: optax.Params | None, **grad_fns: Any) -> Any:
    """Returns `params`, or raises a `ValueError` if it or one of `grad_fns` is None."""
    if params is None or None in grad_fns.values():
        needed = "the parameters and a gradient function" if grad_fns else "the parameters"
        keywords = "".join(f", {key}={key}" for key in grad_fns)
        raise ValueError(f"{name} needs {needed}: call update(grads, state, params{keywords}).")
    return params


def unmask(name: str, params: optax.Params, all_params: optax.Params | None) -> optax.Params:
    """Returns `params`, with the leaves that a mask has hidden filled in from `all_params`.

    If that changes no leaf of either argument, the argument itself is returned and not a copy. So a
    gradient function can tell by `is` that it already has the gradient at these parameters.
    """
    if not contains(params, optax.MaskedNode):
        return params
    if all_params is None:
        raise ValueError(
            f"{name} is inside optax.masked or optax.partition, which hides some of the parameters "
            "that its gradient function needs. Add all_params=params to your call of update."
        )
    if contains(all_params, optax.MaskedNode):
        raise ValueError(
            f"{name} needs every parameter in all_params, but some are masked. Pass the whole "
            "tree, and give optax.masked or optax.partition mask_compatible_extra_args=False."
        )
    merged = restructure_like(all_params, all_params, params)
    return all_params if same_leaves(merged, all_params) else merged


def restrict_grad_fn(name: str, grad_fn: GradFn, all_params: optax.Params | None) -> GradFn:
    """Returns `grad_fn` as a function of a transform's own group, with the rest held constant."""
    return lambda params: restructure_like(params, grad_fn(unmask(name, params, all_params)))


def contains(tree: Any, kind: type) -> bool:
    """Returns whether any node of `tree` is an instance of `kind`."""
    nodes = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, kind))
    return any(isinstance(node, kind) for node in nodes)
