"""Sequences that stay on disk: a file of records, with an array of the offset of each."""

import array
import contextlib
import json
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, overload

import numpy as np

_T = TypeVar("_T")


class LazySequence(Sequence[_T]):
    """A sequence that calls `read(position)` on demand. A slice of it is lazy too."""

    def __init__(self, read: Callable[[int], _T], positions: range | np.ndarray):
        self._read, self._positions = read, positions

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[_T]:
        return map(self._read, self._positions)

    @overload
    def __getitem__(self, index: int) -> _T: ...
    @overload
    def __getitem__(self, index: slice) -> "LazySequence[_T]": ...
    def __getitem__(self, index: int | slice) -> "_T | LazySequence[_T]":
        if isinstance(index, slice):
            return LazySequence(self._read, self._positions[index])
        return self._read(self._positions[index])


@contextlib.contextmanager
def writing(path: Path, encode: Callable[[_T], bytes]) -> Iterator[Callable[[_T], None]]:
    """Yields a function that appends one record to `path`, and saves the offsets at the end."""
    offsets = array.array("q", [0])
    with path.open("wb") as file:

        def append(record: _T) -> None:
            length = file.write(encode(record))
            offsets.append(offsets[-1] + length)

        yield append
    np.save(path.with_suffix(".npy"), offsets)


def writing_rows(stem: Path) -> contextlib.AbstractContextManager[Callable[[Any], None]]:
    """Does what `writing` does, for rows of JSON data."""
    return writing(stem.with_suffix(".jsonl"), lambda row: f"{json.dumps(row)}\n".encode())


def _decode_json(line: bytes) -> Any:
    return json.loads(line.decode())  # Given bytes, `loads` spends time detecting their encoding.


class Rows:
    """Random access to the records that `writing_rows` or `writing` wrote. It is thread-safe.

    Records are read from the file, not memory-mapped, so a pass over them leaves nothing resident.
    """

    def __init__(
        self, stem: Path, suffix: str = ".jsonl", decode: Callable[..., Any] = _decode_json
    ):
        self._offsets = mapped_array(stem.with_suffix(".npy"))
        self._decode = decode
        self._file = os.open(stem.with_suffix(suffix), os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def read(self, position: int) -> Any:
        start, end = self._offsets.item(position), self._offsets.item(position + 1)
        return self._decode(os.pread(self._file, end - start, start))

    def view(self, make: Callable[[Any], _T], order: np.ndarray | None = None) -> LazySequence[_T]:
        """Returns a lazy sequence of `make(row)`, for all rows or for the positions in `order`."""
        positions = range(len(self)) if order is None else order
        return LazySequence(lambda position: make(self.read(position)), positions)


def mapped_array(path: Path) -> np.ndarray:
    """Opens a `.npy` file as a read-only, memory-mapped array."""
    return np.asarray(np.load(path, mmap_mode="r"))
