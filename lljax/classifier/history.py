"""A record of corrections and renames, so that learning old examples again does not undo them.

Former labels are stored as digests, so a class that is forgotten or renamed leaves no name behind.
The history only decides which labels `learn` stores. It has no part in fitting the head.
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
    """The history, as a writer's transaction sees it.

    A class is identified by its key (see `key_of`), and an input by its hash.
    """

    def __init__(self, tables: Transaction):
        self._run = tables.run
        for table in _TABLES:
            self._run(f"CREATE TABLE IF NOT EXISTS {table} WITHOUT ROWID")

    def was_corrected_from(self, hash_: bytes, key: str) -> bool:
        """Returns whether the input was once moved out of this class."""
        query = "SELECT 1 FROM former_labels WHERE hash = ? AND class = ?"
        return bool(self._run(query, [hash_, _digest(key)]).fetchone())

    def renamed_to(self, key: str) -> str | None:
        """Returns the key of the class that `key` was renamed to or merged into, or None."""
        found = self._run("SELECT new FROM renames WHERE old = ?", [_digest(key)]).fetchone()
        return found[0] if found else None

    def has_batch(self, batch: Mapping[bytes, Iterable[str]]) -> bool:
        """Returns whether exactly these inputs, with these labels, were once learnt together."""
        query = "SELECT 1 FROM batches WHERE digest = ?"
        return bool(self._run(query, [_batch_digest(batch)]).fetchone())

    def add_batch(self, batch: Mapping[bytes, Iterable[str]]) -> None:
        """Records that these inputs were learnt together, with these labels."""
        self._run("INSERT OR IGNORE INTO batches VALUES (?)", [_batch_digest(batch)])

    def add_correction(self, hash_: bytes, former_keys: Iterable[str]) -> None:
        """Records that an input was moved out of the classes `former_keys`."""
        for key in former_keys:
            self._run("INSERT OR IGNORE INTO former_labels VALUES (?, ?)", [hash_, _digest(key)])

    def add_class(self, key: str) -> None:
        """Drops the rename of a label, because the label now names a class again."""
        self._run("DELETE FROM renames WHERE old = ?", [_digest(key)])

    def add_rename(self, old: str, new: str) -> None:
        """Records a rename or a merge. Call it before the examples move."""
        if old == new:
            return
        insert = "INSERT OR IGNORE INTO former_labels SELECT hash, ? FROM"
        # An input that was corrected away from the old label is also kept out of the new one.
        self._run(f"{insert} former_labels WHERE class = ?", [_digest(new), _digest(old)])
        # The class's own examples count as corrected away from the old label.
        self._run(f"{insert} examples WHERE class = ?", [_digest(old), old])
        # Earlier renames to the old label now lead to the new one.
        self._run("UPDATE renames SET new = ? WHERE new = ?", [new, old])
        self._run("REPLACE INTO renames VALUES (?, ?)", [_digest(old), new])
        self.add_class(new)

    def forget(self) -> None:
        """Deletes every record that refers to an example or a class that is gone."""
        self._run("DELETE FROM former_labels WHERE hash NOT IN (SELECT hash FROM examples)")
        self._run("DELETE FROM renames WHERE new NOT IN (SELECT class FROM examples)")
        # The digest of a small batch would let someone confirm a guess at a forgotten example.
        self._run("DELETE FROM batches")


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:16]


def _batch_digest(batch: Mapping[bytes, Iterable[str]]) -> bytes:
    return _digest(json.dumps(sorted((hash_.hex(), sorted(keys)) for hash_, keys in batch.items())))
