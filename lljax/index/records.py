"""What the index knows of a document, and the checks on what it is given."""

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
Queries = Mapping[str, Iterable[str]]  # By the id of the document that answers them.

_HELD_OUT_ONE_IN = 7
_DEEPEST = 32  # Of metadata. Far deeper, it could be stored but not sent with a hit.


@dataclass(frozen=True)
class Record:
    """A document with the training queries that it answers.

    Attributes:
        document: The document.
        queries: The texts of its queries.
        consolidated: Whether it was there when the body was last tuned.
        file: The whole path of the file that it came from, if that is known.
        stamp: That file's size and times when a sync read it.
    """

    document: Document
    queries: tuple[str, ...] = ()
    consolidated: bool = False
    file: str | None = None
    stamp: str | None = None

    @property
    def held_out(self) -> bool:
        """Whether tuning always passes over it, so that it shows how new documents will fare."""
        return seed_for("held out", self.document.id) % _HELD_OUT_ONE_IN == 0


def as_read(documents: Documents) -> OwnDocuments | Iterable[Document | Mapping[str, Any]]:
    return read_documents(documents) if isinstance(documents, str | os.PathLike) else documents


def note_files(documents: Documents) -> NoteFiles | None:
    return documents.files if isinstance(documents, OwnDocuments) else None


def as_records(documents: Documents, queries: Queries | None) -> list[Record]:
    """Checks what a caller gave. `queries` replaces those that a BEIR folder brings.

    A file that fails the checks is named and left out, unless all do.
    """
    require(not isinstance(documents, Mapping | Document), "Give a list of documents, even of one.")
    require(isinstance(queries, Mapping | None), "Give queries as a dict from ids to their texts.")
    documents = as_read(documents)
    files = note_files(documents)
    if isinstance(documents, OwnDocuments):
        warn_of_left_out(documents.skipped)
        queries = documents.queries if queries is None else queries
        documents = documents.documents

    queries, records, refused = queries or {}, dict[str, Record](), dict[str, str]()
    for given in documents:
        try:
            document = as_document(given)
        except UserError as error:
            if not (files and isinstance(given, Document)):
                raise
            refused[given.id] = str(error)
            continue
        name, own = f"The document {document.id!r}", queries.get(document.id, ())
        require(document.id not in records, f"{name} is given twice. Remove one of them.")
        own = [own] if isinstance(own, str) else own
        own = tuple(dict.fromkeys(map(checked_query, own)))
        file = files.paths.get(document.id) if files else None
        records[document.id] = Record(document, own, file=file)
    require(records or not refused, "\n".join(refused.values()))
    warn_of_unreadable(refused)
    for id_ in queries:
        require(id_ in records, f"There are queries for {id_!r}, which is missing or empty.")
    return list(records.values())


def as_pairs(queries: Queries) -> list[tuple[str, str]]:
    """Each query with the id of a document that answers it, once."""
    require(isinstance(queries, Mapping), "Give queries as a dict from ids to their texts.")
    listed = {id_: [own] if isinstance(own, str) else own for id_, own in queries.items()}
    return list(dict.fromkeys((checked_query(q), id_) for id_, own in listed.items() for q in own))


def warn_of_unreadable(problems: Mapping[str, str]) -> None:
    for problem in problems.values():
        logger.warning("Not read: %s", problem)


def warn_of_left_out(skipped: Mapping[str, int]) -> None:
    warn_of_skipped({kind: n for kind, n in skipped.items() if kind not in IGNORED + LINKS})
    for sentence in describe_excluded(skipped):
        logger.warning("%s", sentence)


def checked_query(text: str) -> str:
    require(_checked_text(text, "A query").strip(), "A query is empty. Give it some words.")
    require(len(text) <= MAX_CHARACTERS, f"A query has more than {MAX_CHARACTERS:,} characters.")
    return text


def some(ids: Iterable[str]) -> str:
    shown = sorted(map(repr, ids))
    return ", ".join(shown[:5]) + (f" and {len(shown) - 5:,} more" if shown[5:] else "")


def as_document(given: Document | Mapping[str, Any]) -> Document:
    """A dict's other keys are metadata, as are those of its "metadata"."""
    if isinstance(given, Mapping) and "text" in given and {"id", "_id"} & given.keys():
        others = dict(given)
        id_, title = others.pop("id" if "id" in given else "_id"), others.pop("title", "") or ""
        inner = others.pop("metadata") if isinstance(others.get("metadata"), Mapping) else {}
        given = Document(id_, title, others.pop("text"), others | dict(inner))
    if not isinstance(given, Document):
        raise UserError(f'A document is a Document, or a dict with "id" and "text": {given!r:.80}')
    require(_checked_text(given.id, "A document's id"), "A document's id is empty.")
    for name in ("title", "text"):
        _checked_text(getattr(given, name), f"The {name} of {given.id!r}")
    require(given.content, f"The document {given.id!r} is empty. Give it a title or a text.")
    check_length(given.id, len(given.content))
    require(
        not _is_deeper(given.metadata, _DEEPEST),
        f"The metadata of {given.id!r} is nested more than {_DEEPEST} deep.",
    )
    try:
        stored = json.dumps(dict(given.metadata), ensure_ascii=False, default=_plain).encode()
    except (TypeError, ValueError) as error:
        raise UserError(f"The metadata of {given.id!r} is not JSON data: {error}") from None
    # NaN, as pandas gives for an empty cell, is not JSON.
    return replace(given, metadata=json.loads(stored, parse_constant=lambda _: None))


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, Mapping | list | tuple):
        return False
    members = value.values() if isinstance(value, Mapping) else value
    return not levels or any(_is_deeper(each, levels - 1) for each in members)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _checked_text(text: str, what: str) -> str:
    if not isinstance(text, str):
        raise UserError(f"{what} must be a string, not {text!r:.80}.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise UserError(f"{what} is not valid Unicode: {text!r:.80}") from None
    return text
