"""A SQLite file that is a part of a folder, and the transactions on it."""

import contextlib
import json
import sqlite3
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

_STATE = "CREATE TABLE IF NOT EXISTS state (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;"
# What is deleted is overwritten. A writer keeps its pages in memory, and so holds no reader up.
_PRAGMAS = "PRAGMA secure_delete = ON; PRAGMA cache_spill = OFF; PRAGMA synchronous = EXTRA;"
_PATIENCE = 3600  # In seconds. A commit waits for the readings under way, and they for it.
_checked: set[tuple[Path, int, int]] = set()  # The copies that this process has found to be sound.


class Transaction:
    """One transaction's view. Every change gives the state's "version" a new value."""

    def __init__(self, connection: sqlite3.Connection):
        self.run = connection.execute

    def get(self, name: str) -> Any:
        found = self.run("SELECT value FROM state WHERE name = ?", [name]).fetchone()
        return found and json.loads(found[0])

    def set(self, name: str, value: Any) -> None:
        self.run("REPLACE INTO state VALUES (?, ?)", [name, json.dumps(value)])

    def count(self, what: str) -> int:
        return self.run(f"SELECT count(*) FROM {what}").fetchone()[0]


_Tables = TypeVar("_Tables", bound=Transaction)


class SqliteFile(Generic[_Tables]):
    """The tables of a `file`, or with None of the memory. It can be shared between threads.

    Attributes:
        name, schema, tables: A subclass's file name, its statements, and its kind of transaction.
    """

    name: str
    schema: str
    tables: type[_Tables]

    def __init__(self, file: Path | None, create: bool = False):
        self._file = file
        if file is None:
            self._uri = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
            self._keeps_it_alive = sqlite3.connect(self._uri, uri=True, check_same_thread=False)
        else:
            self._uri = f"{file.as_uri()}?mode={'rwc' if create else 'rw'}"
        if create or file is None:
            with contextlib.closing(sqlite3.connect(self._uri, uri=True)) as connection:
                script = f"PRAGMA page_size = 16384; BEGIN; {self.schema} {_STATE} COMMIT;"
                connection.executescript(script)

    @classmethod
    def of(cls, part: Path, create: bool = False) -> Self:
        return cls(part / cls.name, create)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[_Tables]:
        """The block sees one state, and its changes are committed together or not at all."""
        opened = sqlite3.connect(self._uri, _PATIENCE, uri=True, isolation_level=None)
        with contextlib.closing(opened) as connection:
            connection.executescript(f"{_PRAGMAS} BEGIN;")
            tables = self.tables(connection)
            inode = self._check(self._file, tables) if self._file else None
            yield tables
            if connection.total_changes:
                tables.set("version", uuid.uuid4().hex)
                tables.set("inode", inode)
            connection.commit()

    def _check(self, file: Path, tables: _Tables) -> int:
        """Refuses a damaged file, and returns the number of its inode.

        SQLite reads the missing end of a last page as zeros, so the length is always checked. A
        copy that was made during a write mixes old pages with new. Only reading all of them shows
        that, so it is done once for a file that is not the one which the last change was made to.
        """
        sizes = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        (size,), status = tables.run(sizes).fetchone(), file.stat()
        if not status.st_size:
            raise sqlite3.DatabaseError(f"{self.name} is empty")
        if status.st_size < size:
            lost = size - status.st_size
            raise sqlite3.DatabaseError(f"{self.name} lacks its last {lost:,} bytes")
        identity = file, status.st_ino, status.st_ctime_ns
        if identity not in _checked and tables.get("inode") != status.st_ino:
            if tables.run("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError(f"the pages of {self.name} do not fit together")
            _checked.add(identity)
        return status.st_ino
