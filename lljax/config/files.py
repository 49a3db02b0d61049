"""Finds gin files: in the current folder, then in the user's search paths, then among ours."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

import gin

from lljax import packaged
from lljax.errors import UserError, hint

_folders: list[Path] = []  # The search folders of the config that was parsed last.


@contextlib.contextmanager
def searching(search_paths: Sequence[str]) -> Iterator[None]:
    """Makes gin find files in our folders while the block runs.

    Gin's own readers take models/x.gin for a file of the Python package `models`, and fail if the
    working folder has a folder of that name.
    """
    _folders[:] = [Path(), *map(Path, search_paths), packaged.PACKAGED]
    original, gin.config._FILE_READERS = gin.config._FILE_READERS, [(opened, _find)]
    try:
        yield
    finally:
        gin.config._FILE_READERS = original


def opened(name: str) -> TextIO:
    return _find(name).open(encoding="utf-8-sig")


def _find(name: str) -> Path:
    for folder in _folders:
        if (folder / name).is_file():
            return folder / name
    raise UserError(f"There is no gin file {name}.{hint(os.fspath(name), packaged.names())}")
