"""Images that stay on disk as JPEG, for a set that is too large for memory."""

import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from lljax.data.downloads.stored import Rows, writing


def square_jpeg(image: np.ndarray, side: int) -> bytes:
    """Crops an RGB image to its central square, resizes it to `side`, and encodes it as JPEG."""
    output = io.BytesIO()
    ImageOps.fit(Image.fromarray(image), (side, side)).save(output, "JPEG", quality=95)
    return output.getvalue()


def writing_images(stem: Path) -> AbstractContextManager[Callable[[bytes], None]]:
    """Yields a function that appends what `square_jpeg` returns."""
    return writing(stem.with_suffix(".jpegs"), bytes)


@dataclass(frozen=True, eq=False)
class StoredImages:
    """A lazy uint8 array [..., side, side, 3], whose images are decoded only by `np.asarray`.

    Attributes:
        file: The file of JPEG images.
        places: The position in the file of each image. Indexing selects among these.
        side: The height and width of an image, in pixels.
        content: A digest of the file.
    """

    file: Rows
    places: np.ndarray
    side: int
    content: str
    dtype = np.dtype(np.uint8)

    @classmethod
    def open(cls, stem: Path, side: int, content: str) -> "StoredImages":
        file = Rows(stem, ".jpegs", lambda jpeg: np.asarray(Image.open(io.BytesIO(jpeg))))
        return cls(file, np.arange(len(file)), side, content)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.places.shape, self.side, self.side, 3)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: Any) -> "StoredImages":
        return replace(self, places=np.asarray(self.places[index]))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        with ThreadPoolExecutor() as pool:
            images = [*pool.map(self.file.read, self.places.ravel())]
        return np.array(images, dtype or self.dtype).reshape(self.shape)
