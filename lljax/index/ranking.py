"""Ranking by the model, by BM25, or by both.

Coarse signals score every passage, and propose the best documents. Their best passages get finer
signals too. A document's score is the weighted sum of its best passage's signals.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lljax.index.body import Body, Signals
from lljax.index.database import Tables
from lljax.index.lexicon import Words, named_terms
from lljax.index.rare_words import Roles, is_code, roles
from lljax.index.state import Snapshot
from lljax.retrieval.selection import best

RANKINGS = ("model", "bm25", "hybrid")
LESSON_SIGNALS = ("lesson", "votes", "lesson_words")

_CANDIDATES = 50
_PASSAGES = 3  # Of each candidate.
_MOST_WORDS = 256  # Of a query, that count beside BM25.
_VOTE_TEMPERATURE = 0.06
_INCIDENTAL = 0.7  # Of one word's weight, for all the parts of a code that is only mentioned.


@dataclass(frozen=True)
class Query:
    text: str
    vector: np.ndarray | None

    @cached_property
    def words(self) -> Words:
        words = Words.of(self.text)
        return words._replace(telling=words.telling[:_MOST_WORDS])

    @cached_property
    def terms(self) -> dict[str, int]:
        return named_terms(self.text)


class Candidates(NamedTuple):
    """Passages, with the document, the signals and the score of each."""

    passages: np.ndarray
    documents: np.ndarray
    signals: Signals
    scores: np.ndarray

    def best_passages(self) -> np.ndarray:
        """The position of each document's best one. Of equals, the first has most of the words."""
        order = np.lexsort((-self.scores, self.documents))
        return order[np.unique(self.documents[order], return_index=True)[1]]


class Match(NamedTuple):
    document: int
    passage: int
    score: float


