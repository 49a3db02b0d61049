"""Train queries that docTTTTTquery predicted for each passage (the thesis's Table C.1 has 40)."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath

from lljax.data import formats
from lljax.data.corpora.prepared import Prepared, progress
from lljax.data.corpus import Corpora, Corpus, Query
from lljax.data.downloads.cache import Cache, stamps
from lljax.data.downloads.stored import LazySequence, Rows, mapped_array, writing_rows
from lljax.errors import require
from lljax.fingerprint import digest
from lljax.store import buckets


@dataclass(frozen=True)
class PredictedQueries:
    """A file of predicted queries, of which the first `per_passage` of each passage are used.

    It is either JSON Lines with `id` and `predicted_queries`, or lines of tab-separated queries.
    Those lines have no ids: the first is for passage 0, the next for passage 1, and so on.
    """

    path: epath.Path
    per_passage: int

    @classmethod
    def at(cls, file: str, per_passage: int) -> "PredictedQueries":
        path = buckets.path(file)
        require(
            path.exists() and not path.is_dir(),
            f"MsMarco.predicted_queries is {path}, which is not a file. Check the path.",
        )
        return cls(path, per_passage)

    def as_train_queries(self, loaded: Prepared, cache: Cache) -> Corpora:
        """Returns the corpora with the predicted queries in place of their train queries."""
        inputs = {
            "files": stamps([self.path]),
            "per_passage": self.per_passage,
            "documents": [corpus.documents_digest for corpus in loaded.corpora],
        }
        write = functools.partial(self._write, loaded.corpora, loaded.collection_size)
        folder, facts = cache.entry("MsMarco-predicted", inputs, write)
        stored = _StoredQueries(folder)
        corpora = [
            dataclasses.replace(
                corpus,
                queries={**corpus.queries, "train": stored.queries(corpus.docids)},
                digests={**corpus.digests, "train": facts["digests"][corpus.name]},
            )
            for corpus in loaded.corpora
        ]
        return Corpora(corpora, {**loaded.skipped, **facts["skipped"]})

    def _write(self, corpora: Sequence[Corpus], passages: int, folder: Path) -> dict[str, Any]:
        """Stores the queries of the corpora's passages in `folder`, and returns their digests."""
        documents = itertools.chain.from_iterable(corpus.documents for corpus in corpora)
        docids = {document.id: docid for docid, document in enumerate(documents)}
        rows = np.full(len(docids), -1)  # The stored row of each docid, or -1 if it has none.
        counts = np.zeros(len(docids), np.int64)
        next_row = itertools.count()
        skipped = Counter[str]()
        with writing_rows(folder / "queries") as write, progress("reading", "passages") as count:
            for record, id_, texts in self._read(passages):
                count()
                if (docid := docids.get(id_)) is None:
                    continue
                if rows[docid] >= 0:
                    raise record.error(
                        f"passage {id_!r} has had a line before. Remove one of them."
                    )
                kept = [text for each in texts[: self.per_passage] if (text := each.strip())]
                rows[docid] = next(next_row)
                counts[docid] = len(kept)
                skipped["empty predicted queries"] += self.per_passage - len(kept)
                write(kept)
        require(counts.any(), f"{self.path} has no query for any of the passages. Check the file.")
        skipped["passages' predicted queries, which the file lacks"] = int(np.sum(rows < 0))
        np.save(folder / "rows.npy", rows)
        np.save(folder / "starts.npy", np.concatenate([[0], np.cumsum(counts)]))

        stored = _StoredQueries(folder)
        digests = {
            corpus.name: f"{corpus.name}: {len(stored.queries(corpus.docids))} predicted queries, "
            + digest(map(stored.texts, corpus.docids))
            for corpus in corpora
        }
        return {"digests": digests, "skipped": +skipped}  # The plus drops counts of zero.

    def _read(self, passages: int) -> Iterator[tuple[formats.Record, str, list[str]]]:
        is_json = formats.suffix(self.path) in formats.JSON_LINES
        lines = self._read_json() if is_json else self._read_tabs(passages)
        for record, id_, texts in lines:
            if len(texts) < self.per_passage:
                raise record.error(
                    f"expected {self.per_passage} queries, but found {len(texts)}. Lower "
                    "MsMarco.queries_per_passage"
                    + ("." if is_json else ", or put tabs between them.")
                )
            yield record, id_, texts

    def _read_json(self) -> Iterator[tuple[formats.Record, str, list[str]]]:
        for record in formats.read_json_lines(self.path):
            yield record, record.id("id"), record.nested("predicted_queries", str)

    def _read_tabs(self, passages: int) -> Iterator[tuple[formats.Record, str, list[str]]]:
        number = 0
        for number, cells in formats.read_tab_separated(self.path):
            record = formats.Record(self.path, number, {})
            if number == 1 and cells[0].strip().isdecimal():
                raise record.error("it begins with an id. Remove that column, or use JSON Lines.")
            yield record, str(number - 1), cells
        require(
            number == passages,
            f"{self.path} has {number:,} lines, but there are {passages:,} passages. With no ids "
            "it needs exactly one line for each. Remove any header, or download it again.",
        )


class _StoredQueries:
    """The stored rows of queries, one for each passage, as one sequence in docid order."""

    def __init__(self, folder: Path):
        self._read = functools.lru_cache(maxsize=1)(Rows(folder / "queries").read)
        self._rows = mapped_array(folder / "rows.npy")  # [docid], -1 for none
        self._starts = mapped_array(folder / "starts.npy")  # [docid + 1]

    def texts(self, docid: int) -> list[str]:
        row = self._rows.item(docid)
        return self._read(row) if row >= 0 else []

    def queries(self, docids: range) -> LazySequence[Query]:
        positions = range(self._starts[docids.start], self._starts[docids.stop])
        return LazySequence(self._query, positions)

    def _query(self, position: int) -> Query:
        docid = int(self._starts.searchsorted(position, side="right")) - 1
        return Query(self.texts(docid)[position - self._starts.item(docid)], (docid,))
