"""Reads reStructuredText, keeping the file's lines. Docutils finds the headings and fields."""

import re
from pathlib import Path
from typing import Any

from docutils import frontend, nodes, utils
from docutils.parsers.rst import Parser
from docutils.parsers.rst.states import Inliner

from lljax.data import formats
from lljax.data.corpus import Document, Layout
from lljax.data.documents.readers.text import (
    Heading,
    decode_text,
    line_starts,
    one_line,
    title_among,
)

_SPHINX_ROLE = re.compile(r":[\w:.+-]+:`[~!]?([^`]*?)(?: <[^`]*>)?`")
_UNDERLINE = re.compile(r"([^\w\s]|_)\1*")
_LONGEST_LINE = 2000  # Docutils is slow on long lines, and gives up on a file with a very long one.


def read(data: bytes, path: Path) -> Document:
    text, first_line = decode_text(data, path)
    # Python ends a line at more characters than an editor does.
    lines = [" ".join(line[:_LONGEST_LINE].splitlines()).rstrip() for line in text.split("\n")]
    tree = _parse(path, lines)
    starts = line_starts(text)
    headings: list[Heading] = []
    underline = -1  # The index of the line under the latest heading.
    for section in tree.findall(nodes.section):
        title = section[0]
        previous = underline
        underline = title.line - 1
        has_overline = underline - 2 > previous and lines[underline - 2] == lines[underline]
        line = underline - 2 if has_overline else underline - 1
        words = one_line(_SPHINX_ROLE.sub(r"\1", title.astext()))
        headings.append((starts[line], len(section.section_hierarchy()), words))
    fields = _fields(tree)
    key = next((key for key in fields if key.lower() == "title"), "title")
    # Labels and comments may stand above the opening heading.
    opens_with_heading = headings and isinstance(_first_shown(tree.children), nodes.section)
    title = fields.pop(key, "") or (headings[0][2] if opens_with_heading else title_among(headings))
    return Document(
        "", title, text, formats.filled(fields), Layout(tuple(headings), (), first_line)
    )


def _parse(path: Path, lines: list[str]) -> nodes.document:
    """Parses the lines quietly, ignoring errors and following no directive to a file or a URL."""
    settings = frontend.get_default_settings(Parser)
    settings.file_insertion_enabled = settings.raw_enabled = False
    settings.report_level = settings.halt_level = 5
    settings.syntax_highlight = "none"
    tree = utils.new_document(str(path), settings)
    inliner = Inliner()
    parse_inline = inliner.parse

    def parse_if_title(text: str, line: int, *context: Any) -> Any:
        """Parses inline markup only in titles. In paragraphs it is slow, and is not needed."""
        if "\n" not in text and any(map(_UNDERLINE.fullmatch, lines[line : line + 1])):
            return parse_inline(text, line, *context)
        return [nodes.Text(text)], []

    inliner.parse = parse_if_title
    Parser(inliner=inliner).parse("\n".join(lines), tree)
    return tree


def _first_shown(children: list[nodes.Node]) -> nodes.Node | None:
    return next((node for node in children if not isinstance(node, nodes.PreBibliographic)), None)


def _fields(tree: nodes.document) -> dict[str, str]:
    """Returns the field list that opens the file or follows its opening heading."""
    first = _first_shown(tree.children)
    while isinstance(first, nodes.section):
        first = _first_shown(first.children[1:])
    fields = first.children if isinstance(first, nodes.field_list) else []
    return {
        field[0].astext(): one_line(field[1].rawsource or field[1].astext()) for field in fields
    }
