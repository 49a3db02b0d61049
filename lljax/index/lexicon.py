"""Matching a query's words: BM25 over documents and passages, and how close together they stand."""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lljax.data import Document, Layout
from lljax.index.passages import SENTENCE_END, Span
from lljax.retrieval.terms import SIGN_WEIGHT, TIE_WEIGHT, terms_of, words_of

# A stem's code is odd, and that of any other term is even and above these marks.
_SENTENCE, _TITLE, _PASSAGE = 0, 2, 4
# Letters and digits with what joins them, as in ERR_4021, 0x8007, AB-12-X and 3.11.4.
IDENTIFIER = re.compile(r"\w+(?:[-./:]+\w+)*")
_JOINED = re.compile(r"\w[-./:]+\w")
# They are rare in documents, but say nothing of what a question is about.
_ASKING = "what which who whom whose when where why how do does did were has have had can many much"
_USUAL_QUERY = 20.0  # The rarities of a question's words add up to about this.


def _stem(term: str) -> int:
    return zlib.crc32(term.encode()) | 1


def _minor(term: str) -> int:
    return (zlib.crc32(term.encode()) | 8) & ~1


_ASKING_STEMS = frozenset(map(_stem, terms_of(_ASKING).stems))


def pack_terms(document: Document, spans: Sequence[Span]) -> bytes:
    """The terms' codes in order, with marks after each sentence, the title and each passage."""
    front_matter = document.text[: (document.layout or Layout()).body]
    codes = [*_codes(f"{document.title} {front_matter}"), _TITLE]
    for start, end in spans:
        for sentence in SENTENCE_END.split(document.text[start:end]):
            codes += (*_codes(sentence), _SENTENCE)
        codes[-1] = _PASSAGE
    return np.array(codes, "<u4").tobytes()


def pack_name(name: str, packed: bytes) -> bytes:
    """The codes of a file's name that its title lacks, given what `pack_terms` made of the file."""
    codes = np.frombuffer(packed, "<u4")
    title = set(codes[: (codes == _TITLE).argmax()].tolist())
    return np.array([code for code in _codes(name) if code not in title], "<u4").tobytes()


def _codes(text: str) -> Iterable[int]:
    stems, signs, ties = terms_of(text)
    return (*map(_stem, stems), *map(_minor, [*signs, *ties, *_compounds(text)]))


def _compounds(text: str) -> list[str]:
    """Identifiers that BM25 takes apart, though only the whole may be rare."""
    found = IDENTIFIER.findall(text) if _JOINED.search(text) else ()
    return [name.casefold() for name in found if _JOINED.search(name) and re.search(r"\d", name)]


def named_terms(text: str) -> dict[str, int]:
    """Returns the code of each word and identifier."""
    terms = {name: _minor(name) for name in _compounds(text)}
    return terms | {word: _stem(s[0]) for word in words_of(text) if (s := terms_of(word).stems)}


class Words(NamedTuple):
    """A query's terms, as codes."""

    all: list[int]  # With repeats, as BM25 counts them.
    weights: list[float]
    ties: list[int]
    telling: list[int]  # Each once and in order, without the words that only ask.

    @classmethod
    def of(cls, text: str) -> "Words":
        terms = terms_of(text)
        stems, signs = [*map(_stem, terms.stems)], [*map(_minor, terms.signs)]
        ties, weights = [*map(_minor, terms.ties)], [1.0] * len(stems) + [SIGN_WEIGHT] * len(signs)
        telling = [code for code in stems if code not in _ASKING_STEMS] + signs
        return cls(stems + signs, weights, ties, list(dict.fromkeys(telling or stems or ties)))

    @property
    def informative(self) -> list[int]:
        """The stems, without those of words that only ask. There may be none."""
        return [code for code in self.all if code & 1 and code not in _ASKING_STEMS]


