"""MS MARCO's passages as a benchmark of DSI++."""

import functools
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from etils import epath

from lljax.data import formats
from lljax.data.corpora.beir_files import BeirFiles
from lljax.data.corpora.collection import Collector
from lljax.data.corpora.predicted_queries import PredictedQueries
from lljax.data.corpora.prepared import PreparedBenchmark, Reader, Release, progress
from lljax.data.corpus import Corpora, Document
from lljax.data.downloads import tfds_copy
from lljax.data.downloads.cache import Cache
from lljax.data.downloads.web import Url
from lljax.data.sampling import check_size
from lljax.errors import UserError, require

# For each split, the files of judgements that it may have, each with its possible files of queries.
_FILES = {
    "train": {"qrels.train.tsv": ["queries.train.tsv"]},
    "test": {
        "qrels.dev.small.tsv": ["queries.dev.small.tsv", "queries.dev.tsv"],
        "qrels.tsv": ["queries.tsv"],
    },
}
_TFDS_BATCH = 4096
_BEIR = "https://public.ukp.informatik.tu-darmstadt.de/thakur/BEIR/datasets/msmarco.zip"
# The archive's own test split is TREC's 43 queries, which the thesis does not use.
_IN_ZIP = ("corpus.jsonl", "queries.jsonl", "qrels/train.tsv", "qrels/dev.tsv")


@dataclass(frozen=True)
class MsMarco(PreparedBenchmark):
    """The MS MARCO passage benchmark, from its TSV files, from TFDS, or from BEIR's archive.

    The data set's train split gives the train and dev queries, and its small dev split gives the
    test queries. The other attributes are those of `PreparedBenchmark`.

    Attributes:
        prefer_judged: Whether the places that `keep_tested` leaves go first to passages that have a
            query. Only one passage in seventeen has one.
        predicted_queries: The path of a file of docTTTTTquery's predicted queries, which replace
            the real train queries.
        queries_per_passage: The number of predicted queries to use for each passage.

    Example:
        >>> from lljax.data import MsMarco
        >>> MsMarco("msmarco", updates=2).planned_sizes()
        [50000, 10000, 10000]
    """

    prefer_judged: bool = True
    predicted_queries: str | None = None
    queries_per_passage: int = 40

    _TFDS = tfds_copy.Dataset("beir/msmarco", ["beir/msmarco/1.0.0"])
    _RELEASE = Release(
        [Url(_BEIR)], "1.0 GiB, BEIR's archive at TU Darmstadt", "dsi_pp_msmarco.gin"
    )
    _LAYOUTS = (
        "  collection.tsv,\n"
        "  queries.dev.small.tsv and qrels.dev.small.tsv (or queries.tsv and qrels.tsv),\n"
        "  and, to train on, queries.train.tsv and qrels.train.tsv."
    )

    def load(self) -> Corpora:
        check_size("MsMarco.queries_per_passage", self.queries_per_passage)
        if not self.predicted_queries:
            return self._requested_corpora(self._load())
        predicted = PredictedQueries.at(self.predicted_queries, self.queries_per_passage)
        return self._requested_corpora(predicted.as_train_queries(self._load(), self._cache()))

    def _find_files(self, folder: epath.Path) -> Reader | None:
        if not (collection := formats.find_file(folder / "collection.tsv")):
            return None
        splits = {split: pair for split in _FILES if (pair := _find_split(folder, split))}
        require("test" in splits, f"{folder} has no test judgements. It needs\n{self._LAYOUTS}")
        paths = [collection, *(path for pair in splits.values() for path in pair)]
        return Reader(paths, functools.partial(_read_files, collection, splits))

    def _read_release(self, cache: Cache, into: Collector) -> None:
        (url,) = self._RELEASE.files
        with cache.scratch() as folder:
            with (
                url.open() as source,
                (folder / url.name).open("wb") as file,
                progress("downloading", "MiB") as count,
            ):
                while chunk := source.read(1 << 20):
                    file.write(chunk)
                    count()
            try:
                with zipfile.ZipFile(folder / url.name) as archive:
                    files = [archive.extract(f"msmarco/{name}", folder) for name in _IN_ZIP]
            except (zipfile.BadZipFile, zlib.error, KeyError) as error:
                raise UserError(
                    f"{url} is not BEIR's archive of MS MARCO ({error}). Run again, or set "
                    "DATA_DIR to a copy that you have."
                ) from None
            (folder / url.name).unlink()
            corpus, queries, train, test = map(epath.Path, files)
            BeirFiles(corpus, queries, {"train": train, "test": test}).read(into)

    def _read_tfds(self, copy: tfds_copy.Copy, into: Collector) -> None:
        def records(split: str, *features: str) -> Iterator[formats.Record]:
            return copy.records(split, dict.fromkeys(features, True), _TFDS_BATCH)

        for row in records("passage", "passage_id", "passage"):
            into.add_document(row, Document(row.id("passage_id"), "", row.text("passage")))
        into.require_documents(copy.folder)
        for row in records("query", "query_id", "query"):
            into.add_query(row, row.id("query_id"), row.text("query"))
        # TFDS's own test split is TREC's 43 queries, which the thesis does not use.
        for split, name in (("train", "train"), ("test", "validation")):
            for row in records(name, "query_id", "passage_id", "score"):
                ids = row.id("query_id"), row.id("passage_id")
                into.add_judgement(split, *ids, row.number("score"))


def _find_split(folder: epath.Path, split: str) -> tuple[epath.Path, epath.Path] | None:
    """Finds a split's files of queries and of judgements, and refuses one without the other."""
    problem = None
    for qrels_name, names in _FILES[split].items():
        qrels = formats.find_file(folder / qrels_name)
        queries = next(filter(None, (formats.find_file(folder / name) for name in names)), None)
        if qrels and queries:
            return queries, qrels
        if present := qrels or queries:
            problem = f"{present} is there, but {names[0] if qrels else qrels_name} is missing."
    if problem:
        raise UserError(f"{problem} Put it in the same folder.")
    return None


def _read_files(
    collection: epath.Path, splits: Mapping[str, tuple[epath.Path, epath.Path]], into: Collector
) -> None:
    for record, id_, text in _read_texts(collection):
        into.add_document(record, Document(id_, "", text))
    into.require_documents(collection)
    for split, (queries, qrels) in splits.items():
        for record, id_, text in _read_texts(queries):
            into.add_query(record, id_, text)
        into.add_qrels(split, qrels)


def _read_texts(path: epath.Path) -> Iterator[tuple[formats.Record, str, str]]:
    """Yields the place, the id and the text of each line of a file of passages or queries."""
    for number, cells in formats.read_tab_separated(path):
        record = formats.Record(path, number, {})
        id_ = cells[0].strip()
        if id_.isascii() and id_.isdecimal() and len(cells) > 1 and not "".join(cells[2:]).strip():
            yield record, id_, cells[1].strip()
        elif "".join(cells).strip():
            found = formats.excerpt("\t".join(cells))
            raise record.error(
                f"expected a whole number, a tab and a text, but found {found}. "
                "Write each line that way, with no header."
            )
