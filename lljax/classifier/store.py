"""The classifier's folder: `classifier.json`, its body's files, and a table of examples."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from lljax.heads import Head
from lljax.store.parts import Manifest, PartStore
from lljax.store.sqlite import SqliteFile, Transaction

_SCHEMA = """
CREATE TABLE examples (class TEXT, hash BLOB, label TEXT, vector BLOB);
CREATE UNIQUE INDEX by_class ON examples (class, hash);
CREATE INDEX by_hash ON examples (hash);
CREATE INDEX by_label ON examples (class, label);
CREATE TABLE head (arrays BLOB);
"""


class Store(PartStore):
    kind, format_version = "classifier", 1
    make_command = change_command = "lljax classifier learn"

    def part_names(self, manifest: Manifest) -> set[str]:
        return {manifest["body"], manifest["database"]}


class Class(NamedTuple):
    label: Any  # Its commonest spelling.
    examples: int


class Tables(Transaction):
    """A class goes by its key, which is what the spellings of its label have in common."""

    def classes(self) -> dict[str, Class]:
        found: dict[str, Class] = {}
        query = (
            "SELECT class, label, count(*) FROM examples GROUP BY 1, 2 ORDER BY 1, 3 DESC, 2 DESC"
        )
        for key, label, count in self.run(query):
            before = found.get(key, Class(json.loads(label), 0))
            found[key] = before._replace(examples=before.examples + count)
        return found

    def classes_of(self, hash_: bytes) -> set[str]:
        return {key for (key,) in self.run("SELECT class FROM examples WHERE hash = ?", [hash_])}

    def vector(self, hash_: bytes) -> bytes:
        return self.run("SELECT vector FROM examples WHERE hash = ?", [hash_]).fetchone()[0]

    def vectors(self, key: str, most: int) -> np.ndarray:
        """In the order of their hashes, which owes nothing to the order in which they came."""
        query = "SELECT vector FROM examples WHERE class = ? ORDER BY hash LIMIT ?"
        rows = [vector for (vector,) in self.run(query, [key, most])]
        return np.frombuffer(b"".join(rows), "<f4").reshape(len(rows), -1)

    def put(self, hash_: bytes, labels: Mapping[str, Any], vector: bytes) -> None:
        """Gives an input these labels, by their keys, and no others."""
        self.run("DELETE FROM examples WHERE hash = ?", [hash_])
        for key, label in labels.items():
            row = [key, hash_, json.dumps(label), vector]
            self.run("INSERT INTO examples VALUES (?, ?, ?, ?)", row)

    def forget(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.run("DELETE FROM examples WHERE class = ?", [key])

    def rename(self, old: str, new: str, label: Any) -> None:
        query = "UPDATE OR REPLACE examples SET class = ?, label = ? WHERE class IN (?, ?)"
        self.run(query, [new, json.dumps(label), old, new])

    def declared(self) -> list[Any]:
        """The labels that `partial_fit` was given as `classes`, which need have no example."""
        return self.get("declared") or []

    def head(self) -> Head | None:
        found = self.run("SELECT arrays FROM head").fetchone()
        return found and Head(**safetensors.numpy.load(found[0]))

    def set_head(self, head: Head | None, labels: list[Any]) -> None:
        self.run("DELETE FROM head")
        if head:
            self.run("INSERT INTO head VALUES (?)", [safetensors.numpy.save(head._asdict())])
        self.set("labels", labels)


class Database(SqliteFile[Tables]):
    name, schema, tables = "examples.sqlite", _SCHEMA, Tables
