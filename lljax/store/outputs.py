"""Writing a file that the user named, such as a report."""

import os
import sys
from pathlib import Path
from typing import TextIO

from etils import epath

from lljax.errors import UserError, require
from lljax.store import buckets


def write(name: epath.PathLike, content: bytes) -> None:
    """Makes the file's folder too. An earlier file stays whole if there is no room for this one."""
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
    elif stream := _standard_stream(path):  # Opened anew, a redirected log would be written over.
        stream.flush()
        with open(stream.fileno(), "wb", closefd=False) as file:
            file.write(content)
    elif path.is_file():
        _overwrite(path, content)
    else:
        path.write_bytes(content)


def _standard_stream(path: Path) -> TextIO | None:
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream and os.path.samestat(path.stat(), os.fstat(stream.fileno())):
            return stream
    return None


def _overwrite(path: Path, content: bytes) -> None:
    """The end is written first, since only it needs room, unless the file system copies on write.

    A rename would lose the file's owner and links, and cannot replace one that is mounted.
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
