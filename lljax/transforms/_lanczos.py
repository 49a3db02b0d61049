"""Lanczos's method for a symmetric operator on pytrees, in a form that `jax.jit` can compile.

A vector is a tree of arrays. A stack of vectors is a tree of the same structure whose leaves have
an extra leading axis. A complex number counts as two real ones.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

# A residual that is shorter than this, relative to the product it came from, is rounding error.
_BREAKDOWN_TOLERANCE = 1e-5


def to_single_precision(tree: Any) -> Any:
    """Casts real leaves to float32 and complex leaves to complex64."""
    return jax.tree.map(
        lambda x: jnp.asarray(x, jnp.complex64 if jnp.iscomplexobj(x) else jnp.float32), tree
    )


def real_dimension(tree: Any) -> int:
    """Counts the real numbers in a tree."""
    leaves = jax.tree.leaves(tree)
    return sum(2 * jnp.size(x) if jnp.iscomplexobj(x) else jnp.size(x) for x in leaves)


def inner_products(stack: Any, vector: Any) -> jax.Array:
    """Returns the real inner product of `vector` with each vector in `stack`."""

    def of_leaf(stacked: jax.Array, leaf: jax.Array) -> jax.Array:
        return jnp.tensordot(stacked, jnp.conj(leaf), leaf.ndim, precision="highest").real

    return jax.tree.reduce(jnp.add, jax.tree.map(of_leaf, stack, vector))


def linear_combination(stack: Any, weights: jax.Array) -> Any:
    """Returns the weighted sum of the vectors in `stack`, or one for each row of 2-D `weights`."""
    return jax.tree.map(lambda leaf: jnp.tensordot(weights, leaf, 1, precision="highest"), stack)


def top_eigenvectors(product: Callable[[Any], Any], like: Any, count: int, iterations: int) -> Any:
    """Finds the eigenvectors of a symmetric operator's largest eigenvalues, in float32.

    Args:
        product: A function that applies the operator to a vector.
        like: A tree with the structure and shapes of the operator's vectors.
        count: The number of eigenvectors.
        iterations: The number of calls of `product`. As many basis vectors are held in memory,
            since in float32 each must be orthogonalized against all the earlier ones.

    Returns:
        A stack of unit eigenvectors, with that of the largest eigenvalue first.
    """
    like = to_single_precision(like)
    iterations = min(iterations, real_dimension(like))

    def orthogonalize(basis: Any, vector: Any) -> Any:
        for _ in range(2):  # The second pass of Gram-Schmidt removes the first's rounding error.
            projection = linear_combination(basis, inner_products(basis, vector))
            vector = optax.tree.sub(vector, projection)
        return vector

    def random_orthogonal(basis: Any, index: jax.Array) -> Any:
        key = jax.random.fold_in(jax.random.key(0), index)
        return orthogonalize(basis, optax.tree.random_like(key, like))

    def extend(carry: tuple[Any, Any], index: jax.Array) -> tuple[tuple[Any, Any], jax.Array]:
        basis, vector = carry
        vector = optax.tree.scale(1 / optax.tree.norm(vector), vector)
        basis = jax.tree.map(lambda stacked, leaf: stacked.at[index].set(leaf), basis, vector)
        # At a TPU's default precision, the operator would not be symmetric.
        with jax.default_matmul_precision("highest"):
            image = to_single_precision(product(vector))
        residual = orthogonalize(basis, image)
        # The residual vanishes once the basis spans an invariant subspace, which happens early if
        # eigenvalues repeat. The search then restarts from a random vector outside that subspace.
        is_nonzero = optax.tree.norm(residual) > _BREAKDOWN_TOLERANCE * optax.tree.norm(image)
        following = jax.lax.cond(
            is_nonzero, lambda: residual, lambda: random_orthogonal(basis, index + 1)
        )
        return (basis, following), inner_products(basis, image)

    basis = jax.tree.map(lambda leaf: jnp.zeros((iterations, *leaf.shape), leaf.dtype), like)
    start = basis, random_orthogonal(basis, jnp.int32(0))
    # With Q the basis and A the operator, each iteration gives a row of the lower triangle of QᵀAQ.
    (basis, _), lower = jax.lax.scan(extend, start, jnp.arange(iterations))
    # Q maps that small matrix's eigenvectors to estimates of A's (Rayleigh-Ritz).
    _, ascending = jnp.linalg.eigh(lower, UPLO="L", symmetrize_input=False)
    return linear_combination(basis, ascending.T[::-1][:count])
