"""Images that stay on disk as JPEG, for a set that is too large for memory."""

import contextlib
import io
import os
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps


def square_jpeg(image: np.ndarray, side: int) -> bytes:
    """The largest central square of an RGB image, at this side."""
    output = io.BytesIO()
    ImageOps.fit(Image.fromarray(image), (side, side)).save(output, "JPEG", quality=95)
    return output.getvalue()


@contextlib.contextmanager
def writing_images(stem: Path) -> Iterator[Callable[[bytes], None]]:
    """Yields a function that appends what `square_jpeg` returns."""
    offsets = [0]
    with stem.with_suffix(".jpegs").open("wb") as file:
        yield lambda jpeg: offsets.append(offsets[-1] + file.write(jpeg))
    np.save(stem.with_suffix(".npy"), offsets)


class _Jpegs:
    def __init__(self, stem: Path):
        self.offsets = np.load(stem.with_suffix(".npy"))
        self._file = os.open(stem.with_suffix(".jpegs"), os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)

    def decode(self, place: int) -> np.ndarray:
        start, end = self.offsets[place : place + 2]
        return np.asarray(Image.open(io.BytesIO(os.pread(self._file, end - start, start))))


@dataclass(frozen=True, eq=False)
class StoredImages:
    """Stands for a uint8 array [..., side, side, 3]. Only `np.asarray` reads the images.

    Attributes:
        places: Of each image in the file. Indexing chooses among them.
        content: A digest of the file.
    """

    file: _Jpegs
    places: np.ndarray
    side: int
    content: str
    dtype = np.dtype(np.uint8)

    @classmethod
    def open(cls, stem: Path, side: int, content: str) -> "StoredImages":
        file = _Jpegs(stem)
        return cls(file, np.arange(len(file.offsets) - 1), side, content)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.places.shape, self.side, self.side, 3)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: Any) -> "StoredImages":
        return replace(self, places=np.asarray(self.places[index]))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        with ThreadPoolExecutor() as pool:
            images = [*pool.map(self.file.decode, self.places.ravel())]
        return np.array(images, dtype or self.dtype).reshape(self.shape)
