"""Decides whether two texts are versions of one document.

In doubt the answer is no, since a lesson that waits does less harm than one on the wrong document.
"""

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
_MIN_EDIT_OVERLAP = 0.3  # An edit in place keeps this share of a file's topic or of its bigrams.
_MIN_RENAME_OVERLAP = 0.5  # It must keep this share if it was also renamed, or gone for a while.
_MIN_WORDS = 3  # Any edit of a shorter text may replace all of it.
_SENTENCE_ENDS = re.compile(r"[.!?]\s|\n")
_FIELD_VALUES = re.compile(r"^[^:\n]{1,30}: (.{1,60})$", re.MULTILINE)


class Text:
    """A document's words as stems, and the sets of them that the comparisons use."""

    def __init__(self, document: Document):
        self.document = document
        self.stems = _stems(document.text)
        self.words = set(self.stems)

    @cached_property
    def bigrams(self) -> set[tuple[str, str]]:
        return set(itertools.pairwise(self.stems))

    @cached_property
    def topic(self) -> set[str]:
        """The text's commonest words. Short ones come last, since any text has many of them."""
        counts = Counter(self.stems)
        by_weight = sorted(counts, key=lambda stem: -counts[stem] if len(stem) > 3 else 0)
        return set(by_weight[:_TOPIC_WORDS])

    @cached_property
    def title(self) -> set[str]:
        return set(_stems(self.document.title))

    @cached_property
    def path(self) -> set[str]:
        return set(_stems(str(PurePosixPath(self.document.id).with_suffix(""))))

    @cached_property
    def names(self) -> set[str]:
        """The words that fill a template: capitalised ones in mid-sentence, and field values.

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
    """Returns whether a file's new text is an edit of the old one, whose lessons have `queries`."""
    if max(len(old.stems), len(new.stems)) < _MIN_WORDS:
        return True
    # If a title word that the lessons ask about is gone and names were exchanged, this is the same
    # template filled in for something else.
    query_words = set(_stems(" ".join(queries)))
    lost_subject = (old.title & query_words & old.words) - new.words
    if lost_subject and _has_other_names(old, new):
        return False
    topic_overlap = len(old.topic & new.topic) / math.sqrt(len(old.topic) * len(new.topic) or 1)
    bigram_overlap = len(old.bigrams & new.bigrams) / (min(len(old.bigrams), len(new.bigrams)) or 1)
    # Long texts by one author share many of their commonest words, so they need twice the overlap.
    is_long = min(len(old.words), len(new.words)) > _TOPIC_WORDS
    min_topic_overlap = 2 * _MIN_EDIT_OVERLAP if is_long else _MIN_EDIT_OVERLAP
    return bigram_overlap >= _MIN_EDIT_OVERLAP or topic_overlap >= min_topic_overlap


def rename_similarity(old: Text, new: Text, queries: Iterable[str]) -> float:
    """Returns the share of bigrams in common if `new` is surely `old` renamed, and otherwise 0.

    Two files from one template share most of their bigrams too. They differ in their subject, and
    in the names and numbers that fill the template, so those must agree. `queries` are those of the
    old text's lessons.
    """
    share = len(old.bigrams & new.bigrams) / max(len(old.bigrams), len(new.bigrams), 1)
    if share < _MIN_RENAME_OVERLAP:
        return 0
    query_words = set(_stems(" ".join(queries)))
    lost = ((old.title | old.path | query_words) & old.words) - new.words
    if old.words - new.words and new.words - old.words:  # Words were both removed and added.
        lost |= (old.path & query_words) - new.words - new.path
    has_other_numbers = min(len(old.numbers - new.numbers), len(new.numbers - old.numbers)) > 1
    if lost or has_other_numbers or _has_other_names(old, new):
        return 0
    return share


class Sketch(NamedTuple):
    """The fingerprint by which a waiting lesson recognises its text, which it does not reveal.

    Attributes:
        digest: The digest of the whole text.
        topic: Short hashes of the text's commonest words.
        subject: Short hashes of the text's words that are also in its title or in the lesson's
            query.
    """

    digest: str
    topic: list[int]
    subject: list[int]

    @classmethod
    def of(cls, text: Text, query: str) -> "Sketch":
        subject = (text.title | set(_stems(query))) & text.words
        return cls(
            digest=digest([text.document.text]),
            topic=sorted(_hashes(text.topic)),
            subject=sorted(_hashes(subject)),
        )

    def is_edited_in(self, text: Text) -> bool:
        """Returns whether `text` is the sketched text, perhaps with edits."""
        shared = len(_hashes(text.topic).intersection(self.topic))
        share = shared / (min(len(self.topic), len(text.topic)) or 1)
        return share >= _MIN_RENAME_OVERLAP and _hashes(text.words).issuperset(self.subject)


def _has_other_names(old: Text, new: Text) -> bool:
    """Returns whether each text has a name that the other lacks."""
    return bool(old.names - new.words and new.names - old.words)


def _stems(text: str) -> list[str]:
    return terms_of(text).stems


def _hashes(words: Iterable[str]) -> set[int]:
    """Hashes words to only 16 bits, so that a hash does not reveal its word."""
    return {zlib.crc32(word.encode()) & 0xFFFF for word in words}
