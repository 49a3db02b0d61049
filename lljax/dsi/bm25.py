"""BM25, as the reference that the indexer's scores stand beside."""

import functools
import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lljax.dsi.indexer import DEPTH

_IDEOGRAPH = "[\u3400-\u9fff]"
# Thai, Lao, Burmese, Khmer, kana, ideographs and Hangul, whose words no spaces set apart.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+"
)


class Bm25:
    """bm25s at its defaults, with English stop words and stemming, and terms in any script."""

    def __init__(self, texts: Iterable[str]):
        documents = _terms(list(texts))
        self._count, self._index = len(documents), None
        if any(documents):
            self._index = _bm25s().BM25()
            self._index.index(documents, show_progress=False)

    def save(self, folder: Path) -> None:
        folder.mkdir()
        if self._index:
            self._index.save(folder, show_progress=False)

    @classmethod
    def load(cls, folder: Path, documents: int) -> "Bm25":
        loaded = cls([])
        loaded._count = documents
        if any(folder.iterdir()):
            loaded._index = _bm25s().BM25.load(folder, show_progress=False)
        return loaded

    def scores(self, queries: Sequence[str]) -> Iterator[np.ndarray]:
        """Each query's score for every document. It is 0 where they share no term."""
        for terms in _terms(queries):
            yield self._index.get_scores(terms) if terms and self._index else np.zeros(self._count)

    def rank(self, queries: Sequence[str]) -> np.ndarray:
        """The best docids [queries, DEPTH] that share a term with the query, then -1."""
        ranked = np.full((len(queries), DEPTH), -1)
        for row, scores in zip(ranked, self.scores(queries), strict=True):
            found = best(scores, DEPTH, above=0)
            row[: len(found)] = found
        return ranked


def best(scores: np.ndarray, count: int, above: float = -np.inf) -> np.ndarray:
    """The positions of the highest scores above a bound. Of equals, the first comes first."""
    cutoff = np.partition(scores, -count)[-count] if count < len(scores) else -np.inf
    found = np.flatnonzero((scores >= cutoff) & (scores > above))
    return found[np.argsort(-scores[found], kind="stable")][:count]


def _terms(texts: Sequence[str]) -> list[list[str]]:
    import Stemmer

    return _bm25s().tokenize(
        [text if text.isascii() else _spaced(text) for text in texts],
        token_pattern=f"{_letter()}{{2,}}|{_IDEOGRAPH}",
        stemmer=Stemmer.Stemmer("english"),
        return_ids=False,
        show_progress=False,
    )


def _spaced(text: str) -> str:
    """With accents and ligatures spelt one way, and unspaced scripts cut into overlapping pairs."""

    def cut(run: re.Match[str]) -> str:
        pairs = (run[0][at : at + 2] for at in range(len(run[0]) - 1))
        return " ".join(["", *pairs, *re.findall(_IDEOGRAPH, run[0]), ""])

    words = re.sub(f"{_letter()}+", lambda word: unicodedata.normalize("NFKC", word[0]), text)
    return _UNSPACED.sub(cut, words)


@functools.cache
def _letter() -> str:
    """A pattern for a word's character. Python's own leaves out marks, such as Hindi's vowels."""
    marks = (each for each in map(chr, range(0xFE00)) if unicodedata.category(each)[0] == "M")
    return rf"[\w{''.join(marks)}]"


@functools.cache
def _bm25s() -> Any:
    import bm25s

    logging.getLogger("bm25s").setLevel(logging.NOTSET)  # It sets itself to DEBUG on import.
    return bm25s
