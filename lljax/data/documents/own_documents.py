"""A user's own documents: a BEIR folder, JSON, a table, or a folder of files."""

import contextlib
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from etils import epath

from lljax.data import formats
from lljax.data.corpora.beir_files import BeirFiles, find_files, find_qrels
from lljax.data.corpora.collection import Collector
from lljax.data.corpus import Document
from lljax.data.documents.gitignore import is_ignored
from lljax.data.documents.notes import NoteFiles, read_notes
from lljax.data.documents.readers import KINDS
from lljax.errors import UserError, require
from lljax.store import buckets


@dataclass(frozen=True)
class OwnDocuments:
    """Documents, the training queries of each by its id, and counts of what was left out.

    Of documents that are files, `files` says where they were read, and `unreadable` has a message
    under the id of each file or folder that could not be.
    """

    documents: list[Document]
    queries: dict[str, list[str]] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    files: NoteFiles | None = None
    unreadable: dict[str, str] = field(default_factory=dict)


def read_documents(
    source: epath.PathLike,
    id_column: str = "id",
    title_column: str | None = None,
    text_column: str = "text",
    root: epath.PathLike | None = None,
    *,
    include_ignored: bool = False,
) -> OwnDocuments:
    r"""Reads a file or a folder. Only a BEIR folder has queries: those of its train split.

    Args:
        source: A BEIR folder, JSON, a table, or files: text, Markdown, reStructuredText, HTML,
            PDF or Word.
        id_column, text_column: They match in any letter case and punctuation: "id" finds `_id`.
        title_column: With None, "title" is read where there is one.
        root: A file's id is its path within this. None is the folder given, or a file's own.
        include_ignored: Whether to read the files in a folder that git ignores. Links in a folder
            are always left out. The result's `skipped` counts both.

    Example:
        >>> from pathlib import Path
        >>> from lljax.index import read_documents
        >>> _ = Path("notes.csv").write_text("id,text\n007,Green tea\n")
        >>> read_documents("notes.csv").documents
        [Document(id='007', title='', text='Green tea')]
    """
    path = buckets.path(source)
    require(os.fspath(source) and path.exists(), f"{source} does not exist. Check the path.")
    columns = id_column, title_column, text_column
    corpus = formats.find_file(path / "corpus.jsonl") if path.is_dir() else None
    names = [id_column, title_column or "title", text_column]
    is_texts = not corpus and (
        path.is_dir() or (formats.suffix(path) in KINDS and not formats.holds_table(path, names, 2))
    )
    require(is_texts or not root, f"A root is for text files, and {source} brings its own ids.")
    require(
        not (corpus or is_texts) or columns == ("id", None, "text"),
        f"{source} has no columns to choose. To name some, give a JSON Lines file or a table.",
    )
    if corpus:
        return _read_beir(path, corpus)
    if is_texts:
        if path.is_dir():
            _refuse_records(Path(path), names, include_ignored)
        skipped, unreadable = Counter[str](), dict[str, str]()
        documents, notes = read_notes(Path(path), root, skipped, unreadable, include_ignored)
        return OwnDocuments(documents, {}, skipped, notes, unreadable)
    try:
        return _read_columns(path, *columns)
    except formats.MissingColumnError as error:
        raise UserError(
            f"{error} Or name yours with --id-column, --title-column and --text-column."
        ) from None


def read_query_pairs(source: epath.PathLike) -> list[tuple[str, str]]:
    """Rows with a `query` and the `id` of a document that answers it."""
    pairs = []
    for row in formats.read_rows(buckets.path(source), ["query", "id"]):
        if not (text := row.text(row.named("query"))):
            raise row.error('"query" is empty. Write one, or remove the line.')
        pairs.append((text, row.id(row.named("id"))))
    require(pairs, f"{source} has no queries.")
    return pairs


def read_training_queries(source: epath.PathLike) -> dict[str, list[str]]:
    """The same, as the queries of each document."""
    queries: dict[str, list[str]] = {}
    for text, id_ in read_query_pairs(source):
        queries.setdefault(id_, []).append(text)
    return queries


def read_queries(source: epath.PathLike) -> dict[str, str]:
    """Queries by id: rows with a `query` or else a `text`, or lines. With no `id`, by number."""
    path = buckets.path(source)
    is_rows = formats.suffix(path) in formats.JSON_LINES + formats.TABLES
    if is_rows or formats.holds_table(path, ["id", "query", "text"]):
        queries = _read_query_rows(path)
    else:
        queries = {str(number): line for number, line in formats.unfenced_lines(path)}
    require(queries, f"{source} has no queries.")
    return queries


def _read_query_rows(path: epath.Path) -> dict[str, str]:
    queries: dict[str, str] = {}
    for number, row in enumerate(formats.read_rows(path, ["query"], {"text": "query"}), 1):
        key = _first_field(row, "id", "query-id", "qid")
        if (id_ := row.id(key) if key else str(number)) in queries:
            raise row.error(f"duplicate query id {id_!r}. Give it another id.")
        queries[id_] = row.text(_first_field(row, "query", "text") or "query")
        if not queries[id_]:
            raise row.error("the query is empty. Write one, or remove the line.")
    return queries


def _first_field(row: formats.Record, *names: str) -> str | None:
    return next((name for name in map(row.named, names) if name in row.fields), None)


def _refuse_records(folder: Path, names: Sequence[str], include_ignored: bool) -> None:
    """A folder is not read as notes if its documents are plainly the rows of one of its files."""
    for file in map(epath.Path, sorted(folder.glob("*"))):
        if file.name.startswith(".") or os.path.islink(file) or not os.path.isfile(file):
            continue
        kind = formats.suffix(file)
        is_corpus = file.name.lower().removesuffix(".gz") == f"corpus{kind}"
        has_rows = is_corpus and kind in formats.JSON_LINES + formats.TABLES
        with contextlib.suppress(UserError):  # It is named when it is read.
            has_rows = has_rows or formats.holds_table(file, names, 2)
        require(
            not has_rows or (not include_ignored and is_ignored(Path(file))),
            f"{file} has a document in each row, but the folder would be read as a document in "
            "each text file. Name the file itself, or move it out of the folder.",
        )


def _read_beir(folder: epath.Path, corpus: epath.Path) -> OwnDocuments:
    documents: list[Document] = []
    collector, trains = Collector(documents.append), "train" in find_qrels(folder)
    files = find_files(folder, needs_queries=True) if trains else BeirFiles(corpus, None, {})
    files.read(collector, with_metadata=True)
    judged, queries = collector.finish(), dict[str, list[str]]()
    for query_id, relevant in judged.judgements["train"].items():
        for document_id in relevant:
            queries.setdefault(document_id, []).append(judged.texts[query_id])
    return OwnDocuments(documents, queries, collector.skipped)


def _read_columns(
    path: epath.Path, id_column: str, title_column: str | None, text_column: str
) -> OwnDocuments:
    documents: list[Document] = []
    collector = Collector(documents.append)
    for row in formats.read_rows(path, [id_column, text_column, *filter(None, [title_column])]):
        id_, text = row.id(row.named(id_column)), row.text(row.named(text_column))
        title = row.text(row.named(title_column or "title"), required=bool(title_column))
        metadata = row.others(id_column, title_column or "title", text_column)
        collector.add_document(row, Document(id_, "" if title == text else title, text, metadata))
    collector.require_documents(path)
    return OwnDocuments(documents, skipped=collector.skipped)
