"""Reads a Word document with its tracked changes accepted: body, notes, headers and footers."""

import email
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lxml import etree
from striprtf.striprtf import rtf_to_text

from lljax.data import formats
from lljax.data.corpus import Document
from lljax.data.documents.readers import html, notation
from lljax.data.documents.readers.text import (
    Cell,
    Paragraph,
    continued_cell,
    join_paragraphs,
    parse_span,
    table_row,
)
from lljax.data.documents.readers.word_parts import (
    Element,
    Package,
    Totals,
    attribute,
    name_of,
    setting,
)
from lljax.errors import require

logger = logging.getLogger(__name__)

# The kinds of part whose text follows the body's. SmartArt keeps its text in "diagramData".
_NOTES = ("diagramData", "footnotes", "endnotes", "comments")
_MARGINS = ("header", "footer")
_PAGE_NUMBER = re.compile(r"\W*\d{0,3}\W*")
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Deleted text, a pronunciation above a word, and the formatting that a tracked change replaced.
_HIDDEN_TAGS = [f"{{*}}{name}" for name in ("del", "moveFrom", "rt", "pPrChange", "rPrChange")]
_OFF = (None, "0", "false", "off")
_SCRIPTS = {"superscript": notation.SUPERSCRIPT, "subscript": notation.SUBSCRIPT}
_FORMULA_PARTS = {
    "num": notation.NUMERATOR,
    "den": notation.DENOMINATOR,
    "sup": notation.SUPERSCRIPT,
    "deg": notation.SUPERSCRIPT,
    "sub": notation.SUBSCRIPT,
    "lim": notation.SUBSCRIPT,
    "fName": ("", " "),
}
# What the font Symbol shows for these characters.
_SYMBOLS = str.maketrans(
    "abcdefghiklmnopqrstuwxyzDFGLPQSWXY\xa3\xa5\xae\xb3\xb4\xb9\xbb",
    "αβχδεφγηικλμνοπθρστυωξψζΔΦΓΛΠΘΣΩΞΨ≤∞→≥×≠≈",
)


def read(data: bytes, path: Path) -> Document:
    file = _WordFile(data, Totals(path))
    document = join_paragraphs(path, file.paragraphs(), file.title())
    if file.has_unread_part:
        problem = f"{path} has an embedded part that cannot be read. Open it in Word and save it."
        require(document.text, problem)
        logger.warning("%s The rest was read.", problem)
    return document


