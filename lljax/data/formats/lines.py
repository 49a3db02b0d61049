"""The lines of a text file, as a stream."""

import gzip
import io
import itertools
import logging
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from etils import epath

from lljax.data.formats.encodings import decode_chunks
from lljax.data.formats.records import error_at, unit_of
from lljax.errors import UserError, harmless

logger = logging.getLogger(__name__)

MAX_LINE_BYTES = 64 << 20
_CHUNK_BYTES = 4 << 20
_FENCE = re.compile(r"(```+|~~~+) ?\w*")


def find_file(path: epath.Path) -> epath.Path | None:
    """Returns `path` or its gzipped form, in any letter case, or None if neither exists."""
    names = [path.name, f"{path.name}.gz"]
    found = [file for name in names if (file := path.parent / name).exists()]
    if not found and path.parent.is_dir():
        folded = [name.lower() for name in names]
        found = sorted(file for file in path.parent.iterdir() if file.name.lower() in folded)
    if len(found) > 1:
        raise UserError(f"Both {found[0]} and {found[1]} exist. Remove one of them.")
    return found[0] if found else None


def read_lines(path: epath.Path, *, any_length: bool = False) -> Iterator[str]:
    """Yields a file's lines with their line ends. A name that ends in .gz is decompressed.

    A line longer than `MAX_LINE_BYTES` is an error, unless `any_length` is set.
    """
    lines_read = 0
    pending: list[str] = []  # The pieces of the line that is not finished yet.
    pending_length = 0
    pieces = filter(None, decode_chunks(read_chunks(path), path))
    for text in itertools.chain(pieces, [""]):  # The empty piece marks the end of the file.
        pending.append(text)
        pending_length += len(text)
        lines: list[str] = []
        if not text or "\n" in text or "\r" in text:
            lines = io.StringIO("".join(pending), newline="").readlines()
            # The last line is held back, since the next piece may continue it or its "\r\n".
            held_back = lines.pop() if text else ""
            pending = [held_back]
            pending_length = len(held_back)
        for number, length in enumerate([*map(len, lines), pending_length], lines_read + 1):
            if length > MAX_LINE_BYTES and not any_length:
                problem = f"longer than {MAX_LINE_BYTES >> 20} MiB"
                raise error_at(path, number, f"{problem}. Write one record on each line.")
        lines_read += len(lines)
        # A byte-order mark may open any line, if several files were concatenated.
        yield from filter(None, (line.removeprefix("\ufeff") for line in lines))


def filled_lines(path: epath.Path) -> Iterator[tuple[int, str]]:
    """Yields the number and the stripped text of each line that is not blank."""
    for number, line in enumerate(read_lines(path), 1):
        if text := line.strip():
            yield number, text


def unfenced_lines(path: epath.Path) -> Iterator[tuple[int, str]]:
    """Yields what `filled_lines` does, but leaves out Markdown's code fences with a warning."""
    fences = []
    for number, text in filled_lines(path):
        if is_fence(text):
            fences.append(number)
        else:
            yield number, text
    warn_of_left_out(path, fences, "Markdown's fences")


def warn_of_left_out(path: epath.Path, lines: Sequence[int], taken_for: str) -> None:
    """Warns that these lines were not read as data, and says what they were taken for."""
    if lines:
        unit = unit_of(path) + ("s" if len(lines) > 1 else "")
        places = ", ".join(map(str, lines[:5])) + (", ..." if len(lines) > 5 else "")
        what = f"{len(lines):,} {unit} of {harmless(str(path))} ({unit} {places})"
        logger.warning("Left out: %s, taken for %s", what, taken_for)


def is_fence(line: str) -> bool:
    """Returns whether a line is a Markdown code fence, as in data copied from a chat or README."""
    return bool(_FENCE.fullmatch(line.strip()))


def read_chunks(path: epath.Path) -> Iterator[bytes]:
    """Yields a file's bytes in chunks. A name that ends in .gz is decompressed."""
    # Looked up now, since an unfinished reader may be closed after Python has unloaded gzip.
    damaged = EOFError, gzip.BadGzipFile, zlib.error
    # Remote files offer no `readline(limit)`, so lines are cut from chunks.
    try:
        with path.open("rb") as raw:
            file: Any = gzip.open(raw) if path.suffix.lower() == ".gz" else raw  # noqa: SIM115
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
    except damaged as error:
        raise UserError(
            f"{path} is truncated or is not a gzip file ({error}). Download or compress it again."
        ) from None
    except OSError as error:
        raise UserError(
            f"Cannot read {path}: {error.strerror or error}. Check the path and its permissions."
        ) from None
