"""The settings that the large benchmarks share, and their preparation through the cache.

A benchmark has two entries in the cache. The collection is the data set as it was read, which is
slow to make and serves every seed. The split holds the order of documents, the queries and the
digests. Both are also kept beside a run that is in a bucket, where a new worker finds them.
"""

import abc
import contextlib
import dataclasses
import functools
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from etils import epath
from tqdm import tqdm

from lljax.data.corpora.collection import Collector, JudgedQueries
from lljax.data.corpora.cutting import Cut, corpora_of
from lljax.data.corpus import SPLITS, Corpora, Corpus, Document, Query
from lljax.data.downloads import tfds_copy
from lljax.data.downloads.cache import Cache, stamps
from lljax.data.downloads.stored import Rows, mapped_array, writing_rows
from lljax.errors import UserError, require
from lljax.store import buckets

logger = logging.getLogger(__name__)

_BESIDE_THE_RUN = "prepared_data"


class Reader(NamedTuple):
    """A function that reads a data set in one layout, and the files that it depends on."""

    paths: Sequence[Any]
    read: Callable[[Collector], None]


class Release(NamedTuple):
    """A data set as it is published.

    Attributes:
        files: The addresses of its files, which are also its key in the cache.
        description: A phrase that tells the user what a download fetches.
        config: The gin file that uses the data set.
        earlier_files: The addresses that were its key in an earlier release of lljax.
    """

    files: Sequence[Any]
    description: str
    config: str
    earlier_files: Sequence[str] = ()


@dataclass(frozen=True)
class Prepared(Corpora):
    """All the corpora of a cut, used or not, and the number of documents in the data set."""

    collection_size: int = 0


