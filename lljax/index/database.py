"""An index's documents, features and lessons, in one SQLite file."""

import json
import os
import time
import unicodedata
import zlib
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from lljax.data import Document, Layout
from lljax.fingerprint import digest
from lljax.index.likeness import Sketch
from lljax.index.records import Record
from lljax.store.sqlite import SqliteFile, Transaction

_SCHEMA = """
CREATE TABLE IF NOT EXISTS documents (
    key INTEGER PRIMARY KEY, id TEXT UNIQUE, digest TEXT, file BLOB, stamp TEXT,
    consolidated INTEGER, metadata TEXT);
CREATE INDEX IF NOT EXISTS files ON documents (file) WHERE file NOTNULL;
CREATE TABLE IF NOT EXISTS contents (key INTEGER PRIMARY KEY, text BLOB, cache BLOB);
CREATE TABLE IF NOT EXISTS features (key INTEGER PRIMARY KEY, spans BLOB, terms BLOB, rows BLOB);
CREATE TABLE IF NOT EXISTS lessons (
    id TEXT, query TEXT, time REAL, vector BLOB, PRIMARY KEY (id, query)) WITHOUT ROWID;
"""
# It is made when the first lesson has to wait, so a database need not have it.
_WAITING = """CREATE TABLE IF NOT EXISTS waiting (
    id TEXT, query TEXT, time REAL, sketch TEXT, PRIMARY KEY (id, query))"""


class Features(NamedTuple):
    """What a document is searched by, as it is stored."""

    spans: bytes  # int32 [passages, 2]: where each starts and ends in the text.
    terms: bytes  # See `lexicon.pack_terms`.
    rows: bytes  # The body's, which are held in memory.
    cache: bytes = b""  # The body's, which is read when it is needed.


class Held(NamedTuple):
    """A document of the index, without its text."""

    key: int  # A document gets a new one, the highest, whenever it changes.
    id: str
    digest: str  # Of its text.
    file: str | None
    stamp: str | None
    consolidated: bool


class Taught(NamedTuple):
    id: str
    query: str
    time: float
    vector: bytes


class Waiting(NamedTuple):
    """A lesson whose text is not in the index. Another text may have its id."""

    id: str
    query: str
    time: float
    sketch: Sketch


