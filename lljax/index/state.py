"""An index as one manifest describes it, and what it holds in memory for searching."""

import json
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from lljax.errors import UserError, require
from lljax.index import format_1
from lljax.index.body import Body
from lljax.index.database import Database, Tables
from lljax.index.lessons import Memory
from lljax.index.lexicon import Lexicon
from lljax.index.settings import Settings
from lljax.index.store import Manifest, Store

Where = Mapping[str, Any]


def conditions(given: Iterable[str]) -> dict[str, list[str]]:
    """The `Where` of texts such as "year=2024"."""
    where: dict[str, list[str]] = {}
    for key, equals, value in (each.partition("=") for each in given):
        require(key and equals, f"A filter is KEY=VALUE, not {key + equals + value!r}.")
        where.setdefault(_spelt(key), []).append(value)
    return where


class Contents:
    """All documents but their texts. A document's number is its place among them."""

    def __init__(self, tables: Tables, listed: dict[int, str], before: "Contents | None"):
        self.keys, self.ids = list(listed), list(listed.values())
        self.numbers = {id_: number for number, id_ in enumerate(self.ids)}
        known = before._stored if before else {}
        query = "SELECT key, spans, terms, rows, metadata FROM features JOIN documents USING (key)"
        first = next((key for key in listed if key not in known), None)
        new = {row[0]: row[1:] for row in tables.run(f"{query} WHERE key >= ?", [first])}
        self._stored: dict[int, Any] = {key: new.get(key) or known[key] for key in listed}
        spans, terms, self._rows, self._metadata = (
            [stored[column] for stored in self._stored.values()] for column in range(4)
        )
        self.spans = np.frombuffer(b"".join(spans), "<i4").reshape(-1, 2)
        self.lexicon = Lexicon(terms)
        self.firsts = self.lexicon.owners.searchsorted(range(len(listed)))  # Their passages.
        self._vectors: np.ndarray | None = None

    def rows(self, body: Body) -> np.ndarray:
        if self._vectors is None:
            self._vectors = body.rows(b"".join(self._rows))
        return self._vectors

    def matching(self, where: Where) -> np.ndarray:
        """Whether each document has, under every key, one of the values given."""
        allowed = np.ones(len(self.ids), bool)
        for key, wanted in where.items():
            if (values := self._by_value.get(_spelt(key))) is None and self.ids:
                known = ", ".join(sorted(self._by_value)[:20])
                fix = f"Filter by one of: {known}." if known else "None has metadata to filter by."
                raise UserError(f"No document has the key {key!r}. {fix}")
            has = np.zeros_like(allowed)
            has[[n for value in _values(wanted) for n in (values or {}).get(value, ())]] = True
            allowed &= has
        return allowed

    @cached_property
    def _by_value(self) -> dict[str, dict[str, list[int]]]:
        found: dict[str, dict[str, list[int]]] = {}
        for number, metadata in enumerate(self._metadata):
            for key, values in json.loads(metadata).items():
                for value in _values(values):
                    found.setdefault(_spelt(key), {}).setdefault(value, []).append(number)
        return found


class Snapshot:
    """What a transaction sees. It reads only the documents that `before` lacks."""

    def __init__(self, tables: Tables, before: "Snapshot | None" = None):
        self.version, self.weights = tables.get("version"), tables.get("weights") or {}
        listed = dict(tables.run("SELECT key, id FROM documents ORDER BY key"))
        if before and before.contents.keys == list(listed):
            self.contents: Contents = before.contents
        else:
            # Where rows are refitted, those of old documents may have changed too.
            earlier = before.contents if before and not tables.get("refits") else None
            self.contents = Contents(tables, listed, earlier)
        self.memory = Memory(tables.lessons(), self.contents.numbers, self.contents.lexicon)
        self._vectors: np.ndarray | None = None

    def lesson_vectors(self, body: Body) -> np.ndarray:
        if self._vectors is None:
            self._vectors = body.rows(b"".join(each.vector for each in self.memory.taught))
        return self._vectors


class State:
    """The model and the documents load when they are needed."""

    def __init__(self, store: Store, stored: Manifest):
        self.store, self.stored, self.is_old = store, stored, stored.get("format_version") == 1
        self.manifest = format_1.described(stored) if self.is_old else stored
        self.settings = Settings(**stored["settings"])
        self._snapshot: Snapshot | None = None

    @classmethod
    def with_new_database(cls, store: Store, manifest: Manifest) -> "State":
        """An empty one, which counts once its `stored` is committed."""
        Database.of(part := store.new_part("database"), create=True)
        manifest = {key: value for key, value in manifest.items() if key != "format_version"}
        return cls(store, manifest | {"database": part.name})

    def in_todays_format(self) -> "State":
        new = self.with_new_database(self.store, self.manifest)
        format_1.convert(self.store, self.stored, new.database)
        return new

    def info(self) -> dict[str, Any]:
        about = {key: self.manifest[key] for key in ("model", "body", "settings", "consolidations")}
        with self.database.transaction() as tables:
            (spans,) = tables.run("SELECT total(length(spans)) FROM features").fetchone()
            counts = {
                "documents": tables.count("documents"),
                "passages": int(spans) // 8,
                "unconsolidated": tables.count("documents WHERE NOT consolidated"),
                "training_queries": tables.count("lessons"),
                "weights": tables.get("weights") or {},
            }
        rest = {"folders": self.manifest.get("folders", {}), "bytes": self.store.size()}
        return {"format_version": self.stored["format_version"]} | about | counts | rest

    @cached_property
    def database(self) -> Database:
        if not self.is_old:
            return Database.of(self.store.part(self.manifest["database"]))
        format_1.convert(self.store, self.stored, database := Database(None))
        return database

    @cached_property
    def body(self) -> Body:
        return open_body(self.store, self.manifest)

    def snapshot(self, tables: Tables) -> Snapshot:
        snapshot = self._snapshot
        if snapshot is None or snapshot.version != tables.get("version"):
            snapshot = self._snapshot = Snapshot(tables, snapshot)
        return snapshot


def open_body(store: Store, manifest: Manifest) -> Body:
    pretrained = store.part(manifest["pretrained"])
    tuned = store.part(manifest["tuned"]) if manifest["tuned"] else None
    if manifest["body"] == "t5":
        from lljax.index.t5_body import T5Body

        return T5Body.open(pretrained, store.part(manifest["tuned"]), manifest["settings"]["dtype"])
    from lljax.index.sentence_body import SentenceBody

    return SentenceBody.open(pretrained, tuned, manifest["encoder"])


def _values(value: Any) -> list[str]:
    """2024.0 is also 2024, since pandas makes floats of a column with an empty cell."""
    values = value if isinstance(value, list | tuple | set) else [value]
    whole = (int(each) for each in values if isinstance(each, float) and each.is_integer())
    return [*map(_spelt, [*values, *whole])]


def _spelt(value: Any) -> str:
    """A shell can only give text, so the number 2024 and the text "2024" are one value."""
    return str(value).strip().casefold()
