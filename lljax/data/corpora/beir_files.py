"""Reads and checks the documents, queries and judgements of one folder in BEIR's layout."""

import re
from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass

from etils import epath

from lljax.data import formats
from lljax.data.corpora.collection import Collector, JudgedQueries
from lljax.data.corpus import SPLITS, Document
from lljax.errors import UserError
from lljax.store import buckets

LAYOUT = """A BEIR folder holds these files, any of which may be gzipped:
  corpus.jsonl                {"_id": ..., "title": ..., "text": ...} on each line
  queries.jsonl               {"_id": ..., "text": ...} on each line
  qrels/{train,dev,test}.tsv  query-id, corpus-id, score (one split is enough)"""
_SPLIT_NAMES = {"train": "train(ing)?", "dev": "dev|val(id(ation)?)?", "test": "test(ing)?"}
_ENDING = r"(\.(tsv|csv|txt|qrels|xlsx))?(\.gz)?"


@dataclass(frozen=True)
class BeirFiles:
    """The paths of a BEIR folder's corpus, queries and judgements (qrels)."""

    corpus: epath.Path
    queries: epath.Path | None
    qrels: Mapping[str, epath.Path]

    @property
    def paths(self) -> list[epath.Path]:
        return [path for path in (self.corpus, self.queries, *self.qrels.values()) if path]

    def read(self, into: Collector, with_metadata: bool = False) -> None:
        """Adds the documents, queries and judgements to the collector `into`."""
        for record in formats.read_json_lines(self.corpus):
            id_, text = id_and_text(record)
            title = record.text(record.named("title"), required=False)
            metadata = record.others("_id", "title", "text") if with_metadata else {}
            into.add_document(record, Document(id_, title, text, metadata))
        into.require_documents(self.corpus)
        if self.queries:
            for record in formats.read_json_lines(self.queries):
                into.add_query(record, *id_and_text(record))
        for split, path in self.qrels.items():
            into.add_qrels(split, path)


@dataclass(frozen=True)
class BeirFolder:
    """The usable contents of a BEIR folder, held in memory by id."""

    path: epath.Path
    documents: Mapping[str, Document]
    queries: JudgedQueries
    skipped: Counter[str]


def id_and_text(record: formats.Record) -> tuple[str, str]:
    return record.id(record.named("_id")), record.text(record.named("text"))


def find_files(path: epath.Path, *, needs_queries: bool) -> BeirFiles:
    """Finds the files of a BEIR folder, and raises a `UserError` if one is missing."""
    if not path.is_dir():
        raise UserError(f"{path} is not a folder. Check the path. {LAYOUT}")
    corpus = require_file(path / "corpus.jsonl")
    qrels = find_qrels(path)
    find_queries = require_file if needs_queries or qrels else formats.find_file
    queries = find_queries(path / "queries.jsonl")
    if queries and not qrels:
        raise UserError(f"{path / 'qrels'} has no train.tsv, dev.tsv or test.tsv. {LAYOUT}")
    return BeirFiles(corpus, queries, qrels)


def find_qrels(folder: epath.Path) -> dict[str, epath.Path]:
    """Finds each split's judgements, in SPLIT.tsv or in the one table named after the split."""
    qrels_folder = formats.find_file(folder / "qrels")
    if not (qrels_folder and qrels_folder.is_dir()):
        return {}
    found = {}
    for split in SPLITS:
        if file := formats.find_file(qrels_folder / f"{split}.tsv"):
            found[split] = file
            continue
        word = _SPLIT_NAMES[split]
        mention = re.compile(f"(?![.~]).*(?<![a-z])({word})(?![a-z])")
        candidates = sorted(
            file for file in qrels_folder.iterdir() if mention.match(file.name.lower())
        )
        if not candidates:
            continue
        if len(candidates) > 1 or not re.fullmatch(
            f"({word}){_ENDING}", candidates[0].name.lower()
        ):
            raise UserError(
                f"{' or '.join(map(str, candidates))} may be the {split} judgements. "
                f"Save them as {qrels_folder / split}.tsv, or move them out of that folder."
            )
        found[split] = candidates[0]
    return found


def read_folder(
    folder: epath.PathLike,
    seed: int,
    *,
    needs_queries: bool,
    earlier_documents: Container[str] = (),
) -> BeirFolder:
    """Reads a folder, whose judgements may also name the ids in `earlier_documents`."""
    path = buckets.path(folder)
    documents: dict[str, Document] = {}
    collector = Collector(lambda each: documents.setdefault(each.id, each), earlier_documents)
    find_files(path, needs_queries=needs_queries).read(collector)
    return BeirFolder(path, documents, collector.finish().with_dev(seed), collector.skipped)


def require_file(path: epath.Path) -> epath.Path:
    """Returns `path` or its gzipped form, and raises a `UserError` if neither exists."""
    if not (file := formats.find_file(path)):
        raise UserError(f"{path} is missing. {LAYOUT}")
    return file