class Postings:
    """How often each term stands in each of `count` units, given the unit of every code."""

    def __init__(self, codes: np.ndarray, units: np.ndarray, count: int):
        terms = codes > _PASSAGE
        pairs = codes[terms].astype(np.uint64) << np.uint64(32) | units[terms].astype(np.uint64)
        pairs, counts = np.unique(pairs, return_counts=True)
        self._terms, self._units = (pairs >> np.uint64(32)).astype("u4"), pairs.astype("i4")
        self._counts, self.count = counts.astype(np.float32), count
        self.lengths = np.bincount(units[codes & 1 == 1], minlength=count)
        self._relative = self.lengths / max(self.lengths.sum() / max(count, 1), 1e-9)

    def find(self, terms: Sequence[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each unit that has one of `terms`: which term, the unit and how often."""
        starts, sizes = self._ranges(terms)
        at = spread(starts, sizes)
        return np.repeat(np.arange(len(terms)), sizes), self._units[at], self._counts[at]

    def rarity(self, terms: Sequence[int]) -> np.ndarray:
        """Lucene's inverse document frequency, and 0 for a term that no unit has."""
        sizes = self._ranges(terms)[1]
        return np.log1p((self.count - sizes + 0.5) / (sizes + 0.5)) * (sizes > 0)

    def bm25(
        self, terms: Sequence[int], weights: np.ndarray, k1: float = 1.5, b: float = 0.75
    ) -> np.ndarray:
        term, units, counts = self.find(terms)
        parts = weights[term] * counts / (counts + k1 * (1 - b + b * self._relative[units]))
        return np.bincount(units, parts, self.count).astype(float)

    def _ranges(self, terms: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        wanted = np.array(terms, "u4")
        starts = self._terms.searchsorted(wanted)
        return starts, self._terms.searchsorted(wanted, "right") - starts


class Lexicon:
    """The terms of all documents, from what `pack_terms` and `pack_name` made of each.

    A file's name counts as a part of its title.
    """

    def __init__(self, packed: Sequence[bytes], names: Sequence[bytes] = ()):
        self._names = names or [b""] * len(packed)
        self._codes, sizes = _unpacked([*map(bytes.__add__, self._names, packed)])
        self._starts, self._title_ends = (
            sizes.cumsum() - sizes,
            np.flatnonzero(self._codes == _TITLE),
        )
        self._ends = np.flatnonzero(self._codes == _PASSAGE)
        self.owners = self._starts.searchsorted(self._ends, "right") - 1  # Of each passage.
        self.documents = _postings(self._codes, sizes)

    @cached_property
    def passages(self) -> Postings:
        """A title counts with the first passage."""
        if len(self._ends) == len(self._starts):
            return self.documents
        return _postings(self._codes, np.diff(self._ends, prepend=-1))

    @cached_property
    def _name_postings(self) -> Postings:
        return _postings(*_unpacked(self._names))

    def in_names(self, words: Words, worth: np.ndarray) -> np.ndarray:
        """For each file, the worth of the words in its name, times their share of that name."""
        postings = self._name_postings
        term, files, counts = postings.find(words.telling)
        share = np.bincount(files, counts, postings.count) / postings.lengths.clip(min=1)
        return np.bincount(files, worth[term], postings.count) * share.clip(max=1)

    def bm25(self, words: Words) -> np.ndarray:
        """Each document's score, as bm25s gives it. It is 0 for those that it does not find."""
        rarity = self.documents.rarity
        scores = self.documents.bm25(words.all, rarity(words.all) * words.weights)
        ties = self.documents.bm25(words.ties, rarity(words.ties))
        return scores + TIE_WEIGHT * ties * (scores > 0) if words.all else ties

    def worth(self, words: Words) -> tuple[np.ndarray, float]:
        """The rarity of each telling word, and a factor that keeps a long query's sum in scale."""
        rarity = self.passages.rarity(words.telling)
        size = max(rarity.sum() / _USUAL_QUERY, 0.25)
        return rarity, 1 / max(size**0.5, size / 1.5)

    def closeness(self, words: Words, worth: np.ndarray, passages: np.ndarray) -> np.ndarray:
        """[2, passages]: the worth of the words in the best sentence or the title, and of pairs."""
        owners, terms = self.owners[passages], np.array(words.telling, "u4")
        if not (len(terms) and len(passages)):
            return np.zeros((2, len(passages)))
        previous = np.where(passages > 0, self._ends[passages - 1], -1)
        starts = np.c_[self._starts[owners], np.maximum(previous, self._title_ends[owners]) + 1]
        sizes = np.c_[self._title_ends[owners], self._ends[passages]] + 1 - starts
        codes = self._codes[spread(starts.ravel(), sizes.ravel())]
        order = terms.argsort()
        term = order[terms.searchsorted(codes, sorter=order).clip(max=len(terms) - 1)]
        is_mark, at = codes <= _PASSAGE, np.flatnonzero(terms[term] == codes)
        sentence, term = is_mark.cumsum()[at], term[at]

        is_title = codes[is_mark] == _TITLE
        titles, passage_of = np.flatnonzero(is_title), is_title.cumsum() - 1
        has = np.zeros((len(is_title), len(terms)), bool)
        has[sentence, term] = True
        in_sentence = np.maximum.reduceat((has | has[titles][passage_of]) @ worth, titles)
        paired = np.zeros((len(passages), len(terms) - 1), bool)
        first = np.flatnonzero((np.diff(at) == 1) & (np.diff(term) == 1))
        paired[passage_of[sentence[first]], term[first]] = True
        return np.stack([in_sentence, paired @ np.minimum(worth[:-1], worth[1:])])

    def sole_holders(self, terms: Mapping[str, int]) -> dict[str, int]:
        """Those of a query's `named_terms` that one document alone has, each with that one."""
        names, (term, documents, _) = list(terms), self.documents.find(list(terms.values()))
        sole = np.flatnonzero(np.bincount(term)[term] == 1)
        return {names[term[at]]: int(documents[at]) for at in sole}

    def passages_with(self, terms: Sequence[int]) -> np.ndarray:
        """Returns the passages that have all of the terms, in order."""
        passages, counts = np.unique(self.passages.find(terms)[1], return_counts=True)
        return passages[counts == len(terms)]


def _unpacked(packed: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Returns all codes end to end, and how many each document has."""
    return np.frombuffer(b"".join(packed), "<u4"), np.array([len(p) // 4 for p in packed], int)


def _postings(codes: np.ndarray, sizes: np.ndarray) -> Postings:
    return Postings(codes, np.repeat(np.arange(len(sizes), dtype="i4"), sizes), len(sizes))


def spread(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The positions of several ranges, one range after another."""
    return np.repeat(starts - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
