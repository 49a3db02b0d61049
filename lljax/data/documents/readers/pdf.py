"""A PDF's text, page by page. Its bookmarks are its headings."""

import bisect
import itertools
import logging
import math
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pypdfium2 as pdfium
from pypdfium2 import raw

from lljax.data.corpus import Document, Layout
from lljax.data.documents.readers import hyphens
from lljax.data.documents.readers.pdf_page import Line, annotations, lines_of, string
from lljax.data.documents.readers.text import Heading, check_size, one_line
from lljax.errors import UserError, require

logger = logging.getLogger(__name__)

_SENTENCE_END = re.compile(r"[.!?:。][\"'”’)]?$")
# What programs write when the author gave no title.
_NO_TITLE = re.compile(
    r"untitled.*|\(anonymous\)|Microsoft \w+ - .*|PowerPoint Presentation|about:blank"
    r"|.*\.(docx?|dvi|indd|pdf|html?)|(https?|file)://\S+",
    re.IGNORECASE,
)


def read(data: bytes, path: Path) -> Document:
    with _open(data, path) as pdf:
        pages, size, has_marks, has_print = list[str](), 0, False, False
        for page in pdf:
            with closing(page):
                has_marks |= raw.FPDFPage_CountObjects(page) > 0
                text_page = page.get_textpage()
                check_size(path, (size + text_page.count_chars()) // 2)  # Line ends count twice.
                lines = lines_of(text_page)
                has_print |= bool(lines)
                pages.append(_text(lines, annotations(page)))
            check_size(path, size := size + len(pages[-1]))
        if has_marks and not has_print:
            problem = f"{path} has no text on its pages, as in a scan. Run OCR on it first."
            require(size, problem)
            logger.warning("%s Only its fields and comments were read.", problem)
        pages = hyphens.mended(pages)
        text = "\n\n".join(filter(None, pages))
        ends = itertools.accumulate((len(page) + 2 if page else 0 for page in pages), initial=0)
        starts = [min(start, len(text)) for start in ends][:-1]
        headings = sorted(_headings(pdf, pages, starts), key=lambda heading: heading[0])
        title = one_line(string(raw.FPDF_GetMetaText, pdf, b"Title"))
    layout = Layout(tuple(headings), tuple(starts))
    return Document("", "" if _NO_TITLE.fullmatch(title) else title, text, layout=layout)


def _open(data: bytes, path: Path) -> pdfium.PdfDocument:
    try:
        pdf = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UserError(f"{path} is encrypted. Save a copy with no password.") from None
        raise
    require(
        pdf.get_formtype() != raw.FORMTYPE_XFA_FULL,  # Its one page says "Please wait".
        f"{path} is an XFA form, which only Adobe's programs show. Print it to a new PDF.",
    )
    pdf.init_forms()
    return pdf


def _text(lines: list[Line], notes: list[Line]) -> str:
    """A PDF has only lines. A paragraph ends at a gap, or at a sentence before an indent."""
    if not lines:
        return "\n".join(note.text for note in notes)
    steps = sorted(step for a, b in itertools.pairwise(lines) if (step := b.down - a.down) > 5)
    leading = steps[len(steps) // 4] if steps else math.inf
    full = sorted(len(line.text) for line in lines)[len(lines) * 3 // 4]
    pieces, beside, waiting = [], _beside(lines, notes), list[str]()
    for place, (above, line) in enumerate(itertools.pairwise(lines)):
        is_set_off = line.along - above.along > leading / 2 or len(above.text) < 0.7 * full
        waiting += beside.get(place, ())
        if above.text.endswith(hyphens.BREAK):  # A note waits for the end of the word.
            pieces.append(above.text)
            continue
        is_gap = line.down - above.down > 1.25 * leading
        ends_paragraph = is_gap or (is_set_off and _SENTENCE_END.search(above.text) and not waiting)
        pieces += " ".join([above.text, *waiting]), "\n\n" if ends_paragraph else "\n"
        waiting.clear()
    pieces.append(" ".join([lines[-1].text, *waiting, *beside.get(len(lines) - 1, ())]))
    return "".join(pieces)


def _beside(lines: list[Line], notes: list[Line]) -> dict[int, list[str]]:
    """The notes that follow each line. A field's label is on its left, or else above it."""
    order = sorted(range(len(lines)), key=lambda place: lines[place].down)
    found: dict[int, list[str]] = {}
    for note in sorted(notes, key=lambda note: note.along):
        stop = bisect.bisect(order, note.down + 8, key=lambda place: lines[place].down)
        near = order[max(stop - 20, 0) : stop] or order[:1]
        costs = [_distance(lines[place], note) for place in near]
        found.setdefault(near[costs.index(min(costs))], []).append(note.text)
    return found


def _distance(label: Line, note: Line) -> float:
    ahead = note.along - label.along
    return abs(note.down - label.down) + abs(ahead) / 50 + (100 if ahead < -20 else 0)


def _headings(pdf: pdfium.PdfDocument, pages: list[str], starts: list[int]) -> Iterator[Heading]:
    """Each is at the line of its page that reads the same, or else at the top of the page."""
    after = dict[int, int]()  # Where each page's last heading ended.
    for mark in pdf.get_toc():
        place, title = mark.get_dest(), one_line(string(raw.FPDFBookmark_GetTitle, mark))
        page = place.get_index() if place else None
        if page is None or page >= len(pages) or not (title and pages[page]):
            continue
        words = r"\W*".join(re.findall(r"\w+", title))
        line = re.compile(rf"^([\dA-Z][\d.]* )?[^\w\n]*{words}[^\w\n]*$", re.I | re.MULTILINE)
        found = line.search(pages[page], after.get(page, 0))
        after[page] = found.end() if found else after.get(page, 0)
        yield starts[page] + (found.start() if found else 0), mark.level + 1, title
