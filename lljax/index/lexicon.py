"""Lexical matching: BM25 over documents and passages, and the proximity of a query's terms.

Each term is represented by its code, which is a 32-bit hash. A document is stored as the sequence
of its terms' codes, with markers where its title, sentences and passages end.
"""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lljax.data import Document, Layout
from lljax.index.passages import SENTENCE_END, Span
from lljax.retrieval.terms import SIGN_WEIGHT, TIE_WEIGHT, terms_of, words_of

# The end markers. A stem's code is odd, and any other term's code is even and at least 8.
_SENTENCE = 0
_TITLE = 2
_PASSAGE = 4
# Letters and digits with the punctuation that joins them, as in ERR_4021, AB-12-X and 3.11.4.
IDENTIFIER = re.compile(r"\w+(?:[-./:]+\w+)*")
_JOINED = re.compile(r"\w[-./:]+\w")
# These words have a high IDF, since documents ask few questions, but they do not show the subject.
_QUESTION_WORDS = (
    "what which who whom whose when where why how do does did were has have had can many much"
)
_TYPICAL_IDF_SUM = 20.0  # The IDFs of a typical question's keywords add up to about this.


def _stem_code(term: str) -> int:
    return zlib.crc32(term.encode()) | 1


def _other_code(term: str) -> int:
    return (zlib.crc32(term.encode()) | 8) & ~1


_QUESTION_STEMS = frozenset(map(_stem_code, terms_of(_QUESTION_WORDS).stems))


def pack_terms(document: Document, spans: Sequence[Span]) -> bytes:
    """Returns a document's codes in order, with markers after its title, sentences and passages."""
    front_matter = document.text[: (document.layout or Layout()).body]
    codes = [*_codes(f"{document.title} {front_matter}"), _TITLE]
    for start, end in spans:
        for sentence in SENTENCE_END.split(document.text[start:end]):
            codes += (*_codes(sentence), _SENTENCE)
        codes[-1] = _PASSAGE  # This marker ends the passage's last sentence too.
    return np.array(codes, "<u4").tobytes()


def pack_name(name: str, packed: bytes) -> bytes:
    """Returns the codes of a file's name that its title lacks, given the file's `pack_terms`."""
    codes = np.frombuffer(packed, "<u4")
    title_end = (codes == _TITLE).argmax()
    title = set(codes[:title_end].tolist())
    return np.array([code for code in _codes(name) if code not in title], "<u4").tobytes()


def _codes(text: str) -> Iterable[int]:
    stems, signs, ties = terms_of(text)
    return (*map(_stem_code, stems), *map(_other_code, [*signs, *ties, *_compounds(text)]))


def _compounds(text: str) -> list[str]:
    """Returns identifiers such as AB-12-X, which BM25 splits though only the whole may be rare."""
    found = IDENTIFIER.findall(text) if _JOINED.search(text) else ()
    return [name.casefold() for name in found if _JOINED.search(name) and re.search(r"\d", name)]


def codes_by_word(text: str) -> dict[str, int]:
    """Returns the code of each word and each compound identifier in a text."""
    codes = {name: _other_code(name) for name in _compounds(text)}
    for word in words_of(text):
        stems = terms_of(word).stems
        if stems:
            codes[word] = _stem_code(stems[0])
    return codes


class QueryTerms(NamedTuple):
    """A query's terms, as codes. `lljax.retrieval.terms.Terms` defines stems, signs and ties.

    Attributes:
        all: The stems and the signs, with repeats, as BM25 counts them.
        weights: The weight of each term in `all`.
        ties: The terms that only break ties, such as stop words.
        keywords: The stems and the signs without question words, each once and in order. If that
            leaves none, they are the stems, or else the ties.
    """

    all: list[int]
    weights: list[float]
    ties: list[int]
    keywords: list[int]

    @classmethod
    def of(cls, text: str) -> "QueryTerms":
        terms = terms_of(text)
        stems = [_stem_code(stem) for stem in terms.stems]
        signs = [_other_code(sign) for sign in terms.signs]
        ties = [_other_code(tie) for tie in terms.ties]
        weights = [1.0] * len(stems) + [SIGN_WEIGHT] * len(signs)
        keywords = [code for code in stems if code not in _QUESTION_STEMS] + signs
        return cls(stems + signs, weights, ties, list(dict.fromkeys(keywords or stems or ties)))

    @property
    def content_stems(self) -> list[int]:
        """The stems without those of question words. There may be none."""
        return [code for code in self.all if code & 1 and code not in _QUESTION_STEMS]


