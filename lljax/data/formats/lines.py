"""The lines of a text file, as a stream."""

import gzip
import itertools
import os
import zlib
from collections.abc import Iterator
from typing import Any

from etils import epath

from lljax.data.formats.records import error_at
from lljax.errors import UserError

MAX_LINE_BYTES = 64 << 20
_CHUNK_BYTES = 4 << 20


def find_file(path: epath.Path) -> epath.Path | None:
    """`path` or its gzipped form, whichever exists."""
    found = [file for file in (path, path.parent / f"{path.name}.gz") if file.exists()]
    if len(found) > 1:
        raise UserError(f"Both {found[0]} and {found[1]} exist. Remove one of them.")
    return found[0] if found else None


def suffix(path: epath.PathLike) -> str:
    """A file's kind, in lower case and without `.gz`."""
    return os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]


def read_lines(path: epath.Path) -> Iterator[str]:
    """The lines of a UTF-8 file, gzipped if its name ends in .gz, with their line ends."""
    number, unfinished = 0, b""
    for chunk in itertools.chain(read_chunks(path), [b""]):
        lines = (unfinished + chunk).splitlines(keepends=True)
        unfinished = lines.pop() if chunk else b""
        for line in lines:
            number += 1
            _check_length(path, number, line)
            try:
                yield line.decode("utf-8-sig")
            except UnicodeDecodeError as error:
                byte = error.object[error.start]
                raise error_at(
                    path, number, f"byte 0x{byte:02x} is not UTF-8. Save the file as UTF-8."
                ) from None
        _check_length(path, number + 1, unfinished)


def filled_lines(path: epath.Path) -> Iterator[tuple[int, str]]:
    """The number and the stripped text of each line that is not blank."""
    for number, line in enumerate(read_lines(path), 1):
        if text := line.strip():
            yield number, text


def read_chunks(path: epath.Path) -> Iterator[bytes]:
    # Remote files offer no `readline(limit)`, so lines are cut from chunks.
    try:
        with path.open("rb") as raw:
            file: Any = gzip.open(raw) if path.suffix.lower() == ".gz" else raw  # noqa: SIM115
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(
            f"{path} is truncated or is not a gzip file ({error}). Download or compress it again."
        ) from None
    except OSError as error:
        raise UserError(
            f"Cannot read {path}: {error.strerror or error}. Check the path and its permissions."
        ) from None


def _check_length(path: epath.Path, number: int, line: bytes) -> None:
    if len(line) > MAX_LINE_BYTES:
        limit = f"{MAX_LINE_BYTES >> 20} MiB"
        raise error_at(path, number, f"longer than {limit}. Write one record on each line.")
