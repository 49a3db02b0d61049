"""Indexing accuracy and retrieval scores. A query is always ranked against all documents so far."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from lljax.data import Corpus, Query
from lljax.fingerprint import digest
from lljax.metrics import hits_at_k, mrr_at_k
from lljax.models.t5.model import PAD
from lljax.models.trees import Params
from lljax.retrieval.indexers.base import DEPTH
from lljax.retrieval.inputs.text import InputFormat

RETRIEVAL_METRICS = {"hits@1": (hits_at_k, 1), "hits@10": (hits_at_k, 10), "mrr@10": (mrr_at_k, 10)}

_CHUNK = 16_384  # Texts that are ranked in one pass.
_AT_ONCE = 128  # Texts that are tokenized at once. More would hold the interpreter from the loop.
_FEW = 256  # So few texts are not worth compiling another shape for.
_T = TypeVar("_T")


def retrieval_scores(ranked: np.ndarray, queries: Sequence[Query]) -> dict[str, float | None]:
    relevant = [query.relevant for query in queries]
    return {
        name: metric(ranked, relevant, k) if queries else None
        for name, (metric, k) in RETRIEVAL_METRICS.items()
    }


def judgements(corpora: Sequence[Corpus], *splits: str) -> list[str]:
    """Digests of all that scores on these splits depend on, with `corpora` indexed."""
    digests, stop = [], corpora[-1].docids.stop
    for corpus, split in itertools.product(corpora, splits):
        queries = enumerate(corpus.queries[split])
        later = [(n, d) for n, q in queries for d in q.relevant if corpus.docids.stop <= d < stop]
        digests.append(corpus.queries_digest(split) + (f", {digest(later)}" if later else ""))
    return digests


def fixed_sample(items: Sequence[_T], size: int | None) -> Sequence[_T]:
    """At most `size` items, evenly spaced."""
    return items[:: -(-len(items) // size)] if size and items else items


@dataclass(frozen=True)
class Evaluator:
    rank: Callable[[Params, np.ndarray], np.ndarray]
    document_format: InputFormat
    query_format: InputFormat
    _kept: dict[tuple[str, str, int | None], np.ndarray] = field(default_factory=dict, init=False)

    def rank_queries(self, params: Params, queries: Sequence[Query]) -> np.ndarray:
        inputs = _tokenised([query.text for query in queries], self.query_format)
        return self._ranked(params, inputs)

    def recalled(self, params: Params, corpus: Corpus, sample: int | None = None) -> np.ndarray:
        """For each document, whether its opening ranks its own docid first."""
        best = self._ranked(params, self._inputs(corpus, "documents", sample))[:, 0]
        return best == np.array(fixed_sample(corpus.docids, sample))

    def prepare(self, corpora: Sequence[Corpus], use_queries: bool, sample: int) -> None:
        """Tokenises ahead what `dev_score` reads."""
        for corpus, part in itertools.product(corpora, ["documents", "dev"][: 1 + use_queries]):
            self._inputs(corpus, part, sample)

    def dev_score(
        self, params: Params, corpora: Sequence[Corpus], use_queries: bool, sample: int
    ) -> float:
        """The mean, over corpora, of indexing accuracy and perhaps dev Hits@1 and Hits@10."""
        means = []
        for corpus in corpora:
            scores = [100 * self.recalled(params, corpus, sample).mean()]
            if use_queries and (queries := fixed_sample(corpus.queries["dev"], sample)):
                ranked = self._ranked(params, self._inputs(corpus, "dev", sample))
                found = retrieval_scores(ranked, queries)
                scores += [found["hits@1"], found["hits@10"]]
            means.append(np.mean(scores))
        return float(np.mean(means))

    def _inputs(self, corpus: Corpus, part: str, sample: int | None) -> np.ndarray:
        """Of its documents or of a split's queries. They are tokenised once in a run."""
        if (key := (corpus.name, part, sample)) not in self._kept:
            if part == "documents":
                texts = [each.content for each in fixed_sample(corpus.documents, sample)]
            else:
                texts = [each.text for each in fixed_sample(corpus.queries[part], sample)]
            form = self.document_format if part == "documents" else self.query_format
            self._kept[key] = _tokenised(texts, form)
        return self._kept[key]

    def _ranked(self, params: Params, all_inputs: np.ndarray) -> np.ndarray:
        ranked = np.empty((len(all_inputs), DEPTH), int)
        whole = all_inputs.shape[1]
        half = whole // 2
        for start in range(0, len(all_inputs), _CHUNK):
            inputs = all_inputs[start : start + _CHUNK]
            short = inputs[:, half] == PAD  # Most queries are, and go through at half the cost.
            short &= short.sum() > max(len(short) / 4, _FEW)
            for chosen, length in ((short, half), (~short, whole)):
                if chosen.any():
                    rows = start + np.flatnonzero(chosen)
                    ranked[rows] = self.rank(params, inputs[chosen, :length])
        return ranked


def _tokenised(texts: Sequence[str], form: InputFormat) -> np.ndarray:
    starts = range(0, len(texts) or 1, _AT_ONCE)
    return np.concatenate([form(texts[start : start + _AT_ONCE]) for start in starts])
