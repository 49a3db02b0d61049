"""MetaInit (Dauphin and Schoenholz, Initializing learning by learning to initialize, 2019)."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from lljax.analysis.landscape import Loss

_EPSILON = 1e-5


def gradient_quotient(loss: Loss, params: Any) -> jax.Array:
    """Measures how much the gradient changes, relative to its size, in one step of descent.

    With g the gradient and H the Hessian, the gradient after a step of size 1 is about g - Hg. The
    quotient (equation 5.6 of the thesis) is a mean over all parameters:

        mean |(g - Hg) / (g + e) - 1|,    e = ±1e-5 with the sign of g

    Args:
        loss: A function from parameters to a scalar loss, which `jax.jit` can trace.
        params: The parameters at which g and H are taken.

    Returns:
        The quotient, as a scalar. It is near zero where the loss is almost linear.

    Example:
        >>> from lljax.analysis import gradient_quotient
        >>> round(float(gradient_quotient(lambda w: w**2 / 4, 2.0)), 3)
        0.5
    """
    with jax.default_matmul_precision("highest"):
        grads, hessian_vector_product = jax.linearize(jax.grad(loss), params)
        products = hessian_vector_product(grads)

    def total(g: jax.Array, product: jax.Array) -> jax.Array:
        denominator = g + jnp.where(g >= 0, _EPSILON, -_EPSILON)
        return jnp.abs((g - product) / denominator - 1).sum()

    return optax.tree.sum(jax.tree.map(total, grads, products)) / optax.tree.size(grads)


def metainit(
    loss: Callable[[Any, jax.Array], jax.Array],
    params: Any,
    key: jax.Array,
    steps: int = 500,
    learning_rate: float = 0.1,
    momentum: float = 0.9,
) -> Any:
    """Rescales a model's initial weights so as to lower their `gradient_quotient` (MetaInit).

    Only the norms of arrays with two or more axes change. Each norm descends the sign of the
    quotient's derivative, with momentum, and can at most halve in one step.

    Args:
        loss: A function of (params, key) that draws its own random inputs and labels, and returns
            a scalar loss.
        params: The initial parameters.
        key: The random key, which is split into one key for each step.
        steps: The number of steps of descent on the norms.
        learning_rate: The learning rate of the descent on the norms.
        momentum: The momentum of the descent on the norms.

    Returns:
        The rescaled parameters, with the structure of `params`.

    Example:
        >>> import jax, jax.numpy as jnp
        >>> from lljax.analysis import metainit
        >>> loss, key = lambda w, key: jnp.sum(w**4), jax.random.key(0)
        >>> print(metainit(loss, jnp.ones((1, 1)), key, steps=1, learning_rate=0.25))
        [[0.75]]
    """

    def rescale(w: jax.Array, velocity: jax.Array) -> jax.Array:
        if w.ndim < 2:
            return w
        # This factor adds the velocity to the norm, unless that would more than halve it.
        norm = jnp.linalg.norm(w)
        return w * jnp.maximum(1 + velocity / jnp.where(norm > 0, norm, 1), 0.5)

    def step(state: tuple[Any, Any], key: jax.Array) -> tuple[tuple[Any, Any], None]:
        params, velocities = state
        with jax.default_matmul_precision("highest"):
            grads = jax.grad(gradient_quotient, argnums=1)(lambda w: loss(w, key), params)
            # The derivative with respect to an array's norm is w·g / ‖w‖, with the sign of w·g.
            signs = jax.tree.map(lambda w, g: jnp.sign(jnp.vdot(w, g)), params, grads)
        velocities = jax.tree.map(
            lambda velocity, sign: momentum * velocity - learning_rate * sign, velocities, signs
        )
        return (jax.tree.map(rescale, params, velocities), velocities), None

    velocities = jax.tree.map(lambda _: jnp.zeros(()), params)
    (params, _), _ = jax.lax.scan(step, (params, velocities), jax.random.split(key, steps))
    return params
