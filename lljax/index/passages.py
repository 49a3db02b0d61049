"""Cutting a document into passages, and saying where one lies."""

import bisect
import collections
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lljax.data import Document, Layout

Span = tuple[int, int]  # Offsets in a document's text.

SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^a-z\s])|(?<=[\u3002\uff01\uff1f])|\n\s*\n\s*")
# Where a passage may end, from the best place to the worst.
_BREAKS = (re.compile(r"\n\s*\n\s*"), SENTENCE_END, re.compile(r"\n\s*"), re.compile(r"\s+"))
_AIM = 256  # Tokens in a passage of a long document.
_CONTEXT_CHARACTERS = 200
_TITLE_CHARACTERS = 1000  # That are repeated before each of several passages.


class Place(NamedTuple):
    heading: str | None
    lines: tuple[int, int] | None
    page: int | None


def split(document: Document, tokens: Sequence[int], room: int) -> list[Span]:
    """Passages that cover the text. None crosses a page, or a heading that follows text.

    Args:
        document: What is cut.
        tokens: The offset at which each token of its text starts.
        room: The most tokens in a passage.
    """
    text, layout = document.text, document.layout or Layout()
    most = room if len(tokens) <= room else min(room, _AIM)
    headings = {offset: title for offset, _, title in layout.headings}
    cuts = sorted({at for at in (layout.body, *headings, *layout.pages) if at >= layout.body})
    spans, start, pages = list[Span](), layout.body, set(layout.pages)
    for last, end in itertools.pairwise([*cuts, len(text)]):
        # A heading alone goes with the section after it.
        bare = _letters(text[last:end]) <= _letters(headings.get(last, ""))
        if end == len(text) or end in pages or not bare:
            spans += _even_parts(text, tokens, start, end, most)
            start = end
    trimmed = (_trimmed(text, *span) for span in spans)
    return [(start, end) for start, end in trimmed if start < end] or [(len(text), len(text))]


def in_context(document: Document, span: Span) -> str:
    """A passage as the model reads it: after the title, and the headings that it stands under."""
    return next(all_in_context(document, [span]))


def all_in_context(document: Document, spans: Sequence[Span]) -> Iterator[str]:
    """`in_context` for passages in their order, with one pass over the headings."""
    title = document.title[:_TITLE_CHARACTERS] if len(spans) > 1 else document.title
    waiting = collections.deque((document.layout or Layout()).headings)
    above: dict[int, tuple[int, str]] = {}  # The offset and the text of a heading, by its level.
    for start, end in spans:
        while waiting and waiting[0][0] <= start:
            offset, level, heading = waiting.popleft()
            above = {n: each for n, each in above.items() if n < level}
            if heading and heading != document.title:
                above[level] = offset, heading[-_CONTEXT_CHARACTERS:]
        headings = " ".join(heading for offset, heading in above.values() if offset < start)
        parts = title, headings[-_CONTEXT_CHARACTERS:], document.text[start:end]
        yield " ".join(filter(None, parts))


def place(document: Document, span: Span) -> Place:
    (start, end), text, layout = span, document.text, document.layout or Layout()
    before = [heading for offset, _, heading in layout.headings if offset < end]
    lines = None
    if layout.first_line is not None:
        first = layout.first_line + text.count("\n", layout.body, start)
        lines = first, first + text.count("\n", start, end)
    page = bisect.bisect_right(layout.pages, start) or None
    return Place(before[-1] if before else None, lines, page)


def _even_parts(
    text: str, tokens: Sequence[int], start: int, end: int, most: int
) -> Iterator[Span]:
    stop = bisect.bisect_left(tokens, end)
    while (left := stop - (first := bisect.bisect_left(tokens, start))) > most:
        even = left // -(-left // most)
        low, ideal, high = (tokens[first + n] for n in (even // 2, even, most))
        places = ([m.end() for m in each.finditer(text, low, high)] for each in _BREAKS)
        cut = min(next(filter(None, places), [ideal]), key=lambda at: abs(at - ideal))
        yield start, (start := max(cut, start + 1))
    yield start, end


def _trimmed(text: str, start: int, end: int) -> Span:
    passage = text[start:end]
    return end - len(passage.lstrip()), start + len(passage.rstrip())


def _letters(text: str) -> int:
    return len(re.sub(r"[\W_]+", "", text))
