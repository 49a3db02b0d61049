"""Reads what one page of a PDF shows: its lines, its filled fields and its comments."""

import bisect
import ctypes
import itertools
import math
import re
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from lljax.data.documents.readers import notation
from lljax.data.documents.readers.hyphens import BREAK
from lljax.data.documents.readers.text import one_line, tidy

_LINE = re.compile(rf"[^\s{BREAK}][^\r\n{BREAK}]*{BREAK}?")
# TeX draws an accent as a character of its own. Each is paired with its combining form.
_ACCENTS = dict(
    zip(
        "`´ˆ^˜~¯ˉ˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0304"
        "\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_ACCENT = re.compile(f"[{re.escape(''.join(_ACCENTS))}]")
_DOTTED = {"ı": "i", "ȷ": "j"}
# A character and the digits after it, the last of which may be an exponent or a note's number.
_NUMBERED = re.compile(r"[^\W_](?:(?:\r\n)?[-−–]?\d)++")
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_HIDDEN_FLAGS = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_PASSWORD_FLAG = 1 << 13  # Among a field's flags.


class Line(NamedTuple):
    """A line of text and its starting point, measured `along` its direction and `down` from it."""

    text: str
    along: float
    down: float


class _Glyphs:
    """The position of each character on a page, in the coordinates of `Line`."""

    def __init__(self, page: pdfium.PdfTextPage):
        self._page = page
        self.text = page.get_text_range(errors="replace")
        self._astral = [found.start() for found in _ASTRAL.finditer(self.text)]

    def origin(self, at: int) -> tuple[float, float]:
        index = self._index(at)
        x, y = ctypes.c_double(), ctypes.c_double()
        raw.FPDFText_GetCharOrigin(self._page, index, x, y)
        return self._rotated(index, x.value, y.value)

    def extent(self, at: int) -> tuple[float, float]:
        """Returns where a character starts and ends along its line."""
        index = self._index(at)
        left, bottom, right, top = self._page.get_charbox(index, loose=True)
        ends = [self._rotated(index, x, y)[0] for x in (left, right) for y in (bottom, top)]
        return min(ends), max(ends)

    def size(self, at: int) -> float:
        index = self._index(at)
        matrix = self._matrix(index)
        return raw.FPDFText_GetFontSize(self._page, index) * math.hypot(matrix.c, matrix.d)

    def _index(self, at: int) -> int:
        units = at + bisect.bisect_left(self._astral, at)  # PDFium counts in UTF-16.
        return raw.FPDFText_GetCharIndexFromTextIndex(self._page, units)

    def _matrix(self, index: int) -> raw.FS_MATRIX:
        matrix = raw.FS_MATRIX()
        raw.FPDFText_GetMatrix(self._page, index, matrix)
        return matrix

    def _rotated(self, index: int, x: float, y: float) -> tuple[float, float]:
        """Turns a point on the page into coordinates along and down from a character's line."""
        matrix = self._matrix(index)
        angle = math.atan2(matrix.b, matrix.a)
        cos, sin = math.cos(angle), math.sin(angle)
        return x * cos + y * sin, x * sin - y * cos


def lines_of(page: pdfium.PdfTextPage) -> list[Line]:
    """Returns the lines of a page. A line that ends in a hyphen ends in `BREAK`."""
    glyphs = _Glyphs(page)
    characters = list(glyphs.text)  # The repairs below replace entries, and keep their indices.
    for found in _ACCENT.finditer(glyphs.text):
        _place_accent(glyphs, found.start(), characters)
    for found in _NUMBERED.finditer(glyphs.text):
        _mark_exponent(glyphs, found.start(), found.end(), characters)
    # Lines are found in a copy of the text in which "_" masks each removed character. The offsets
    # stay the same, and a removed line end no longer splits a line.
    masked = "".join(old if new else "_" for old, new in zip(glyphs.text, characters, strict=True))
    lines = []
    for found in _LINE.finditer(masked):
        text = tidy("".join(characters[found.start() : found.end()]))
        if not text:
            continue
        if found[0].endswith(BREAK):  # `tidy` has removed it.
            text += BREAK
        lines.append(Line(text, *glyphs.origin(found.start())))
    return lines


def _place_accent(glyphs: _Glyphs, at: int, characters: list[str]) -> None:
    """Joins an accent to the letter that it is drawn over, if there is one."""
    text = glyphs.text
    middle = sum(glyphs.extent(at)) / 2
    baseline = glyphs.origin(at)[1]

    def is_on_line(other: int) -> bool:
        return abs(glyphs.origin(other)[1] - baseline) < 0.7 * glyphs.size(other)

    others = [at + step for step in (1, -1, 2, -2, 3, -3)]
    # An accent over a capital is drawn by itself, and PDFium puts it after the words that follow.
    last = next((each for each in range(at - 1, -1, -1) if not text[each].isspace()), at)
    if is_on_line(last) and glyphs.extent(last)[0] > middle:
        others += range(at - 4, at - 200, -1)
    for other in others:
        if not (0 <= other < len(text) and text[other].isalpha()) or text[other] in _ACCENTS:
            continue
        start, end = glyphs.extent(other)
        if start < middle < end and is_on_line(other):
            letter = _DOTTED.get(characters[other], characters[other])
            characters[other] = unicodedata.normalize("NFC", letter + _ACCENTS[text[at]])
            characters[at] = ""
            if text[at - 1 : at] == text[at + 1 : at + 2] == " ":
                characters[at - 1] = ""
            _close_gaps(glyphs, at, characters)
            _close_gaps(glyphs, other, characters)
            return


def _close_gaps(glyphs: _Glyphs, place: int, characters: list[str]) -> None:
    """Removes the spaces and line ends that PDFium infers from the moves to an accent and back."""
    near = range(max(place - 4, 0), min(place + 5, len(characters)))
    for left, right in itertools.pairwise(at for at in near if characters[at].strip()):
        if right - left > 1 and left <= place <= right:
            gap = glyphs.extent(right)[0] - glyphs.extent(left)[1]
            if abs(gap) < 0.15 * glyphs.size(left):
                characters[left + 1 : right] = [""] * (right - left - 1)


def _mark_exponent(glyphs: _Glyphs, start: int, end: int, characters: list[str]) -> None:
    """Marks the digits from `start` to `end` as a superscript, if they are raised and smaller."""
    baseline = glyphs.origin(start)[1]
    if abs(baseline - glyphs.origin(end - 1)[1]) < 0.5:
        return
    size = glyphs.size(start)
    shown = [at for at in range(start + 1, end) if not glyphs.text[at].isspace()]
    raised = [at for at in shown if 0.2 * size < baseline - glyphs.origin(at)[1] < 0.8 * size]
    if not raised or glyphs.size(raised[0]) > 0.95 * size:
        return
    # PDFium may put a line end before and after raised text. Both are removed.
    if glyphs.text[raised[0] - 1] == "\n":
        characters[raised[0] - 2 : raised[0]] = "", ""
    after = raised[-1] + 1
    if glyphs.text[after : after + 2] == "\r\n" and after + 2 < len(characters):
        along, down = glyphs.origin(after + 2)
        if abs(down - baseline) < 0.5:  # The line goes on.
            is_apart = along - glyphs.extent(raised[-1])[1] > 0.15 * size
            characters[after : after + 2] = "", ""
            if is_apart:
                characters[after + 2] = " " + characters[after + 2]
    characters[raised[0]] = notation.SUPERSCRIPT[0] + characters[raised[0]]
    characters[raised[-1]] += notation.SUPERSCRIPT[1]


def annotations(page: pdfium.PdfPage) -> list[Line]:
    """Returns the text of each filled field and comment, positioned at its top line."""
    found = []
    box = raw.FS_RECTF()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        text = ""
        if raw.FPDFAnnot_GetFlags(annotation) & _HIDDEN_FLAGS:
            pass
        elif kind == raw.FPDF_ANNOT_WIDGET:
            text = _field_value(page.pdf.formenv, annotation)
        elif kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):  # A popup is a duplicate.
            text = read_string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        if text := one_line(text):
            raw.FPDFAnnot_GetRect(annotation, box)
            found.append(Line(text, box.left, min(10 - box.top, -box.bottom)))
        raw.FPDFPage_CloseAnnot(annotation)
    return found


def _field_value(form: pdfium.PdfFormEnv | None, field: Any) -> str:
    """Returns what a form's field shows. A password or an unticked box gives nothing."""
    kind = raw.FPDFAnnot_GetFormFieldType(form, field) if form else -1
    if kind < 0:  # Tools that merge PDFs often drop the list of fields.
        flags = ctypes.c_float()
        raw.FPDFAnnot_GetNumberValue(field, b"Ff", flags)
        is_text = read_string(raw.FPDFAnnot_GetStringValue, field, b"FT") != "Btn"
        is_shown = is_text and not int(flags.value) & _PASSWORD_FLAG
        return read_string(raw.FPDFAnnot_GetStringValue, field, b"V") if is_shown else ""
    value = read_string(raw.FPDFAnnot_GetFormFieldValue, form, field)
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        name = read_string(raw.FPDFAnnot_GetFormFieldAlternateName, form, field)
        name = name or read_string(raw.FPDFAnnot_GetFormFieldName, form, field)
        return f"☒ {name}: {value}" if raw.FPDFAnnot_IsChecked(form, field) else ""
    if kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        chosen = (
            read_string(raw.FPDFAnnot_GetOptionLabel, form, field, option)
            for option in range(raw.FPDFAnnot_GetOptionCount(form, field))
            if raw.FPDFAnnot_IsOptionSelected(form, field, option)
        )
        return ", ".join(chosen) or value
    is_secret = raw.FPDFAnnot_GetFormFieldFlags(form, field) & _PASSWORD_FLAG
    return value if kind == raw.FPDF_FORMFIELD_TEXTFIELD and not is_secret else ""


def read_string(getter: Callable[..., int], *arguments: Any) -> str:
    """Calls a function of PDFium that first gives a string's size, and then fills a buffer."""
    size = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    getter(*arguments, buffer, size)
    return bytes(buffer).decode("utf-16-le", "replace").rstrip("\0")