class Tables(Transaction):
    def everything(self) -> dict[str, Held]:
        return self._held("1 ORDER BY key")

    def named(self, ids: Iterable[str]) -> dict[str, Held]:
        """Those of `ids` that are there."""
        valid = (i for i in ids if isinstance(i, str) and i.encode(errors="ignore").decode() == i)
        return {i: held for id_ in valid for i, held in self._held("id = ?", id_).items()}

    def without_file(self) -> dict[str, Held]:
        return self._held("file ISNULL")

    def under(self, path: Path) -> dict[str, Held]:
        """The documents of a file, or of the files within a folder, however accents are spelt."""
        found, name = dict[str, Held](), str(path).rstrip("/")
        for spelling in {name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))}:
            top = os.fsencode(spelling)
            found |= self._held("file = ?", top)
            found |= self._held("file > ? AND file < ?", top + b"/", top + b"0")
        return found

    def document(self, key: int) -> Document:
        query = "SELECT id, metadata, text FROM documents JOIN contents USING (key) WHERE key = ?"
        id_, metadata, packed = self.run(query, [key]).fetchone()
        title, text, layout = json.loads(zlib.decompress(packed))
        return Document(id_, title, text, json.loads(metadata), layout and Layout(**layout))

    def record(self, held: Held) -> Record:
        queries = tuple(lesson.query for lesson in self.lessons(held.id))
        return Record(self.document(held.key), queries, held.consolidated, held.file, held.stamp)

    def features(self, key: int) -> Features:
        query = "SELECT spans, terms, rows, cache FROM features JOIN contents USING (key)"
        return Features(*self.run(f"{query} WHERE key = ?", [key]).fetchone())

    def put(self, record: Record, features: Features) -> int:
        """Stores a document, in place of any with its id, and returns its key."""
        document, (last,) = record.document, self.run("SELECT max(key) FROM documents").fetchone()
        key = max(time.time_ns(), (last or 0) + 1)  # So no key returns, even in a restored copy.
        self.delete(document.id)
        metadata = json.dumps(dict(document.metadata), ensure_ascii=False)
        file = record.file and os.fsencode(record.file)
        fields = [key, document.id, digest([document.text]), file, record.stamp]
        self.run(
            "INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?)",
            [*fields, record.consolidated, metadata],
        )
        content = [document.title, document.text, document.layout and asdict(document.layout)]
        text = zlib.compress(json.dumps(content, ensure_ascii=False).encode())
        self.run("INSERT INTO contents VALUES (?, ?, ?)", [key, text, features.cache])
        self.run("INSERT INTO features VALUES (?, ?, ?, ?)", [key, *features[:3]])
        return key

    def touch(self, record: Record) -> None:
        values = [os.fsencode(record.file or ""), record.stamp, record.document.id]
        self.run("UPDATE documents SET file = ?, stamp = ? WHERE id = ?", values)

    def delete(self, id_: str) -> None:
        """It leaves the lessons alone."""
        for held in self.named([id_]).values():
            for table in ("documents", "contents", "features"):
                self.run(f"DELETE FROM {table} WHERE key = ?", [held.key])

    def lessons(self, id_: str | None = None) -> list[Taught]:
        """All, or those that one document answers, from the oldest."""
        which, values = ("", []) if id_ is None else ("WHERE id = ?", [id_])
        found = self.run(f"SELECT * FROM lessons {which} ORDER BY time, query, id", values)
        return [Taught(*row) for row in found]

    def teach(self, lessons: Iterable[Taught]) -> None:
        for lesson in lessons:
            self.run("REPLACE INTO lessons VALUES (?, ?, ?, ?)", lesson)

    def unteach(self, lessons: Iterable[Taught]) -> None:
        for lesson in lessons:
            self.run("DELETE FROM lessons WHERE id = ? AND query = ?", lesson[:2])

    def waiting(self) -> list[Waiting]:
        found = self.run("SELECT * FROM waiting") if self._has_waiting() else ()
        return [
            Waiting(i, query, at, Sketch(*json.loads(sketch))) for i, query, at, sketch in found
        ]

    def all_lessons(self) -> list[Taught]:
        """Those that wait too, from the oldest."""
        waiting = (Taught(*each[:3], b"") for each in self.waiting())
        return sorted(
            [*self.lessons(), *waiting], key=lambda each: (each.time, each.query, each.id)
        )

    def start_waiting(self, lessons: Iterable[Waiting]) -> None:
        for lesson in lessons:
            self.run(_WAITING)
            values = [*lesson[:3], json.dumps(lesson.sketch)]
            self.run("REPLACE INTO waiting VALUES (?, ?, ?, ?)", values)

    def stop_waiting(self, lessons: Iterable[Taught | Waiting]) -> None:
        for lesson in lessons if self._has_waiting() else ():
            self.run("DELETE FROM waiting WHERE id = ? AND query = ?", lesson[:2])

    def _has_waiting(self) -> bool:
        return bool(self.count("sqlite_master WHERE name = 'waiting'"))

    def _held(self, condition: str, *values: Any) -> dict[str, Held]:
        query = (
            f"SELECT key, id, digest, file, stamp, consolidated FROM documents WHERE {condition}"
        )
        return {
            id_: Held(key, id_, text, file and os.fsdecode(file), stamp, bool(consolidated))
            for key, id_, text, file, stamp, consolidated in self.run(query, values)
        }


class Database(SqliteFile[Tables]):
    name, schema, tables = "documents.sqlite", _SCHEMA, Tables
