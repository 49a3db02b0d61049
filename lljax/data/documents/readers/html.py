"""A web page's own text, without its scripts, styles and navigation."""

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
    joined,
    repeated,
    span,
    table_row,
)
from lljax.errors import require

logger = logging.getLogger(__name__)

_LEVELS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = re.compile(
    "address|article|aside|blockquote|body|caption|center|d[dlt]|details|div|fieldset|figcaption"
    "|figure|footer|form|h[1-6r]|header|legend|li|main|[ou]l|p|pre|section|summary|table|t[dhr]"
)
_UNSHOWN = re.compile(
    "annotation(-xml)?|datalist|iframe|nav|noscript|rp|script|style|svg|template|title"
)
# With aria-hidden: an icon's name, the second copy of a formula, or what a style sheet hides.
# "modal-open" and "has-modal" are on the page behind a dialog.
_DECORATION = re.compile(
    r"icon|material-symbols|katex-html"
    r"|(?<!has-)(?<!with-)(modal|dialog|popup|tooltip)(?![\w-]*(open|active|visible|shown))",
    re.I,
)
_ROLES = {"banner", "contentinfo", "navigation", "search"}
_MENUS = re.compile(
    r"\b(nav(bar|igation|header|footer)?|menu|(sphinx)?sidebar|breadcrumbs?|toc|footer)\b", re.I
)
_LONGEST_ROW = 2000  # A longer one lays out the page.
_MAX_ELEMENTS = 500_000
_MARKS = {"sup": notation.SUPERSCRIPT, "sub": notation.SUBSCRIPT, "mtd": ("", " ")}
_MARKS["msqrt"] = f"√{notation.GROUP[0]}", notation.GROUP[1]
# MathML tells an element's parts apart by their order.
_PARTS = {
    "mfrac": (notation.NUMERATOR, notation.DENOMINATOR),
    "mroot": (notation.GROUP, (f"{notation.SUPERSCRIPT[0]}1/", notation.SUPERSCRIPT[1])),
    "msup": (notation.PLAIN, notation.SUPERSCRIPT),
    **dict.fromkeys(("msub", "munder"), (notation.PLAIN, notation.SUBSCRIPT)),
    **dict.fromkeys(
        ("msubsup", "munderover"), (notation.PLAIN, notation.SUBSCRIPT, notation.SUPERSCRIPT)
    ),
}
_RAISED = re.compile(r"vertical-align\s*:\s*(sup|sub)", re.I)

_Merged = dict[int, tuple[Cell, int]]  # By column: a cell from above, and the rows it has left.


def read(data: bytes, path: Path) -> Document:
    title, paragraphs = parse(decode(data, path), path)
    return joined(path, paragraphs, title)


def decode(data: bytes, path: Path, content_type: str | None = None) -> str:
    """As a browser does, if the page has a byte-order mark or declares its charset."""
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
    """A page's title and its paragraphs."""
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
    if fatal := parser.error_log.filter_from_fatals():  # What follows one is lost.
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
    main = page.xpath("//*[self::main or @role='main'][normalize-space()][.//h1 or not(//h1)]")
    return title, _paragraphs(main[0] if len(main) == 1 else page)


def _is_left_out(element: html.HtmlElement) -> bool:
    tag, get = element.tag, element.get
    if _UNSHOWN.fullmatch(tag) or (tag == "option" and get("selected") is None):
        return True
    # It hides from screen readers only. Pages put it on all their text while a dialog is open.
    if get("aria-hidden") == "true" and tag not in ("body", "td", "th"):
        is_named = _DECORATION.search(f"{get('class', '')} {get('role', '')}")
        is_own = element.xpath("self::main | self::article | .//main | .//article | .//h1")
        if (is_named and not is_own) or not re.search(r"\w", element.text_content()):
            return True
    if tag == "button":  # Elsewhere it may hold a question that unfolds its answer.
        return bool(element.xpath("ancestor::pre"))
    if tag == "a":  # A heading's link to itself.
        return get("href", "").startswith("#") and element.text_content().strip() in ("¶", "#")
    if get("hidden") is not None or "display:none" in get("style", "").replace(" ", ""):
        return tag != "body" and get("role") != "tabpanel" and get("hidden") != "until-found"
    if tag in ("header", "footer") or get("role") in _ROLES:
        is_own = element.xpath("ancestor::article | ancestor::section | ancestor::main | .//h1")
        return not is_own or get("role") in ("navigation", "search")
    if tag != "body" and _MENUS.search(f"{get('id', '')} {get('class', '')}"):
        # A section about menus has such a name too, but is not mostly links.
        linked = "".join("".join(element.xpath(".//a[@href]//text()")).split())
        return 2 * len(linked) > len("".join(element.text_content().split()))
    return False


