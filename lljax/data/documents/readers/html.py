"""Reads a web page's own text, without its scripts, styles and navigation."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from lxml import etree, html
from w3lib import encoding

from lljax.data import formats
from lljax.data.corpus import Document
from lljax.data.documents.readers import notation
from lljax.data.documents.readers.text import (
    Cell,
    Paragraph,
    check_count,
    continued_cell,
    join_paragraphs,
    parse_span,
    table_row,
)
from lljax.errors import require

logger = logging.getLogger(__name__)

_LEVELS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = re.compile(
    "address|article|aside|blockquote|body|caption|center|d[dlt]|details|div|fieldset|figcaption"
    "|figure|footer|form|h[1-6r]|header|legend|li|main|[ou]l|p|pre|section|summary|table|t[dhr]"
)
_HIDDEN_TAGS = re.compile(
    "annotation(-xml)?|datalist|iframe|nav|noscript|rp|script|style|svg|template|title"
)
# With aria-hidden, these classes mark an icon's name, the second copy of a formula, or what a style
# sheet hides. "modal-open" and "has-modal" do not match, since they mark the page behind a dialog.
_DECORATION = re.compile(
    r"icon|material-symbols|katex-html"
    r"|(?<!has-)(?<!with-)(modal|dialog|popup|tooltip)(?![\w-]*(open|active|visible|shown))",
    re.I,
)
_ROLES = {"banner", "contentinfo", "navigation", "search"}
_MENUS = re.compile(
    r"\b(nav(bar|igation|header|footer)?|menu|(sphinx)?sidebar|breadcrumbs?|toc|footer)\b", re.I
)
_LONGEST_ROW = 2000  # In characters. A longer row is taken for page layout, not for data.
_MAX_ELEMENTS = 500_000
_MARKS = {"sup": notation.SUPERSCRIPT, "sub": notation.SUBSCRIPT, "mtd": ("", " ")}
_MARKS["msqrt"] = f"√{notation.GROUP[0]}", notation.GROUP[1]
# MathML tells an element's parts apart by their order.
_MATHML_PARTS = {
    "mfrac": (notation.NUMERATOR, notation.DENOMINATOR),
    "mroot": (notation.GROUP, (f"{notation.SUPERSCRIPT[0]}1/", notation.SUPERSCRIPT[1])),
    "msup": (notation.PLAIN, notation.SUPERSCRIPT),
    **dict.fromkeys(("msub", "munder"), (notation.PLAIN, notation.SUBSCRIPT)),
    **dict.fromkeys(
        ("msubsup", "munderover"), (notation.PLAIN, notation.SUBSCRIPT, notation.SUPERSCRIPT)
    ),
}
_RAISED = re.compile(r"vertical-align\s*:\s*(sup|sub)", re.I)

# For each column, a cell that reaches down from an earlier row, and how many rows it still covers.
_RowSpans = dict[int, tuple[Cell, int]]


def read(data: bytes, path: Path) -> Document:
    title, paragraphs = parse(decode(data, path), path)
    return join_paragraphs(path, paragraphs, title)


def decode(data: bytes, path: Path, content_type: str | None = None) -> str:
    """Decodes a page as a browser does if it declares its charset, and otherwise by detection."""
    if not (
        encoding.read_bom(data)[0]
        or encoding.http_content_type_encoding(content_type)
        or encoding.html_body_declared_encoding(data)
    ):
        return formats.decode(data, path)
    name, text = encoding.html_to_unicode(content_type, data)
    if "\ufffd" in text and "\ufffd".encode() not in data:
        logger.warning(
            "%s has bytes that are not %s, its charset. Each reads as \ufffd.", path, name
        )
    return text


def parse(text: str, path: Path) -> tuple[str, Iterator[Paragraph]]:
    """Returns a page's title and its paragraphs."""
    require(
        "\0" not in text[:1000],
        f"{path} is binary, or is UTF-16 with no byte-order mark. Save it as HTML in UTF-8.",
    )
    check_count(path, text.count("<") - text.count("</"), _MAX_ELEMENTS, "tags")
    parser = html.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True
    )
    # Browsers show what follows these tags, and libxml2 does not.
    page = etree.fromstring(re.sub(r"(?i)</(body|html)\s*>", "", text).encode(), parser)
    if fatal := parser.error_log.filter_from_fatals():  # The text after such an error is lost.
        raise ValueError(fatal[0].message)
    if page is None:
        return "", iter(())
    title = page.xpath("string(//title[not(ancestor::svg)])")
    walk = etree.iterwalk(page, events=("start",))
    left_out = []
    for _, element in walk:
        if element is not page and _is_left_out(element):
            left_out.append(element)
            walk.skip_subtree()
    for element in left_out:  # `drop_tree` would copy the text before it each time.
        element.clear(keep_tail=True)
        element.tag = "span"
    # If there is exactly one main element, with text and with any h1, the rest is left out.
    main = page.xpath("//*[self::main or @role='main'][normalize-space()][.//h1 or not(//h1)]")
    return title, _paragraphs(main[0] if len(main) == 1 else page)


