"""Experience replay."""

from collections.abc import Callable
from typing import Any

import jax
import optax

from lljax.transforms._wrappers import GradFn, require_params, restrict_grad_fn


def replay_mixing(weight: float | jax.Array = 1.0) -> optax.GradientTransformationExtraArgs:
    """Adds the gradient of the loss on a batch from memory to the incoming gradient g.

        updates = g + weight * replay_grad_fn(params)

    `update` takes the extra argument `replay_grad_fn`, a function from parameters to gradients on
    the replayed batch. It is a function so that `sam` can call it again at the perturbed
    parameters. While the memory is empty, leave it out or pass None, and the gradient passes
    through unchanged.

    Args:
        weight: The weight of the replayed batch's loss. The current batch's loss has weight 1.

    Returns:
        A gradient transformation with no state.

    Example:
        >>> import jax, jax.numpy as jnp
        >>> from lljax.transforms import replay_mixing
        >>> params, grads = jnp.array([3.0, 4.0]), jnp.array([1.0, 1.0])
        >>> on_memory = jax.grad(lambda w: jnp.sum(w**2))
        >>> tx = replay_mixing(0.5)
        >>> updates, state = tx.update(grads, tx.init(params), params, replay_grad_fn=on_memory)
        >>> print(updates)
        [4. 5.]

    Reference:
        Chaudhry et al., On Tiny Episodic Memories in Continual Learning, 2019.
    """
    return adding_replayed("replay_mixing", lambda grads, replayed: weight)


def adding_replayed(
    name: str, weight: Callable[[optax.Updates, optax.Updates], Any]
) -> optax.GradientTransformationExtraArgs:
    """Returns the transform g + weight(g, r) * r, with r the gradient on a batch from memory."""

    def update(
        updates: optax.Updates,
        state: optax.EmptyState,
        params: optax.Params | None = None,
        *,
        replay_grad_fn: GradFn | None = None,
        all_params: optax.Params | None = None,
        **extra: Any,
    ) -> tuple[optax.Updates, optax.EmptyState]:
        if replay_grad_fn is None:
            return updates, state
        params = require_params(name, params, replay_grad_fn=replay_grad_fn)
        replayed = restrict_grad_fn(name, replay_grad_fn, all_params)(params)
        factor = weight(updates, replayed)
        return jax.tree.map(lambda g, r: (g + factor * r).astype(g.dtype), updates, replayed), state

    return optax.GradientTransformationExtraArgs(optax.init_empty_state, update)
