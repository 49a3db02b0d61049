"""A Word document as it reads with its tracked changes accepted: body, notes and margins."""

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
from lljax.data.documents.readers.text import Cell, Paragraph, joined, repeated, span, table_row
from lljax.data.documents.readers.word_parts import Package, Totals, attribute, name_of, setting
from lljax.errors import require

logger = logging.getLogger(__name__)

# The kinds of part whose text follows the body's. SmartArt keeps its text in "diagramData".
_NOTES = ("diagramData", "footnotes", "endnotes", "comments")
_MARGINS = ("header", "footer")
_PAGE_NUMBER = re.compile(r"\W*\d{0,3}\W*")
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Deleted text, a pronunciation above a word, and the formatting that a tracked change replaced.
_UNSHOWN = [f"{{*}}{name}" for name in ("del", "moveFrom", "rt", "pPrChange", "rPrChange")]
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
    file = _File(data, Totals(path))
    document = joined(path, file.paragraphs(), file.title())
    if file.unread:
        problem = f"{path} has an embedded part that cannot be read. Open it in Word and save it."
        require(document.text, problem)
        logger.warning("%s The rest was read.", problem)
    return document


class _File:
    def __init__(self, data: bytes, totals: Totals):
        self._package, self._path, self.unread = Package(data, totals), totals.path, False
        self._top = {link.kind: link.target for link in self._package.links().values()}
        main = self._top.get("officeDocument", "word/document.xml")
        self._body, self._links = _shown(self._package.tree(main)), self._package.links(main)
        if name_of(self._body) != "document":
            raise ValueError("it holds no text document")
        self._styles = {
            attribute(style, "styleId"): style
            for root in self._trees("styles")
            for style in root.iterchildren("{*}style")
        }

    def title(self) -> str:
        paragraphs = self._body.iter("{*}p")
        titles = (self._text(p) for p in paragraphs if self._style_name(p) == "title")
        given = ""
        if "core-properties" in self._top:
            given = self._package.tree(self._top["core-properties"]).findtext("{*}title", "")
        # python-docx makes one up for the files that it saves.
        return next(filter(str.strip, titles), "" if given == "Word Document" else given)

    def paragraphs(self) -> Iterator[Paragraph]:
        yield from self._blocks(self._body)
        for root in self._trees(*_NOTES):
            yield from self._blocks(root)
        margins = (text for root in self._trees(*_MARGINS) for text, _ in self._blocks(root))
        yield from (
            (text, 0) for text in dict.fromkeys(margins) if not _PAGE_NUMBER.fullmatch(text)
        )

    def _trees(self, *kinds: str) -> Iterator[Any]:
        for kind in kinds:
            names = dict.fromkeys(link.target for link in self._links.values() if link.kind == kind)
            yield from (_shown(self._package.tree(name)) for name in names)

    def _blocks(self, parent: Any) -> Iterator[Paragraph]:
        for element in parent:
            name = name_of(element)
            if name == "p" and len(element):
                boxes: list[Any] = []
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

    def _rows(self, table: Any) -> Iterator[Paragraph]:
        above: dict[int, Cell] = {}  # By column.
        for row in _own(table, "tr"):
            column = span(setting(row, "trPr", "gridBefore"))
            cells, paragraphs = [Cell("", column)] if column else [], []
            for element in _own(row, "tc"):
                paragraphs += (own := [*self._blocks(element)])
                text = " ".join(text for text, _ in own)
                cell = Cell(text, span(setting(element, "tcPr", "gridSpan")) or 1)
                if not text and setting(element, "tcPr", "vMerge") in ("", "continue"):
                    cell = cell._replace(text=repeated(above.get(column, cell)).text)
                cells.append(cell)
                above[column] = cell
                column += cell.columns
            if any(level for _, level in paragraphs):  # It lays out the page.
                yield from paragraphs
            elif paragraphs:
                yield table_row(cells)

    def _embedded(self, element: Any) -> Iterator[Paragraph]:
        """Programs that export to Word often wrap a web page, and leave Word to convert it."""
        link, path = self._links.get(attribute(element, "id") or ""), self._path
        data = self._package.read(link.target) if link else b""
        kind = formats.suffix(link.target) if link else ""
        if data.startswith(b"PK\3\4"):
            inner = _File(data, self._package.totals)
            yield from inner.paragraphs()
            self.unread |= inner.unread
        elif data.startswith(b"{\\rtf"):
            text = rtf_to_text(data.decode("latin-1"), errors="replace")
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            yield from ((line, 0) for line in text.split("\n"))
        elif kind in (".mht", ".mhtml") or data.lstrip()[:13].lower() == b"mime-version:":
            parts = email.message_from_bytes(data.lstrip(b"\xef\xbb\xbf \r\n")).walk()
            pages = [part for part in parts if part.get_content_type() == "text/html"]
            self.unread |= not pages
            for page in pages:
                content: Any = page.get_payload(decode=True)
                yield from html.parse(html.decode(content, path, page["Content-Type"]), path)[1]
        elif kind == ".txt":
            yield from ((line, 0) for line in formats.decode(data, path).splitlines())
        elif kind == ".xml" and b"wordprocessingml" in data:
            for body in _shown(self._package.parse(data)).iter("{*}body"):
                yield from self._blocks(body)
        elif kind in (".htm", ".html", ".xhtml") or re.search(rb"(?i)<(html|body|p)\b", data):
            yield from html.parse(html.decode(data, path), path)[1]
        else:
            self.unread = True

    def _text(self, element: Any, boxes: list[Any] | None = None) -> str:
        """Of a paragraph or a part of one. `boxes` gains the text boxes that it anchors."""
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
            return _entered(element)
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

    def _run_setting(self, run: Any, name: str) -> str | None:
        if (own := next(run.iterchildren("{*}rPr"), None)) is None:
            return None
        styles = self._lineage(setting(own, "rStyle"))
        values = [setting(own, name), *(setting(style, "rPr", name) for style in styles)]
        return next((value for value in values if value is not None), None)

    def _lineage(self, style_id: str | None) -> Iterator[Any]:
        """A style, and those that it is based on."""
        for _ in range(10):  # They may form a ring.
            if style_id is None or (style := self._styles.get(style_id)) is None:
                return
            yield style
            style_id = setting(style, "basedOn")

    def _style_name(self, paragraph: Any) -> str:
        return next(map(_name, self._lineage(setting(paragraph, "pPr", "pStyle"))), "")

    def _level(self, paragraph: Any) -> int:
        for element in (paragraph, *self._lineage(setting(paragraph, "pPr", "pStyle"))):
            if found := re.fullmatch(r"heading (\d)|title", _name(element)):
                return int(found[1] or 1)
            if outline := setting(element, "pPr", "outlineLvl"):
                return (span(outline) + 1) % 10  # From 0, and 9 is body text.
        return 0


