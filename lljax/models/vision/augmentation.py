"""Random changes of training images, each drawn on the device from its example's seed."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from lljax.errors import require, require_not_negative

_WIDEST = 4 / 3  # The greatest ratio of a crop's sides.


@dataclass(frozen=True)
class Augmentation:
    """Moves, crops and mirrors each training image at random. The defaults are CIFAR's usual ones.

    Attributes:
        shift: The most pixels by which an image is moved each way. The gap is filled with black.
        least_area: The least share of an image in a random crop, which is then enlarged to the
            image's size. None crops nothing.
        mirror: Whether half of the images are flipped from left to right. Digits should not be.

    Example:
        >>> import numpy as np
        >>> from lljax.models import Augmentation
        >>> images = np.uint8([1, 2, 3]).reshape(1, 1, 3, 1)
        >>> Augmentation(shift=0)(images, seeds=np.uint32([1])).ravel().tolist()
        [3, 2, 1]
    """

    shift: int = 4
    least_area: float | None = None
    mirror: bool = True

    def __post_init__(self) -> None:
        require_not_negative(self, "shift")
        require(
            0 <= (self.least_area or 0) <= 1,
            f"Augmentation.least_area is a share from 0 to 1, not {self.least_area}.",
        )

    def __call__(self, images: jax.Array, seeds: jax.Array) -> jax.Array:
        """Returns the changed images [batch, height, width, channels], given a seed for each."""
        return jax.vmap(self._one)(images, seeds)

    def _one(self, image: jax.Array, seed: jax.Array) -> jax.Array:
        # The seed's lowest bit decides the mirroring. An image is mirrored after its first change.
        if self.shift:
            image = self._mirrored(self._shifted(image, seed // 2), seed)
            return self._cropped(image, seed - seed % 2)
        return self._mirrored(self._cropped(image, seed), seed)

    def _shifted(self, image: jax.Array, seed: jax.Array) -> jax.Array:
        shift, ways = self.shift, 2 * self.shift + 1
        padded = jnp.pad(image, [(shift, shift), (shift, shift), (0, 0)])
        corner = (seed % ways, seed // ways % ways, jnp.uint32(0))
        return jax.lax.dynamic_slice(padded, corner, image.shape)

    def _cropped(self, image: jax.Array, seed: jax.Array) -> jax.Array:
        if not self.least_area:
            return image
        draws = jax.random.uniform(jax.random.key(seed), (4,))
        area = self.least_area + (1 - self.least_area) * draws[0]
        stretch = _WIDEST ** (2 * draws[1] - 1)
        sides = jnp.sqrt(area * jnp.array([stretch, 1 / stretch])).clip(area, 1)
        corner = draws[2:] * (1 - sides) * jnp.array(image.shape[:2])
        enlarged = jax.image.scale_and_translate(
            jnp.float32(image), image.shape, (0, 1), 1 / sides, -corner / sides, "linear"
        )
        return enlarged.round().astype(image.dtype)

    def _mirrored(self, image: jax.Array, seed: jax.Array) -> jax.Array:
        return jnp.where(seed % 2 == 1, image[:, ::-1], image) if self.mirror else image
