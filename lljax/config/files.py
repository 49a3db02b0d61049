"""Finds gin files: in the current folder, then in the user's search paths, then among ours."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

import gin

from lljax import packaged
from lljax.errors import UserError, hint

_folders: list[Path] = []  # Those of the config that was parsed last.


@contextlib.contextmanager
def searching(search_paths: Sequence[str]) -> Iterator[None]:
    """Gin's own readers take models/x.gin for a package's file, and fail beside a folder models."""
    _folders[:] = [Path(), *map(Path, search_paths), packaged.PACKAGED]
    theirs, gin.config._FILE_READERS = gin.config._FILE_READERS, [(opened, _find)]
    try:
        yield
    finally:
        gin.config._FILE_READERS = theirs


def opened(name: str) -> TextIO:
    return _find(name).open(encoding="utf-8-sig")


def _find(name: str) -> Path:
    for folder in _folders:
        if (folder / name).is_file():
            return folder / name
    raise UserError(f"There is no gin file {name}.{hint(os.fspath(name), packaged.names())}")
