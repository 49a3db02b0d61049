"""The product with a layer's kernel, with gradients that are quick on a CPU too."""

import jax
import jax.numpy as jnp


def project(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Computes `x @ kernel` in the type of `x`, for a float32 kernel."""
    return _matmul(x.reshape(-1, x.shape[-1]), kernel).reshape(*x.shape[:-1], -1)


def _dot(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a, b.astype(a.dtype), preferred_element_type=jnp.float32)


@jax.custom_vjp
def _matmul(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _dot(x, kernel).astype(x.dtype)


def _matmul_backward(saved: tuple[jax.Array, jax.Array], g: jax.Array) -> tuple[jax.Array, ...]:
    return jax.lax.platform_dependent(*saved, g, cpu=_cpu_gradients, default=_gradients)


def _gradients(x: jax.Array, kernel: jax.Array, g: jax.Array) -> tuple[jax.Array, ...]:
    return _dot(g, kernel.T).astype(x.dtype), _dot(x.T, g)


def _cpu_gradients(x: jax.Array, kernel: jax.Array, g: jax.Array) -> tuple[jax.Array, ...]:
    # A kernel's gradient needs one operand transposed. Left alone, XLA on a CPU picks the wider one
    # and recomputes it in strided order, which costs a quarter of a whole step. With the narrower
    # one materialised, the product is a plain one, and goes to XLA's fastest kernels.
    barrier = jax.lax.optimization_barrier
    x, kernel, g = barrier(x), barrier(kernel), barrier(g)
    if x.shape[1] > g.shape[1]:
        kernel_grad = barrier(_dot(barrier(g.T), x)).T
    else:
        kernel_grad = _dot(barrier(x.T), g)
    return _dot(g, barrier(kernel.T)).astype(x.dtype), kernel_grad


# The forward rule does not call `_matmul`, so that a gradient can be differentiated in either mode.
_matmul.defvjp(lambda x, kernel: (_dot(x, kernel).astype(x.dtype), (x, kernel)), _matmul_backward)