class _WordFile:
    """The text of one Word file, which may itself be embedded in another."""

    def __init__(self, data: bytes, totals: Totals):
        self._package = Package(data, totals)
        self._path = totals.path
        self.has_unread_part = False
        self._root_links = {link.kind: link.target for link in self._package.links().values()}
        main = self._root_links.get("officeDocument", "word/document.xml")
        self._body = _without_hidden(self._package.tree(main))
        self._links = self._package.links(main)
        if name_of(self._body) != "document":
            raise ValueError("it holds no text document")
        self._styles = {
            attribute(style, "styleId"): style
            for root in self._trees("styles")
            for style in root.iterchildren("{*}style")
        }

    def title(self) -> str:
        """Returns the first paragraph in the Title style, or else the file's title property."""
        paragraphs = self._body.iter("{*}p")
        titles = (self._text(p) for p in paragraphs if self._style_name(p) == "title")
        given = ""
        if "core-properties" in self._root_links:
            given = self._package.tree(self._root_links["core-properties"]).findtext("{*}title", "")
        if given == "Word Document":  # python-docx gives this title to the files that it saves.
            given = ""
        return next(filter(str.strip, titles), given)

    def paragraphs(self) -> Iterator[Paragraph]:
        """Yields the body, then the notes, then each distinct line of the headers and footers."""
        yield from self._blocks(self._body)
        for root in self._trees(*_NOTES):
            yield from self._blocks(root)
        margins = (text for root in self._trees(*_MARGINS) for text, _ in self._blocks(root))
        for text in dict.fromkeys(margins):
            if not _PAGE_NUMBER.fullmatch(text):
                yield text, 0

    def _trees(self, *kinds: str) -> Iterator[Element]:
        for kind in kinds:
            names = dict.fromkeys(link.target for link in self._links.values() if link.kind == kind)
            yield from (_without_hidden(self._package.tree(name)) for name in names)

    def _blocks(self, parent: Element) -> Iterator[Paragraph]:
        for element in parent:
            name = name_of(element)
            if name == "p" and len(element):
                boxes: list[Element] = []
                text = self._text(element, boxes)
                if text and not re.fullmatch(r"toc \d", self._style_name(element)):
                    yield text, self._level(element)
                for box in boxes:
                    yield from self._blocks(box)
            elif name == "tbl":
                yield from self._rows(element)
            elif name == "altChunk":
                yield from self._embedded(element)
            elif len(element):  # The body, a content control or a footnote.
                yield from self._blocks(element)

    def _rows(self, table: Element) -> Iterator[Paragraph]:
        above: dict[int, Cell] = {}  # The latest cell of each column.
        for row in _children_named(table, "tr"):
            column = parse_span(setting(row, "trPr", "gridBefore"))
            cells = [Cell("", column)] if column else []
            paragraphs = []
            for element in _children_named(row, "tc"):
                in_cell = list(self._blocks(element))
                paragraphs += in_cell
                text = " ".join(text for text, _ in in_cell)
                cell = Cell(text, parse_span(setting(element, "tcPr", "gridSpan")) or 1)
                if not text and setting(element, "tcPr", "vMerge") in ("", "continue"):
                    cell = cell._replace(text=continued_cell(above.get(column, cell)).text)
                cells.append(cell)
                above[column] = cell
                column += cell.columns
            if any(level for _, level in paragraphs):  # A row with a heading is page layout.
                yield from paragraphs
            elif paragraphs:
                yield table_row(cells)

    def _embedded(self, element: Element) -> Iterator[Paragraph]:
        """Yields the paragraphs of an embedded document, in whichever format it has.

        Programs that export to Word often wrap a web page, and leave Word to convert it.
        """
        path = self._path
        link = self._links.get(attribute(element, "id") or "")
        data = self._package.read(link.target) if link else b""
        kind = formats.suffix(link.target) if link else ""
        if data.startswith(b"PK\3\4"):
            inner = _WordFile(data, self._package.totals)
            yield from inner.paragraphs()
            self.has_unread_part |= inner.has_unread_part
        elif data.startswith(b"{\\rtf"):
            text = rtf_to_text(data.decode("latin-1"), errors="replace")
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            yield from ((line, 0) for line in text.split("\n"))
        elif kind in (".mht", ".mhtml") or data.lstrip()[:13].lower() == b"mime-version:":
            parts = email.message_from_bytes(data.lstrip(b"\xef\xbb\xbf \r\n")).walk()
            pages = [part for part in parts if part.get_content_type() == "text/html"]
            self.has_unread_part |= not pages
            for page in pages:
                content: Any = page.get_payload(decode=True)
                yield from html.parse(html.decode(content, path, page["Content-Type"]), path)[1]
        elif kind == ".txt":
            yield from ((line, 0) for line in formats.decode(data, path).splitlines())
        elif kind == ".xml" and b"wordprocessingml" in data:
            for body in _without_hidden(self._package.parse(data)).iter("{*}body"):
                yield from self._blocks(body)
        elif kind in (".htm", ".html", ".xhtml") or re.search(rb"(?i)<(html|body|p)\b", data):
            yield from html.parse(html.decode(data, path), path)[1]
        else:
            self.has_unread_part = True

    def _text(self, element: Element, boxes: list[Element] | None = None) -> str:
        """Returns the text of a paragraph or a part of one, and adds its text boxes to `boxes`."""
        name = name_of(element)
        if name == "t":
            return element.text or ""
        if name in _CHARACTERS:
            return _CHARACTERS[name]
        if name in ("txbxContent", "txBody"):
            if boxes is not None:
                boxes.append(element)
            return ""
        if name == "sym":
            return _symbol(element)
        if name == "ffData":
            return _field_value(element)
        if not len(element):
            return ""
        inner = [each for each in element if not name_of(each).endswith("Pr")]
        parts = [self._text(each, boxes) for each in inner]
        if name != "r":
            return _formula(element, name, parts)
        if not any(parts) or self._run_setting(element, "vanish") not in _OFF:
            return ""
        marks = _SCRIPTS.get(self._run_setting(element, "vertAlign") or "", notation.PLAIN)
        return "".join([marks[0], *parts, marks[1]])

    def _run_setting(self, run: Element, name: str) -> str | None:
        """Returns a setting of a run of text, from the run itself or else from its style."""
        if (own := next(run.iterchildren("{*}rPr"), None)) is None:
            return None
        styles = self._style_chain(setting(own, "rStyle"))
        values = [setting(own, name), *(setting(style, "rPr", name) for style in styles)]
        return next((value for value in values if value is not None), None)

    def _style_chain(self, style_id: str | None) -> Iterator[Element]:
        """Yields a style, and then the styles that it is based on."""
        for _ in range(10):  # The chain may be a cycle.
            if style_id is None or (style := self._styles.get(style_id)) is None:
                return
            yield style
            style_id = setting(style, "basedOn")

    def _style_name(self, paragraph: Element) -> str:
        return next(map(_name, self._style_chain(setting(paragraph, "pPr", "pStyle"))), "")

    def _level(self, paragraph: Element) -> int:
        """Returns a paragraph's level as a heading, or 0 for body text."""
        for element in (paragraph, *self._style_chain(setting(paragraph, "pPr", "pStyle"))):
            if found := re.fullmatch(r"heading (\d)|title", _name(element)):
                return int(found[1] or 1)
            if outline := setting(element, "pPr", "outlineLvl"):
                return (parse_span(outline) + 1) % 10  # Word counts from 0, and 9 is body text.
        return 0


