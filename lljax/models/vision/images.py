"""Arrays of images, brought to the shape that a model reads."""

import numpy as np
from PIL import Image


def reshaped(images: np.ndarray, shape: tuple[int, int, int]) -> np.ndarray:
    """Resizes `images` to this height and width, and converts them to this many channels."""
    if images.shape[1:] == shape:
        return images
    images = np.asarray(images)
    if not len(images):
        return images.reshape(len(images), *shape)
    height, width, channels = shape
    mode = "L" if channels == 1 else "RGB"
    resized = []
    for pixels in images:
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        resized.append(image.convert(mode).resize((width, height), Image.Resampling.BILINEAR))
    return np.array(resized).reshape(-1, *shape)
