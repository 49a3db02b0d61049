"""Sharpness-aware minimization."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from lljax.transforms._trees import abs_squared, cast_like, same_leaves, upcast
from lljax.transforms._wrappers import contains, require_params, restrict_grad_fn, unmask


class SamState(NamedTuple):
    """Holds the states of the two transforms that `sam` wraps.

    Attributes:
        objective: The state of the transforms that shape the gradient.
        optimizer: The state of the optimizer that takes the step.

    Example:
        >>> import optax
        >>> from lljax.transforms import sam
        >>> print(sam(optax.scale_by_adam()).init(1.0).optimizer.count)
        0
    """

    objective: optax.OptState
    optimizer: optax.OptState


def sam(
    optimizer: optax.GradientTransformation,
    rho: float | jax.Array = 0.05,
    *,
    objective: optax.GradientTransformation | None = None,
    axis_name: str | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Wraps an optimizer in sharpness-aware minimization (SAM), which seeks flat minima.

    SAM moves the parameters w a distance ρ uphill, takes the gradient there, and applies it at w.
    With G(w) the gradient at w after the `objective` transforms,

        ε = ρ G(w) / ‖G(w)‖        (one norm over all parameters; ε = 0 if G(w) = 0)
        updates = optimizer(G(w + ε))

    `update` needs `params` and the extra argument `grad_fn`, a function from parameters to
    gradients that uses the same batch and dropout key as `grads` did. The gradient at w + ε is

        grads + (grad_fn(w + ε) - grad_fn(w))

    This is exactly `grad_fn(w + ε)` when `grads` is `grad_fn(w)`. Otherwise it keeps what an
    earlier transform or `optax.MultiSteps` has put into `grads`. Under `jax.jit`, XLA usually
    merges `grad_fn(w)` with the caller's own gradient, so that a step costs two gradients.

    `grad_fn` is given w + ε in float32 or wider. Discard anything else that its forward pass
    computes, such as batch statistics. All extra arguments, `grad_fn` included, are passed on to
    both `objective` and `optimizer`.

    Args:
        optimizer: The optimizer that takes the step, from the unperturbed parameters.
        rho: The radius ρ of the perturbation. At 0, the result is
            `optax.chain(objective, optimizer)`, and SAM does not call `grad_fn`.
        objective: The transforms that are part of the loss, such as `ewc_penalty` and
            `replay_mixing`. They shape the gradient in both passes, starting from the same state.
            Only the first pass advances that state.
        axis_name: The axis of `pmap`, `shard_map` or `vmap` over which the batch is split, for
            per-shard SAM (m-sharpness). `grads` and all gradient functions must then be a shard's
            own. Each shard takes its own ε and only G(w + ε) is averaged, so the result depends on
            the number of shards. `optimizer` is given gradient functions that average over them.

    Returns:
        A gradient transformation whose state is a `SamState`.

    Example:
        >>> import jax, jax.numpy as jnp, optax
        >>> from lljax.transforms import sam
        >>> grad_fn = jax.grad(lambda w: jnp.sum(w**2) / 2)
        >>> params = jnp.array([3.0, 4.0])
        >>> tx = sam(optax.sgd(1.0), rho=2.5)
        >>> updates, state = tx.update(grad_fn(params), tx.init(params), params, grad_fn=grad_fn)
        >>> print(updates)
        [-4.5 -6. ]

    Reference:
        Foret et al., Sharpness-Aware Minimization for Efficiently Improving Generalization, 2021.
    """
    # Under `optax.inject_hyperparams` the radius is a traced array, with no value to look at.
    is_constant = isinstance(rho, int | float)
    if is_constant and not rho >= 0:
        raise ValueError(f"sam needs rho >= 0, not {rho}.")
    shaping = optax.with_extra_args_support(optax.identity() if objective is None else objective)
    descent = optax.with_extra_args_support(optimizer)

    def init(params: optax.Params) -> SamState:
        return SamState(shaping.init(params), descent.init(params))

    def update(
        updates: optax.Updates,
        state: SamState,
        params: optax.Params | None = None,
        *,
        grad_fn: Any = None,
        **extra: Any,
    ) -> tuple[optax.Updates, SamState]:
        if grad_fn is not None:
            extra["grad_fn"] = grad_fn
        # With this, a mask inside SAM needs no `all_params` from the caller.
        if contains(state, optax.MaskedState) and not contains(params, optax.MaskedNode):
            extra["all_params"] = params
        grads, objective_state = shaping.update(updates, state.objective, params, **extra)
        if not (is_constant and rho == 0):
            params = require_params("sam", params, grad_fn=grad_fn)
            all_params = extra.get("all_params")
            group_grad_fn = restrict_grad_fn("sam", grad_fn, all_params)
            perturbed = _perturb(params, grads, rho)
            grads = _shift_gradient(updates, group_grad_fn(perturbed), group_grad_fn(params))
            perturbed_extra = dict(extra)
            if all_params is not None:
                perturbed_extra["all_params"] = unmask("sam", perturbed, all_params)
            grads, _ = shaping.update(grads, state.objective, perturbed, **perturbed_extra)
        if axis_name:
            grads = jax.lax.pmean(grads, axis_name)
            objective_state = _synchronize_state(state.objective, objective_state, axis_name)
            extra = {
                name: _average_if_grad_fn(name, value, axis_name) for name, value in extra.items()
            }
        updates, optimizer_state = descent.update(grads, state.optimizer, params, **extra)
        return updates, SamState(objective_state, optimizer_state)

    return optax.GradientTransformationExtraArgs(init, update)


