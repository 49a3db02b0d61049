"""How one data set is cut into D0..Dn: the sizes, the order of arrival, and whose each query is."""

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


@dataclass(frozen=True)
class Cut:
    """A source's settings, as `BeirSplit` and `MsMarco` describe them.

    Messages call the source `owner`, and its data `origin`.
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
        """With those of the settings that `source` has."""
        names = [each.name for each in fields(cls)[2:] if hasattr(source, each.name)]
        return cls(type(source).__name__, str(origin), **{n: getattr(source, n) for n in names})

    def __post_init__(self) -> None:
        check_size(f"{self.owner}.updates", self.updates, minimum=0)
        for name, minimum in (("first_size", 1), ("update_size", 1), ("cut_for", 0)):
            if (size := getattr(self, name)) is not None:
                check_size(f"{self.owner}.{name}", size, minimum)

    @property
    def _planned(self) -> int:
        return self.updates if self.cut_for is None else self.cut_for

    def sizes(self, available: int) -> list[int]:
        """Of every corpus that the cut is made for, and of any further updates."""
        sizes = self._planned_sizes(available)
        sizes += [self.update_size or sizes[-1]] * (self.updates - self._planned)
        require(
            sum(sizes) <= available,
            f"{self._shortage(sizes, available)} Lower {self.owner}.updates, or raise "
            f"{self.owner}.cut_for to {self.updates}, which changes every corpus.",
        )
        return sizes

    def apply(
        self, ids: Sequence[str], queries: JudgedQueries, sizes: Sequence[int]
    ) -> tuple[np.ndarray, list[dict[str, list[Query]]]]:
        """The position in `ids` of each docid, and the queries of each corpus by split."""
        judged = {split: set().union(*queries.judgements[split].values()) for split in SPLITS}
        any_judged = set().union(*judged.values())
        positions = {id_: n for n, id_ in enumerate(ids) if id_ in any_judged}
        if self.keep_tested:
            tiers = np.full(len(ids), 2, np.int8)
            tiers[list(positions.values())] = 1 if self.prefer_judged else 2
            tiers[[positions[id_] for id_ in judged["test"]]] = 0
            order = self._tested_first(ids, tiers, sum(sizes[: self._planned + 1]))
        else:
            order = shuffled_positions(ids, self.seed, "documents")

        docid_at = np.argsort(order)
        docids = {id_: docid_at.item(position) for id_, position in positions.items()}
        ends = list(itertools.accumulate(sizes))
        shares: list[dict[str, list[Query]]] = [{split: [] for split in SPLITS} for _ in ends]
        for split in SPLITS:
            for query in numbered_queries(queries, split, docids, self.seed):
                if query.relevant[0] < ends[-1]:
                    shares[bisect.bisect_right(ends, query.relevant[0])][split].append(query)
        return order[: ends[-1]], shares

    def _tested_first(self, ids: Sequence[str], tiers: np.ndarray, total: int) -> np.ndarray:
        """An order whose first `total` are a shuffle of the lowest tiers. Tier 0 must fit."""
        tested = np.count_nonzero(tiers == 0)
        require(
            tested <= total,
            f"The test queries of {self.origin} need {tested:,} documents, but the corpora "
            f"hold {total:,}. Raise the sizes, or set {self.owner}.keep_tested=False.",
        )
        order = shuffled_positions(ids, self.seed, "filling")
        order = order[np.argsort(tiers[order], kind="stable")]
        chosen = order[:total]
        order[:total] = chosen[shuffled_positions((ids[n] for n in chosen), self.seed, "documents")]
        return order

    def _planned_sizes(self, available: int) -> list[int]:
        first, update, updates = self.first_size, self.update_size, self._planned
        if first and not update and updates:
            each, extra = divmod(max(available - first, updates), updates)
            later = [each + (n < extra) for n in range(updates)]
        else:
            later = [update or max(available // (_FIRST_TO_UPDATE + updates), 1)] * updates
        sizes = [first or max(available - sum(later), 1), *later]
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
    """D0..Dn, from all the documents in their order of arrival and the queries of each corpus."""
    bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [Corpus(f"D{n}", a, documents[a:b], queries[n]) for n, (a, b) in enumerate(bounds)]


def numbered_queries(
    queries: JudgedQueries, split: str, docids: Mapping[str, int], seed: int
) -> Iterator[Query]:
    """A split's queries in a seeded order, with docids in place of their documents' ids."""
    judgements = queries.judgements[split]
    for query_id in shuffled(judgements, seed, "queries"):
        relevant = sorted(docids[id_] for id_ in judgements[query_id])
        yield Query(queries.texts[query_id], tuple(relevant))


def _describe(sizes: Sequence[int]) -> str:
    later = (f"{len(list(run))} x {size:,}" for size, run in itertools.groupby(sizes[1:]))
    return "corpora of " + " + ".join([f"{sizes[0]:,}", *later])
