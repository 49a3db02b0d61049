"""Splits a document into passages, and finds a passage's heading, lines and page."""

import bisect
import collections
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lljax.data import Document, Layout

Span = tuple[int, int]  # The start and the end of a passage in a document's text.

SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^a-z\s])|(?<=[\u3002\uff01\uff1f])|\n\s*\n\s*")
# Where a passage may end, from the best place to the worst.
_BREAKS = (re.compile(r"\n\s*\n\s*"), SENTENCE_END, re.compile(r"\n\s*"), re.compile(r"\s+"))
_PASSAGE_TOKENS = 256  # A document that is too long for the model gets passages up to this size.
_CONTEXT_CHARACTERS = 200  # At most this much of the headings is put before a passage.
_TITLE_CHARACTERS = 1000  # At most this much of a title is repeated before several passages.


class Place(NamedTuple):
    """Where a passage is in its file. `Hit` describes the fields."""

    heading: str | None
    lines: tuple[int, int] | None
    page: int | None


def split(document: Document, tokens: Sequence[int], max_tokens: int) -> list[Span]:
    """Splits a document's text into passages, at its pages and headings and wherever it is long.

    Args:
        document: The document to split.
        tokens: The offset at which each token of its text starts.
        max_tokens: The most tokens of a passage that the model can read.

    Returns:
        The passages' spans in order. There is at least one, though it may be empty.
    """
    text = document.text
    layout = document.layout or Layout()
    if len(tokens) > max_tokens:
        max_tokens = min(max_tokens, _PASSAGE_TOKENS)
    headings = {offset: title for offset, _, title in layout.headings}
    pages = set(layout.pages)
    cuts = sorted({at for at in (layout.body, *headings, *layout.pages) if at >= layout.body})
    spans: list[Span] = []
    start = layout.body
    for cut, end in itertools.pairwise([*cuts, len(text)]):
        # A heading with no text of its own joins the section after it.
        is_only_heading = _count_letters(text[cut:end]) <= _count_letters(headings.get(cut, ""))
        if end == len(text) or end in pages or not is_only_heading:
            spans += _even_parts(text, tokens, start, end, max_tokens)
            start = end
    trimmed = (_trimmed(text, *span) for span in spans)
    return [(start, end) for start, end in trimmed if start < end] or [(len(text), len(text))]


def in_context(document: Document, span: Span) -> str:
    """Returns a passage as the model reads it, after the title and the headings above it."""
    return next(all_in_context(document, [span]))


def all_in_context(document: Document, spans: Sequence[Span]) -> Iterator[str]:
    """Yields `in_context` for each of the sorted spans, in one pass over the headings."""
    title = document.title[:_TITLE_CHARACTERS] if len(spans) > 1 else document.title
    upcoming = collections.deque((document.layout or Layout()).headings)
    above: dict[int, tuple[int, str]] = {}  # The offset and the text of a heading, by its level.
    for start, end in spans:
        while upcoming and upcoming[0][0] <= start:
            offset, level, heading = upcoming.popleft()
            above = {n: each for n, each in above.items() if n < level}
            if heading and heading != document.title:
                above[level] = offset, heading[-_CONTEXT_CHARACTERS:]
        headings = " ".join(heading for offset, heading in above.values() if offset < start)
        parts = title, headings[-_CONTEXT_CHARACTERS:], document.text[start:end]
        yield " ".join(filter(None, parts))


def place(document: Document, span: Span) -> Place:
    """Returns the heading, the lines and the page of a passage."""
    start, end = span
    text = document.text
    layout = document.layout or Layout()
    before = [heading for offset, _, heading in layout.headings if offset < end]
    lines = None
    if layout.first_line is not None:
        first = layout.first_line + text.count("\n", layout.body, start)
        lines = first, first + text.count("\n", start, end)
    page = bisect.bisect_right(layout.pages, start) or None
    return Place(before[-1] if before else None, lines, page)


def _even_parts(
    text: str, tokens: Sequence[int], start: int, end: int, max_tokens: int
) -> Iterator[Span]:
    """Splits `text[start:end]` into parts of similar length, each of at most `max_tokens`."""
    end_token = bisect.bisect_left(tokens, end)
    while True:
        first_token = bisect.bisect_left(tokens, start)
        remaining = end_token - first_token
        if remaining <= max_tokens:
            yield start, end
            return
        even_size = remaining // math.ceil(remaining / max_tokens)
        cut = _best_break(
            text,
            earliest=tokens[first_token + even_size // 2],
            ideal=tokens[first_token + even_size],
            latest=tokens[first_token + max_tokens],
        )
        cut = max(cut, start + 1)  # Several tokens can start at one character.
        yield start, cut
        start = cut


def _best_break(text: str, earliest: int, ideal: int, latest: int) -> int:
    """Returns the offset nearest to `ideal` of the best kind of break within the bounds."""
    for pattern in _BREAKS:
        offsets = [match.end() for match in pattern.finditer(text, earliest, latest)]
        if offsets:
            return min(offsets, key=lambda offset: abs(offset - ideal))
    return ideal


def _trimmed(text: str, start: int, end: int) -> Span:
    passage = text[start:end]
    return end - len(passage.lstrip()), start + len(passage.rstrip())


def _count_letters(text: str) -> int:
    return len(re.sub(r"[\W_]+", "", text))