def _is_left_out(element: html.HtmlElement) -> bool:
    """Returns whether an element is hidden, or is navigation or decoration."""
    tag = element.tag
    get = element.get
    if _HIDDEN_TAGS.fullmatch(tag) or (tag == "option" and get("selected") is None):
        return True
    # aria-hidden only hides from screen readers, and pages put it on all their text while a dialog
    # is open. So it is not enough by itself.
    if get("aria-hidden") == "true" and tag not in ("body", "td", "th"):
        is_decoration = _DECORATION.search(f"{get('class', '')} {get('role', '')}")
        is_content = element.xpath("self::main | self::article | .//main | .//article | .//h1")
        if (is_decoration and not is_content) or not re.search(r"\w", element.text_content()):
            return True
    if tag == "button":  # Outside a code listing, a button may be a question in an FAQ.
        return bool(element.xpath("ancestor::pre"))
    if tag == "a":  # A heading's link to itself.
        return get("href", "").startswith("#") and element.text_content().strip() in ("¶", "#")
    if get("hidden") is not None or "display:none" in get("style", "").replace(" ", ""):
        return tag != "body" and get("role") != "tabpanel" and get("hidden") != "until-found"
    if tag in ("header", "footer") or get("role") in _ROLES:
        is_content = element.xpath("ancestor::article | ancestor::section | ancestor::main | .//h1")
        return not is_content or get("role") in ("navigation", "search")
    if tag != "body" and _MENUS.search(f"{get('id', '')} {get('class', '')}"):
        # A section about menus has such a name too, but is not mostly links.
        linked = "".join("".join(element.xpath(".//a[@href]//text()")).split())
        return 2 * len(linked) > len("".join(element.text_content().split()))
    return False


def _paragraphs(root: html.HtmlElement) -> Iterator[Paragraph]:
    """Yields the paragraphs below `root`. Each block element ends the current one."""
    pieces: list[str] = []  # The pieces of the current paragraph.
    row_spans: dict[html.HtmlElement, _RowSpans] = {}  # For each group of rows.
    walk = etree.iterwalk(root, events=("start", "end"))
    for event, element in walk:
        tag = element.tag
        if pieces and (_BLOCKS.fullmatch(tag) or element is root):
            yield re.sub(r" ?\n ?", "\n", re.sub(" +", " ", "".join(pieces))), 0
            pieces.clear()
        if event == "end":
            text = _marks(element)[1] + (element.tail or "")
        elif whole := _as_one_paragraph(element, row_spans):
            yield whole
            walk.skip_subtree()
            continue
        else:
            text = _marks(element)[0] + (element.text or "")
        if text:
            pieces.append(re.sub(r"\s+", " ", text))
        elif (tag, event) == ("br", "start"):
            pieces.append("\n")


def _marks(element: html.HtmlElement) -> notation.Marks:
    """Returns the text that goes before and after an element's own, such as a formula's marks."""
    tag = element.tag
    parent = element.getparent()
    if tag == "input":
        return _input_value(element), ""
    raised = _RAISED.search(element.get("style", "")) if tag == "span" else None
    before, after = _MARKS.get(raised[1].lower() if raised else tag, notation.PLAIN)
    if parent is not None and parent.tag in _MATHML_PARTS:
        for part, marks in zip(parent, _MATHML_PARTS[parent.tag], strict=False):
            if part is element:
                return marks[0] + before, after + marks[1]
    return before, after


def _input_value(field: html.HtmlElement) -> str:
    """Returns what a saved form shows in an input field."""
    kind = field.get("type", "text").lower()
    if kind in ("checkbox", "radio"):
        return " ☒ " if field.get("checked") is not None else ""
    is_shown = kind in ("text", "date", "email", "number", "tel", "time", "url")
    return f" {field.get('value', '')} " if is_shown else ""


def _as_one_paragraph(
    element: html.HtmlElement, row_spans: dict[html.HtmlElement, _RowSpans]
) -> Paragraph | None:
    """Returns a heading, a code listing or a table's row as one paragraph, and otherwise None."""
    if element.tag == "pre":
        return _text(element).replace("\r\n", "\n").replace("\r", "\n"), 0
    # A heading that is never closed holds the rest of the page.
    if element.tag in _LEVELS and not element.xpath(".//table | .//pre | .//p[2]"):
        return _text(element), _LEVELS[element.tag]
    if element.tag == "tr":
        is_layout = next(element.iter("table", "pre", *_LEVELS), None) is not None
        row = table_row(_cells(element, row_spans.setdefault(element.getparent(), {}), is_layout))
        return None if is_layout or len(row[0]) > _LONGEST_ROW else row
    return None


def _cells(row: html.HtmlElement, row_spans: _RowSpans, is_layout: bool) -> list[Cell]:
    """Returns a row's cells, including those that reach down into it from earlier rows.

    `row_spans` is updated for the next row.
    """
    cells: list[Cell] = []
    column = 0
    above = dict(row_spans)
    row_spans.clear()
    own = (each for each in row if each.tag in ("td", "th") or len(each) or each.text)
    while True:
        if column in above:
            cell, rows = above.pop(column)
        elif (element := next(own, None)) is not None:
            cell = Cell(
                "" if is_layout else _text(element), parse_span(element.get("colspan")) or 1
            )
            rows = parse_span(element.get("rowspan"))
        elif later := [each for each in above if each > column]:  # The row is short.
            cell, rows = Cell("", min(later) - column), 1
        else:
            return cells
        cells.append(cell)
        if rows > 1:
            row_spans[column] = continued_cell(cell), rows - 1
        column += cell.columns


def _text(root: html.HtmlElement) -> str:
    pieces = []
    for event, element in etree.iterwalk(root, events=("start", "end")):
        if _BLOCKS.fullmatch(element.tag) or (element.tag, event) == ("br", "end"):
            pieces.append("\n")
        if event == "start":
            pieces += _marks(element)[0], element.text or ""
        elif element is not root:
            pieces += _marks(element)[1], element.tail or ""
    return "".join(pieces)
