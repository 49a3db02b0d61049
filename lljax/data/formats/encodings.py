"""Turns a file's bytes into text."""

import codecs
import io
import itertools
import logging
import re
import zlib
from collections.abc import Iterable, Iterator

from etils import epath

from lljax.data.formats.records import error_at
from lljax.errors import UserError, harmless

logger = logging.getLogger(__name__)

# A stream's encoding is found from this much of it, starting where it is no longer ASCII.
_WINDOW_BYTES = 16 << 20
_MARKS = {  # UTF-32's mark begins with UTF-16's, so it comes first.
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
    codecs.BOM_UTF8: "UTF-8",
}
# Those in use on Windows, in Excel's "Macintosh" and "MS-DOS" tables, and on older Unix systems.
_CODE_PAGES = (
    *(f"cp{number}" for number in (*range(1250, 1258), 850, 866, 874, 932, 949)),
    *("gb18030", "big5", "euc-jp", "koi8-r", "koi8-u", "iso8859-2", "iso8859-5", "mac-roman"),
)
# Added to chardet's confidence, which is close to a tie when a file has only a symbol or two.
_PRIORS = {"Windows-1252": 0.01}
_ASCII_RUN = re.compile(rb"(?<![\0-\x7f])([\0-\x7f]{30})[\0-\x7f]+([\0-\x7f]{30})")
_WIDE_TEXT = re.compile(r"[\r\n]\x00|\x00[^\x00]\x00")  # Unlike the NULs that pad a field.
_NOT_TEXT = "as in a binary file or UTF-16 with no byte-order mark"
_FIX = "Save the file as UTF-8."

# A table is opened several times. The key is its path and the checksum of what was examined.
_detected: dict[tuple[str, int], str] = {}


def decode(data: bytes, path: epath.PathLike) -> str:
    """The text of a whole file, without its byte-order mark. A code page is named in a warning."""
    return "".join(decode_chunks([data], path)).removeprefix("\ufeff")


def decode_chunks(chunks: Iterable[bytes], path: epath.PathLike) -> Iterator[str]:
    """The text of a stream, in pieces. It is read once, so it may be a pipe or a download."""
    line = 1
    try:
        for text in _decode(iter(chunks), str(path)):
            if "\0" in text:
                _refuse_wide_text(text, path, line)
            line += _line_ends(text)
            yield text
    except UnicodeDecodeError as error:
        line += _line_ends(error.object[: error.start].decode(error.encoding, "replace"))
        problem = f"the byte 0x{error.object[error.start]:02X} is not {error.encoding.upper()}"
        fix = "Retype the character there, or save the whole file as UTF-8."
        raise error_at(path, line, f"{problem}, unlike the text around it. {fix}") from None


def _decode(chunks: Iterator[bytes], path: str) -> Iterator[str]:
    window, at_start = bytearray(), True
    for chunk in chunks:
        if not window and chunk.isascii():  # Every encoding without a mark reads it alike.
            at_start = False
            yield chunk.decode("ascii")
            continue
        window += chunk
        if len(window) >= _WINDOW_BYTES:
            break
    marked = (name for mark, name in _MARKS.items() if at_start and window.startswith(mark))
    encoding = next(marked, None) or ("UTF-8" if _is_utf8(window) else _code_page(window, path))
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        yield from map(decoder.decode, itertools.chain([window], chunks))
        yield decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        if error.encoding == "charmap":  # Python's name for any code page of single bytes.
            error.encoding = encoding
        raise


def _is_utf8(data: bytearray) -> bool:
    """Whether at least half of its characters outside ASCII are valid UTF-8.

    chardet rules UTF-8 out at one stray byte, and its next choice would garble all the rest.
    """
    text = data.decode("utf-8", "replace")
    invalid = text.count("\ufffd") - data.count("\ufffd".encode())
    return not invalid or 2 * invalid <= len(text) - len(text.encode("ascii", "ignore"))


def _code_page(data: bytearray, path: str) -> str:
    import chardet

    if (key := (path, zlib.crc32(data))) not in _detected:
        # chardet's statistics drown in ASCII, as in a long English table with a few Russian rows.
        lines = (line for line in io.BytesIO(data) if not line.isascii())
        evidence = _ASCII_RUN.sub(rb"\1 \2", b"".join(lines))
        guesses = chardet.detect_all(
            evidence,
            ignore_threshold=True,
            max_bytes=len(evidence),
            prefer_superset=True,
            include_encodings=_CODE_PAGES,
        )
        best = max(guesses, key=lambda g: g["confidence"] + _PRIORS.get(g["encoding"] or "", 0))
        if not (encoding := best["encoding"]):
            raise UserError(f"{path} has bytes that are not text, {_NOT_TEXT}. {_FIX}")
        logger.warning(
            "%s is not Unicode, so it was read as %s. If its letters look wrong, save it as UTF-8.",
            harmless(path),
            encoding,
        )
        _detected[key] = encoding
    return _detected[key]


def _refuse_wide_text(text: str, path: epath.PathLike, line: int) -> None:
    """ASCII in UTF-16 is valid UTF-8 too, with a NUL beside each letter."""
    if line > 1 or _line_ends(text[: text.index("\0")]):
        if not (match := _WIDE_TEXT.search(text)):
            return
        line += _line_ends(text[: match.end()])
    raise error_at(path, line, f"NUL characters, {_NOT_TEXT}. {_FIX}")


def _line_ends(text: str) -> int:
    return text.count("\n") or text.count("\r")
