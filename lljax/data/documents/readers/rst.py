"""reStructuredText, which keeps its own lines. Docutils finds the headings and the fields."""

import re
from pathlib import Path
from typing import Any

from docutils import frontend, nodes, utils
from docutils.parsers.rst import Parser
from docutils.parsers.rst.states import Inliner

from lljax.data import formats
from lljax.data.corpus import Document, Layout
from lljax.data.documents.readers.text import Heading, line_starts, one_line, own_lines, title_among

_SPHINX_ROLE = re.compile(r":[\w:.+-]+:`[~!]?([^`]*?)(?: <[^`]*>)?`")
_UNDERLINE = re.compile(r"([^\w\s]|_)\1*")
_LONGEST_LINE = 2000  # Docutils is slow on long lines, and gives up on a file with a very long one.


def read(data: bytes, path: Path) -> Document:
    text, first_line = own_lines(data, path)
    # Python ends a line at more characters than an editor does.
    lines = [" ".join(line[:_LONGEST_LINE].splitlines()).rstrip() for line in text.split("\n")]
    tree, starts, headings = _parse(path, lines), line_starts(text), list[Heading]()
    underline = -1
    for section in tree.findall(nodes.section):
        title, last = section[0], underline
        underline = title.line - 1
        has_overline = underline - 2 > last and lines[underline - 2] == lines[underline]
        line = underline - 1 - has_overline
        words = one_line(_SPHINX_ROLE.sub(r"\1", title.astext()))
        headings.append((starts[line], len(section.section_hierarchy()), words))
    fields = _fields(tree)
    key = next((key for key in fields if key.lower() == "title"), "title")
    # Labels and comments may stand above the opening heading.
    opens = headings and isinstance(_first_shown(tree.children), nodes.section)
    title = fields.pop(key, "") or (headings[0][2] if opens else title_among(headings))
    return Document(
        "", title, text, formats.filled(fields), Layout(tuple(headings), (), first_line)
    )


def _parse(path: Path, lines: list[str]) -> nodes.document:
    """It reports nothing, stops at nothing, and follows no directive to another file or a URL."""
    settings = frontend.get_default_settings(Parser)
    settings.file_insertion_enabled = settings.raw_enabled = False
    settings.report_level = settings.halt_level = 5
    settings.syntax_highlight = "none"
    tree = utils.new_document(str(path), settings)
    inliner = Inliner()
    parse_inline = inliner.parse

    def parse_if_title(text: str, line: int, *context: Any) -> Any:
        """Markup within paragraphs takes most of the time, and none of it is needed."""
        if "\n" not in text and any(map(_UNDERLINE.fullmatch, lines[line : line + 1])):
            return parse_inline(text, line, *context)
        return [nodes.Text(text)], []

    inliner.parse = parse_if_title
    Parser(inliner=inliner).parse("\n".join(lines), tree)
    return tree


def _first_shown(children: list[nodes.Node]) -> nodes.Node | None:
    return next((node for node in children if not isinstance(node, nodes.PreBibliographic)), None)


def _fields(tree: nodes.document) -> dict[str, str]:
    """A field list that opens the file, or follows its opening heading."""
    first = _first_shown(tree.children)
    while isinstance(first, nodes.section):
        first = _first_shown(first.children[1:])
    fields = first.children if isinstance(first, nodes.field_list) else []
    return {
        field[0].astext(): one_line(field[1].rawsource or field[1].astext()) for field in fields
    }
