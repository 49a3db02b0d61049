"""Cuts one data set into D0..Dn: the sizes, the order of arrival, and each query's corpus."""

import bisect
import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from lljax.data.corpora.collection import JudgedQueries
from lljax.data.corpus import SPLITS, Corpus, Document, Query
from lljax.data.sampling import check_size, shuffled, shuffled_positions
from lljax.errors import UserError, require

_FIRST_TO_UPDATE = 5  # The thesis's D0 has 50,000 documents, and each update 10,000.
_TESTED, _JUDGED, _OTHER = range(3)  # The priorities with which documents are kept, best first.


@dataclass(frozen=True)
class Cut:
    """The settings that decide how a data set is cut. `BeirSplit` and `MsMarco` describe them.

    Attributes:
        owner: The name of the source's class, for error messages.
        origin: The place that the data came from, for error messages.
    """

    owner: str
    origin: str
    first_size: int | None
    update_size: int | None
    updates: int
    seed: int
    keep_tested: bool
    shrink_to_fit: bool
    cut_for: int | None = None
    prefer_judged: bool = False

    @classmethod
    def of(cls, source: object, origin: object) -> "Cut":
        """Builds a cut from those of its settings that `source` has as attributes."""
        names = [field.name for field in fields(cls) if field.name not in ("owner", "origin")]
        settings = {name: getattr(source, name) for name in names if hasattr(source, name)}
        return cls(type(source).__name__, str(origin), **settings)

    def __post_init__(self) -> None:
        check_size(f"{self.owner}.updates", self.updates, minimum=0)
        for name, minimum in (("first_size", 1), ("update_size", 1), ("cut_for", 0)):
            if (size := getattr(self, name)) is not None:
                check_size(f"{self.owner}.{name}", size, minimum)

    @property
    def _planned_updates(self) -> int:
        return self.updates if self.cut_for is None else self.cut_for

    def sizes(self, available: int) -> list[int]:
        """Returns the size of every corpus that the cut is made for, and of any later updates."""
        sizes = self._planned_sizes(available)
        extra_updates = max(self.updates - self._planned_updates, 0)
        sizes += [self.update_size or sizes[-1]] * extra_updates
        require(
            sum(sizes) <= available,
            f"{self._shortage(sizes, available)} Lower {self.owner}.updates, or raise "
            f"{self.owner}.cut_for to {self.updates}, which changes every corpus.",
        )
        return sizes

    def apply(
        self, ids: Sequence[str], queries: JudgedQueries, sizes: Sequence[int]
    ) -> tuple[np.ndarray, list[dict[str, list[Query]]]]:
        """Orders the documents, and assigns each query to the corpus of its first document.

        Returns:
            The position in `ids` of each docid, and the queries of each corpus by split.
        """
        judged = {split: set().union(*queries.judgements[split].values()) for split in SPLITS}
        any_judged = set().union(*judged.values())
        positions = {id_: n for n, id_ in enumerate(ids) if id_ in any_judged}
        if self.keep_tested:
            priorities = np.full(len(ids), _OTHER, np.int8)
            if self.prefer_judged:
                priorities[list(positions.values())] = _JUDGED
            priorities[[positions[id_] for id_ in judged["test"]]] = _TESTED
            order = self._tested_first(ids, priorities, sum(sizes[: self._planned_updates + 1]))
        else:
            order = shuffled_positions(ids, self.seed, "documents")

        docid_at = np.argsort(order)
        docids = {id_: docid_at.item(position) for id_, position in positions.items()}
        ends = list(itertools.accumulate(sizes))
        corpus_queries: list[dict[str, list[Query]]] = [
            {split: [] for split in SPLITS} for _ in ends
        ]
        for split in SPLITS:
            for query in numbered_queries(queries, split, docids, self.seed):
                if query.relevant[0] < ends[-1]:
                    corpus = bisect.bisect_right(ends, query.relevant[0])
                    corpus_queries[corpus][split].append(query)
        return order[: ends[-1]], corpus_queries

    def _tested_first(self, ids: Sequence[str], priorities: np.ndarray, total: int) -> np.ndarray:
        """Returns an order that starts with the `total` documents of best priority, shuffled."""
        tested = np.count_nonzero(priorities == _TESTED)
        require(
            tested <= total,
            f"The test queries of {self.origin} need {tested:,} documents, but the corpora "
            f"hold {total:,}. Raise the sizes, or set {self.owner}.keep_tested=False.",
        )
        order = shuffled_positions(ids, self.seed, "filling")
        order = order[np.argsort(priorities[order], kind="stable")]
        chosen = order[:total]
        order[:total] = chosen[shuffled_positions((ids[n] for n in chosen), self.seed, "documents")]
        return order

    def _planned_sizes(self, available: int) -> list[int]:
        updates = self._planned_updates
        if self.update_size:
            later = [self.update_size] * updates
        elif self.first_size and updates:  # The updates share what D0 leaves, as evenly as can be.
            size, remainder = divmod(max(available - self.first_size, updates), updates)
            later = [size + 1] * remainder + [size] * (updates - remainder)
        else:
            later = [max(available // (_FIRST_TO_UPDATE + updates), 1)] * updates
        sizes = [self.first_size or max(available - sum(later), 1), *later]
        needed = sum(sizes)
        if needed <= available:
            return sizes

        shortage = self._shortage(sizes, available)
        count = "updates" if self.cut_for is None else "cut_for and updates"
        if available <= updates:
            raise UserError(f"{shortage} Lower {self.owner}.{count} to {available - 1} or less.")
        if not self.shrink_to_fit:
            raise UserError(
                f"{shortage} Lower {self.owner}.first_size, update_size or {count}, "
                f"or set {self.owner}.shrink_to_fit=True."
            )
        later = [max(size * available // needed, 1) for size in later]
        sizes = [available - sum(later), *later]
        logging.getLogger(__name__).warning("%s Using %s.", shortage, _describe(sizes))
        return sizes

    def _shortage(self, sizes: Sequence[int], available: int) -> str:
        return (
            f"{self.origin} has {available:,} usable documents, but {_describe(sizes)} "
            f"need {sum(sizes):,}."
        )


def corpora_of(
    sizes: Sequence[int],
    documents: Sequence[Document],
    queries: Sequence[Mapping[str, Sequence[Query]]],
) -> list[Corpus]:
    """Builds D0..Dn from the documents in their order of arrival, and each corpus's queries."""
    bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [
        Corpus(f"D{n}", start, documents[start:stop], queries[n])
        for n, (start, stop) in enumerate(bounds)
    ]


def numbered_queries(
    queries: JudgedQueries, split: str, docids: Mapping[str, int], seed: int
) -> Iterator[Query]:
    """Yields a split's queries in a seeded order, with docids in place of documents' ids."""
    judgements = queries.judgements[split]
    for query_id in shuffled(judgements, seed, "queries"):
        relevant = sorted(docids[id_] for id_ in judgements[query_id])
        yield Query(queries.texts[query_id], tuple(relevant))


def _describe(sizes: Sequence[int]) -> str:
    later = (f"{len(list(run))} x {size:,}" for size, run in itertools.groupby(sizes[1:]))
    return "corpora of " + " + ".join([f"{sizes[0]:,}", *later])
