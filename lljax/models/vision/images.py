"""Arrays of images, brought to the shape that a model reads."""

import numpy as np
from PIL import Image


def reshaped(images: np.ndarray, shape: tuple[int, int, int]) -> np.ndarray:
    """`images` at this height, width and number of channels."""
    if images.shape[1:] == shape:
        return images
    images = np.asarray(images)
    if not len(images):
        return images.reshape(len(images), *shape)
    mode = "L" if shape[2] == 1 else "RGB"
    each = (Image.fromarray(image[..., 0] if image.shape[2] == 1 else image) for image in images)
    resized = [
        image.convert(mode).resize(shape[1::-1], Image.Resampling.BILINEAR) for image in each
    ]
    return np.array(resized).reshape(-1, *shape)
