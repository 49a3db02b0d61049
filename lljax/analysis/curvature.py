"""Measures of how sharp a minimum is (section 3.4.3 of the thesis)."""

import functools
from typing import Any

import jax
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from lljax.analysis.landscape import Loss, as_jit_argument
from lljax.transforms._lanczos import top_eigenvectors
from lljax.transforms._trees import upcast

_BLOCK = 2**14  # The number of rows of the subspace's matrix that are in memory at once.


def sharpness(
    loss: Loss,
    params: Any,
    epsilon: float = 5e-4,
    dimensions: int | None = 100,
    seed: int = 0,
    iterations: int = 10,
) -> float:
    """Measures how far the loss can rise within a small box around the parameters.

    This is the sharpness of Keskar et al. (2017). With L the loss, w the parameters, and A a random
    matrix whose columns span the subspace that is searched, it is

        100 (max L(w + Az) - L(w)) / (1 + L(w)),    |z_i| <= ε (|b_i| + 1)

    Here b is the least-squares solution of Ab = w. L-BFGS-B seeks the maximum, starting at z = 0.

    Args:
        loss: A function from parameters to a scalar loss, which `jax.jit` can trace.
        params: The parameters w, as any tree of arrays.
        epsilon: The relative size ε of the box.
        dimensions: The number of columns of A. Their entries are drawn uniformly, and each column
            is scaled to unit length. With None, A is the identity, and SciPy holds about 30 doubles
            for each parameter.
        seed: The random seed from which A is drawn.
        iterations: The maximum number of L-BFGS-B iterations.

    Returns:
        The largest rise in the loss that was found, as a percentage of 1 + L(w).

    Example:
        >>> import jax.numpy as jnp
        >>> from lljax.analysis import sharpness
        >>> round(sharpness(jnp.sum, jnp.zeros(2), epsilon=0.01, dimensions=None), 3)
        2.0
    """
    from scipy import optimize

    weights, unravel = ravel_pytree(upcast(params))
    loss = as_jit_argument(loss)

    @jax.jit
    def evaluate(flat: jax.Array, loss: Loss) -> tuple[jax.Array, jax.Array]:
        with jax.default_matmul_precision("highest"):
            return jax.value_and_grad(lambda flat: loss(unravel(flat)))(flat)

    space = Subspace(len(weights), dimensions, seed) if dimensions else _FullSpace()

    def negated_loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        """Returns -L(w + Az) and its gradient in z, since SciPy minimizes."""
        value, gradient = evaluate(weights + space.times(z), loss)
        return -float(value), -space.transpose_times(gradient)

    bound = epsilon * (1 + np.abs(space.solve(weights)))
    result = optimize.minimize(
        negated_loss,
        np.zeros_like(bound),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(-bound, bound),
        # The box is so small that the default tolerances could end the search early.
        options={"maxiter": iterations, "ftol": 0, "gtol": 0},
    )
    highest, at_center = -result.fun, float(evaluate(weights, loss)[0])
    return 100 * (highest - at_center) / (1 + at_center)


def top_eigenvalues(
    loss: Loss, params: Any, count: int = 5, iterations: int | None = None
) -> np.ndarray:
    """Estimates the largest eigenvalues of the loss's Hessian by Lanczos's method.

    Args:
        loss: A function from parameters to a scalar loss, which `jax.jit` can trace.
        params: The parameters at which the Hessian is taken.
        count: The number of eigenvalues.
        iterations: The number of Lanczos iterations. Each costs a Hessian-vector product and holds
            a copy of the parameters. None means `3 * count + 20`.

    Returns:
        The eigenvalues, with the largest first.

    Example:
        >>> import jax.numpy as jnp
        >>> from lljax.analysis import top_eigenvalues
        >>> print(top_eigenvalues(lambda w: 5 * w[0] ** 2 + w[1] ** 2, jnp.ones(2), 2).round(3))
        [10.  2.]
    """
    return np.asarray(
        _eigenvalues(as_jit_argument(loss), params, count, iterations or 3 * count + 20)
    )


@functools.partial(jax.jit, static_argnums=(2, 3))
def _eigenvalues(loss: Loss, params: Any, count: int, iterations: int) -> jax.Array:
    def product(vector: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return jax.jvp(jax.grad(loss), (upcast(params),), (vector,))[1]

    vectors = top_eigenvectors(product, params, count, iterations)
    # The eigenvalue of a unit eigenvector v is its Rayleigh quotient, v·Hv.
    return jax.lax.map(lambda vector: optax.tree.vdot(vector, product(vector)), vectors)


class Subspace:
    """Multiplies by a random matrix A [size, dimensions] whose columns have unit length.

    A is too large to store, so each product redraws it from the seed, a block of rows at a time.
    """

    def __init__(self, size: int, dimensions: int, seed: int):
        self._size, self._dimensions, self._seed = size, dimensions, seed
        self._starts = range(0, size, _BLOCK)
        # The diagonal of the unscaled matrix's Gram matrix holds its columns' squared lengths.
        gram = sum(np.asarray(block.T @ block, "f8") for block in map(self._block, self._starts))
        self._scales = np.diag(gram) ** -0.5
        self._gram = gram * np.outer(self._scales, self._scales)

    def times(self, z: np.ndarray) -> np.ndarray:
        """Returns Az."""
        scaled = np.float32(z * self._scales)
        return np.concatenate([self._block(start) @ scaled for start in self._starts])

    def transpose_times(self, vector: Any) -> np.ndarray:
        """Returns Aᵀ times `vector`."""
        vector = np.asarray(vector)
        parts = (vector[start : start + _BLOCK] @ self._block(start) for start in self._starts)
        return sum(np.float64(part) for part in parts) * self._scales

    def solve(self, vector: Any) -> np.ndarray:
        """Returns the least-squares solution b of Ab = `vector`, by the normal equations."""
        return np.linalg.lstsq(self._gram, self.transpose_times(vector))[0]

    def _block(self, start: int) -> np.ndarray:
        shape = min(_BLOCK, self._size - start), self._dimensions
        return np.random.default_rng([self._seed, start]).random(shape, np.float32)


class _FullSpace:
    """Stands in for a `Subspace` when A is the identity. JAX takes float32, and SciPy float64."""

    def times(self, z: np.ndarray) -> np.ndarray:
        return np.asarray(z, np.float32)

    def transpose_times(self, vector: Any) -> np.ndarray:
        return np.asarray(vector, np.float64)

    def solve(self, vector: Any) -> np.ndarray:
        return np.asarray(vector, np.float64)
