"""What an index was taught, as a memory of queries.

A lesson counts only as far as a query is like it, so no document wins for having been taught.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lljax.data.documents.notes import file_id
from lljax.errors import require
from lljax.index.database import Taught
from lljax.index.lexicon import Lexicon, Postings, Words
from lljax.index.records import some


@dataclass(frozen=True)
class Lesson:
    """The document `id` answers `query`. While that document `is_missing`, the lesson waits."""

    query: str
    id: str
    is_missing: bool = False


def plain(query: str) -> str:
    """The same for queries that differ only in letter case, spacing or a closing mark."""
    text = re.sub(r"\s+", " ", unicodedata.normalize("NFKC", query).casefold()).strip()
    return text.rstrip(" ?!.") or text


def named(taught: Sequence[Taught], pairs: Sequence[tuple[str, str | None]]) -> set[Taught]:
    """The lessons that are to be undone: each query's for its id, or with None for any."""
    known: dict[tuple[str, str | None], list[Taught]] = {}
    for each in taught:
        for id_ in (each.id, None):
            known.setdefault((plain(each.query), id_), []).append(each)
    pairs = [(q, i if (plain(q), i) in known else i and file_id(str(i))) for q, i in pairs]
    unknown = [query for query, id_ in pairs if (plain(query), id_) not in known]
    require(not unknown, f"There is no such lesson for {some(unknown)}. Nothing was undone.")
    return {each for query, id_ in pairs for each in known[plain(query), id_]}


class Memory:
    """The lessons whose documents are there, given each document's number by its id."""

    def __init__(self, taught: Sequence[Taught], numbers: Mapping[str, int], lexicon: Lexicon):
        self.taught, self._lexicon = [each for each in taught if each.id in numbers], lexicon
        self.documents = np.array([numbers[each.id] for each in self.taught], int)
        self.by_query: dict[str, list[int]] = {}
        for number, each in enumerate(self.taught):
            self.by_query.setdefault(plain(each.query), []).append(number)
        self.copies = np.ones(len(self.taught))  # How many lessons have each one's query.
        for own in self.by_query.values():
            self.copies[own] = len(own)

    def answers(self, query: str) -> dict[int, float]:
        """The documents that were taught for this very query, and when."""
        own = self.by_query.get(plain(query), ())
        return {int(self.documents[number]): self.taught[number].time for number in own}

    def shared_words(self, words: Words) -> np.ndarray:
        """The cosine of the query with each lesson, over words weighted by their rarity."""
        postings, norms = self._postings
        rarity = self._rarity(words.telling)
        term, lessons, _ = postings.find(words.telling)
        shared = np.bincount(lessons, rarity[term], len(norms))
        return shared / np.sqrt(norms * rarity.sum() + 1e-9)

    def best(self, values: np.ndarray) -> np.ndarray:
        """For each document, the highest value of its lessons, and at least 0."""
        found = np.zeros(self._lexicon.documents.count)
        np.maximum.at(found, self.documents, values)
        return found

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.documents, values, self._lexicon.documents.count)

    @cached_property
    def _postings(self) -> tuple[Postings, np.ndarray]:
        terms = [Words.of(each.query).telling for each in self.taught]
        codes = [code for own in terms for code in own]
        lessons = np.repeat(np.arange(len(terms)), [len(own) for own in terms])
        norms = np.bincount(lessons, self._rarity(codes), len(terms))
        return Postings(np.array(codes, "u4"), lessons, len(terms)), norms

    def _rarity(self, terms: Sequence[int]) -> np.ndarray:
        """A word that no document has is the rarest of all."""
        rarity = self._lexicon.passages.rarity(terms)
        return np.where(rarity > 0, rarity, np.log(2 * self._lexicon.passages.count + 2))
