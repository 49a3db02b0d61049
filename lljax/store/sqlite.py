"""A SQLite file inside a part of a folder, and the transactions on it."""

import contextlib
import json
import os
import sqlite3
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

_STATE_TABLE = "CREATE TABLE IF NOT EXISTS state (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;"
# secure_delete overwrites what is deleted. Without cache_spill, a writer keeps its changed pages in
# memory until it commits, and so blocks no reader before then.
_PRAGMAS = (
    "PRAGMA secure_delete = ON; PRAGMA cache_spill = OFF; PRAGMA synchronous = EXTRA; "
    "PRAGMA temp_store = MEMORY;"
)
_TIMEOUT = 3600  # In seconds. A commit waits for the current readers, and new ones wait for it.
# The path, inode and ctime of each file that has passed the integrity check in this process.
_verified_files: set[tuple[Path, int, int]] = set()


class Transaction:
    """The database as one transaction sees it.

    The table `state` holds named JSON values. Every change gives the value "version" a new random
    string, by which readers tell whether their caches are current.
    """

    def __init__(self, connection: sqlite3.Connection):
        self.run = connection.execute

    def get(self, name: str) -> Any:
        """Returns a value from the table `state`, or None if it was never set."""
        found = self.run("SELECT value FROM state WHERE name = ?", [name]).fetchone()
        return json.loads(found[0]) if found else None

    def set(self, name: str, value: Any) -> None:
        """Stores a JSON value in the table `state`."""
        self.run("REPLACE INTO state VALUES (?, ?)", [name, json.dumps(value)])

    def mark_as_changed(self) -> None:
        """Gives "version" a new value. It is called before a commit that changes anything."""
        self.set("version", uuid.uuid4().hex)

    def count(self, what: str) -> int:
        """Counts rows. `what` is the name of a table, which a WHERE clause may follow."""
        return self.run(f"SELECT count(*) FROM {what}").fetchone()[0]


def copy(source: Path, target: Path) -> None:
    """Copies a database as one transaction sees it, and checks the copy."""
    with (
        contextlib.closing(
            sqlite3.connect(f"{source.as_uri()}?mode=rw", timeout=_TIMEOUT, uri=True)
        ) as old,
        contextlib.closing(sqlite3.connect(target)) as new,
    ):
        old.backup(new)
        if new.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError(f"the pages of {source.name} do not fit together")
        Transaction(new).set("inode", target.stat().st_ino)  # It need not be checked again.
        new.commit()


_Tables = TypeVar("_Tables", bound=Transaction)


class SqliteFile(Generic[_Tables]):
    """A database in `file`, or in memory if that is None. Threads can share it.

    A subclass sets the attributes.

    Attributes:
        name: The name of the file within its part.
        schema: The SQL statements that create the tables.
        tables: The subclass of `Transaction` that `transaction` yields.
    """

    name: str
    schema: str
    tables: type[_Tables]

    def __init__(self, file: Path | None, create: bool = False):
        self._file = file
        self._idle: list[tuple[Any, sqlite3.Connection]] = []  # That of `reading`, if it is free.
        if file is None:
            self._uri = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
            # A database in memory is deleted as soon as its last connection closes.
            self._keep_alive = sqlite3.connect(self._uri, uri=True, check_same_thread=False)
        else:
            mode = "rwc" if create else "rw"
            self._uri = f"{file.as_uri()}?mode={mode}"
        if create or file is None:
            with contextlib.closing(sqlite3.connect(self._uri, uri=True)) as connection:
                script = f"PRAGMA page_size = 16384; BEGIN; {self.schema} {_STATE_TABLE} COMMIT;"
                connection.executescript(script)

    @classmethod
    def of(cls, part: Path, create: bool = False) -> Self:
        """Returns the database in the folder `part`, and first creates it if `create` is set."""
        return cls(part / cls.name, create)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[_Tables]:
        """Yields a consistent view of the tables, and commits all of its changes or none."""
        opened = sqlite3.connect(self._uri, timeout=_TIMEOUT, uri=True, isolation_level=None)
        with contextlib.closing(opened) as connection:
            connection.executescript(f"{_PRAGMAS} BEGIN;")
            tables = self.tables(connection)
            inode = self._check_integrity(self._file, tables) if self._file else None
            yield tables
            if connection.total_changes:
                tables.mark_as_changed()
                tables.set("inode", inode)
            connection.commit()

    @contextlib.contextmanager
    def reading(self) -> Iterator[_Tables]:
        """Yields a consistent view, through a connection that is kept while the file is unchanged.

        Opening one, and reading the same pages again, would be a tenth of a search.
        """
        status = self._file.stat() if self._file else None
        identity = status and (os.getpid(), status.st_ino, status.st_ctime_ns, status.st_mtime_ns)
        try:
            last, connection = self._idle.pop()
        except IndexError:
            last, connection = None, None
        is_kept = connection and last == identity
        if not (connection and is_kept):
            options: dict[str, Any] = {"isolation_level": None, "check_same_thread": False}
            connection = sqlite3.connect(self._uri, timeout=_TIMEOUT, uri=True, **options)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(connection.close)
            connection.execute("BEGIN")
            tables = self.tables(connection)
            if self._file and not is_kept:
                self._check_integrity(self._file, tables)
            yield tables
            connection.commit()
            on_failure.pop_all()
        self._idle[:] = [(identity, connection)]

    def _check_integrity(self, file: Path, tables: _Tables) -> int:
        """Raises an error if the file is damaged, and returns the number of its inode.

        SQLite reads the missing end of a last page as zeros, so the file's length is always
        checked. A copy that was made during a write mixes old pages with new ones, which only a
        full read reveals. That is slow, so it is done only for a copy, and once in each process. A
        copy is recognised by its inode, which differs from the one that the last change recorded.
        """
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        (expected_size,) = tables.run(query).fetchone()
        status = file.stat()
        if not status.st_size:
            raise sqlite3.DatabaseError(f"{self.name} is empty")
        if status.st_size < expected_size:
            lost = expected_size - status.st_size
            raise sqlite3.DatabaseError(f"{self.name} lacks its last {lost:,} bytes")
        identity = (file, status.st_ino, status.st_ctime_ns)
        if identity not in _verified_files and tables.get("inode") != status.st_ino:
            if tables.run("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError(f"the pages of {self.name} do not fit together")
            _verified_files.add(identity)
        return status.st_ino