def _paragraphs(root: html.HtmlElement) -> Iterator[Paragraph]:
    pieces: list[str] = []  # Of the paragraph in hand.
    merged: dict[html.HtmlElement, _Merged] = {}  # For each group of rows.
    walk = etree.iterwalk(root, events=("start", "end"))
    for event, element in walk:
        tag = element.tag
        if pieces and (_BLOCKS.fullmatch(tag) or element is root):
            yield re.sub(r" ?\n ?", "\n", re.sub(" +", " ", "".join(pieces))), 0
            pieces.clear()
        if event == "end":
            text = _marks(element)[1] + (element.tail or "")
        elif whole := _whole(element, merged):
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
    """What stands before and after an element's own text."""
    tag, parent = element.tag, element.getparent()
    if tag == "input":
        return _entered(element), ""
    raised = _RAISED.search(element.get("style", "")) if tag == "span" else None
    before, after = _MARKS.get(raised[1].lower() if raised else tag, notation.PLAIN)
    if parent is not None and parent.tag in _PARTS:
        for part, marks in zip(parent, _PARTS[parent.tag], strict=False):
            if part is element:
                return marks[0] + before, after + marks[1]
    return before, after


def _entered(field: html.HtmlElement) -> str:
    """What a saved form shows in a field."""
    kind = field.get("type", "text").lower()
    if kind in ("checkbox", "radio"):
        return " ☒ " if field.get("checked") is not None else ""
    is_shown = kind in ("text", "date", "email", "number", "tel", "time", "url")
    return f" {field.get('value', '')} " if is_shown else ""


def _whole(element: html.HtmlElement, merged: dict[html.HtmlElement, _Merged]) -> Paragraph | None:
    """A heading, a listing or a table's row is one paragraph, whatever it holds."""
    if element.tag == "pre":
        return _text(element).replace("\r\n", "\n").replace("\r", "\n"), 0
    # A heading that is never closed holds the rest of the page.
    if element.tag in _LEVELS and not element.xpath(".//table | .//pre | .//p[2]"):
        return _text(element), _LEVELS[element.tag]
    if element.tag == "tr":
        is_layout = next(element.iter("table", "pre", *_LEVELS), None) is not None
        row = table_row(_cells(element, merged.setdefault(element.getparent(), {}), is_layout))
        return None if is_layout or len(row[0]) > _LONGEST_ROW else row
    return None


def _cells(row: html.HtmlElement, merged: _Merged, is_layout: bool) -> list[Cell]:
    """Its own cells, with those that reach down into it. Leaves in `merged` what reaches on."""
    cells, above, column = list[Cell](), dict(merged), 0
    merged.clear()
    own = (each for each in row if each.tag in ("td", "th") or len(each) or each.text)
    while True:
        if column in above:
            cell, rows = above.pop(column)
        elif (element := next(own, None)) is not None:
            cell = Cell("" if is_layout else _text(element), span(element.get("colspan")) or 1)
            rows = span(element.get("rowspan"))
        elif later := [each for each in above if each > column]:  # The row is short.
            cell, rows = Cell("", min(later) - column), 1
        else:
            return cells
        cells.append(cell)
        if rows > 1:
            merged[column] = repeated(cell), rows - 1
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
