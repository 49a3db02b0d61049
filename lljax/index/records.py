"""The index's record of a document, and the checks on the documents and queries it is given."""

import json
import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from lljax.data import Document
from lljax.data.corpus import MAX_CHARACTERS, check_length
from lljax.data.documents.notes import IGNORED, LINKS, NoteFiles, describe_excluded
from lljax.data.documents.own_documents import OwnDocuments, read_documents
from lljax.errors import UserError, require, warn_of_skipped
from lljax.fingerprint import seed_for

logger = logging.getLogger(__name__)

Documents = str | os.PathLike[str] | OwnDocuments | Iterable[Document | Mapping[str, Any]]
Queries = Mapping[str, Iterable[str]]  # The queries that each document answers, by its id.

_HELD_OUT_ONE_IN = 7
_MAX_METADATA_DEPTH = 32  # Far deeper metadata could be stored, but not sent with a hit.


@dataclass(frozen=True)
class Record:
    """A document with the training queries that it answers.

    Attributes:
        document: The document.
        queries: The texts of the queries that the document answers.
        consolidated: Whether the document was in the index when the body was last tuned.
        file: The absolute path of the file that the document came from, if that is known.
        stamp: The size and the times of that file when a sync read it.
    """

    document: Document
    queries: tuple[str, ...] = ()
    consolidated: bool = False
    file: str | None = None
    stamp: str | None = None

    @property
    def held_out(self) -> bool:
        """Whether no tuning trains on this document, so that it shows how new ones will fare."""
        return seed_for("held out", self.document.id) % _HELD_OUT_ONE_IN == 0


def read_if_path(documents: Documents) -> OwnDocuments | Iterable[Document | Mapping[str, Any]]:
    """Reads the documents at a path, and returns anything else as it is."""
    return read_documents(documents) if isinstance(documents, str | os.PathLike) else documents


def note_files(documents: Documents) -> NoteFiles | None:
    """Returns the listing that the documents were read from, or None if they are not files."""
    return documents.files if isinstance(documents, OwnDocuments) else None


def as_records(documents: Documents, queries: Queries | None) -> list[Record]:
    """Checks a caller's documents and queries, and pairs each document with its queries.

    Any `queries` replace those of a BEIR folder. A file that fails the checks is left out with a
    warning, but it is an error if all of them fail.
    """
    require(not isinstance(documents, Mapping | Document), "Give a list of documents, even of one.")
    require(isinstance(queries, Mapping | None), "Give queries as a dict from ids to their texts.")
    documents = read_if_path(documents)
    files = note_files(documents)
    if isinstance(documents, OwnDocuments):
        warn_of_left_out(documents.skipped)
        queries = documents.queries if queries is None else queries
        documents = documents.documents

    queries = queries or {}
    records: dict[str, Record] = {}
    refused: dict[str, str] = {}
    for given in documents:
        try:
            document = as_document(given)
        except UserError as error:
            if not (files and isinstance(given, Document)):
                raise
            refused[given.id] = str(error)
            continue
        require(
            document.id not in records,
            f"The document {document.id!r} is given twice. Remove one of them.",
        )
        file = files.paths.get(document.id) if files else None
        texts = _unique_queries(queries.get(document.id, ()))
        records[document.id] = Record(document, texts, file=file)
    require(records or not refused, "\n".join(refused.values()))
    warn_of_unreadable(refused)
    for id_ in queries:
        require(id_ in records, f"There are queries for {id_!r}, which is missing or empty.")
    return list(records.values())


def as_pairs(queries: Queries) -> list[tuple[str, str]]:
    """Checks queries, and returns each distinct pair of a query and an id that answers it."""
    require(isinstance(queries, Mapping), "Give queries as a dict from ids to their texts.")
    return [(text, id_) for id_, texts in queries.items() for text in _unique_queries(texts)]


def _unique_queries(texts: Iterable[str]) -> tuple[str, ...]:
    """Checks one query or a list of them, and drops the repeats."""
    if isinstance(texts, str):
        texts = [texts]
    return tuple(dict.fromkeys(map(checked_query, texts)))


def warn_of_unreadable(problems: Mapping[str, str]) -> None:
    for problem in problems.values():
        logger.warning("Not read: %s", problem)


def warn_of_left_out(skipped: Mapping[str, int]) -> None:
    warn_of_skipped({kind: n for kind, n in skipped.items() if kind not in IGNORED + LINKS})
    for sentence in describe_excluded(skipped):
        logger.warning("%s", sentence)


def checked_query(text: str) -> str:
    """Returns a query, after checking that it is a string and is neither blank nor too long."""
    require(_checked_text(text, "A query").strip(), "A query is empty. Give it some words.")
    require(len(text) <= MAX_CHARACTERS, f"A query has more than {MAX_CHARACTERS:,} characters.")
    return text


def format_some(ids: Iterable[str]) -> str:
    """Quotes the first five ids for a message, and says how many more there are."""
    quoted = sorted(map(repr, ids))
    shown = ", ".join(quoted[:5])
    return f"{shown} and {len(quoted) - 5:,} more" if len(quoted) > 5 else shown


def as_document(given: Document | Mapping[str, Any]) -> Document:
    """Checks a `Document` or a dict, and returns a `Document` whose metadata is JSON data.

    A dict's keys other than the id, the title and the text become metadata, and so do the keys of a
    dict under "metadata".
    """
    if isinstance(given, Mapping) and "text" in given and {"id", "_id"} & given.keys():
        others = dict(given)
        id_ = others.pop("id" if "id" in given else "_id")
        title = others.pop("title", "") or ""
        text = others.pop("text")
        inner = others.pop("metadata") if isinstance(others.get("metadata"), Mapping) else {}
        given = Document(id_, title, text, others | dict(inner))
    if not isinstance(given, Document):
        raise UserError(f'A document is a Document, or a dict with "id" and "text": {given!r:.80}')
    require(_checked_text(given.id, "A document's id"), "A document's id is empty.")
    for name in ("title", "text"):
        _checked_text(getattr(given, name), f"The {name} of {given.id!r}")
    require(given.content, f"The document {given.id!r} is empty. Give it a title or a text.")
    check_length(given.id, len(given.content))
    require(
        not _is_deeper(given.metadata, _MAX_METADATA_DEPTH),
        f"The metadata of {given.id!r} is nested more than {_MAX_METADATA_DEPTH} deep.",
    )
    try:
        stored = json.dumps(dict(given.metadata), ensure_ascii=False, default=_to_json).encode()
    except (TypeError, ValueError) as error:
        raise UserError(f"The metadata of {given.id!r} is not JSON data: {error}") from None
    # JSON has no NaN, which pandas gives for an empty cell, so that becomes None.
    return replace(given, metadata=json.loads(stored, parse_constant=lambda _: None))


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, Mapping | list | tuple):
        return False
    members = value.values() if isinstance(value, Mapping) else value
    return not levels or any(_is_deeper(each, levels - 1) for each in members)


def _to_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _checked_text(text: str, what: str) -> str:
    if not isinstance(text, str):
        raise UserError(f"{what} must be a string, not {text!r:.80}.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise UserError(f"{what} is not valid Unicode: {text!r:.80}") from None
    return text
