"""The texts that an indexer is trained on, their tokenised rows, and the mixtures of them."""

import errno
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lljax.data import Corpus, Query
from lljax.errors import UserError
from lljax.memory import Rows

# (texts, docids) -> (padded inputs, the docid of each). A text may give several inputs.
Tokenize = Callable[[Sequence[str], np.ndarray], tuple[np.ndarray, np.ndarray]]
# Pairs of a member and its weight. A member is a source, or a mixture in turn.
Mixture = list[tuple[Any, Any]]

WITH_PROMPT = "with_prompt"  # The kind of a set whose texts have any prompt in them already.
_CHUNK = 256


@dataclass(frozen=True)
class QuerySet:
    """Training texts for the documents of one corpus.

    Attributes:
        kind: "retrieval" for real queries, "pseudo_queries", "indexing" for the documents, or
            `WITH_PROMPT`.
        corpus: The corpus of its documents, whose size is the set's weight in a mixture.
        fingerprint: A digest of its content.
        pairs: Yields each (text, docid).
    """

    kind: str
    corpus: Corpus
    fingerprint: str
    pairs: Callable[[], Iterable[tuple[str, int]]]

    @property
    def name(self) -> str:
        return f"{self.kind}_{self.corpus.first_docid}_{self.fingerprint}"


def documents(corpus: Corpus) -> QuerySet:
    """Returns the indexing task, which maps each document to its docid."""

    def pairs() -> Iterable[tuple[str, int]]:
        return zip((each.content for each in corpus.documents), corpus.docids, strict=True)

    return QuerySet("indexing", corpus, corpus.documents_digest, pairs)


def real_queries(corpus: Corpus, split: str = "train") -> QuerySet:
    """Returns the retrieval task, which maps each of the corpus's queries to its docids."""
    queries, fingerprint = corpus.queries[split], corpus.queries_digest(split)
    return QuerySet("retrieval", corpus, fingerprint, lambda: query_pairs(corpus, queries))


def query_pairs(corpus: Corpus, queries: Iterable[Query]) -> Iterator[tuple[str, int]]:
    """Each query with each of its relevant documents that is indexed so far."""
    stop = corpus.docids.stop
    return ((query.text, docid) for query in queries for docid in query.relevant if docid < stop)


def chunks(pairs: Iterable[tuple[str, Any]]) -> Iterator[tuple[Sequence[str], Sequence[Any]]]:
    """The texts and the docids of a few hundred pairs at a time."""
    stream = iter(pairs)
    while chunk := list(itertools.islice(stream, _CHUNK)):
        texts, docids = zip(*chunk, strict=True)
        yield texts, docids


def tokenised(source: QuerySet, tokenize: Tokenize) -> Iterator[Rows]:
    """Chunks of rows, with the columns `inputs` and `targets`."""
    for texts, docids in chunks(source.pairs()):
        inputs, targets = tokenize(texts, np.array(docids, np.int32))
        yield {"inputs": inputs, "targets": targets[:, None]}


def table(rows: Iterable[Rows]) -> np.ndarray:
    """The rows, memory-mapped: each is its inputs and then its docid.

    Tokens are the user's text. The file has no name, so it is gone however the process ends.
    """
    try:
        with tempfile.TemporaryFile() as file:
            for chunk in rows:
                block = np.hstack([chunk["inputs"], chunk["targets"]], dtype=np.int32)
                file.write(block.tobytes())
            file.flush()
            return np.memmap(file, np.int32, "r").reshape(-1, block.shape[1])
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        raise UserError("TMPDIR has no room for the tokenised texts. Set it elsewhere.") from None


def old_and_new(old: Mixture, new: Mixture) -> Mixture:
    """Half old and half new."""
    return [(half, 1.0) for half in (old, new) if half]


def with_queries(indexing: Mixture, retrieval: Mixture, ratio: float) -> Mixture:
    """`ratio` indexing examples to each retrieval example."""
    return [(indexing, ratio), (retrieval, 1.0)] if retrieval else indexing


def rates(mixture: Mixture) -> list[tuple[Any, float]]:
    """Each source with its rate, in the order and by the arithmetic of a `seqio.Mixture`."""
    found = []
    for member, weight in mixture:
        if isinstance(member, list):
            total = sum(float(own) for _, own in member)
            found += [(source, weight * rate / total) for source, rate in rates(member)]
        else:
            found.append((member, float(weight)))
    return sorted(found, key=lambda pair: pair[0].name)