@dataclass(frozen=True)
class PreparedBenchmark(abc.ABC):
    """A large data set, cut into D0..Dn as in section 7.2.2 of the thesis.

    Attributes:
        data_dir: A folder of the data set's files, or a TFDS data folder. None means TFDS's default
            folder.
        first_size: The number of documents in D0. None takes all that the updates leave.
        update_size: The number of documents in each later corpus. None divides what D0 leaves
            between them.
        updates: The number of corpora that follow D0. Changing it never changes the earlier ones.
        cut_for: The number of updates that the cut is made for. The documents that test queries
            need are spread over D0 and this many updates. Any later update is filled with documents
            that were left over.
        seed: The seed that decides the order of the documents, and which train queries become the
            dev queries.
        keep_tested: Whether to keep every document that a test query needs, and fill the remaining
            places at random.
        shrink_to_fit: Whether to scale the sizes down if there are too few documents. Otherwise
            that is an error.
        download: Whether to download the data set from its publisher if it is missing. None
            downloads it only when no `data_dir` is given, so that a mistyped folder is an error.
        cache_dir: A local folder for the prepared data. None means $XDG_CACHE_HOME/lljax/data.
        beside: The folder of a run. If it is in a bucket, the prepared data is also kept next to
            it, in `prepared_data`, so that no other machine prepares the data again.
    """

    data_dir: epath.PathLike | None = None
    first_size: int | None = 50_000
    update_size: int | None = 10_000
    updates: int = 5
    cut_for: int = 5
    seed: int = 0
    keep_tested: bool = True
    shrink_to_fit: bool = False
    download: bool | None = False
    cache_dir: str | None = None
    beside: epath.PathLike | None = dataclasses.field(default=None, kw_only=True)

    _TFDS: ClassVar[tfds_copy.Dataset]
    _RELEASE: ClassVar[Release]
    _LAYOUTS: ClassVar[str]

    @abc.abstractmethod
    def _find_files(self, folder: epath.Path) -> Reader | None:
        """Returns a reader of the data set's files in `folder`, or None if it has none."""

    @abc.abstractmethod
    def _read_tfds(self, copy: tfds_copy.Copy, into: Collector) -> None:
        """Adds the contents of a TFDS copy to the collector `into`."""

    @abc.abstractmethod
    def _read_release(self, cache: Cache, into: Collector) -> None:
        """Downloads the publisher's copy, and adds its contents to the collector `into`."""

    @abc.abstractmethod
    def load(self) -> Corpora: ...

    def planned_sizes(self) -> list[int] | None:
        """Works out the sizes of the corpora from the settings, without reading any data.

        Returns:
            The largest possible size of each corpus, or None if a size depends on the data.
        """
        if self.first_size and self.update_size:
            return [self.first_size] + [self.update_size] * self.updates
        return None

    def _load(self, reading: Any = None) -> Prepared:
        """Prepares the collection and the split, unless they are cached, and opens the corpora.

        `reading` is JSON data with the settings that the reader's output depends on.
        """
        folder = self._folder
        cache = self._cache()
        cut = Cut.of(self, folder)
        if not (reader := self._local_reader(folder)):
            cache = self._cache(folder if self.data_dir else None)  # A download goes to DATA_DIR.
            reader = self._published_reader(folder, cache, reading)
        inputs = {"files": stamps(reader.paths), "reading": reading}
        collection, facts = cache.entry(
            cut.owner, inputs, functools.partial(_write_collection, reader)
        )
        sizes = cut.sizes(facts["documents"])
        inputs = {
            "collection": collection.name,
            "sizes": sizes,
            "cut_for": self.cut_for,
            "seed": self.seed,
            "keep_tested": self.keep_tested,
            "prefer_judged": cut.prefer_judged,
        }
        write = functools.partial(_write_split, collection, cut, sizes)
        split, digests = cache.entry(f"{cut.owner}-split", inputs, write)
        corpora = _open_corpora(collection, split, sizes)
        return Prepared(
            [dataclasses.replace(each, digests=digests[each.name]) for each in corpora],
            facts["skipped"],
            facts["documents"] + facts["skipped"].get("empty documents", 0),
        )

    def _requested_corpora(self, loaded: Corpora) -> Corpora:
        """Keeps D0 and the first `updates` updates, of all those that the cut was made for."""
        return Corpora(loaded.corpora[: self.updates + 1], loaded.skipped)

    def _cache(self, shared: epath.Path | None = None) -> Cache:
        run = str(self.beside)
        if not shared and not buckets.is_local(run):
            # A run at the top of a bucket has no parent, so the bucket itself is used.
            parent = re.sub(r"(://.+)/[^/]+$", r"\1", run.rstrip("/"))
            shared = buckets.path(parent) / _BESIDE_THE_RUN
        return Cache(self.cache_dir, f"{type(self).__name__}.cache_dir", shared)

    @property
    def _folder(self) -> epath.Path:
        require(
            isinstance(self.data_dir, str | os.PathLike | None),
            f"DATA_DIR is {self.data_dir!r}. Set it to a folder, in quotation marks.",
        )
        return buckets.path(self.data_dir or tfds_copy.default_folder())

    def _local_reader(self, folder: epath.Path) -> Reader | None:
        """Returns a reader of the user's own files or TFDS copy, or None if there is neither."""
        if self.data_dir and (files := self._find_files(folder)):
            return files
        if copy := self._TFDS.find(folder):
            return Reader([copy.info_file], functools.partial(self._read_tfds, copy))
        return None

    def _published_reader(self, folder: epath.Path, cache: Cache, reading: Any) -> Reader:
        """Returns a reader of the publisher's copy, if it is cached or may be downloaded."""
        kind = type(self).__name__
        release = self._RELEASE

        def read(into: Collector) -> None:
            logger.info("Downloading %s: %s.", kind, release.description)
            self._read_release(cache, into)

        def is_cached(files: Sequence[Any], only_shared: bool) -> bool:
            return cache.has(kind, {"files": stamps(files), "reading": reading}, only_shared)

        may_download = not self.data_dir if self.download is None else self.download
        only_shared = bool(self.data_dir) and not may_download
        # The earlier files come first, since a run that began with them can resume on no others.
        for files in (release.earlier_files, release.files):
            if files and is_cached(files, only_shared):
                return Reader(files, read)
        if not may_download:
            raise self._missing_data_error(folder)
        return Reader(release.files, read)

    def _missing_data_error(self, folder: epath.Path) -> UserError:
        if not self.data_dir:
            problem = f"There is no prepared TFDS copy of {self._TFDS.name} in {folder}."
        elif folder.is_dir():
            problem = f"{folder} lacks this data set."
        else:
            problem = f"{folder} is not a folder."
        return UserError(
            f"{problem}\n"
            f"To download it ({self._RELEASE.description}), add --gin.DOWNLOAD=True.\n"
            f"If you have it, pass --gin.DATA_DIR=FOLDER, a TFDS data folder or one with\n"
            f"{self._LAYOUTS}\n"
            "To try lljax without it:\n"
            "  python -m lljax.train --gin_file=dsi_pp_demo.gin\n"
            f"  python -m lljax.train --gin_file={self._RELEASE.config} --gin_file=smoke.gin"
        )


