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
MAX_MARKUP_BYTES = 64 << 20  # Its tree takes many times as much memory.
# Control characters, soft hyphens and spaces of no width, which would cut a word in two.
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u200b\ufeff\ufffe\uffff]")
_LIGATURE = re.compile("[\ufb00-\ufb06]")
# What follows the type in a long `data:` address. Some programs wrap it over many lines.
_PASTED = re.compile(
    r"(data:(?:[\w.+-]{1,40}/[\w.+-]{1,80}|(?=;)))(?:;[\w=.%-]{1,80}){0,4}?"
    r"(?:;base64,(?=[\w+/=%\s-]{100})[\w+/=%-]*+(?:[ \t]*\n[ \t]*[\w+/=%]{60,}+)*+"
    r"(?:\s*+[\w+/=%]++(?=\s*+[)\"'>]))?|,(?=[^\s\">]{100})(?:[^\s\">()]|\([^\s\">()]*+\))++)",
    re.ASCII | re.IGNORECASE,
)
_WIDEST_CELL = 64  # In columns. Authors write a large number to mean "all".
_LONGEST_REPEATED = 200  # Characters of a merged cell.


class Cell(NamedTuple):
    text: str
    columns: int = 1


def check_bytes(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise UserError(f"{path} holds more than {limit >> 20} MiB. Split it into parts.")


def read_bytes(path: Path, limit: int) -> bytes:
    chunks, size = [], 0
    for chunk in formats.read_chunks(epath.Path(path)):
        check_bytes(path, size := size + len(chunk), limit)
        chunks.append(chunk)
    return b"".join(chunks)


def check_size(path: Path, characters: int) -> None:
    check_count(path, characters, MAX_CHARACTERS, "characters")


def check_count(path: Path, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise UserError(f"{path} has more than {limit:,} {what}. Split it into parts.")


def own_lines(data: bytes, path: Path) -> tuple[str, int]:
    """A text file without the space around it, and the number of the line at which that starts.

    Pasted pictures are left out, but their line ends stay.
    """
    text = formats.decode(data, path).replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\n\ufeff", "\n")  # Where two files were joined.
    text = _PASTED.sub(lambda found: found[1] + "\n" * found[0].count("\n"), text)
    check_size(path, len(text))
    return text.strip(), 1 + text.count("\n", 0, len(text) - len(text.lstrip()))


def line_starts(text: str, first: int = 0) -> list[int]:
    return [*itertools.accumulate((len(line) + 1 for line in text.split("\n")), initial=first)]


def title_among(headings: Sequence[Heading], start: int = 0) -> str:
    """The first heading, if it opens the text at `start` or is the only one of level 1."""
    if not headings:
        return ""
    (offset, level, text), *others = headings
    return text if offset == start or (level == 1 and all(h[1] > 1 for h in others)) else ""


def tidy(text: str) -> str:
    text = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return notation.written_out(_UNSEEN.sub("", text).replace("\xa0", " ")).strip()


def one_line(text: str) -> str:
    return tidy(" ".join(text.split()))


def table_row(cells: Iterable[Cell]) -> Paragraph:
    """An empty cell keeps its place, so that each value stands in its own column."""
    texts = []
    for cell in cells:
        texts += [one_line(cell.text)] + [""] * (min(cell.columns, _WIDEST_CELL) - 1)
    while texts and not texts[-1]:
        texts.pop()
    return "|".join(f" {text} " if text else " " for text in texts).strip(), 0


def span(value: str | None) -> int:
    """How many columns or rows a cell says that it covers, or 0 if it does not say."""
    found = re.match(r"\s*(\d{1,9})", value or "")
    return int(found[1]) if found else 0


def repeated(cell: Cell) -> Cell:
    """A merged cell in its later rows, each of which may be found without the first."""
    return cell if len(cell.text) <= _LONGEST_REPEATED else cell._replace(text="")


def joined(path: Path, paragraphs: Iterable[Paragraph], title: str) -> Document:
    """With blank lines between them. A heading may stand in for the `title`."""
    texts, headings, offset = [], [], 0
    for text, level in paragraphs:
        if text := one_line(text) if level else tidy(text):
            check_size(path, offset + len(text))
            headings += [(offset, level, text)] if level else []
            texts.append(text)
            offset += len(text) + 2
    title = one_line(title) or title_among(headings)
    return Document("", title, "\n\n".join(texts), layout=Layout(tuple(headings)))
