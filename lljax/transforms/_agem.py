"""Averaged gradient episodic memory."""

import jax
import jax.numpy as jnp
import optax

from lljax.transforms._replay import adding_replayed
from lljax.transforms._trees import upcast


def agem() -> optax.GradientTransformationExtraArgs:
    """Removes the part of the gradient that would raise the loss on a batch from memory (A-GEM).

    With g the incoming gradient, r = replay_grad_fn(params), and one inner product over all
    parameters,

        updates = g - min(g·r, 0) / (r·r) * r

    `update` takes the extra argument `replay_grad_fn`, a function from parameters to gradients on
    the batch from memory. If it is None, or if r is zero, the gradient passes through unchanged.
    Put this transform before the optimizer in a chain, or in `sam`'s `objective`.

    Returns:
        A gradient transformation with no state.

    Example:
        >>> import jax.numpy as jnp
        >>> from lljax.transforms import agem
        >>> params, grads = jnp.zeros(2), jnp.array([-3.0, 4.0])
        >>> on_memory = lambda params: jnp.array([2.0, 0.0])
        >>> tx = agem()
        >>> updates, state = tx.update(grads, tx.init(params), params, replay_grad_fn=on_memory)
        >>> print(updates)
        [0. 4.]

    Reference:
        Chaudhry et al., Efficient Lifelong Learning with A-GEM, 2019.
    """

    def weight(grads: optax.Updates, replayed: optax.Updates) -> jax.Array:
        replayed = upcast(replayed)
        squared_norm = jnp.real(optax.tree.vdot(replayed, replayed))
        conflict = jnp.minimum(jnp.real(optax.tree.vdot(grads, replayed)), 0)
        return -conflict / jnp.where(squared_norm > 0, squared_norm, 1.0)

    return adding_replayed("agem", weight)
