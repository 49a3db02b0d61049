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
    """`path` or its gzipped form, whichever exists, if need be in another letter case."""
    names = [path.name, f"{path.name}.gz"]
    found = [file for name in names if (file := path.parent / name).exists()]
    if not found and path.parent.is_dir():
        folded = [name.lower() for name in names]
        found = sorted(file for file in path.parent.iterdir() if file.name.lower() in folded)
    if len(found) > 1:
        raise UserError(f"Both {found[0]} and {found[1]} exist. Remove one of them.")
    return found[0] if found else None


def read_lines(path: epath.Path, *, any_length: bool = False) -> Iterator[str]:
    """The lines of a file, gzipped if its name ends in .gz, with their line ends."""
    number, unfinished, length = 0, list[str](), 0
    pieces = filter(None, decode_chunks(read_chunks(path), path))
    for text in itertools.chain(pieces, [""]):
        unfinished.append(text)
        lines, length = list[str](), length + len(text)
        if not text or "\n" in text or "\r" in text:
            lines = io.StringIO("".join(unfinished), newline="").readlines()
            unfinished = [lines.pop() if text else ""]
            length = len(unfinished[0])
        for place, size in enumerate([*map(len, lines), length], number + 1):
            if size > MAX_LINE_BYTES and not any_length:
                problem = f"longer than {MAX_LINE_BYTES >> 20} MiB"
                raise error_at(path, place, f"{problem}. Write one record on each line.")
        number += len(lines)
        # A byte-order mark opens the file, and any other that was joined to it.
        yield from filter(None, (line.removeprefix("\ufeff") for line in lines))


def filled_lines(path: epath.Path) -> Iterator[tuple[int, str]]:
    """The number and the stripped text of each line that is not blank."""
    for number, line in enumerate(read_lines(path), 1):
        if text := line.strip():
            yield number, text


def unfenced_lines(path: epath.Path) -> Iterator[tuple[int, str]]:
    """The number and the text of each line that is neither blank nor a fence."""
    fences = []
    for number, text in filled_lines(path):
        if is_fence(text):
            fences.append(number)
        else:
            yield number, text
    warn_of_left_out(path, fences, "Markdown's fences")


def warn_of_left_out(path: epath.Path, lines: Sequence[int], taken_for: str) -> None:
    """Counts and names the lines that were not read as data."""
    if lines:
        unit = unit_of(path) + ("s" if len(lines) > 1 else "")
        places = ", ".join(map(str, lines[:5])) + (", ..." if len(lines) > 5 else "")
        what = f"{len(lines):,} {unit} of {harmless(str(path))} ({unit} {places})"
        logger.warning("Left out: %s, taken for %s", what, taken_for)


def is_fence(line: str) -> bool:
    """Whether it is Markdown's, which comes along when data is copied from a chat or a README."""
    return bool(_FENCE.fullmatch(line.strip()))


def read_chunks(path: epath.Path) -> Iterator[bytes]:
    """The bytes of a file, gzipped if its name ends in .gz."""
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
