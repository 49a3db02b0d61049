"""Nudged SGD."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from lljax.transforms._lanczos import (
    inner_products,
    linear_combination,
    real_dimension,
    to_single_precision,
    top_eigenvectors,
)
from lljax.transforms._wrappers import GradFn, require_params, restrict_grad_fn


class NudgedState(NamedTuple):
    """Holds the state of `nudged_sgd`.

    Attributes:
        steps: The number of steps taken.
        directions: The Hessian's top eigenvectors from the latest search. The tree is shaped like
            the parameters, with a leading axis that counts the eigenvectors.

    Example:
        >>> import jax.numpy as jnp
        >>> from lljax.transforms import nudged_sgd
        >>> nudged_sgd(directions=2).init(jnp.ones(5)).directions.shape
        (2, 5)
    """

    steps: jax.Array
    directions: optax.Params


def nudged_sgd(
    gamma: float | jax.Array = 0.01,
    directions: int = 20,
    every: int = 100,
    iterations: int | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Shortens the gradient along the loss's sharpest directions, which leads to sharper minima.

    With g the incoming gradient and v the eigenvectors of the Hessian's largest eigenvalues,

        updates = g - (1 - γ) Σ (v·g) v

    Chain it before `optax.sgd` to get Nudged SGD. `update` needs `params` and the extra argument
    `grad_fn`, a function from parameters to gradients, which it differentiates for Hessian-vector
    products. To take the Hessian on other examples, pass their gradient as `curvature_grad_fn`.

    Args:
        gamma: The factor γ on the learning rate along the sharpest directions. At 1, the gradient
            is unchanged.
        directions: The number of eigenvectors. The state holds a float32 copy of the parameters
            for each.
        every: The number of steps between searches for the eigenvectors. The first step searches.
        iterations: The number of Lanczos iterations in a search. Each costs a Hessian-vector
            product and holds a copy of the parameters. None means `3 * directions + 10`.

    Returns:
        A gradient transformation whose state is a `NudgedState`.

    Example:
        >>> import jax, jax.numpy as jnp
        >>> from lljax.transforms import nudged_sgd
        >>> grad_fn = jax.grad(lambda w: 5 * w[0] ** 2 + w[1] ** 2)
        >>> params = jnp.ones(2)
        >>> tx = nudged_sgd(gamma=0.1, directions=1)
        >>> updates, state = tx.update(grad_fn(params), tx.init(params), params, grad_fn=grad_fn)
        >>> print(updates.round(3))
        [1. 2.]

    Reference:
        Jastrzębski et al., On the Relation Between the Sharpest Directions of DNN Loss and the SGD
        Step Length, 2019.
    """
    # Under `optax.inject_hyperparams` these are traced arrays, with no value to look at.
    is_traced = any(isinstance(n, jax.core.Tracer) for n in (directions, every, iterations))
    if not is_traced and (
        directions < 1 or every < 1 or (iterations is not None and iterations < directions)
    ):
        raise ValueError(
            "nudged_sgd needs 0 < directions <= iterations and every > 0, "
            f"not directions={directions}, iterations={iterations} and every={every}."
        )

    def init(params: optax.Params) -> NudgedState:
        count = min(_static_size(directions), real_dimension(params))
        zeros = jax.tree.map(
            lambda w: jnp.zeros((count, *w.shape), w.dtype), to_single_precision(params)
        )
        return NudgedState(jnp.zeros((), jnp.int32), zeros)

    def update(
        updates: optax.Updates,
        state: NudgedState,
        params: optax.Params | None = None,
        *,
        grad_fn: GradFn | None = None,
        curvature_grad_fn: GradFn | None = None,
        all_params: optax.Params | None = None,
        **extra: Any,
    ) -> tuple[optax.Updates, NudgedState]:
        gradient: Any = curvature_grad_fn or grad_fn
        params = require_params("nudged_sgd", params, grad_fn=gradient)
        group_grad_fn = restrict_grad_fn("nudged_sgd", gradient, all_params)
        # The count is read from the state's shape, since `directions` may be traced here.
        count = max(map(len, jax.tree.leaves(state.directions)), default=0)
        if not count:  # A group of `optax.partition` may be empty.
            return updates, state
        lanczos_steps = 3 * count + 10 if iterations is None else _static_size(iterations)

        def hessian_vector_product(vector: optax.Params) -> optax.Updates:
            return jax.jvp(group_grad_fn, (params,), (optax.tree.cast_like(vector, params),))[1]

        sharpest = jax.lax.cond(
            state.steps % every == 0,
            lambda: top_eigenvectors(hessian_vector_product, params, count, lanczos_steps),
            lambda: state.directions,
        )
        coefficients = (1 - jnp.real(gamma)) * inner_products(sharpest, updates)
        nudged = optax.tree.sub(updates, linear_combination(sharpest, coefficients))
        updates = optax.tree.cast_like(nudged, updates)
        return updates, NudgedState(optax.safe_increment(state.steps), sharpest)

    return optax.GradientTransformationExtraArgs(init, update)


def _static_size(setting: int) -> int:
    if isinstance(setting, jax.core.Tracer):
        raise ValueError(
            "nudged_sgd's directions and iterations are sizes of arrays, and cannot be traced. "
            "Give optax.inject_hyperparams static_args=('directions', 'iterations')."
        )
    return int(setting)