class Postings:
    """An inverted index, which holds the frequency of each term in each unit.

    A unit is a document, a passage, a file's name or a lesson.

    Args:
        codes: The codes of all units, end to end.
        units: The number of the unit that each code is in.
        count: The number of units.
    """

    def __init__(self, codes: np.ndarray, units: np.ndarray, count: int):
        self.count = count
        # With the code in the high 32 bits and the unit in the low ones, a single sort orders the
        # postings by term and then by unit.
        is_term = codes > _PASSAGE
        pairs = codes[is_term].astype(np.uint64) << np.uint64(32) | units[is_term].astype(np.uint64)
        pairs, frequencies = np.unique(pairs, return_counts=True)
        self._terms = (pairs >> np.uint64(32)).astype("u4")
        self._units = pairs.astype("i4")
        self._frequencies = frequencies.astype(np.float32)
        is_stem = (codes & 1) == 1  # Only stems count towards a unit's length.
        self.lengths = np.bincount(units[is_stem], minlength=count)
        mean_length = self.lengths.sum() / max(count, 1)
        self._relative_lengths = self.lengths / max(mean_length, 1e-9)

    def find(self, terms: Sequence[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Looks up the postings of `terms`.

        Returns:
            Three arrays with an entry for each posting. They hold the term's position in `terms`,
            the unit, and the term's frequency in that unit.
        """
        starts, sizes = self._ranges(terms)
        at = _concatenated_ranges(starts, sizes)
        return np.repeat(np.arange(len(terms)), sizes), self._units[at], self._frequencies[at]

    def idf(self, terms: Sequence[int]) -> np.ndarray:
        """Returns Lucene's inverse document frequency of each term, or 0 if no unit has it."""
        _, unit_counts = self._ranges(terms)
        idf = np.log1p((self.count - unit_counts + 0.5) / (unit_counts + 0.5))
        return np.where(unit_counts > 0, idf, 0.0)

    def bm25(
        self, terms: Sequence[int], weights: np.ndarray, k1: float = 1.5, b: float = 0.75
    ) -> np.ndarray:
        """Returns each unit's BM25 score. The terms' `weights` take the place of their IDFs."""
        term, units, frequencies = self.find(terms)
        saturation = k1 * (1 - b + b * self._relative_lengths[units])
        scores = weights[term] * frequencies / (frequencies + saturation)
        return np.bincount(units, scores, self.count).astype(float)

    def _ranges(self, terms: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Returns where each term's postings start, and how many it has."""
        wanted = np.array(terms, "u4")
        starts = self._terms.searchsorted(wanted)
        return starts, self._terms.searchsorted(wanted, "right") - starts


class Lexicon:
    """The terms of all of an index's documents. A file's name counts as part of its title.

    Args:
        packed: The result of `pack_terms` for each document.
        names: The result of `pack_name` for each document, or nothing if none has a name.

    Attributes:
        documents: The inverted index whose units are the documents.
        passage_to_document: The number of each passage's document.
    """

    def __init__(self, packed: Sequence[bytes], names: Sequence[bytes] = ()):
        self._names = names or [b""] * len(packed)
        with_names = [name + terms for name, terms in zip(self._names, packed, strict=True)]
        self._codes, sizes = _unpack(with_names)
        # These three are positions in `_codes`.
        self._document_starts = sizes.cumsum() - sizes
        self._title_ends = np.flatnonzero(self._codes == _TITLE)
        self._passage_ends = np.flatnonzero(self._codes == _PASSAGE)
        self.passage_to_document = (
            self._document_starts.searchsorted(self._passage_ends, "right") - 1
        )
        self.documents = _postings(self._codes, sizes)

    @cached_property
    def passages(self) -> Postings:
        """The inverted index whose units are the passages. A title counts with the first one."""
        if len(self._passage_ends) == len(self._document_starts):
            return self.documents
        return _postings(self._codes, np.diff(self._passage_ends, prepend=-1))

    @cached_property
    def _name_postings(self) -> Postings:
        return _postings(*_unpack(self._names))

    def name_scores(self, terms: QueryTerms, weights: np.ndarray) -> np.ndarray:
        """Returns the weight of the keywords in each file's name, times their share of the name."""
        postings = self._name_postings
        term, files, frequencies = postings.find(terms.keywords)
        share = np.bincount(files, frequencies, postings.count) / postings.lengths.clip(min=1)
        return np.bincount(files, weights[term], postings.count) * share.clip(max=1)

    def bm25(self, terms: QueryTerms) -> np.ndarray:
        """Returns each document's score as the library bm25s gives it, which is 0 for no match."""
        documents = self.documents
        scores = documents.bm25(terms.all, documents.idf(terms.all) * terms.weights)
        ties = documents.bm25(terms.ties, documents.idf(terms.ties))
        if not terms.all:  # The query has only stop words.
            return ties
        return scores + np.where(scores > 0, TIE_WEIGHT * ties, 0.0)

    def keyword_idf(self, terms: QueryTerms) -> tuple[np.ndarray, float]:
        """Returns each keyword's IDF among passages, and a factor for the query's length.

        The factor keeps a sum of IDFs on about the same scale for short and for long queries, so
        that one weight can balance it against the cosine.
        """
        idf = self.passages.idf(terms.keywords)
        relative_size = max(idf.sum() / _TYPICAL_IDF_SUM, 0.25)
        return idf, 1 / max(relative_size**0.5, relative_size / 1.5)

    def proximity(self, terms: QueryTerms, weights: np.ndarray, passages: np.ndarray) -> np.ndarray:
        """Scores passages by how close together the query's keywords are in them.

        Args:
            terms: The query's terms.
            weights: The weight of each keyword.
            passages: The numbers of the passages to score.

        Returns:
            An array of shape [2, passages]. Its first row is the total weight of the keywords in
            the passage's best sentence or the document's title. Its second row sums over the pairs
            of keywords that are adjacent both in the query and in the passage or title, each with
            the lesser of its two weights.
        """
        keywords = np.array(terms.keywords, "u4")
        if not len(keywords) or not len(passages):
            return np.zeros((2, len(passages)))

        # Gather the codes of each passage, preceded by those of its document's title.
        documents = self.passage_to_document[passages]
        title_ends = self._title_ends[documents]
        previous_ends = np.where(passages > 0, self._passage_ends[passages - 1], -1)
        starts = np.c_[self._document_starts[documents], np.maximum(previous_ends, title_ends) + 1]
        sizes = np.c_[title_ends, self._passage_ends[passages]] + 1 - starts
        codes = self._codes[_concatenated_ranges(starts.ravel(), sizes.ravel())]

        # Find the positions that hold a keyword, and the keyword and the sentence at each. Every
        # marker ends a sentence, so a title counts as one.
        order = keywords.argsort()
        nearest = order[keywords.searchsorted(codes, sorter=order).clip(max=len(keywords) - 1)]
        positions = np.flatnonzero(keywords[nearest] == codes)
        keyword = nearest[positions]
        is_marker = codes <= _PASSAGE
        sentence = is_marker.cumsum()[positions]

        # Each passage's sentences start with its title, whose keywords count for all of them.
        is_title = codes[is_marker] == _TITLE
        titles = np.flatnonzero(is_title)
        sentence_to_passage = is_title.cumsum() - 1
        has_keyword = np.zeros((len(is_title), len(keywords)), bool)
        has_keyword[sentence, keyword] = True
        with_title = has_keyword | has_keyword[titles][sentence_to_passage]
        sentence_scores = np.maximum.reduceat(with_title @ weights, titles)

        # Pair i is keyword i, followed at the very next position by keyword i + 1.
        has_pair = np.zeros((len(passages), len(keywords) - 1), bool)
        pair_starts = np.flatnonzero((np.diff(positions) == 1) & (np.diff(keyword) == 1))
        has_pair[sentence_to_passage[sentence[pair_starts]], keyword[pair_starts]] = True
        pair_scores = has_pair @ np.minimum(weights[:-1], weights[1:])
        return np.stack([sentence_scores, pair_scores])

    def unique_words(self, codes: Mapping[str, int]) -> dict[str, int]:
        """Finds the words that occur in exactly one document.

        Args:
            codes: The code of each word, as `codes_by_word` gives them.

        Returns:
            The number of that one document, by the word.
        """
        words = list(codes)
        term, documents, _ = self.documents.find(list(codes.values()))
        unique = np.flatnonzero(np.bincount(term)[term] == 1)
        return {words[term[at]]: int(documents[at]) for at in unique}

    def passages_with(self, terms: Sequence[int]) -> np.ndarray:
        """Returns the passages that have all of the terms, in order."""
        _, passages, _ = self.passages.find(terms)
        passages, counts = np.unique(passages, return_counts=True)
        return passages[counts == len(terms)]


def _unpack(packed: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Returns all codes end to end, and how many each document has."""
    return np.frombuffer(b"".join(packed), "<u4"), np.array([len(p) // 4 for p in packed], int)


def _postings(codes: np.ndarray, sizes: np.ndarray) -> Postings:
    """Returns the inverted index of units that lie end to end in `codes`, with these sizes."""
    return Postings(codes, np.repeat(np.arange(len(sizes), dtype="i4"), sizes), len(sizes))


def _concatenated_ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Returns `arange(start, start + size)` for each start and size, concatenated."""
    return np.repeat(starts - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
