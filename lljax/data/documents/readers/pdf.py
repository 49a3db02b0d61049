"""Reads a PDF's text page by page, and takes its bookmarks as headings."""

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
from lljax.data.documents.readers.pdf_page import Line, annotations, lines_of, read_string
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
        pages: list[str] = []
        size = 0
        has_objects = has_text = False
        for page in pdf:
            with closing(page):
                has_objects |= raw.FPDFPage_CountObjects(page) > 0
                text_page = page.get_textpage()
                check_size(path, (size + text_page.count_chars()) // 2)  # Line ends count twice.
                lines = lines_of(text_page)
                has_text |= bool(lines)
                pages.append(_page_text(lines, annotations(page)))
            size += len(pages[-1])
            check_size(path, size)
        if has_objects and not has_text:
            problem = f"{path} has no text on its pages, as in a scan. Run OCR on it first."
            require(size, problem)
            logger.warning("%s Only its fields and comments were read.", problem)
        pages = hyphens.dehyphenate(pages)
        text = "\n\n".join(filter(None, pages))
        ends = itertools.accumulate((len(page) + 2 if page else 0 for page in pages), initial=0)
        starts = [min(start, len(text)) for start in ends][:-1]
        headings = sorted(_headings(pdf, pages, starts), key=lambda heading: heading[0])
        title = one_line(read_string(raw.FPDF_GetMetaText, pdf, b"Title"))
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


def _page_text(lines: list[Line], notes: list[Line]) -> str:
    """Joins a page's lines into paragraphs, and puts each note after the line it belongs to.

    A PDF has only lines. A paragraph ends at a vertical gap, or at the end of a sentence whose line
    is short or is followed by an indent.
    """
    if not lines:
        return "\n".join(note.text for note in notes)
    # The usual spacing is the lower quartile of the steps between lines, and the length of a full
    # line is the upper quartile of their lengths.
    all_steps = (line.down - above.down for above, line in itertools.pairwise(lines))
    steps = sorted(step for step in all_steps if step > 5)
    line_spacing = steps[len(steps) // 4] if steps else math.inf
    full_length = sorted(len(line.text) for line in lines)[len(lines) * 3 // 4]
    notes_by_line = _notes_by_line(lines, notes)
    pieces = []
    waiting: list[str] = []  # The notes that have not been written yet.
    for place, (above, line) in enumerate(itertools.pairwise(lines)):
        is_indented = line.along - above.along > line_spacing / 2
        is_set_off = is_indented or len(above.text) < 0.7 * full_length
        waiting += notes_by_line.get(place, ())
        if above.text.endswith(hyphens.BREAK):  # A note waits for the end of the word.
            pieces.append(above.text)
            continue
        is_gap = line.down - above.down > 1.25 * line_spacing
        ends_paragraph = is_gap or (is_set_off and _SENTENCE_END.search(above.text) and not waiting)
        pieces.append(" ".join([above.text, *waiting]))
        pieces.append("\n\n" if ends_paragraph else "\n")
        waiting.clear()
    pieces.append(" ".join([lines[-1].text, *waiting, *notes_by_line.get(len(lines) - 1, ())]))
    return "".join(pieces)


def _notes_by_line(lines: list[Line], notes: list[Line]) -> dict[int, list[str]]:
    """Assigns each note to its nearest line. A field's label is on its left, or else above it."""
    order = sorted(range(len(lines)), key=lambda place: lines[place].down)
    found: dict[int, list[str]] = {}
    for note in sorted(notes, key=lambda note: note.along):
        stop = bisect.bisect(order, note.down + 8, key=lambda place: lines[place].down)
        near = order[max(stop - 20, 0) : stop] or order[:1]
        costs = [_distance(lines[place], note) for place in near]
        found.setdefault(near[costs.index(min(costs))], []).append(note.text)
    return found


def _distance(label: Line, note: Line) -> float:
    """Returns a cost that is low for a label at the note's height, and high for one after it."""
    ahead = note.along - label.along
    return abs(note.down - label.down) + abs(ahead) / 50 + (100 if ahead < -20 else 0)


def _headings(pdf: pdfium.PdfDocument, pages: list[str], starts: list[int]) -> Iterator[Heading]:
    """Yields each bookmark, at the line of its page with the same words or else at the top."""
    after = dict[int, int]()  # Where each page's last heading ended.
    for mark in pdf.get_toc():
        destination = mark.get_dest()
        title = one_line(read_string(raw.FPDFBookmark_GetTitle, mark))
        page = destination.get_index() if destination else None
        if page is None or page >= len(pages) or not (title and pages[page]):
            continue
        words = r"\W*".join(re.findall(r"\w+", title))
        line = re.compile(rf"^([\dA-Z][\d.]* )?[^\w\n]*{words}[^\w\n]*$", re.I | re.MULTILINE)
        found = line.search(pages[page], after.get(page, 0))
        after[page] = found.end() if found else after.get(page, 0)
        yield starts[page] + (found.start() if found else 0), mark.level + 1, title
