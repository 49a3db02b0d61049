"""Elastic weight consolidation, per task and online."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lljax.transforms._trees import restructure_like
from lljax.transforms._wrappers import require_params


class EwcState(NamedTuple):
    """Holds the EWC penalty of all past tasks, as a single quadratic.

    Attributes:
        fisher: The diagonal Fisher information F, which says how much each parameter matters to
            the past tasks. It is shaped like the parameters.
        anchor: The parameters w* at which the penalty is zero.

    Example:
        >>> from lljax.transforms import EwcState, ewc_penalty
        >>> print(ewc_penalty(1.0, EwcState(fisher=2.0, anchor=0.5)).init(0.0).anchor)
        0.5
    """

    fisher: optax.Params
    anchor: optax.Params


def ewc_penalty(
    strength: float | jax.Array, consolidated: EwcState | None = None
) -> optax.GradientTransformationExtraArgs:
    """Adds the gradient of the elastic weight consolidation (EWC) penalty to the gradient g.

    The penalty is λ Σ F (w - w*)², with no factor of a half. It pulls the parameters w towards the
    anchor w*, in proportion to their Fisher information F:

        updates = g + 2 λ F (w - w*)

    F and w* are in the state, so consolidating a task does not recompile the step. Put this
    transform before the optimizer in a chain, or in `sam`'s `objective`.

    Args:
        strength: The weight λ of the penalty.
        consolidated: The past tasks, as `ewc_consolidate` returned them, or None before the first
            task has ended. `init` returns a copy, resized to the parameters, which the step is free
            to donate. Call `init` outside `jax.jit`, which would compile these arrays in as
            constants.

    Returns:
        A gradient transformation whose state is an `EwcState`.

    Example:
        >>> import jax.numpy as jnp
        >>> from lljax.transforms import ewc_consolidate, ewc_penalty
        >>> past = ewc_consolidate(None, params=jnp.zeros(2), fisher=jnp.array([1.0, 0.0]))
        >>> tx = ewc_penalty(10.0, past)
        >>> params, grads = jnp.array([0.5, 0.5]), jnp.array([1.0, 1.0])
        >>> updates, state = tx.update(grads, tx.init(params), params)
        >>> print(updates)
        [11.  1.]

    Reference:
        Kirkpatrick et al., Overcoming catastrophic forgetting in neural networks, 2017.
    """

    def init(params: optax.Params) -> EwcState:
        if consolidated is None:
            return EwcState(jax.tree.map(_zeros, params), jax.tree.map(_zeros, params))
        return jax.tree.map(_copy, ewc_resize(consolidated, params))

    def update(
        updates: optax.Updates, state: EwcState, params: optax.Params | None = None, **extra: Any
    ) -> tuple[optax.Updates, EwcState]:
        params = require_params("ewc_penalty", params)

        def add(g: jax.Array, w: jax.Array, fisher: jax.Array, anchor: jax.Array) -> jax.Array:
            return (g + 2 * strength * fisher * (w - anchor)).astype(g.dtype)

        return jax.tree.map(add, updates, params, state.fisher, state.anchor), state

    return optax.GradientTransformationExtraArgs(init, update)


def ewc_consolidate(
    state: EwcState | None,
    params: optax.Params,
    fisher: optax.Params,
    decay: float | None = None,
) -> EwcState:
    """Adds the task that has just ended to the EWC penalty.

    Per-task EWC keeps a quadratic for every task. Their sum is, up to a constant, one quadratic,
    so neither memory nor time grows with the number of tasks:

        F ← F + F_new        w* ← (F w* + F_new w) / (F + F_new)

    Online EWC lets old tasks fade, and keeps only the latest anchor:

        F ← γ F + F_new      w* ← w

    Args:
        state: The penalty of the earlier tasks, or None if this task is the first. Leaves that have
            since gained rows are padded, as in `ewc_resize`.
        params: The parameters w at the end of the task.
        fisher: The task's Fisher information F_new, shaped like `params`. It is the mean of the
            per-example squared gradients.
        decay: The factor γ on the earlier tasks' Fisher information, from 0 to 1, for online EWC.
            None selects per-task EWC.

    Returns:
        A new `EwcState` that covers this task and the earlier ones.

    Example:
        >>> import jax.numpy as jnp
        >>> from lljax.transforms import ewc_consolidate
        >>> state = ewc_consolidate(None, params=jnp.array([0.0]), fisher=jnp.array([3.0]))
        >>> state = ewc_consolidate(state, params=jnp.array([4.0]), fisher=jnp.array([1.0]))
        >>> print(state.fisher, state.anchor)
        [4.] [1.]

    Reference:
        Schwarz et al., Progress & Compress, 2018, for online EWC.
    """
    if isinstance(decay, int | float) and not 0 <= decay <= 1:
        raise ValueError(f"ewc_consolidate needs a decay from 0 to 1, or None, not {decay}.")
    fisher = restructure_like(params, fisher)
    jax.tree.map_with_path(_check_fisher_shape, fisher, params)
    if state is None:
        return EwcState(jax.tree.map(_copy, fisher), jax.tree.map(_copy, params))
    past = ewc_resize(state, params)
    kept = 1.0 if decay is None else decay
    total = jax.tree.map(lambda old, new: kept * _copy(old) + new, past.fisher, fisher)
    if decay is not None:
        return EwcState(total, jax.tree.map(_copy, params))

    def merge_anchor(w: jax.Array, anchor: jax.Array, old: jax.Array, both: jax.Array) -> jax.Array:
        # This is the Fisher-weighted mean of the two anchors. It is w where both weights are zero.
        old_fraction = old / _array_module(both).where(both > 0, both, 1.0)
        return w + old_fraction * (anchor - w)

    return EwcState(total, jax.tree.map(merge_anchor, params, past.anchor, past.fisher, total))


def ewc_consolidate_in(
    opt_state: optax.OptState,
    params: optax.Params,
    fisher: optax.Params,
    decay: float | None = None,
) -> optax.OptState:
    """Applies `ewc_consolidate` to each `EwcState` in an optimizer's state, and keeps the rest.

    The states are found at any depth: under `optax.chain`, `optax.masked`, `optax.partition` or
    `sam`, and in the `opt_state` of an `nnx.Optimizer`.

    Args:
        opt_state: The state of an optimizer that contains `ewc_penalty`.
        params: The parameters at the end of the task.
        fisher: The task's Fisher information, shaped like `params`. It is the mean of the
            per-example squared gradients.
        decay: The factor on the earlier tasks' Fisher information, from 0 to 1, for online EWC.
            None selects per-task EWC.

    Returns:
        A new optimizer state whose penalties include the task.

    Example:
        >>> import jax.numpy as jnp, optax
        >>> from lljax.transforms import ewc_consolidate_in, ewc_penalty
        >>> tx = optax.chain(ewc_penalty(1.0), optax.sgd(1.0))
        >>> params = jnp.array([1.0])
        >>> state = ewc_consolidate_in(tx.init(params), params, fisher=jnp.array([3.0]))
        >>> updates, state = tx.update(jnp.zeros(1), state, params + 0.5)
        >>> print(updates)
        [-3.]
    """
    nodes, structure = jax.tree.flatten(opt_state, is_leaf=lambda x: isinstance(x, EwcState))
    if not any(isinstance(node, EwcState) for node in nodes):
        raise ValueError("This optimizer state holds no EwcState: add ewc_penalty to the chain.")

    def consolidate(state: EwcState) -> EwcState:
        return ewc_consolidate(state, restructure_like(state.anchor, params), fisher, decay)

    nodes = [consolidate(node) if isinstance(node, EwcState) else node for node in nodes]
    return jax.tree.unflatten(structure, nodes)


def ewc_resize(state: EwcState, params: optax.Params) -> EwcState:
    """Pads an `EwcState` to fit parameters whose leading dimensions have grown.

    The new rows get zero Fisher information, so the penalty leaves them free to move.

    Args:
        state: The penalty, with the shapes that the parameters had when it was consolidated.
        params: The current parameters. Only their structure and shapes are used.

    Returns:
        An `EwcState` with the shapes of `params`.

    Example:
        >>> import jax.numpy as jnp
        >>> from lljax.transforms import EwcState, ewc_resize
        >>> state = EwcState(fisher=jnp.array([2.0]), anchor=jnp.array([1.0]))
        >>> print(ewc_resize(state, params=jnp.ones(3)).fisher)
        [2. 0. 0.]
    """

    def pad(path: jax.tree_util.KeyPath, leaf: jax.Array, param: jax.Array) -> jax.Array:
        old, new = jnp.shape(leaf), jnp.shape(param)
        if old == new:
            return leaf
        if len(old) != len(new) or old[1:] != new[1:] or old[0] > new[0]:
            raise ValueError(
                f"params{jax.tree_util.keystr(path)} has shape {new}, but was consolidated with "
                f"shape {old}. Only the leading dimension may change, and only by growing."
            )
        padding = [(0, after - before) for before, after in zip(old, new, strict=True)]
        return _array_module(leaf).pad(leaf, padding)

    def resize(tree: optax.Params) -> optax.Params:
        return jax.tree.map_with_path(pad, restructure_like(params, tree), params)

    return EwcState(*map(resize, state))


def _check_fisher_shape(path: jax.tree_util.KeyPath, fisher: jax.Array, param: jax.Array) -> None:
    if jnp.shape(fisher) != jnp.shape(param):
        raise ValueError(
            f"fisher{jax.tree_util.keystr(path)} has shape {jnp.shape(fisher)}, "
            f"but its parameter has shape {jnp.shape(param)}."
        )


def _zeros(array: jax.Array) -> jax.Array:
    return jnp.zeros_like(array, dtype=jnp.result_type(array, jnp.float32))


def _copy(array: jax.Array) -> jax.Array:
    # The state needs its own buffer, since a step may donate both it and the original array.
    return _array_module(array).array(array, dtype=jnp.result_type(array, jnp.float32), copy=True)


def _array_module(array: Any) -> Any:
    """Returns NumPy for an array on the host, and `jax.numpy` for any other.

    Host arrays stay on the host, where they need no compiling and may exceed a device's memory.
    """
    return np if isinstance(array, np.ndarray) else jnp
