"""Convolution and pooling of images [batch, height, width, channels], padded by half the window.

XLA's own are slow on a CPU, above all their gradients. There, both are made of shifted slices.
The choice is made when a program is lowered, so that one for a TPU is the same from any host.
"""

import functools

import jax
import jax.numpy as jnp


def convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolves `x` with a `kernel` [size, size, inputs, outputs], whose size must be odd."""
    return jax.lax.platform_dependent(
        x,
        kernel,
        cpu=functools.partial(_convolve_slices, stride=stride),
        default=functools.partial(_convolve, stride=stride),
    )


def max_pool(x: jax.Array, size: int, stride: int) -> jax.Array:
    """Takes the maximum of `x` over windows of `size` x `size`."""
    return jax.lax.platform_dependent(
        x,
        cpu=functools.partial(_max_pool_slices, size=size, stride=stride),
        default=functools.partial(_max_pool, size=size, stride=stride),
    )


def _convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    half = len(kernel) // 2
    padding = [(half, half), (half, half)]
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (stride, stride), padding, None, None, layout)


def _max_pool(x: jax.Array, size: int, stride: int) -> jax.Array:
    half = size // 2
    padding = [(0, 0), (half, half), (half, half), (0, 0)]
    window = (1, size, size, 1)
    strides = (1, stride, stride, 1)
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, strides, padding)


def _convolve_slices(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolves by gathering each window into a row (im2col), for one matrix product."""
    size = len(kernel)
    across, columns = _shifted(x, 2, size, stride, 0)
    down, rows = _shifted(jnp.concatenate(across, -1), 1, size, stride, 0)
    patches = jnp.concatenate(down, -1)
    kernel = kernel[rows, columns]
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
    """Returns a strided slice of `x` for each offset in the window along `axis`, and the offsets.

    Offsets that see only padding are left out. On a 1 x 1 image, only the middle one remains.
    """
    half = size // 2
    last = (x.shape[axis] - 1) // stride * stride  # The centre of the last window.
    offsets = slice(max(0, half - last), min(size, half + x.shape[axis]))
    padding = [(0, 0)] * 4
    padding[axis] = (half, half)
    x = jnp.pad(x, padding, constant_values=fill)
    starts = range(size)[offsets]
    return [jax.lax.slice_in_dim(x, n, n + last + 1, stride, axis) for n in starts], offsets
