"""What the readers share: the limits on a file, and how its text is put together."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from etils import epath

from lljax.data import formats
from lljax.data.corpus import MAX_CHARACTERS, Document, Layout
from lljax.data.documents.readers import notation
from lljax.errors import UserError

Heading = tuple[int, int, str]  # As in `Layout`.
Paragraph = tuple[str, int]  # Its text, and its level if it is a heading, or else 0.

MAX_FILE_BYTES = 256 << 20
MAX_MARKUP_BYTES = 64 << 20  # A parsed tree takes many times as much memory.
# Control characters, soft hyphens and spaces of no width, which would cut a word in two.
_INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u200b\ufeff\ufffe\uffff]")
_LIGATURE = re.compile("[\ufb00-\ufb06]")
# What follows the type in a long `data:` address. Some programs wrap it over many lines.
_DATA_URL = re.compile(
    r"(data:(?:[\w.+-]{1,40}/[\w.+-]{1,80}|(?=;)))(?:;[\w=.%-]{1,80}){0,4}?"
    r"(?:;base64,(?=[\w+/=%\s-]{100})[\w+/=%-]*+(?:[ \t]*\n[ \t]*[\w+/=%]{60,}+)*+"
    r"(?:\s*+[\w+/=%]++(?=\s*+[)\"'>]))?|,(?=[^\s\">]{100})(?:[^\s\">()]|\([^\s\">()]*+\))++)",
    re.ASCII | re.IGNORECASE,
)
_WIDEST_CELL = 64  # In columns. Authors write a large number to mean "all".
_LONGEST_REPEATED = 200  # The most characters of a merged cell that are repeated in later rows.


class Cell(NamedTuple):
    text: str
    columns: int = 1


def check_bytes(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise UserError(f"{path} holds more than {limit >> 20} MiB. Split it into parts.")


def read_bytes(path: Path, limit: int) -> bytes:
    chunks = []
    size = 0
    for chunk in formats.read_chunks(epath.Path(path)):
        size += len(chunk)
        check_bytes(path, size, limit)
        chunks.append(chunk)
    return b"".join(chunks)


def check_size(path: Path, characters: int) -> None:
    check_count(path, characters, MAX_CHARACTERS, "characters")


def check_count(path: Path, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise UserError(f"{path} has more than {limit:,} {what}. Split it into parts.")


def decode_text(data: bytes, path: Path) -> tuple[str, int]:
    """Returns a text file's stripped text, and the number of the line at which that starts.

    Pictures that are embedded as `data:` URLs are left out, but their line ends stay.
    """
    text = formats.decode(data, path).replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\n\ufeff", "\n")  # Where two files were concatenated.
    text = _DATA_URL.sub(lambda found: found[1] + "\n" * found[0].count("\n"), text)
    check_size(path, len(text))
    return text.strip(), 1 + text.count("\n", 0, len(text) - len(text.lstrip()))


def line_starts(text: str, first: int = 0) -> list[int]:
    """Returns the offset of each line, for a text that starts at the offset `first`."""
    return [*itertools.accumulate((len(line) + 1 for line in text.split("\n")), initial=first)]


def title_among(headings: Sequence[Heading], start: int = 0) -> str:
    """Returns the first heading, if it is at the offset `start` or is the only one of level 1."""
    if not headings:
        return ""
    (offset, level, text), *others = headings
    return text if offset == start or (level == 1 and all(h[1] > 1 for h in others)) else ""


def tidy(text: str) -> str:
    """Splits ligatures, removes invisible characters, and renders the marks of `notation`."""
    text = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return notation.render(_INVISIBLE.sub("", text).replace("\xa0", " ")).strip()


def one_line(text: str) -> str:
    return tidy(" ".join(text.split()))


def table_row(cells: Iterable[Cell]) -> Paragraph:
    """Joins cells with bars. An empty cell keeps its place, so each value stays in its column."""
    texts = []
    for cell in cells:
        texts += [one_line(cell.text)] + [""] * (min(cell.columns, _WIDEST_CELL) - 1)
    while texts and not texts[-1]:
        texts.pop()
    return "|".join(f" {text} " if text else " " for text in texts).strip(), 0


def parse_span(value: str | None) -> int:
    """Returns how many columns or rows a cell says that it covers, or 0 if it does not say."""
    found = re.match(r"\s*(\d{1,9})", value or "")
    return int(found[1]) if found else 0


def continued_cell(cell: Cell) -> Cell:
    """Returns a merged cell as it appears in its later rows.

    A short text is repeated, since a search may find one of those rows without the first.
    """
    return cell if len(cell.text) <= _LONGEST_REPEATED else cell._replace(text="")


def join_paragraphs(path: Path, paragraphs: Iterable[Paragraph], title: str) -> Document:
    """Builds a document with blank lines between paragraphs. A heading may supply the title."""
    texts = []
    headings = []
    offset = 0
    for raw_text, level in paragraphs:
        text = one_line(raw_text) if level else tidy(raw_text)
        if not text:
            continue
        check_size(path, offset + len(text))
        if level:
            headings.append((offset, level, text))
        texts.append(text)
        offset += len(text) + 2
    title = one_line(title) or title_among(headings)
    return Document("", title, "\n\n".join(texts), layout=Layout(tuple(headings)))
