"""What was corrected or renamed, so that old examples that come again do not undo it.

Labels are kept as digests, so a class that is forgotten or renamed leaves no name behind. The
history decides which labels a `learn` stores, and has no part in fitting the head.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping

from lljax.store.sqlite import Transaction

# A classifier of format 1 may lack these tables, and gets them at its next change.
_TABLES = (
    "former_labels (hash BLOB, class BLOB, PRIMARY KEY (hash, class))",
    "renames (old BLOB PRIMARY KEY, new TEXT)",
    "batches (digest BLOB PRIMARY KEY)",
)


class History:
    """The history within a writer's transaction. Classes go by their keys, and inputs by hashes."""

    def __init__(self, tables: Transaction):
        self._run = tables.run
        for table in _TABLES:
            self._run(f"CREATE TABLE IF NOT EXISTS {table} WITHOUT ROWID")

    def had(self, hash_: bytes, key: str) -> bool:
        """Whether the input was once moved out of this class."""
        query = "SELECT 1 FROM former_labels WHERE hash = ? AND class = ?"
        return bool(self._run(query, [hash_, _digest(key)]).fetchone())

    def renamed_to(self, key: str) -> str | None:
        """The class that took over from one that is gone, if any did."""
        found = self._run("SELECT new FROM renames WHERE old = ?", [_digest(key)]).fetchone()
        return found and found[0]

    def has_batch(self, batch: Mapping[bytes, Iterable[str]]) -> bool:
        """Whether these very inputs, with these labels, have been learnt before."""
        query = "SELECT 1 FROM batches WHERE digest = ?"
        return bool(self._run(query, [_batch_digest(batch)]).fetchone())

    def add_batch(self, batch: Mapping[bytes, Iterable[str]]) -> None:
        self._run("INSERT OR IGNORE INTO batches VALUES (?)", [_batch_digest(batch)])

    def add_correction(self, hash_: bytes, lost: Iterable[str]) -> None:
        for key in lost:
            self._run("INSERT OR IGNORE INTO former_labels VALUES (?, ?)", [hash_, _digest(key)])

    def add_class(self, key: str) -> None:
        """Frees a label that was renamed, because it now names a class again."""
        self._run("DELETE FROM renames WHERE old = ?", [_digest(key)])

    def add_rename(self, old: str, new: str) -> None:
        """Records a rename or a merge. Call it before the examples move."""
        if old == new:
            return
        insert = "INSERT OR IGNORE INTO former_labels SELECT hash, ? FROM"
        self._run(f"{insert} former_labels WHERE class = ?", [_digest(new), _digest(old)])
        self._run(f"{insert} examples WHERE class = ?", [_digest(old), old])
        self._run("UPDATE renames SET new = ? WHERE new = ?", [new, old])
        self._run("REPLACE INTO renames VALUES (?, ?)", [_digest(old), new])
        self.add_class(new)

    def forget(self) -> None:
        """Deletes all that refers to an example or a class that is gone."""
        self._run("DELETE FROM former_labels WHERE hash NOT IN (SELECT hash FROM examples)")
        self._run("DELETE FROM renames WHERE new NOT IN (SELECT class FROM examples)")
        self._run("DELETE FROM batches")  # A small batch's digest would confirm a guess at it.


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:16]


def _batch_digest(batch: Mapping[bytes, Iterable[str]]) -> bytes:
    return _digest(json.dumps(sorted((hash_.hex(), sorted(keys)) for hash_, keys in batch.items())))
