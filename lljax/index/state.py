"""An index as one manifest describes it, and what it holds in memory for searching."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lljax.index import format_1
from lljax.index.body import Body
from lljax.index.database import Database, Tables
from lljax.index.file_names import FileNames, name_of
from lljax.index.filters import AnyCase, Metadata, Where
from lljax.index.lessons import Memory
from lljax.index.lexicon import Lexicon, pack_name
from lljax.index.settings import Settings
from lljax.index.store import Manifest, Store


class Listed(NamedTuple):
    key: int
    id: str
    is_file: bool


class Contents:
    """All documents but their texts. A document's number is its place among them."""

    def __init__(self, tables: Tables, listed: list[Listed], before: "Contents | None"):
        self.listed = listed
        self.keys, self.ids = [each.key for each in listed], [each.id for each in listed]
        self.numbers = {id_: number for number, id_ in enumerate(self.ids)}
        known = before._stored if before else {}
        query = "SELECT key, spans, terms, rows, metadata FROM features JOIN documents USING (key)"
        first = next((each.key for each in listed if each not in known), None)
        new = {row[0]: row[1:] for row in tables.run(f"{query} WHERE key >= ?", [first])}

        def read(each: Listed) -> tuple[bytes, bytes, bytes, bytes, str]:
            # A name is not stored with the terms, since a renamed file keeps its features.
            spans, terms, rows, metadata = new[each.key]
            name = pack_name(name_of(each.id), terms) if each.is_file else b""
            return spans, terms, name, rows, metadata

        self._stored: dict[Listed, Any] = {each: known.get(each) or read(each) for each in listed}
        spans, terms, names, self._rows, self._metadata = (
            [stored[column] for stored in self._stored.values()] for column in range(5)
        )
        self.spans = np.frombuffer(b"".join(spans), "<i4").reshape(-1, 2)
        self.lexicon = Lexicon(terms, names)
        self.firsts = self.lexicon.owners.searchsorted(range(len(listed)))  # Their passages.
        self._vectors: np.ndarray | None = None
        self._filters: dict[bool, Metadata] = {}

    def rows(self, body: Body) -> np.ndarray:
        if self._vectors is None:
            self._vectors = body.rows(b"".join(self._rows))
        return self._vectors

    @cached_property
    def file_names(self) -> FileNames:
        return FileNames({n: each.id for n, each in enumerate(self.listed) if each.is_file})

    def matching(self, where: Where) -> np.ndarray:
        """Whether each document has, under every key, one of the values given."""
        if (ignore_case := isinstance(where, AnyCase)) not in self._filters:
            self._filters[ignore_case] = Metadata(self._metadata, ignore_case)
        return self._filters[ignore_case].matching(where)


class Snapshot:
    """What a transaction sees. It reads only the documents that `before` lacks."""

    def __init__(self, tables: Tables, before: "Snapshot | None" = None):
        self.version, self.weights = tables.get("version"), tables.get("weights") or {}
        rows = tables.run("SELECT key, id, file NOTNULL FROM documents ORDER BY key")
        listed = [*map(Listed._make, rows)]
        if before and before.contents.listed == listed:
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
