"""Turns a file's bytes into text, in the encoding that chardet finds."""

import codecs
import itertools
import logging
import re
import zlib
from collections.abc import Iterable, Iterator

from etils import epath

from lljax.data.formats.records import error_at
from lljax.errors import harmless

logger = logging.getLogger(__name__)

# The encoding is detected from this much of a file, which is all of any but a large corpus.
_WINDOW_BYTES = 64 << 20
_CELL_END = re.compile(rb'[\t\r\n"]')  # No code page has these bytes within a character.
_NEAR_TIE = 0.02  # How far Windows-1252 may trail in chardet's confidence, and still be chosen.
_BINARY = re.compile(r"\0[^\0]\0|\n\0")  # It does not match a run of NULs that pads a field.
_BINARY_FROM_THE_START = re.compile(rf"\A[^\r\n\0]*\0|{_BINARY.pattern}")

# The code page of each file, by path and checksum. A table is opened several times, and this makes
# the detection and its warning happen only once.
_code_pages: dict[tuple[str, int], str] = {}


def decode(data: bytes, path: epath.PathLike) -> str:
    """Decodes a whole file and drops its byte-order mark. Warns if the file is not Unicode."""
    return "".join(decode_chunks([data], path)).removeprefix("\ufeff")


def decode_chunks(chunks: Iterable[bytes], path: epath.PathLike) -> Iterator[str]:
    """Decodes a stream piece by piece. It is read only once, so it may be a pipe or a download."""
    chunks = iter(chunks)
    window = bytearray()
    while len(window) < _WINDOW_BYTES and (chunk := next(chunks, b"")):
        window += chunk
    encoding = _detect_encoding(window, str(path))
    line = 1
    try:
        for text in codecs.iterdecode(itertools.chain(_in_pieces(window), chunks), encoding):
            binary = _BINARY_FROM_THE_START if line == 1 else _BINARY
            if "\0" in text and (found := binary.search(text)):
                problem = "NUL characters, as in a binary file or UTF-16 with no byte-order mark"
                line += _count_line_ends(text[: found.end()])
                raise error_at(path, line, f"{problem}. Save the file as UTF-8.")
            line += _count_line_ends(text)
            yield text
    except UnicodeDecodeError as error:
        line += _count_line_ends(error.object[: error.start].decode(error.encoding, "replace"))
        problem = (
            f"the byte 0x{error.object[error.start]:02X} is not {encoding.removesuffix('-SIG')}"
        )
        fix = "Retype the character there, or save the whole file as UTF-8."
        raise error_at(path, line, f"{problem}, unlike the text around it. {fix}") from None


def _detect_encoding(data: bytearray, path: str) -> str:
    if data.isascii() or _is_mostly_utf8(data):
        return "UTF-8"
    key = (path, zlib.crc32(data))
    if key in _code_pages:
        return _code_pages[key]
    import chardet

    # chardet scores only the start of its input, so it is given the cells that are not ASCII.
    sample = b"\n".join(cell for cell in _CELL_END.split(data) if not cell.isascii())
    found = chardet.detect_all(
        sample,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,  # Rarer code pages get taken for these.
        max_bytes=len(sample) + 1,
        prefer_superset=True,
    )
    # A few accents, as in "déjà vu", fit several code pages, and this one is the most common.
    for each in found:
        if each["encoding"] == "Windows-1252":
            each["confidence"] += min(each["confidence"], _NEAR_TIE)
    best = max(found, key=lambda each: each["confidence"])
    encoding = best["encoding"] or "UTF-8"
    if encoding.upper().startswith("UTF"):
        return encoding.upper()
    _code_pages[key] = encoding
    logger.warning("%s is not Unicode, so it was read as %s.", harmless(path), encoding)
    return encoding


def _is_mostly_utf8(data: bytearray) -> bool:
    """Returns whether at least half of the characters outside ASCII are valid UTF-8.

    One stray byte would make chardet choose a code page, which garbles all the other letters.
    """
    is_whole_file = len(data) < _WINDOW_BYTES
    text, _ = codecs.utf_8_decode(data, "replace", is_whole_file)
    not_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return 2 * text.count("\ufffd") <= not_ascii


def _in_pieces(data: bytearray, size: int = 4 << 20) -> Iterator[bytes]:
    return (bytes(data[start : start + size]) for start in range(0, len(data), size))


def _count_line_ends(text: str) -> int:
    return text.count("\n") or text.count("\r")
