"""What the large benchmarks share: their settings, and preparation through the cache.

There are two entries in the cache. The collection is the data set as it was read, which is slow
and serves every seed. The split holds the order of documents, the queries and the digests. Both are
also kept beside a run that is in a bucket, where a new worker finds them.
"""

import abc
import contextlib
import dataclasses
import functools
import itertools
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
    """A data set in one layout. `paths` are the files that change whenever what is read does."""

    paths: Sequence[Any]
    read: Callable[[Collector], None]


class Release(NamedTuple):
    """A data set as it is published.

    Attributes:
        files: Its addresses, by which the cache knows it.
        description: What a download fetches, in words.
        config: The gin file that uses it.
        earlier_files: The addresses by which an earlier release of lljax knew it in the cache.
    """

    files: Sequence[Any]
    description: str
    config: str
    earlier_files: Sequence[str] = ()


@dataclass(frozen=True)
class Prepared(Corpora):
    """Every corpus of the cut, used or not, and how many documents the data set has in all."""

    collection_size: int = 0


@dataclass(frozen=True)
class PreparedBenchmark(abc.ABC):
    """A large data set, cut into D0..Dn as the thesis's section 7.2.2 does.

    Attributes:
        data_dir: A folder of the data set's files, or a TFDS data folder. None is TFDS's own.
        first_size: Documents in D0. None takes all that the updates leave.
        update_size: Documents in each later corpus. None shares out all that D0 leaves.
        updates: How many corpora follow D0. It never changes the earlier ones.
        cut_for: How many updates the cut is made for: the tested documents are spread over D0 and
            that many. Any further update is filled with documents that were left over.
        seed: Decides the order of documents, and which train queries become the dev queries.
        keep_tested: Keep every document that a test query needs, and fill up at random.
        shrink_to_fit: Scale the sizes down if there are too few documents, rather than refuse.
        download: Read the data set from its publisher if it is not there. None does so only
            without a `data_dir`, so that a mistyped folder is an error.
        cache_dir: A local folder for the prepared data. None is $XDG_CACHE_HOME/lljax/data.
        beside: A run's folder. If it is in a bucket, the prepared data is also kept next to it, in
            `prepared_data`, so that no other machine prepares it again.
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
        """The reader of the files in `folder`, if it has any that belong to the data set."""

    @abc.abstractmethod
    def _read_tfds(self, copy: tfds_copy.Copy, into: Collector) -> None: ...

    @abc.abstractmethod
    def _read_release(self, cache: Cache, into: Collector) -> None: ...

    @abc.abstractmethod
    def load(self) -> Corpora: ...

    def planned_sizes(self) -> list[int] | None:
        """The most documents that each corpus has, if the settings alone say."""
        if self.first_size and self.update_size:
            return [self.first_size] + [self.update_size] * self.updates
        return None

    def _load(self, reading: Any = None) -> Prepared:
        """`reading` is JSON data: the settings that the reader's output depends on."""
        folder, cache = self._folder, self._cache()
        cut = Cut.of(self, folder)
        if not (reader := self._own_copy(folder)):
            cache = self._cache(folder if self.data_dir else None)  # A download goes to DATA_DIR.
            reader = self._published(folder, cache, reading)
        inputs = {"files": stamps(reader.paths), "reading": reading}
        collection, facts = cache.entry(cut.owner, inputs, functools.partial(_collect, reader))
        sizes = cut.sizes(facts["documents"])
        inputs = {
            "collection": collection.name,
            "sizes": sizes,
            "cut_for": self.cut_for,
            "seed": self.seed,
            "keep_tested": self.keep_tested,
            "prefer_judged": cut.prefer_judged,
        }
        write = functools.partial(_split, collection, cut, sizes)
        split, digests = cache.entry(f"{cut.owner}-split", inputs, write)
        corpora = _open(collection, split, sizes)
        return Prepared(
            [dataclasses.replace(each, digests=digests[each.name]) for each in corpora],
            facts["skipped"],
            facts["documents"] + facts["skipped"].get("empty documents", 0),
        )

    def _used(self, loaded: Corpora) -> Corpora:
        return Corpora(loaded.corpora[: self.updates + 1], loaded.skipped)

    def _cache(self, shared: epath.Path | None = None) -> Cache:
        if not shared and not buckets.is_local(run := str(self.beside)):
            parent = re.sub(r"(://.+)/[^/]+$", r"\1", run.rstrip("/"))  # A bucket is its own.
            shared = buckets.path(parent) / _BESIDE_THE_RUN
        return Cache(self.cache_dir, f"{type(self).__name__}.cache_dir", shared)

    @property
    def _folder(self) -> epath.Path:
        require(
            isinstance(self.data_dir, str | os.PathLike | None),
            f"DATA_DIR is {self.data_dir!r}. Set it to a folder, in quotation marks.",
        )
        return buckets.path(self.data_dir or tfds_copy.default_folder())

    def _own_copy(self, folder: epath.Path) -> Reader | None:
        if self.data_dir and (files := self._find_files(folder)):
            return files
        if copy := self._TFDS.find(folder):
            return Reader([copy.info_file], functools.partial(self._read_tfds, copy))
        return None

    def _published(self, folder: epath.Path, cache: Cache, reading: Any) -> Reader:
        """The reader of the publisher's copy, if that is in the cache or may be downloaded."""
        kind, release = type(self).__name__, self._RELEASE

        def read(into: Collector) -> None:
            logger.info("Downloading %s: %s.", kind, release.description)
            self._read_release(cache, into)

        def is_kept(files: Sequence[Any], only_shared: bool) -> bool:
            return cache.has(kind, {"files": stamps(files), "reading": reading}, only_shared)

        # The earlier one comes first, since runs that were begun with it resume on no other.
        choices = [files for files in (release.earlier_files, release.files) if files]
        may_download = not self.data_dir if self.download is None else self.download
        only_shared = bool(self.data_dir) and not may_download
        if kept := next((files for files in choices if is_kept(files, only_shared)), None):
            return Reader(kept, read)
        if not may_download:
            raise self._absent(folder)
        return Reader(release.files, read)

    def _absent(self, folder: epath.Path) -> UserError:
        problem = f"There is no prepared TFDS copy of {self._TFDS.name} in {folder}."
        if self.data_dir:
            problem = f"{folder} " + (
                "lacks this data set." if folder.is_dir() else "is not a folder."
            )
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
    """Yields a function that counts one more. In a log file the count is shown now and then."""
    interval = 0.2 if sys.stderr.isatty() else 30
    with tqdm(desc=description, unit=f" {unit}", mininterval=interval, delay=5) as bar:
        yield bar.update