@contextlib.contextmanager
def progress(description: str, unit: str) -> Iterator[Callable[[], object]]:
    """Yields a function that advances a progress bar by one. A log file gets fewer updates."""
    interval = 0.2 if sys.stderr.isatty() else 30
    with tqdm(desc=description, unit=f" {unit}", mininterval=interval, delay=5) as bar:
        yield bar.update


def _write_collection(reader: Reader, folder: Path) -> dict[str, Any]:
    """Reads a whole data set into `folder`. Returns the counts of kept and skipped input."""
    logger.info("Reading %s into %s, once.", os.path.dirname(str(reader.paths[0])), folder.parent)
    with writing_rows(folder / "documents") as write, progress("reading", "documents") as count:

        def keep(document: Document) -> None:
            write([document.id, document.title, document.text])
            count()

        collector = Collector(keep)
        reader.read(collector)
    queries = collector.finish()
    with (folder / "queries.json").open("w") as file:
        json.dump(vars(queries), file, default=sorted)
    return {"documents": len(Rows(folder / "documents")), "skipped": collector.skipped}


def _write_split(collection: Path, cut: Cut, sizes: Sequence[int], folder: Path) -> dict[str, Any]:
    """Writes the documents' order and each corpus's queries, and returns their digests."""
    logger.info("Cutting the corpora for seed %s, once.", cut.seed)
    stored = json.loads((collection / "queries.json").read_text())
    queries = JudgedQueries(**stored).with_dev(cut.seed)
    ids = list(Rows(collection / "documents").view(lambda row: row[0]))
    order, corpus_queries = cut.apply(ids, queries, sizes)
    np.save(folder / "order.npy", order)
    for n, by_split in enumerate(corpus_queries):
        for split in SPLITS:
            with writing_rows(folder / f"D{n}-{split}") as write:
                for query in by_split[split]:
                    write([query.text, query.relevant])
    return {
        corpus.name: {"documents": corpus.documents_digest}
        | {split: corpus.queries_digest(split) for split in SPLITS}
        for corpus in _open_corpora(collection, folder, sizes)
    }


def _open_corpora(collection: Path, split: Path, sizes: Sequence[int]) -> list[Corpus]:
    """Opens the prepared corpora, whose documents and queries are read as they are used."""
    order = mapped_array(split / "order.npy")
    documents = Rows(collection / "documents").view(lambda row: Document(*row), order)
    queries = [
        {name: Rows(split / f"D{n}-{name}").view(_query) for name in SPLITS}
        for n in range(len(sizes))
    ]
    return corpora_of(sizes, documents, queries)


def _query(row: Any) -> Query:
    return Query(row[0], tuple(row[1]))
