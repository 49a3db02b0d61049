"""Searching one state of an index."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from lljax.index import filters, passages
from lljax.index.file_names import name_of
from lljax.index.hits import Hit
from lljax.index.ranking import Match, Query, Ranker, pinned
from lljax.index.state import State

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

_RERANKED = 10
_RERANKER_WEIGHT = 1.0
_TOGETHER = 64  # Queries in one transaction, which a writer's commit has to wait for.
_ENCODED_TOGETHER = 1024


def search(
    state: State,
    texts: Sequence[str],
    rankings: Sequence[str],
    k: int,
    where: filters.Where | None = None,
    reranker: str | None = None,
) -> Iterator[dict[str, list[Hit]]]:
    """The best `k` documents for each query, under each of `rankings`."""
    filters.check(where)
    body = state.body if set(rankings) != {"bm25"} else None
    if reranker:
        _load(reranker)  # Within a transaction, its download would hold up every writer.
    for first in range(0, len(texts), _ENCODED_TOGETHER):
        some = texts[first : first + _ENCODED_TOGETHER]
        queries = [*map(Query, some, body.queries(some) if body else [None] * len(some))]
        together = 1 if reranker else _TOGETHER
        for start in range(0, len(queries), together):
            with state.database.transaction() as tables:
                snapshot = state.snapshot(tables)
                allowed = snapshot.contents.matching(where) if where else None
                rankers = [Ranker(tables, snapshot, body, name, allowed) for name in rankings]
                found = [
                    {ranker.ranking: _hits(ranker, query, k, reranker) for ranker in rankers}
                    for query in queries[start : start + together]
                ]
            yield from found


def _hits(ranker: Ranker, query: Query, k: int, reranker: str | None) -> list[Hit]:
    contents = ranker.snapshot.contents
    if not contents.ids:
        return []

    def located(match: Match) -> tuple[Any, Any]:
        document = ranker.tables.document(contents.keys[match.document])
        return document, tuple(contents.spans[match.passage].tolist())

    def as_read(match: Match) -> str:
        document, span = located(match)
        name = name_of(document.id) if contents.listed[match.document].is_file else ""
        text = passages.in_context(document, span)
        return text if name.casefold() in document.title.casefold() else f"{name} {text}"

    pins = ranker.pins(query)
    matches = ranker.rank(query, max(k, _RERANKED) if reranker else k, pins)
    if reranker and matches:
        best = matches[:_RERANKED]
        logits = _load(reranker).scores(query.text, [*map(as_read, best)])
        gains = _RERANKER_WEIGHT * (logits - logits.min())  # So none falls behind the rest.
        best = [m._replace(score=m.score + gain) for m, gain in zip(best, gains, strict=True)]
        matches = sorted(best, key=lambda match: -match.score) + matches[_RERANKED:]
    matches = pinned(matches, pins)
    return [Hit.of(*located(match), match.score) for match in matches[:k]]


@functools.cache
def _load(name: str) -> Any:
    from lljax.models.sentence.cross_encoder import load_cross_encoder

    return load_cross_encoder(name)
