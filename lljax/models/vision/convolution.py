"""Convolution and pooling of images [batch, height, width, channels], padded by half the window.

XLA's own are slow on a CPU, above all their gradients. There, both are made of shifted slices.
The choice is made when a program is lowered, so that one for a TPU is the same from any host.
"""

import functools

import jax
import jax.numpy as jnp


def convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """`kernel` is [size, size, inputs, outputs], of an odd size."""
    return jax.lax.platform_dependent(
        x,
        kernel,
        cpu=functools.partial(_convolve_slices, stride=stride),
        default=functools.partial(_convolve, stride=stride),
    )


def max_pool(x: jax.Array, size: int, stride: int) -> jax.Array:
    return jax.lax.platform_dependent(
        x,
        cpu=functools.partial(_max_pool_slices, size=size, stride=stride),
        default=functools.partial(_max_pool, size=size, stride=stride),
    )


def _convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    padding, layout = [(len(kernel) // 2, len(kernel) // 2)] * 2, ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (stride, stride), padding, None, None, layout)


def _max_pool(x: jax.Array, size: int, stride: int) -> jax.Array:
    padding = [(0, 0), *[(size // 2, size // 2)] * 2, (0, 0)]
    window, strides = ((1, n, n, 1) for n in (size, stride))
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, strides, padding)


def _convolve_slices(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    size = len(kernel)
    across, columns = _shifted(x, 2, size, stride, 0)
    down, rows = _shifted(jnp.concatenate(across, -1), 1, size, stride, 0)
    patches, kernel = jnp.concatenate(down, -1), kernel[rows, columns]
    flat = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(-1, kernel.shape[-1])
    return flat.reshape(*patches.shape[:3], -1)


def _max_pool_slices(x: jax.Array, size: int, stride: int) -> jax.Array:
    for axis in (2, 1):
        shifted, _ = _shifted(x, axis, size, stride, -jnp.inf)
        x = functools.reduce(lambda a, b: jnp.where(b > a, b, a), shifted)
    return x


def _shifted(
    x: jax.Array, axis: int, size: int, stride: int, fill: float
) -> tuple[list[jax.Array], slice]:
    """What each place in the window sees along one axis, and which places those are.

    Places that see only padding are left out, which on a 1 x 1 image is all but the middle one.
    """
    half, last = size // 2, (x.shape[axis] - 1) // stride * stride
    places = slice(max(0, half - last), min(size, half + x.shape[axis]))
    x = jnp.pad(x, [(half * (n == axis),) * 2 for n in range(4)], constant_values=fill)
    starts = range(size)[places]
    return [jax.lax.slice_in_dim(x, n, n + last + 1, stride, axis) for n in starts], places
