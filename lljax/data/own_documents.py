"""A user's own documents: a BEIR folder, JSON Lines, a table, or a folder of text files."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from etils import epath

from lljax.data import formats
from lljax.data.beir_files import BeirFiles, find_files, find_qrels
from lljax.data.collection import Collector
from lljax.data.corpus import Document
from lljax.errors import UserError, require

MAX_CHARACTERS = 1_000_000  # In one document.

_TEXTS = (".txt", ".text", ".md", ".markdown")
_FRONT_MATTER = re.compile(r"(---|\+\+\+)\n((?:.*\n)*?)\1(\n|$)")
_TITLE = re.compile(r"^title *[:=] *([\"']?)(\w.*?)\1 *$", re.IGNORECASE | re.MULTILINE)
_HEADING = re.compile(r"#+[ \t]+(.+)|(.+)\n===+ *(\n|$)")


@dataclass(frozen=True)
class OwnDocuments:
    """Documents, the training queries of each by its id, and counts of what was left out.

    Of a folder of text files, `prefix` is what all its ids open with.
    """

    documents: list[Document]
    queries: dict[str, list[str]] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    prefix: str | None = None

    def lacking(self, ids: Iterable[str]) -> set[str]:
        """Those that name a text file of this folder which is not there, or is empty."""
        if self.prefix is None:
            return set()
        files = {
            id_ for id_ in ids if id_.startswith(self.prefix) and formats.suffix(id_) in _TEXTS
        }
        return files - {document.id for document in self.documents}


def file_id(path: str) -> str:
    """File systems differ in whether they keep a letter and its accent apart."""
    return unicodedata.normalize("NFC", path)


def read_documents(
    source: epath.PathLike,
    id_column: str = "id",
    title_column: str | None = None,
    text_column: str = "text",
    root: epath.PathLike | None = None,
) -> OwnDocuments:
    """Reads a file or a folder. Only a BEIR folder has queries: those of its train split.

    Column names match in any letter case and punctuation, so "id" finds `_id`. With no
    `title_column`, "title" is read where there is one. A text file's id is its path within `root`,
    which by default is the folder given, or a single file's own.
    """
    path = epath.Path(source).expanduser()
    require(os.fspath(source) and path.exists(), f"{source} does not exist. Check the path.")
    columns = id_column, title_column, text_column
    corpus = formats.find_file(path / "corpus.jsonl") if path.is_dir() else None
    is_texts = not corpus and (path.is_dir() or formats.suffix(path) in _TEXTS)
    require(is_texts or not root, f"A root is for text files, and {source} brings its own ids.")
    require(
        not (corpus or is_texts) or columns == ("id", None, "text"),
        f"{source} has no columns to choose. To name some, give a JSON Lines file or a table.",
    )
    if corpus:
        return _read_beir(path, corpus)
    if is_texts:
        return _read_texts(Path(path), root)
    try:
        return _read_columns(path, *columns)
    except formats.MissingColumnError as error:
        raise UserError(
            f"{error} Or name yours with --id-column, --title-column and --text-column."
        ) from None


def read_training_queries(source: epath.PathLike) -> dict[str, list[str]]:
    """The queries of each document, from rows with a `query` and the `id` that answers it."""
    queries: dict[str, list[str]] = {}
    for row in formats.read_rows(epath.Path(source).expanduser(), ["query", "id"]):
        if not (text := row.text(row.named("query"))):
            raise row.error('"query" is empty. Write one, or remove the line.')
        queries.setdefault(row.id(row.named("id")), []).append(text)
    require(queries, f"{source} has no queries.")
    return queries


def read_queries(source: epath.PathLike) -> dict[str, str]:
    """Queries by id: rows with an `id` and a `text` or `query`, or lines, numbered from 1."""
    path = epath.Path(source).expanduser()
    if formats.suffix(path) in formats.JSON_LINES + formats.TABLES:
        queries = _read_query_rows(path)
    else:
        queries = {str(number): line for number, line in formats.filled_lines(path)}
    require(queries, f"{source} has no queries.")
    return queries


def _read_query_rows(path: epath.Path) -> dict[str, str]:
    queries: dict[str, str] = {}
    for row in formats.read_rows(path, ["id", "text"], {"query": "text"}):
        if (id_ := row.id(row.named("id"))) in queries:
            raise row.error(f"duplicate query id {id_!r}. Give it another id.")
        columns = [name for name in map(row.named, ("text", "query")) if name in row.fields]
        queries[id_] = row.text(columns[0] if columns else "text")
        if not queries[id_]:
            raise row.error("the query is empty. Write one, or remove the line.")
    return queries


def _read_beir(folder: epath.Path, corpus: epath.Path) -> OwnDocuments:
    documents: list[Document] = []
    collector, trains = Collector(documents.append), "train" in find_qrels(folder)
    files = find_files(folder, needs_queries=True) if trains else BeirFiles(corpus, None, {})
    files.read(collector)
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
        collector.add_document(row, Document(id_, "" if title == text else title, text))
    collector.require_documents(path)
    return OwnDocuments(documents, skipped=collector.skipped)


def _files_in(folder: Path, skipped: Counter[str]) -> Iterator[Path]:
    """All but hidden ones, and those of an index that is kept among its documents."""

    def unreadable(_: OSError) -> None:
        skipped["folders that cannot be read"] += 1

    for here, folders, names in os.walk(folder, onerror=unreadable):
        if "index.lock" in names:
            folders.clear()
            continue
        folders[:] = [name for name in folders if name[0] != "."]
        skipped.update("links to folders" for name in folders if Path(here, name).is_symlink())
        yield from (Path(here, name) for name in names if name[0] != ".")


def _read_texts(source: Path, root: epath.PathLike | None) -> OwnDocuments:
    """A document for each file. Its id is its path within `root`."""
    source = Path(os.path.abspath(source))
    folder = source if source.is_dir() else source.parent
    folder = Path(os.path.abspath(os.path.expanduser(root or folder)))
    require(source.is_relative_to(folder), f"{source} is not within the root, {folder}.")
    prefix = file_id("".join(f"{part}/" for part in source.relative_to(folder).parts))
    found = OwnDocuments([], prefix=prefix if source.is_dir() else None)
    for file in sorted(_files_in(source, found.skipped)) if source.is_dir() else [source]:
        id_ = file_id(file.relative_to(folder).as_posix())
        if formats.suffix(file) not in _TEXTS:
            found.skipped["files that are neither text nor Markdown"] += 1
            continue
        lines, length = [], 0
        for line in formats.read_lines(epath.Path(file)):
            lines.append(line.rstrip("\r\n"))
            check_length(id_, length := length + len(line))
        if text := "\n".join(lines).strip():
            title = _title(text) or Path(id_.removesuffix(".gz")).stem
            found.documents.append(Document(id_, title, text))
        else:
            found.skipped["empty documents"] += 1
    require(
        found.documents,
        f"{source} has no documents: no corpus.jsonl, and no text in {', '.join(_TEXTS)} files. "
        "For JSON Lines or a table, name the file itself.",
    )
    return found


def _title(text: str) -> str:
    """That of the front matter, or else the opening heading."""
    if front := _FRONT_MATTER.match(text):
        if given := _TITLE.search(front[2]):
            return given[2]
        text = text[front.end() :].lstrip()
    heading = _HEADING.match(text)
    return re.sub(r" #+$", "", (heading[1] or heading[2]).strip()).strip() if heading else ""


def check_length(id_: str, characters: int) -> None:
    require(
        characters <= MAX_CHARACTERS,
        f"The document {id_!r} has more than {MAX_CHARACTERS:,} characters. Split it into parts.",
    )
