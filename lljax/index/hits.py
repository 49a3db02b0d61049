"""What a search returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lljax.data import Document
from lljax.index import passages


@dataclass(frozen=True)
class Hit:
    """A document that was found.

    Attributes:
        id, title, text: The whole document's.
        score: It counts within one search only.
        passage: The part of the text that matches best.
        heading: The one that the passage stands under, if any.
        lines: The passage's first and last line in its file, if that is a text file.
        page: The passage's page in a PDF.
        metadata: The document's other columns, or its front matter.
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
        whole = document.id, float(score), document.title, document.text
        place = passages.place(document, span)
        return cls(*whole, document.text[slice(*span)], *place, document.metadata, span[0])
