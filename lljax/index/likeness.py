"""Whether two texts are versions of one document. In doubt they are not, so a lesson waits."""

import itertools
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from lljax.data import Document
from lljax.fingerprint import digest
from lljax.retrieval.terms import terms_of, words_of

_TOPIC_WORDS = 48  # A text's topic is this many of its commonest words.
_EDITED = 0.3  # The share of its topic or its phrases that a file keeps when it is edited in place.
_MOVED = 0.5  # The share that it must keep if it was also renamed, or was gone for a while.
_FEWEST_WORDS = 3  # Any edit of a shorter text may replace all of it.
_SENTENCE_ENDS = re.compile(r"[.!?]\s|\n")
_FIELD_VALUES = re.compile(r"^[^:\n]{1,30}: (.{1,60})$", re.MULTILINE)


class Text:
    """A document's words, as stems."""

    def __init__(self, document: Document):
        self.document, self.stems = document, _stems(document.text)
        self.words = set(self.stems)

    @cached_property
    def phrases(self) -> set[tuple[str, str]]:
        return set(itertools.pairwise(self.stems))

    @cached_property
    def topic(self) -> set[str]:
        counts = Counter(self.stems)
        # Short words are common in any text of their language.
        by_weight = sorted(counts, key=lambda stem: -counts[stem] * (len(stem) > 3))
        return set(by_weight[:_TOPIC_WORDS])

    @cached_property
    def title(self) -> set[str]:
        return set(_stems(self.document.title))

    @cached_property
    def path(self) -> set[str]:
        return set(_stems(str(PurePosixPath(self.document.id).with_suffix(""))))

    @cached_property
    def names(self) -> set[str]:
        """What fills a template: capitalised words within sentences, and the values of fields.

        In a script with no capitals, any word may be a name.
        """
        text = self.document.text
        inner = (word for each in _SENTENCE_ENDS.split(text) for word in words_of(each)[1:])
        values = words_of(" ".join(_FIELD_VALUES.findall(text)))
        found = {*(word for word in inner if not word.islower()), *values}
        return set(_stems(" ".join(word for word in found if not word.isdigit())))

    @cached_property
    def numbers(self) -> set[str]:
        return set(re.findall(r"\b\d+(?:[-.,/:]\d+)*", self.document.text))


def is_edit(old: Text, new: Text, queries: Iterable[str]) -> bool:
    """Whether the new text of a file is an edit of the old one, whose lessons have `queries`."""
    if max(len(old.stems), len(new.stems)) < _FEWEST_WORDS:
        return True
    asked = set(_stems(" ".join(queries)))
    if (old.title & asked & old.words) - new.words and _has_other_names(old, new):
        return False
    topics = len(old.topic & new.topic) / math.sqrt(len(old.topic) * len(new.topic) or 1)
    phrases = len(old.phrases & new.phrases) / (min(len(old.phrases), len(new.phrases)) or 1)
    # Long texts by one author have many of their commonest words in common.
    is_long = min(len(old.words), len(new.words)) > _TOPIC_WORDS
    return phrases >= _EDITED or topics >= _EDITED * (2 if is_long else 1)


def renamed_likeness(old: Text, new: Text, queries: Iterable[str]) -> float:
    """The share of phrases in common, if `new` is safely `old` under another name. Otherwise 0.

    Two files from one template share most of their phrases too. They differ in their subject, and
    in the names and numbers that fill the template.
    """
    share = len(old.phrases & new.phrases) / max(len(old.phrases), len(new.phrases), 1)
    if share < _MOVED:
        return 0
    asked = set(_stems(" ".join(queries)))
    lost = ((old.title | old.path | asked) & old.words) - new.words
    if old.words - new.words and new.words - old.words:  # More than an addition, or a cut.
        lost |= (old.path & asked) - new.words - new.path
    has_other_numbers = min(len(old.numbers - new.numbers), len(new.numbers - old.numbers)) > 1
    return 0 if lost or has_other_numbers or _has_other_names(old, new) else share


class Sketch(NamedTuple):
    """What a waiting lesson knows its text by. The text cannot be read from it.

    Attributes:
        digest: Of the whole text.
        topic: Short hashes of its commonest words.
        subject: The same of those of its words that are in its title or in the lesson's query.
    """

    digest: str
    topic: list[int]
    subject: list[int]

    @classmethod
    def of(cls, text: Text, query: str) -> "Sketch":
        subject = (text.title | set(_stems(query))) & text.words
        hashes = (sorted(_hashes(words)) for words in (text.topic, subject))
        return cls(digest([text.document.text]), *hashes)

    def is_edited_in(self, text: Text) -> bool:
        shared = len(_hashes(text.topic).intersection(self.topic))
        share = shared / (min(len(self.topic), len(text.topic)) or 1)
        return share >= _MOVED and _hashes(text.words).issuperset(self.subject)


def _has_other_names(old: Text, new: Text) -> bool:
    return bool(old.names - new.words and new.names - old.words)


def _stems(text: str) -> list[str]:
    return terms_of(text).stems


def _hashes(words: Iterable[str]) -> set[int]:
    """Sixteen bits each, so that countless words give any one of them."""
    return {zlib.crc32(word.encode()) & 0xFFFF for word in words}
