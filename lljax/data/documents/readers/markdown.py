"""Reads Markdown and plain text. The document keeps the file's own lines."""

import re
from pathlib import Path

from markdown_it import MarkdownIt

from lljax.data import formats
from lljax.data.corpus import Document, Layout
from lljax.data.documents.readers import front_matter
from lljax.data.documents.readers.text import Heading, decode_text, line_starts, title_among
from lljax.errors import require

_BLOCKS = MarkdownIt().enable("table").disable("inline")  # Only headings are parsed inline.
_INLINE = MarkdownIt()


def read(data: bytes, path: Path) -> Document:
    text, first_line = decode_text(data, path)
    fields, start = front_matter.split(text, path)
    headings = _headings(text, start)
    # In plain text, a line may open with # for many reasons.
    if formats.suffix(path) in formats.TEXT and headings and headings[0][0] != start:
        headings = []
    key = next((key for key in fields if key.lower() == "title"), "title")
    body = start if fields and start < len(text) else 0
    given_title = ""
    if not isinstance(fields.get(key), list | dict | None):
        given_title = str(fields.pop(key))
    require(
        not re.search(r"[\ud800-\udfff]", given_title),
        f"The title of {path} has half of a surrogate pair (\\ud800 to \\udfff). Remove it.",
    )
    title = " ".join(given_title.split()) or title_among(headings, start)
    layout = Layout(tuple(headings), (), first_line + text.count("\n", 0, body), body)
    return Document("", title, text, formats.filled(fields), layout)


def _headings(text: str, start: int) -> list[Heading]:
    """Returns the headings from the offset `start` on, less those in quotes and lists."""
    tokens = _BLOCKS.parse(text[start:])
    starts = line_starts(text[start:], start)
    found = []
    for place, token in enumerate(tokens):
        if token.type == "heading_open" and token.map and not token.level:
            parts = _INLINE.parseInline(tokens[place + 1].content)[0].children or []
            words = "".join(
                " " if part.type.endswith("break") else part.content
                for part in parts
                if part.type not in ("html_inline", "image")
            )
            if words := " ".join(words.split()):
                found.append((starts[token.map[0]], int(token.tag[1]), words))
    return found
