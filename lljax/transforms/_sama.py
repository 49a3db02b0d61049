"""SAMA: gradients for bilevel optimization that need no Hessian.

θ stands for the base parameters, such as a model's weights, and λ for the meta parameters, such as
the weights of its training examples.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from lljax.transforms._trees import cast_like, restructure_like, upcast
from lljax.transforms._wrappers import require_params, unmask

BilevelLoss = Callable[[optax.Params, optax.Params], jax.Array]


class SamaState(NamedTuple):
    """Holds the state of `sama`.

    Attributes:
        steps: The number of steps taken.
        base: The state of the base parameters' optimizer.
        meta: The state of the meta parameters' optimizer.

    Example:
        >>> import optax
        >>> from lljax.transforms import sama
        >>> print(sama(optax.sgd(0.1), optax.sgd(0.1)).init({"base": 0.0, "meta": 1.0}).steps)
        0
    """

    steps: jax.Array
    base: optax.OptState
    meta: optax.OptState


def sama_gradient(
    base_loss: BilevelLoss,
    meta_loss: BilevelLoss,
    optimizer: optax.GradientTransformation,
    state: optax.OptState,
    params: optax.Params,
    meta_params: optax.Params,
    alpha: float = 1.0,
    axis_name: str | None = None,
) -> optax.Updates:
    """Estimates the gradient of a meta loss through one step of an optimizer on a base loss.

    Let θ' be the base parameters θ after a step on `base_loss(θ, λ)`. The result is the gradient
    of `meta_loss(θ', λ)` with respect to the meta parameters λ. The part of it that passes through
    θ' is estimated by a central difference, so that no Hessian is needed:

        [∇λ base_loss(θ + εv, λ) - ∇λ base_loss(θ - εv, λ)] / 2ε,    ε = α / ‖v‖

    Here v is the meta loss's gradient with respect to θ', backpropagated through the optimizer's
    update to the base gradient.

    Args:
        base_loss: The training loss, as a function of (θ, λ).
        meta_loss: The loss that λ should lower, as a function of (θ, λ).
        optimizer: The optax optimizer that takes the step on the base loss.
        state: The state of `optimizer` before that step.
        params: The base parameters θ.
        meta_params: The meta parameters λ.
        alpha: The length α of the central difference's step in θ. The estimate becomes exact as α
            goes to zero.
        axis_name: The axis of `pmap` or `shard_map` over which to average gradients, when each
            device has the losses of its own examples.

    Returns:
        The gradient with respect to λ, with the structure and types of `meta_params`.

    Example:
        >>> import jax.numpy as jnp, optax
        >>> from lljax.transforms import sama_gradient
        >>> base, meta = lambda w, c: (w - c) ** 2 / 2, lambda w, c: (w - 3) ** 2 / 2
        >>> sgd, w, c = optax.sgd(0.5), jnp.float32(0), jnp.float32(2)
        >>> print(sama_gradient(base, meta, sgd, sgd.init(w), w, c))
        -1.0

    Reference:
        Choe et al., Making Scalable Meta Learning Practical, 2023.
    """

    def gradient_of(loss: BilevelLoss) -> Callable[[Any], Any]:
        gradient = jax.grad(lambda both: loss(both["base"], both["meta"]))
        return lambda both: jax.lax.pmean(optax.tree.conj(gradient(both)), axis_name or ())

    both = {"base": params, "meta": meta_params}
    grad_fn, meta_grad_fn = gradient_of(base_loss), gradient_of(meta_loss)
    grads = grad_fn(both)["base"]
    return _meta_gradient(optimizer, state, both, both, grads, grad_fn, meta_grad_fn, alpha)


def sama(
    optimizer: optax.GradientTransformation,
    meta_optimizer: optax.GradientTransformation,
    every: int = 5,
    alpha: float = 1.0,
) -> optax.GradientTransformationExtraArgs:
    """Trains base parameters θ in every step, and meta parameters λ by `sama_gradient`.

    The parameters are a dictionary `{"base": θ, "meta": λ}`. `update` needs `params` and two extra
    arguments, each a function from such a dictionary to its gradients. `grad_fn` is the gradient of
    the base loss on this step's batch, and `meta_grad_fn` is the gradient of the meta loss.

    When `grad_fn` is called at the central difference's points θ ± εv, the dictionary has a third
    key, "anchor", which holds the unperturbed θ. If the base loss computes an input for λ under
    `stop_gradient`, compute it from the anchor, so that it is the same at both points.

    Args:
        optimizer: The optimizer of the base parameters θ.
        meta_optimizer: The optimizer of the meta parameters λ.
        every: The number of steps from one update of λ to the next.
        alpha: The length of the central difference's step in θ.

    Returns:
        A gradient transformation whose state is a `SamaState`.

    Example:
        >>> import jax, optax
        >>> from lljax.transforms import sama
        >>> base = jax.grad(lambda p: (p["base"] - p["meta"]) ** 2 / 2)
        >>> meta = jax.grad(lambda p: (p["base"] - 3) ** 2 / 2)
        >>> tx, p = sama(optax.sgd(0.5), optax.sgd(0.25), every=1), {"base": 0.0, "meta": 2.0}
        >>> updates, state = tx.update(base(p), tx.init(p), p, grad_fn=base, meta_grad_fn=meta)
        >>> print(updates["base"], updates["meta"])
        1.0 0.25
    """

    def init(params: Any) -> SamaState:
        steps = jnp.zeros((), jnp.int32)
        return SamaState(steps, optimizer.init(params["base"]), meta_optimizer.init(params["meta"]))

    def update(
        updates: Any, state: Any, params: Any = None, **extra: Any
    ) -> tuple[optax.Updates, SamaState]:
        grad_fn, meta_grad_fn = extra.get("grad_fn"), extra.get("meta_grad_fn")
        params = require_params("sama", params, grad_fn=grad_fn, meta_grad_fn=meta_grad_fn)
        all_params = unmask("sama", params, extra.get("all_params"))
        base_grads = updates["base"]

        def meta_step() -> Any:
            meta_grads = _meta_gradient(
                optimizer, state.base, params, all_params, base_grads, grad_fn, meta_grad_fn, alpha
            )
            return meta_optimizer.update(meta_grads, state.meta, params["meta"])

        meta, meta_state = jax.lax.cond(
            (state.steps + 1) % every == 0,
            meta_step,
            lambda: (optax.tree.zeros_like(params["meta"]), state.meta),
        )
        base, base_state = optimizer.update(base_grads, state.base, params["base"])
        return {"base": base, "meta": meta}, SamaState(state.steps + 1, base_state, meta_state)

    return optax.GradientTransformationExtraArgs(init, update)


def _meta_gradient(
    optimizer: optax.GradientTransformation,
    state: optax.OptState,
    params: Any,
    all_params: Any,
    grads: optax.Updates,
    grad_fn: Any,
    meta_grad_fn: Any,
    alpha: float,
) -> optax.Updates:
    """Computes `sama_gradient` from gradient functions and the base gradient `grads`.

    `params` may have masked leaves, which `all_params` fills in for the gradient functions.
    """
    # The differences are small, and would be lost in bfloat16 weights or a TPU's default products.
    all_params, base = upcast(all_params), upcast(params["base"])

    def base_step(grads: optax.Updates) -> optax.Updates:
        return upcast(optimizer.update(grads, state, params["base"])[0])

    def with_base(moved: optax.Params) -> Any:
        anchor = all_params["base"]
        return all_params | {"base": restructure_like(anchor, anchor, moved)}

    def base_loss_gradient_in_meta(moved: optax.Params) -> optax.Updates:
        point = with_base(moved) | {"anchor": all_params["base"]}
        return restructure_like(params["meta"], grad_fn(point)["meta"])

    with jax.default_matmul_precision("highest"):
        # Look one step ahead, to θ', and take the meta loss's gradient there.
        step, step_vjp = jax.vjp(base_step, grads)
        lookahead = with_base(optax.apply_updates(base, step))
        meta_grads = restructure_like(params, meta_grad_fn(lookahead))
        # Backpropagate it through the optimizer, which gives v. JAX's cotangents are the conjugates
        # of the gradients that optax takes.
        (direction,) = optax.tree.conj(step_vjp(optax.tree.conj(meta_grads["base"])))
        # Adam's square root has no finite derivative where a gradient has always been zero.
        direction = jax.tree.map(lambda v: jnp.where(jnp.isfinite(v), v, 0), upcast(direction))
        # A central difference along v estimates v times the base loss's mixed derivative in θ, λ.
        norm = optax.tree.norm(direction)
        epsilon = jnp.real(alpha) / jnp.where(norm > 0, norm, 1)
        ahead = base_loss_gradient_in_meta(optax.tree.add_scale(base, epsilon, direction))
        behind = base_loss_gradient_in_meta(optax.tree.add_scale(base, -epsilon, direction))
    # The first term is the meta loss's direct dependence on λ.
    total = optax.tree.add_scale(meta_grads["meta"], 0.5 / epsilon, optax.tree.sub(ahead, behind))
    return cast_like(params["meta"], total)