def _collect(reader: Reader, folder: Path) -> dict[str, Any]:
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


def _split(collection: Path, cut: Cut, sizes: Sequence[int], folder: Path) -> dict[str, Any]:
    logger.info("Cutting the corpora for seed %s, once.", cut.seed)
    stored = json.loads((collection / "queries.json").read_text())
    queries = JudgedQueries(**stored).with_dev(cut.seed)
    ids = list(Rows(collection / "documents").view(lambda row: row[0]))
    order, shares = cut.apply(ids, queries, sizes)
    np.save(folder / "order.npy", order)
    for (n, share), split in itertools.product(enumerate(shares), SPLITS):
        with writing_rows(folder / f"D{n}-{split}") as write:
            for query in share[split]:
                write([query.text, query.relevant])
    return {
        corpus.name: {"documents": corpus.documents_digest}
        | {split: corpus.queries_digest(split) for split in SPLITS}
        for corpus in _open(collection, folder, sizes)
    }


def _open(collection: Path, split: Path, sizes: Sequence[int]) -> list[Corpus]:
    order = mapped_array(split / "order.npy")
    documents = Rows(collection / "documents").view(lambda row: Document(*row), order)
    queries = [
        {name: Rows(split / f"D{n}-{name}").view(_query) for name in SPLITS}
        for n in range(len(sizes))
    ]
    return corpora_of(sizes, documents, queries)


def _query(row: Any) -> Query:
    return Query(row[0], tuple(row[1]))
