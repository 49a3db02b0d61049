"""Writes an output file that the user named, such as a report."""

import os
import sys
from pathlib import Path
from typing import TextIO

from etils import epath

from lljax.errors import UserError, require
from lljax.store import buckets


def write(name: epath.PathLike, content: bytes) -> None:
    """Writes a file and makes its folder. If the disk is full, an earlier file is left intact."""
    require(not str(name).endswith("/"), f"{name} names a folder. Name a file in it.")
    path = buckets.path(name)
    try:
        if buckets.is_local(path):
            _write_local(Path(path), content)
        else:
            path.write_bytes(content)
    except BrokenPipeError:
        raise
    except OSError as error:
        place = f": {error.filename}" if error.filename not in (None, str(path)) else ""
        raise UserError(f"Cannot write {name}: {error.strerror or error}{place}.") from error


def _write_local(path: Path, content: bytes) -> None:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        try:
            path.write_bytes(content)
        except OSError:
            path.resolve().unlink()
            raise
    elif stream := _standard_stream(path):
        # Opening the path again would overwrite a log that the stream is redirected to.
        stream.flush()
        with open(stream.fileno(), "wb", closefd=False) as file:
            file.write(content)
    elif path.is_file():
        _overwrite(path, content)
    else:  # It is a pipe or a device.
        path.write_bytes(content)


def _standard_stream(path: Path) -> TextIO | None:
    """Returns standard output or standard error, if `path` is the file that it writes to."""
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream and os.path.samestat(path.stat(), os.fstat(stream.fileno())):
            return stream
    return None


def _overwrite(path: Path, content: bytes) -> None:
    """Overwrites a file in place, in an order that leaves it intact if the disk is full.

    The part beyond the old size is written first, since only that part needs new space, unless the
    file system copies on write. Renaming a temporary file would be simpler, but it would lose the
    file's owner and links, and it cannot replace a file that is a mount point.
    """
    size = path.stat().st_size
    try:
        with path.open("ab") as file:
            file.write(content[size:])
    except OSError:
        os.truncate(path, size)
        raise
    with path.open("r+b") as file:
        file.write(content[:size])
        file.truncate(len(content))