@dataclass(frozen=True)
class Ranker:
    """One ranking, over the documents that are `allowed`. BM25's needs no body."""

    tables: Tables
    snapshot: Snapshot
    body: Body | None
    ranking: str
    allowed: np.ndarray | None = None

    @cached_property
    def _known_rare_words(self) -> dict[str, tuple[dict[str, int], Roles]]:
        """By query. Pinning, weighing and choosing a passage all ask for them."""
        return {}

    @cached_property
    def weights(self) -> dict[str, float]:
        if self.body is None or self.ranking == "bm25":
            return {"document": 1.0}
        return self.body.priors[self.ranking] | self.snapshot.weights.get(self.ranking, {})

    def rank(self, query: Query, k: int, pins: dict[int, float]) -> list[Match]:
        """The pinned documents, then the best by their scores. Of equals, the lower id is first."""
        ids = self.snapshot.contents.ids
        found = self.candidates(query, k, pins)
        own = found.best_passages()
        columns = (each[own].tolist() for each in (found.documents, found.passages, found.scores))
        matches = sorted(map(Match, *columns), key=lambda m: (-m.score, ids[m.document]))
        matches = sorted(matches, key=lambda match: -pins.get(match.document, -1))[:k]
        if not pins or self.ranking != "hybrid":
            return matches
        holders, rare = self._rare_words(query)
        codes = {word: holders[word] for word in sorted(rare.asked) if is_code(word)}
        return [self._at_code(query, match, codes) for match in matches]

    def _rare_words(self, query: Query) -> tuple[dict[str, int], Roles]:
        """Returns the one document that has each of the query's rare words, and their roles."""
        if query.text in self._known_rare_words:
            return self._known_rare_words[query.text]
        lexicon, body = self.snapshot.contents.lexicon, self.body
        holders = {
            word: document
            for word, document in lexicon.sole_holders(query.terms).items()
            if is_code(word) or (body and body.is_rare(word))
        }

        def stands_with(word: str, others: list[int]) -> bool:
            return len(others) <= _MOST_WORDS and bool(
                lexicon.passages_with([query.terms[word], *others]).size
            )

        self._known_rare_words[query.text] = found = (
            holders,
            roles(query.text, holders, stands_with),
        )
        return found

    def _shares(self, query: Query) -> np.ndarray:
        """How much each telling word counts, so that x86_64 is not three votes against one word.

        A code keeps its weight where its document has most of the other words too. It then
        chooses among documents that all fit the question, such as the manuals of two models.
        """
        telling = np.array(query.words.telling)
        shares = np.ones(len(telling))
        if self.ranking != "hybrid":
            return shares
        holders, found = self._rare_words(query)
        if codes := [*filter(is_code, found.incidental)]:
            terms, documents, _ = self.snapshot.contents.lexicon.documents.find(query.words.telling)
        for code in codes:
            parts = np.isin(telling, Words.of(code).telling)
            others_held = np.count_nonzero(~parts[terms[documents == holders[code]]])
            if parts.any() and 2 * others_held <= np.count_nonzero(~parts):
                shares[parts] = np.minimum(shares[parts], _INCIDENTAL / parts.sum())
        return shares

    def _at_code(self, query: Query, match: Match, codes: dict[str, int]) -> Match:
        """With a passage that has the code that is asked for, if this document alone holds that.

        A code in the title or the first passage is what the whole document is about.
        """
        contents, lexicon = self.snapshot.contents, self.snapshot.contents.lexicon
        for word in (word for word, document in codes.items() if document == match.document):
            own = lexicon.passages_with([query.terms[word]])
            if match.passage in own:
                break
            if contents.firsts[match.document] not in own:
                words = lexicon.passages.bm25(query.words.telling, lexicon.worth(query.words)[0])
                return match._replace(passage=int(own[words[own].argmax()]))
        return match

    def pins(self, query: Query) -> dict[int, float]:
        """Documents that come first, the highest number foremost.

        Those taught for this very query lead, from the latest. Then come those that alone hold a
        rare word that it asks for, and the files whose name it is.
        """
        if self.body is None or self.ranking == "bm25":
            return {}
        pins: dict[int, float] = {}
        if self.ranking == "hybrid":
            holders, found = self._rare_words(query)
            pins = dict.fromkeys(self.snapshot.contents.file_names.named(query.text), 0.0)
            pins |= {holders[word]: 0.0 for word in found.asked}
        taught = self.snapshot.memory.answers(query.text)
        return pins | {document: 1 + time for document, time in taught.items()}

    def candidates(
        self, query: Query, k: int, among: Collection[int] = (), hidden: Collection[int] = ()
    ) -> Candidates:
        """Those of the best documents and of `among`, without the lessons numbered `hidden`."""
        contents, weights = self.snapshot.contents, self.weights
        lexicon, owners = contents.lexicon, contents.lexicon.owners
        worth, scale = lexicon.worth(query.words)
        worth = worth * self._shares(query)
        # Low k1 and b: that a passage has a word says far more than how often.
        coarse = {"words": lexicon.passages.bm25(query.words.telling, worth * scale, 0.4, 0.4)}
        if "document" in weights:
            coarse["document"] = lexicon.bm25(query.words)[owners]
        if "name" in weights:  # The model has not read it, so it counts for more than a title.
            coarse["name"] = lexicon.in_names(query.words, worth * scale)[owners]
        if "bm25" in weights:
            coarse["bm25"] = lexicon.documents.bm25(query.words.telling, worth * scale)[owners]
        if self.body and query.vector is not None and self.ranking != "bm25":
            coarse |= self.body.coarse(contents.rows(self.body), query.vector, owners)
            coarse |= self._lessons(query, coarse, hidden)
        scores = self._sum(coarse)

        by_document = np.maximum.reduceat(scores, contents.firsts)
        by_document[list(among)] = np.inf
        if self.allowed is not None:
            by_document[~self.allowed] = -np.inf
        chosen = np.zeros(len(by_document), bool)
        above = 0 if self.ranking == "bm25" else -np.inf
        chosen[best(by_document, max(k, _CANDIDATES) + len(among), above)] = True
        own = np.flatnonzero(chosen[owners])
        own = own[np.lexsort((-coarse["words"][own], -scores[own], owners[own]))]
        own = own[np.arange(len(own)) - owners[own].searchsorted(owners[own]) < _PASSAGES]

        def caches() -> Iterator[bytes]:
            return (self.tables.features(contents.keys[number]).cache for number in owners[own])

        signals = {name: values[own] for name, values in coarse.items() if name in weights}
        if "sentence" in weights:
            signals["sentence"], signals["pairs"] = lexicon.closeness(
                query.words, worth * scale, own
            )
        if self.body and query.vector is not None and self.ranking != "bm25":
            signals |= self.body.fine(caches, query.vector)
        return Candidates(own, owners[own], signals, self._sum(signals))

    def _lessons(self, query: Query, coarse: Signals, hidden: Collection[int]) -> Signals:
        memory, contents = self.snapshot.memory, self.snapshot.contents
        if not memory.taught or self.body is None or query.vector is None:
            return {}
        shown, found = np.ones(len(memory.taught), bool), {}
        shown[list(hidden)] = False
        if "lesson_words" in self.weights:
            found["lesson_words"] = memory.best(memory.shared_words(query.words) ** 2 * shown)
        if "lesson" in self.weights:
            vectors = self.snapshot.lesson_vectors(self.body)
            likeness = self.body.coarse(vectors, query.vector, memory.documents)["cosine"]
            likeness[~shown] = -np.inf
            own = np.maximum.reduceat(coarse["cosine"], contents.firsts)
            found["lesson"] = memory.best(likeness - own[memory.documents])
            # Lessons and documents share one vote, by how like the query each is.
            votes, others = (
                np.exp((x - 1) / _VOTE_TEMPERATURE, dtype=float) for x in (likeness, own)
            )
            found["votes"] = memory.total(votes) / ((votes / memory.copies).sum() + others.sum())
        return {name: values[contents.lexicon.owners] for name, values in found.items()}

    def _sum(self, signals: Signals) -> np.ndarray:
        return np.sum([self.weights[n] * signals[n] for n in self.weights if n in signals], axis=0)


def pinned(matches: list[Match], pins: dict[int, float]) -> list[Match]:
    """With the pinned documents first. Their scores are raised as far as that takes."""
    ordered = sorted(matches, key=lambda match: -pins.get(match.document, -1))
    for at in reversed(range(min(len(pins), len(ordered) - 1))):
        if ordered[at].score < (after := ordered[at + 1].score):
            ordered[at] = ordered[at]._replace(score=after + 1)
    return ordered
