"""Prepares an image for a model. An exported classifier holds a copy of this file."""

import io
import struct
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

# The transposition that makes an image upright, for each EXIF orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_JPEG_START = b"\xff\xd8"
_JFIF_OF_72_DPI = b"\xff\xe0\x00\x10JFIF\x00\x01\x01\x01\x00\x48\x00\x48\x00\x00"


def read(file: Any, side: int) -> np.ndarray:
    with open_image(file) as stored:
        return as_seen(stored, side)


def open_image(file: Any, formats: tuple[str, ...] | None = None) -> Image.Image:
    """Opens a path or a binary file as `Image.open` does, even if EXIF's resolution is mistyped."""
    try:
        return Image.open(file, formats=formats)
    except Image.UnidentifiedImageError as error:
        if hasattr(file, "seek"):
            file.seek(0)
        content = file.read() if hasattr(file, "seek") else Path(file).read_bytes()
        if not content.startswith(_JPEG_START):
            raise
        # Pillow does not look for a resolution in EXIF once a JFIF header has given one.
        mended = io.BytesIO(_JPEG_START + _JFIF_OF_72_DPI + content[len(_JPEG_START) :])
        try:
            return Image.open(mended, formats=formats)
        except Image.UnidentifiedImageError:
            raise error from None


def as_seen(stored: Image.Image, side: int) -> np.ndarray:
    """Returns the image upright, on a white background and resized, as uint8 [side, side, 3]."""
    image = _upright(stored)
    # Pillow's conversion would clip deep images at 255.
    if image.mode.startswith("I;16") or (image.mode, stored.format) == ("I", "PPM"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError("its 32-bit values do not say what is white")
    # What is transparent is shown on white, whatever colour is stored under it.
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB").resize((side, side), Image.Resampling.BILINEAR))


def _upright(image: Image.Image) -> Image.Image:
    """Applies the EXIF orientation. Pillow's `exif_transpose` fails on any mistyped tag."""
    image.load()  # A TIFF is turned here, and loses its orientation.
    try:
        turn = _TURNS.get(int(image.getexif().get(ExifTags.Base.Orientation, 1)))
    except (SyntaxError, TypeError, ValueError, struct.error):  # The pixels are still sound.
        return image
    return image if turn is None else image.transpose(turn)
