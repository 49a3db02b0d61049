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

# chardet is given the whole file, but for a corpus that is too large to hold.
_WINDOW_BYTES = 64 << 20
_CELL_END = re.compile(rb'[\t\r\n"]')  # No code page has these bytes within a character.
_NEAR_TIE = 0.02  # In chardet's confidence.
_BINARY = re.compile(r"\0[^\0]\0|\n\0")  # Unlike the NULs that pad a field.
_BINARY_FROM_THE_START = re.compile(rf"\A[^\r\n\0]*\0|{_BINARY.pattern}")

# By path and checksum. A table is opened several times, and its code page is sought and named once.
_code_pages: dict[tuple[str, int], str] = {}


def decode(data: bytes, path: epath.PathLike) -> str:
    """The text of a whole file, without its byte-order mark. A code page is named in a warning."""
    return "".join(decode_chunks([data], path)).removeprefix("\ufeff")


def decode_chunks(chunks: Iterable[bytes], path: epath.PathLike) -> Iterator[str]:
    """The text of a stream, in pieces. It is read once, so it may be a pipe or a download."""
    chunks, window, line = iter(chunks), bytearray(), 1
    while len(window) < _WINDOW_BYTES and (chunk := next(chunks, b"")):
        window += chunk
    encoding = _encoding(window, str(path))
    try:
        for text in codecs.iterdecode(itertools.chain(_cut(window), chunks), encoding):
            binary = _BINARY_FROM_THE_START if line == 1 else _BINARY
            if "\0" in text and (found := binary.search(text)):
                problem = "NUL characters, as in a binary file or UTF-16 with no byte-order mark"
                line += _line_ends(text[: found.end()])
                raise error_at(path, line, f"{problem}. Save the file as UTF-8.")
            line += _line_ends(text)
            yield text
    except UnicodeDecodeError as error:
        line += _line_ends(error.object[: error.start].decode(error.encoding, "replace"))
        problem = (
            f"the byte 0x{error.object[error.start]:02X} is not {encoding.removesuffix('-SIG')}"
        )
        fix = "Retype the character there, or save the whole file as UTF-8."
        raise error_at(path, line, f"{problem}, unlike the text around it. {fix}") from None


def _encoding(data: bytearray, path: str) -> str:
    if data.isascii() or _is_mostly_utf8(data):
        return "UTF-8"
    if (key := (path, zlib.crc32(data))) in _code_pages:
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
    # A few accents, as in "déjà vu", fit several code pages, of which one is far the commonest.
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
    """One stray byte would make chardet choose a code page, which garbles every other letter."""
    text, _ = codecs.utf_8_decode(data, "replace", len(data) < _WINDOW_BYTES)
    return 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore"))


def _cut(data: bytearray, size: int = 4 << 20) -> Iterator[bytes]:
    return (bytes(data[start : start + size]) for start in range(0, len(data), size))


def _line_ends(text: str) -> int:
    return text.count("\n") or text.count("\r")