def _shown(root: Any) -> Any:
    etree.strip_elements(root, *_UNSHOWN)
    # A text box has a second copy for older versions of Word.
    for copy in [*root.iter("{*}Fallback")]:
        if next(copy.getparent().iter("{*}t"), None) is not next(copy.iter("{*}t"), None):
            copy.clear()
    return root


def _own(parent: Any, name: str) -> Iterator[Any]:
    """A table's rows or a row's cells, which content controls may wrap."""
    for element in parent:
        if name_of(element) == name:
            yield element
        else:
            yield from _own(element, name)


def _name(style: Any) -> str:
    """A built-in style's name is stored in English, whatever language Word shows it in."""
    return (setting(style, "name") or "").lower()


def _symbol(element: Any) -> str:
    code = int(attribute(element, "char") or "20", 16)
    is_known = attribute(element, "font") == "Symbol"
    return chr(code & 0xFF).translate(_SYMBOLS) if is_known else " "


def _entered(field: Any) -> str:
    """The state of a form's tick box or list. A text field's value is in ordinary runs."""
    if field.find("{*}checkBox") is not None:
        state = setting(field, "checkBox", "checked")
        state = setting(field, "checkBox", "default") if state is None else state
        return "☐" if state in _OFF else "☒"
    entries = field.findall("{*}ddList/{*}listEntry")
    chosen = span(setting(field, "ddList", "result"))
    return (attribute(entries[chosen], "val") or "") if chosen < len(entries) else ""


def _formula(element: Any, name: str, parts: list[str]) -> str:
    """An element of an equation, from the text of its parts. Any other is just its parts."""

    def sign(key: str, usual: str) -> str:
        return usual if (given := setting(element, f"{name}Pr", key)) is None else given

    if name == "d":
        return sign("begChr", "(") + sign("sepChr", "|").join(parts) + sign("endChr", ")")
    if name == "nary" and parts:
        return f"{sign('chr', '∫')}{''.join(parts[:-1])} {parts[-1]}"
    if name == "rad" and parts:
        return f"{''.join(parts[:-1])}√{notation.GROUP[0]}{parts[-1]}{notation.GROUP[1]}"
    if name in ("m", "eqArr", "oMathPara", "mr"):
        return (" " if name == "mr" else "; ").join(parts)
    before, after = _FORMULA_PARTS.get(name, notation.PLAIN)
    return "".join([before, *parts, after])
