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
    """The result of `read_documents`.

    Attributes:
        documents: The documents that were read.
        queries: The training queries of each document, by the document's id.
        skipped: Counts of the input that was left out.
        files: Where the documents were read, if each came from a file of its own.
        unreadable: An error message for each file or folder that could not be read, by its id.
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
    r"""Reads documents from a file or a folder.

    The names of columns match in any letter case and punctuation, so "id" also finds `_id`.

    Args:
        source: The path of a BEIR folder, a JSON file or a table, or of a file or folder of text,
            Markdown, reStructuredText, HTML, PDF or Word.
        id_column: The column that holds each document's id.
        title_column: The column that holds each document's title. With None, a column named "title"
            is read if there is one.
        text_column: The column that holds each document's text.
        root: The folder that the ids of files are relative to. None means the folder `source`, or
            the folder that holds the file `source`.
        include_ignored: Whether to read the files in a folder that git ignores. Links in a folder
            are always left out. The result's `skipped` counts both.

    Returns:
        An object with the `documents`, their training `queries` by id, and the counts of what was
        `skipped`. Only a BEIR folder has queries, which are those of its train split.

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
    # Notes are files that are each one document, as opposed to a file with a document per row.
    if path.is_dir():
        is_notes = not corpus
    else:
        is_notes = formats.suffix(path) in KINDS and not formats.holds_table(path, names, least=2)
    require(is_notes or not root, f"A root is for text files, and {source} brings its own ids.")
    require(
        not (corpus or is_notes) or columns == ("id", None, "text"),
        f"{source} has no columns to choose. To name some, give a JSON Lines file or a table.",
    )
    if corpus:
        return _read_beir(path, corpus)
    if is_notes:
        if path.is_dir():
            _refuse_folder_with_table(Path(path), names, include_ignored)
        skipped = Counter[str]()
        unreadable: dict[str, str] = {}
        documents, notes = read_notes(Path(path), root, skipped, unreadable, include_ignored)
        return OwnDocuments(documents, {}, skipped, notes, unreadable)
    try:
        return _read_columns(path, *columns)
    except formats.MissingColumnError as error:
        raise UserError(
            f"{error} Or name yours with --id-column, --title-column and --text-column."
        ) from None


def read_query_pairs(source: epath.PathLike) -> list[tuple[str, str]]:
    """Reads rows of a `query` and the `id` of a document that answers it, as pairs."""
    pairs = []
    for row in formats.read_rows(buckets.path(source), ["query", "id"]):
        if not (text := row.text(row.named("query"))):
            raise row.error('"query" is empty. Write one, or remove the line.')
        pairs.append((text, row.id(row.named("id"))))
    require(pairs, f"{source} has no queries.")
    return pairs


def read_training_queries(source: epath.PathLike) -> dict[str, list[str]]:
    """Reads what `read_query_pairs` does, and groups the queries by their document's id."""
    queries: dict[str, list[str]] = {}
    for text, id_ in read_query_pairs(source):
        queries.setdefault(id_, []).append(text)
    return queries


def read_queries(source: epath.PathLike) -> dict[str, str]:
    """Reads queries by id, from rows with a `query` or a `text`, or from plain lines.

    Where the file gives no `id`, the number of the row or line is used.
    """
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
        id_ = row.id(key) if key else str(number)
        if id_ in queries:
            raise row.error(f"duplicate query id {id_!r}. Give it another id.")
        queries[id_] = row.text(_first_field(row, "query", "text") or "query")
        if not queries[id_]:
            raise row.error("the query is empty. Write one, or remove the line.")
    return queries


def _first_field(row: formats.Record, *names: str) -> str | None:
    return next((name for name in map(row.named, names) if name in row.fields), None)


def _refuse_folder_with_table(folder: Path, names: Sequence[str], include_ignored: bool) -> None:
    """Refuses to read a folder as notes if one of its files has a document in each row."""
    for file in map(epath.Path, sorted(folder.glob("*"))):
        if file.name.startswith(".") or os.path.islink(file) or not os.path.isfile(file):
            continue
        kind = formats.suffix(file)
        is_corpus = file.name.lower().removesuffix(".gz") == f"corpus{kind}"
        has_rows = is_corpus and kind in formats.JSON_LINES + formats.TABLES
        with contextlib.suppress(UserError):  # The error is reported when the file is read.
            has_rows = has_rows or formats.holds_table(file, names, least=2)
        require(
            not has_rows or (not include_ignored and is_ignored(Path(file))),
            f"{file} has a document in each row, but the folder would be read as a document in "
            "each text file. Name the file itself, or move it out of the folder.",
        )


def _read_beir(folder: epath.Path, corpus: epath.Path) -> OwnDocuments:
    documents: list[Document] = []
    collector = Collector(documents.append)
    if "train" in find_qrels(folder):
        files = find_files(folder, needs_queries=True)
    else:
        files = BeirFiles(corpus, None, {})
    files.read(collector, with_metadata=True)
    judged = collector.finish()
    queries: dict[str, list[str]] = {}
    for query_id, relevant in judged.judgements["train"].items():
        for document_id in relevant:
            queries.setdefault(document_id, []).append(judged.texts[query_id])
    return OwnDocuments(documents, queries, collector.skipped)


def _read_columns(
    path: epath.Path, id_column: str, title_column: str | None, text_column: str
) -> OwnDocuments:
    documents: list[Document] = []
    collector = Collector(documents.append)
    columns = [id_column, text_column]
    if title_column:
        columns.append(title_column)
    for row in formats.read_rows(path, columns):
        id_ = row.id(row.named(id_column))
        text = row.text(row.named(text_column))
        title = row.text(row.named(title_column or "title"), required=bool(title_column))
        metadata = row.others(id_column, title_column or "title", text_column)
        collector.add_document(row, Document(id_, "" if title == text else title, text, metadata))
    collector.require_documents(path)
    return OwnDocuments(documents, skipped=collector.skipped)
