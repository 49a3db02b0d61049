"""The results of a search."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lljax.data import Document
from lljax.index import passages


@dataclass(frozen=True)
class Hit:
    """A document that a search found, with its best passage.

    Attributes:
        id: The document's id.
        score: How well the document matches. Scores can be compared only within one search.
        title: The document's title.
        text: The document's whole text.
        passage: The part of the text that matches the query best.
        heading: The heading that the passage is under, if there is one.
        lines: The numbers of the passage's first and last line, if it is in a text file.
        page: The number of the passage's page, if it is in a PDF.
        metadata: The other columns of the document's row, or its file's front matter.
        start: The passage's offset within `text`, in characters (Unicode code points).
    """

    id: str
    score: float
    title: str
    text: str
    passage: str
    heading: str | None = None
    lines: tuple[int, int] | None = None
    page: int | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict, hash=False)
    start: int = 0

    @classmethod
    def of(cls, document: Document, span: passages.Span, score: float) -> "Hit":
        start, end = span
        place = passages.place(document, span)
        return cls(
            id=document.id,
            score=float(score),
            title=document.title,
            text=document.text,
            passage=document.text[start:end],
            heading=place.heading,
            lines=place.lines,
            page=place.page,
            metadata=document.metadata,
            start=start,
        )
