"""An index as one manifest describes it, and the caches that it holds in memory for searching.

There are three levels. A `State` lasts until the manifest changes, and holds the model. A
`Snapshot` lasts until the database changes. Its `Contents` lasts until the documents change.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lljax.index import format_1
from lljax.index.body import Body, Weights
from lljax.index.database import Database, Tables
from lljax.index.file_names import FileNames, name_of
from lljax.index.filters import AnyCase, Metadata, Where
from lljax.index.lessons import LessonMemory
from lljax.index.lexicon import Lexicon, pack_name
from lljax.index.settings import Settings
from lljax.index.store import Manifest, Store


class Listed(NamedTuple):
    """What identifies one version of a document in the caches."""

    key: int
    id: str
    is_file: bool


class _Loaded(NamedTuple):
    """What is held in memory of one document."""

    spans: bytes
    terms: bytes
    name: bytes
    rows: bytes
    metadata: str


class Contents:
    """Everything that a search needs of the documents, except their texts.

    A document's number is its position in `listed`. Passages are numbered through all documents.

    Args:
        tables: The transaction to read from.
        listed: All documents, in the order of their keys.
        before: Earlier contents, whose documents need not be read again.

    Attributes:
        keys: The key of each document.
        ids: The id of each document.
        numbers: The number of each document, by its id.
        spans: The start and the end of each passage in its text, of shape [passages, 2].
        lexicon: The documents' terms.
        first_passages: The number of each document's first passage.
    """

    def __init__(self, tables: Tables, listed: list[Listed], before: "Contents | None"):
        self.listed = listed
        self.keys = [each.key for each in listed]
        self.ids = [each.id for each in listed]
        self.numbers = {id_: number for number, id_ in enumerate(self.ids)}

        # A new or changed document gets the highest key, so one range covers all that is unknown.
        known = before._loaded if before else {}
        first_unknown = next((each.key for each in listed if each not in known), None)
        query = "SELECT key, spans, terms, rows, metadata FROM features JOIN documents USING (key)"
        new = {row[0]: row[1:] for row in tables.run(f"{query} WHERE key >= ?", [first_unknown])}

        def load(each: Listed) -> _Loaded:
            spans, terms, rows, metadata = new[each.key]
            # A name is not stored with the terms, since a renamed file keeps its features.
            name = pack_name(name_of(each.id), terms) if each.is_file else b""
            return _Loaded(spans, terms, name, rows, metadata)

        self._loaded: dict[Listed, _Loaded] = {
            each: known.get(each) or load(each) for each in listed
        }
        loaded = self._loaded.values()
        self.spans = np.frombuffer(b"".join([each.spans for each in loaded]), "<i4").reshape(-1, 2)
        self.lexicon = Lexicon([each.terms for each in loaded], [each.name for each in loaded])
        self.first_passages = self.lexicon.passage_to_document.searchsorted(range(len(listed)))
        self._vectors: np.ndarray | None = None
        self._filters: dict[bool, Metadata] = {}

    def rows(self, body: Body) -> np.ndarray:
        """Returns the rows of all documents, which are decoded at the first call."""
        if self._vectors is None:
            self._vectors = body.decode_rows(b"".join(each.rows for each in self._loaded.values()))
        return self._vectors

    @cached_property
    def file_names(self) -> FileNames:
        return FileNames({n: each.id for n, each in enumerate(self.listed) if each.is_file})

    def matching(self, where: Where) -> np.ndarray:
        """Returns a mask of the documents that pass a filter."""
        ignore_case = isinstance(where, AnyCase)
        if ignore_case not in self._filters:
            metadata = [each.metadata for each in self._loaded.values()]
            self._filters[ignore_case] = Metadata(metadata, ignore_case)
        return self._filters[ignore_case].matching(where)


class Snapshot:
    """The documents, the lessons and the weights that one transaction sees.

    Only the documents that the earlier snapshot `before` lacks are read from the database.
    """

    def __init__(self, tables: Tables, before: "Snapshot | None" = None):
        self.version = tables.get("version")
        self.weights: Weights = tables.get("weights") or {}
        rows = tables.run("SELECT key, id, file NOTNULL FROM documents ORDER BY key")
        listed = [*map(Listed._make, rows)]
        if before and before.contents.listed == listed:
            self.contents: Contents = before.contents
        else:
            # A body that refits rows also changes those of old documents, so none can be reused.
            earlier = before.contents if before and not tables.get("refits") else None
            self.contents = Contents(tables, listed, earlier)
        self.memory = LessonMemory(tables.lessons(), self.contents.numbers, self.contents.lexicon)
        self._vectors: np.ndarray | None = None

    def lesson_vectors(self, body: Body) -> np.ndarray:
        """Returns the vectors of the lessons in `memory`, which are decoded at the first call."""
        if self._vectors is None:
            self._vectors = body.decode_rows(b"".join(each.vector for each in self.memory.lessons))
        return self._vectors


class State:
    """An index as one manifest describes it. The model and the documents load on first use.

    Attributes:
        store: The index's folder.
        stored: The manifest as it is on the disk, or as it is to be committed.
        manifest: The same in the current format.
        is_format_1: Whether the folder still has format 1.
        settings: The settings of tuning.
    """

    def __init__(self, store: Store, stored: Manifest):
        self.store = store
        self.stored = stored
        self.is_format_1 = stored.get("format_version") == 1
        self.manifest = format_1.converted_manifest(stored) if self.is_format_1 else stored
        self.settings = Settings(**stored["settings"])
        self._snapshot: Snapshot | None = None

    @classmethod
    def with_new_database(cls, store: Store, manifest: Manifest) -> "State":
        """Returns a state with an empty database. It takes effect once `stored` is committed."""
        part = store.new_part("database")
        Database.of(part, create=True)
        manifest = {key: value for key, value in manifest.items() if key != "format_version"}
        return cls(store, manifest | {"database": part.name})

    def converted(self) -> "State":
        """Returns an uncommitted copy of a format 1 index, in the current format."""
        new = self.with_new_database(self.store, self.manifest)
        format_1.convert(self.store, self.stored, new.database)
        return new

    def info(self) -> dict[str, Any]:
        """Returns what `Index.info` does."""
        about = {key: self.manifest[key] for key in ("model", "body", "settings", "consolidations")}
        with self.database.transaction() as tables:
            (span_bytes,) = tables.run("SELECT total(length(spans)) FROM features").fetchone()
            counts = {
                "documents": tables.count("documents"),
                "passages": int(span_bytes) // 8,  # A span is two int32s.
                "unconsolidated": tables.count("documents WHERE NOT consolidated"),
                "training_queries": tables.count("lessons"),
                "weights": tables.get("weights") or {},
            }
        rest = {"folders": self.manifest.get("folders", {}), "bytes": self.store.size()}
        return {"format_version": self.stored["format_version"]} | about | counts | rest

    @cached_property
    def database(self) -> Database:
        """The index's database. One of format 1 is converted in memory, so no file changes."""
        if not self.is_format_1:
            return Database.of(self.store.part(self.manifest["database"]))
        database = Database(None)
        format_1.convert(self.store, self.stored, database)
        return database

    @cached_property
    def body(self) -> Body:
        return open_body(self.store, self.manifest)

    def snapshot(self, tables: Tables) -> Snapshot:
        """Returns what a transaction sees, reusing the last snapshot as far as it still holds."""
        snapshot = self._snapshot
        if snapshot is None or snapshot.version != tables.get("version"):
            snapshot = self._snapshot = Snapshot(tables, snapshot)
        return snapshot


def open_body(store: Store, manifest: Manifest) -> Body:
    """Loads the model that a manifest names. This is where JAX is first imported."""
    pretrained = store.part(manifest["pretrained"])
    tuned = store.part(manifest["tuned"]) if manifest["tuned"] else None
    if manifest["body"] == "t5":
        from lljax.index.t5_body import T5Body

        return T5Body.open(pretrained, store.part(manifest["tuned"]), manifest["settings"]["dtype"])
    from lljax.index.sentence_body import SentenceBody

    return SentenceBody.open(pretrained, tuned, manifest["encoder"])
