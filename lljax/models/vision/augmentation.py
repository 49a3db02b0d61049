"""Random changes of training images, each drawn on the device from its example's seed."""

import jax
import jax.numpy as jnp

_WIDEST = 4 / 3  # The ratio of a crop's sides.


def shifted(images: jax.Array, seeds: jax.Array, shift: int) -> jax.Array:
    """Each image is moved by up to `shift` pixels each way, and half of them are mirrored."""

    def one(image: jax.Array, seed: jax.Array) -> jax.Array:
        ways, padded = 2 * shift + 1, jnp.pad(image, [(shift, shift), (shift, shift), (0, 0)])
        start = (seed // 2 % ways, seed // 2 // ways % ways, jnp.uint32(0))
        return _mirrored(jax.lax.dynamic_slice(padded, start, image.shape), seed)

    return jax.vmap(one)(images, seeds)


def cropped(images: jax.Array, seeds: jax.Array, least_area: float) -> jax.Array:
    """A box with at least this share of each image is enlarged to fill it. Half are mirrored."""

    def one(image: jax.Array, seed: jax.Array) -> jax.Array:
        draws = jax.random.uniform(jax.random.key(seed), (4,))
        area, stretch = least_area + (1 - least_area) * draws[0], _WIDEST ** (2 * draws[1] - 1)
        sides = jnp.sqrt(area * jnp.array([stretch, 1 / stretch])).clip(area, 1)
        corner = draws[2:] * (1 - sides) * jnp.array(image.shape[:2])
        enlarged = jax.image.scale_and_translate(
            jnp.float32(image), image.shape, (0, 1), 1 / sides, -corner / sides, "linear"
        )
        return _mirrored(enlarged.round().astype(image.dtype), seed)

    return jax.vmap(one)(images, seeds)


def augmented(
    images: jax.Array, seeds: jax.Array, shift: int | None, least_area: float | None
) -> jax.Array:
    """`shifted` and then `cropped`, where each is set. Half are mirrored even under both."""
    if shift:
        images = shifted(images, seeds, shift)
        seeds = seeds - seeds % 2  # A second mirroring would undo the first.
    return cropped(images, seeds, least_area) if least_area else images


def _mirrored(image: jax.Array, seed: jax.Array) -> jax.Array:
    return jnp.where(seed % 2 == 1, image[:, ::-1], image)