def _perturb(params: optax.Params, grads: optax.Updates, rho: float | jax.Array) -> optax.Params:
    """Returns w + ρ g / ‖g‖ in float32 or wider, or w if the gradient is zero."""
    squared_norm = sum(jnp.sum(abs_squared(g)) for g in jax.tree.leaves(grads))
    # `optax.inject_hyperparams` makes ρ complex if the parameters are.
    scale = jnp.real(rho) * jax.lax.rsqrt(jnp.where(squared_norm > 0, squared_norm, 1.0))
    return jax.tree.map(lambda w, g: (w + scale * g).astype(w.dtype), upcast(params), grads)


def _shift_gradient(
    incoming: optax.Updates, at_perturbed: optax.Updates, at_params: optax.Updates
) -> optax.Updates:
    """Returns `incoming + (at_perturbed - at_params)`, in the types of `incoming`."""
    if same_leaves(incoming, at_params):
        # The gradient function has handed back the caller's own gradient, as lljax's step does.
        # With no subtraction, that gradient need not stay in memory during the second pass.
        return cast_like(incoming, at_perturbed)

    def shift(given: jax.Array, uphill: jax.Array, here: jax.Array) -> jax.Array:
        # The comparison makes plain SAM exact. Subtraction alone might not: XLA may fuse it with
        # the product that made `given`, and then `given - here` is that product's rounding error.
        return jnp.where(given == here, uphill, uphill + (given - here))

    at_params = cast_like(incoming, at_params)  # So that both are rounded alike.
    shifted = jax.tree.map(shift, upcast(incoming), upcast(at_perturbed), upcast(at_params))
    return cast_like(incoming, shifted)


def _synchronize_state(old: optax.OptState, new: optax.OptState, axis_name: str) -> optax.OptState:
    """Makes the state `new` equal on all shards, by the mean of floats and the maximum of integers.

    Leaves that are unchanged from `old`, such as a Fisher, are not sent between devices.
    """
    unchanged = {id(leaf) for leaf in jax.tree.leaves(old)}

    def synchronize(leaf: jax.Array) -> jax.Array:
        dtype = jax.dtypes.result_type(leaf)
        if id(leaf) in unchanged or jnp.issubdtype(dtype, jax.dtypes.prng_key):
            return leaf
        reduce = jax.lax.pmean if jnp.issubdtype(dtype, jnp.inexact) else jax.lax.pmax
        return reduce(leaf, axis_name)

    return jax.tree.map(synchronize, new)


def _average_if_grad_fn(name: str, argument: Any, axis_name: str) -> Any:
    """Makes an extra argument average over the shards, if it is named as a gradient function."""
    if argument is None or not name.endswith("grad_fn"):
        return argument
    return lambda params: jax.lax.pmean(argument(params), axis_name)