def _without_hidden(root: Element) -> Element:
    """Removes deleted text and duplicate text boxes from a tree, in place, and returns it."""
    etree.strip_elements(root, *_HIDDEN_TAGS)
    # A text box has a second copy for older versions of Word.
    for copy in [*root.iter("{*}Fallback")]:
        if next(copy.getparent().iter("{*}t"), None) is not next(copy.iter("{*}t"), None):
            copy.clear()
    return root


def _children_named(parent: Element, name: str) -> Iterator[Element]:
    """Yields a table's rows or a row's cells, looking inside any content controls."""
    for element in parent:
        if name_of(element) == name:
            yield element
        else:
            yield from _children_named(element, name)


def _name(style: Element) -> str:
    """Returns a style's name. Built-in styles have English names in every language of Word."""
    return (setting(style, "name") or "").lower()


def _symbol(element: Element) -> str:
    code = int(attribute(element, "char") or "20", 16)
    is_known = attribute(element, "font") == "Symbol"
    return chr(code & 0xFF).translate(_SYMBOLS) if is_known else " "


def _field_value(field: Element) -> str:
    """Returns the state of a form's tick box or list. A text field's value is in plain runs."""
    if field.find("{*}checkBox") is not None:
        state = setting(field, "checkBox", "checked")
        state = setting(field, "checkBox", "default") if state is None else state
        return "☐" if state in _OFF else "☒"
    entries = field.findall("{*}ddList/{*}listEntry")
    chosen = parse_span(setting(field, "ddList", "result"))
    return (attribute(entries[chosen], "val") or "") if chosen < len(entries) else ""


def _formula(element: Element, name: str, parts: list[str]) -> str:
    """Writes an element of an equation from its parts. Any other element just joins them."""

    def sign(key: str, usual: str) -> str:
        given = setting(element, f"{name}Pr", key)
        return usual if given is None else given

    if name == "d":  # Brackets.
        return sign("begChr", "(") + sign("sepChr", "|").join(parts) + sign("endChr", ")")
    if name == "nary" and parts:  # An integral, a sum or the like, with its limits.
        return f"{sign('chr', '∫')}{''.join(parts[:-1])} {parts[-1]}"
    if name == "rad" and parts:  # A root.
        return f"{''.join(parts[:-1])}√{notation.GROUP[0]}{parts[-1]}{notation.GROUP[1]}"
    if name in ("m", "eqArr", "oMathPara", "mr"):  # A matrix, several equations, or a matrix's row.
        return (" " if name == "mr" else "; ").join(parts)
    before, after = _FORMULA_PARTS.get(name, notation.PLAIN)
    return "".join([before, *parts, after])
