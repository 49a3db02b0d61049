"""The loss along a line and over a plane of parameters (sections 3.4.1 and 3.4.2 of the thesis).

Here and in `curvature`, a `loss` is a function of the parameters that `jax.jit` can trace. Bind its
data with `jax.tree_util.Partial`, so that the data is not compiled in as constants. The loss's
matrix products run at full precision, since a TPU's default would round away the small steps that
are measured.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from lljax.errors import require

Loss = Callable[[Any], jax.Array]


class Plane(NamedTuple):
    """Holds the grid of losses that `loss_plane` returns.

    Attributes:
        x: The grid's coordinates along the line from the first model to the third.
        y: The grid's coordinates at right angles to that line.
        losses: The loss at each point of the grid. `losses[j, i]` is at (`x[i]`, `y[j]`).
        models: The (x, y) coordinates of the three models, as an array [3, 2].

    Example:
        >>> import jax.numpy as jnp
        >>> from lljax.analysis import loss_plane
        >>> loss_plane(jnp.sum, [jnp.zeros(2), *jnp.eye(2)], points=2).models.tolist()
        [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0]]
    """

    x: np.ndarray
    y: np.ndarray
    losses: np.ndarray
    models: np.ndarray


def as_jit_argument(loss: Loss) -> Partial:
    """Wraps `loss` in a pytree, so that it can be passed to a jitted function."""
    return loss if isinstance(loss, Partial) else Partial(loss)


def loss_line(loss: Loss, start: Any, end: Any, points: int = 11) -> np.ndarray:
    """Evaluates the loss at evenly spaced points on the line between two models.

    Args:
        loss: A function from parameters to a scalar loss, which `jax.jit` can trace.
        start: The parameters at the start of the line.
        end: The parameters at the end of the line.
        points: The number of points, including both ends.

    Returns:
        The loss at each point, in order from `start` to `end`.

    Example:
        >>> from lljax.analysis import loss_line
        >>> loss_line(lambda w: w**2, -1.0, 1.0, points=3)
        array([1., 0., 1.])
    """
    weights = [(1 - t, t) for t in np.linspace(0, 1, points)]
    return _interpolated_losses(loss, [start, end], weights)


def loss_plane(
    loss: Loss,
    models: Sequence[Any],
    points: int = 15,
    margin: float = 0.3,
    measured: Callable[[str], bool] = lambda path: True,
) -> Plane:
    """Evaluates the loss on a grid over the plane through three models.

    The first model is at the origin, the third lies on the x axis, and distances are Euclidean.

    Args:
        loss: A function from parameters to a scalar loss, which `jax.jit` can trace.
        models: The parameters of the three models, which must not lie on one line.
        points: The number of grid points along each axis.
        margin: How far the grid reaches beyond the models, as a fraction of their span.
        measured: A function that says, from an array's path such as "layer/kernel", whether the
            array counts in distances. Arrays that do not count are still interpolated.

    Returns:
        A `Plane` with the grid's coordinates, its losses and the positions of the three models.

    Example:
        >>> import jax.numpy as jnp
        >>> from lljax.analysis import loss_plane
        >>> loss_plane(jnp.sum, [jnp.zeros(2), *jnp.eye(2)], points=2, margin=0).losses.tolist()
        [[0.0, 1.0], [1.0, 2.0]]
    """
    gram = _gram_of_offsets(models, measured)
    require(
        np.linalg.det(gram) > 1e-12 * gram[0, 0] * gram[1, 1],
        "These three models lie on one line, so they span no plane.",
    )
    # The third model lies on the x axis. The second's x is its projection onto that axis, and its y
    # follows by Pythagoras's theorem.
    third_x = np.sqrt(gram[1, 1])
    second_x = gram[0, 1] / third_x
    second_y = np.sqrt(gram[0, 0] - second_x**2)
    corners = np.array([[0, 0], [second_x, second_y], [third_x, 0]])
    padding = margin * np.ptp(corners, axis=0)
    x, y = np.linspace(corners.min(0) - padding, corners.max(0) + padding, points).T
    grid = np.stack(np.meshgrid(x, y), -1).reshape(-1, 2)
    # A point's barycentric coordinates are the weights, summing to 1, that mix the models into it.
    second_and_third = grid @ np.linalg.inv(corners[1:])
    weights = np.column_stack([1 - second_and_third.sum(1), second_and_third])
    losses = _interpolated_losses(loss, models, weights)
    return Plane(x, y, losses.reshape(points, points), corners)


def _gram_of_offsets(models: Sequence[Any], measured: Callable[[str], bool]) -> np.ndarray:
    """Returns the inner products [2, 2] of the vectors from the first model to the other two."""
    gram = np.zeros((2, 2))
    for (path, first), *others in zip(
        jax.tree.leaves_with_path(models[0]), *map(jax.tree.leaves, models[1:]), strict=True
    ):
        if measured(jax.tree_util.keystr(path, simple=True, separator="/")):
            offsets = np.array([np.ravel(np.float64(other) - first) for other in others])
            gram += offsets @ offsets.T
    return gram


def _interpolated_losses(loss: Loss, models: Sequence[Any], weights: Any) -> np.ndarray:
    """Returns the loss of the models' weighted sum, for each row of `weights`."""
    loss, models = as_jit_argument(loss), jax.device_put(list(models))
    return np.array([float(_interpolated_loss(loss, models, np.float32(row))) for row in weights])


@jax.jit
def _interpolated_loss(loss: Loss, models: Sequence[Any], weights: jax.Array) -> jax.Array:
    def weighted_sum(*leaves: jax.Array) -> Any:
        return sum(weights[n] * leaf for n, leaf in enumerate(leaves))

    params = jax.tree.map(weighted_sum, *models)
    with jax.default_matmul_precision("highest"):
        return loss(params)
