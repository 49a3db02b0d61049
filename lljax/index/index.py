"""`lljax.Index`."""

import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from lljax.data import Document
from lljax.data.documents.notes import file_id
from lljax.errors import UserError, require
from lljax.fingerprint import digest
from lljax.index import evaluation, merging, searching, syncing
from lljax.index.changes import Change, edit, lessons_of
from lljax.index.choices import Choices
from lljax.index.database import Database, Tables, Taught
from lljax.index.hits import Hit
from lljax.index.lessons import Lesson, named, plain
from lljax.index.ranking import RANKINGS
from lljax.index.records import (
    Documents,
    Queries,
    as_pairs,
    as_read,
    as_records,
    checked_query,
    note_files,
    some,
)
from lljax.index.settings import Settings
from lljax.index.state import State, Where
from lljax.index.store import Store
from lljax.index.syncing import Synced
from lljax.packaged import SENTENCE_ENCODER

if TYPE_CHECKING:
    from lljax.index.run_folder import SearchableRun

logger = logging.getLogger(__name__)

Folder = str | os.PathLike[str]
_T = TypeVar("_T")


class Index:
    """A search index in a folder. Every call sees the last change that any process committed.

    A mistake raises `lljax.errors.UserError`, and leaves the index as it was.

    Args:
        folder: An index, or the folder of a DSI++ run, which can be searched but not changed.

    Example:
        index = Index.build([], "notes.index")
        index.sync("notes/")
        index.teach("how hot should the water be?", "tea.md")
        index.search("what temperature for green tea?", k=3)
    """

    def __init__(self, folder: Folder):
        self._store = Store(folder)
        self._state: State | None = None
        self._run: SearchableRun | None = None
        if self._store.holds_run():
            from lljax.index import run_folder

            self._run = run_folder.SearchableRun(self._store.folder)
        else:
            self._store.manifest()

    @classmethod
    def open(cls, folder: Folder) -> "Index":
        """The same as `Index(folder)`."""
        return cls(folder)

    @classmethod
    def build(
        cls,
        documents: Documents,
        out: Folder,
        *,
        queries: Queries | None = None,
        model: str = SENTENCE_ENCODER,
        settings: Settings | None = None,
    ) -> "Index":
        """Makes an index. If it is interrupted, the same call resumes.

        Args:
            documents: A path for `read_documents` or what that returns; or `Document`s, or dicts
                with "id", "text" and perhaps "title", whose other keys are metadata. With an empty
                list, the index starts empty.
            out: A new or empty folder.
            queries: Lessons, by the id of the document that answers them. None takes a BEIR
                folder's train split.
            model: A hub name or a folder: a sentence encoder, or a T5, which is tuned first.
            settings: How much tuning there is.
        """
        from lljax.index import building

        store, documents = Store(out), as_read(documents)
        records = as_records(documents, queries)
        state = Choices().after_reading(note_files(documents)).changes_since(Choices())
        with store.writing(new=True):
            change = Change(records, taught=lessons_of(records, time.time()), state=state)
            building.build(store, os.fspath(model), settings or Settings(), change)
        return cls(out)

    def sync(
        self,
        folder: Folder,
        *,
        root: Folder | None = None,
        replace: bool = False,
        include_ignored: bool | None = None,
    ) -> Synced:
        """Makes the index match a folder's files. Documents from other sources stay.

        Args:
            folder: If it is missing or has no files, nothing is deleted.
            root: A file's id is its path within this. None keeps that of an earlier sync, of
                `folder` or of one above it. With no such sync, it is `folder`.
            replace: Whether a file may take the place of another source's document.
            include_ignored: Whether to index the files that git ignores. None keeps the last
                choice for this folder or one above it, and at first leaves them out.
        """
        paths = syncing.whole_paths(folder, root)
        with self._changing() as state:
            followed = state.manifest.get("folders", {})
            if root is None:
                paths = paths[0], syncing.root_of(paths[0], followed)
            with state.database.transaction() as tables:
                change, done = syncing.plan(tables, *paths, replace, include_ignored, followed)
                is_empty = not tables.count("documents")
            self._edit(state, change)
            self._remember(*map(str, paths))
        syncing.report(done, is_empty)
        return done

    def add(
        self, documents: Documents, *, queries: Queries | None = None, replace: bool = False
    ) -> dict[str, int]:
        """Indexes more documents. Returns how many were `added` and `replaced`.

        A known id gets the new text and keeps its lessons, unless it is a file that now holds an
        unrelated text. An indexed file that is now empty is taken out.

        Args:
            documents: As for `build`.
            queries: As for `build`.
            replace: Whether a file may take the place of another with the same id.
        """
        documents = as_read(documents)
        records, files = as_records(documents, queries), note_files(documents)
        with self._changing() as state:
            followed = state.manifest.get("folders", {})
            with state.database.transaction() as tables:
                change, done = merging.plan(tables, records, files, replace, followed)
            self._edit(state, change)
        done.report()
        return {"added": len(done.added), "replaced": len(done.replaced)}

    def remove(self, ids: str | Iterable[str]) -> None:
        """Takes documents out, with their lessons. If any id is unknown, none is."""
        wanted = set(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else {ids}
        with self._changing() as state:
            with state.database.transaction() as tables:
                known = set(_known(tables, wanted, "Nothing was removed.").values())
                lessons = [each for id_ in known for each in tables.lessons(id_)]
                waiting = [each for each in tables.waiting() if each.id in known]
            self._edit(state, Change(gone=known, untaught=lessons, returned=waiting))

    def teach(self, query: str, id: str) -> None:
        """Has the document `id` come first for `query`, and count for more with queries like it."""
        self.teach_many({id: [query]})

    def teach_many(self, queries: Queries) -> int:
        """`teach` for the queries under each id, all or none. Returns the number of lessons."""
        pairs = as_pairs(queries)
        with self._changing() as state:
            with state.database.transaction() as tables:
                ids, now = _known(tables, set(queries), "Nothing was taught."), time.time()
            self._edit(
                state, Change(taught=[Taught(ids[i], query, now, b"") for query, i in pairs])
            )
        return len(pairs)

    def unteach(self, query: str, id: str | None = None) -> int:
        """Undoes the lessons of a query, or only that for `id`. Returns how many there were."""
        return self._unteach([(checked_query(query), id)])

    def unteach_many(self, queries: Queries) -> int:
        """Undoes `teach_many`."""
        return self._unteach(as_pairs(queries))

    def lessons(self) -> list[Lesson]:
        """All that was taught, from the oldest."""

        def listed(tables: Tables) -> list[Lesson]:
            taught = tables.all_lessons()
            there = tables.named({each.id for each in taught})
            waits = {each[:3] for each in tables.waiting()}
            return [Lesson(t.query, t.id, t.id not in there or t[:3] in waits) for t in taught]

        return [] if self._run else self._look(listed)

    def consolidate(self) -> bool:
        """Tunes the body with generative memory. Returns whether that was better, and is kept."""
        from lljax.index import building

        with self._changing() as state:
            require(len(self), "The index is empty, so there is nothing to consolidate.")
            return building.consolidate(state)

    def upgrade(self, model: str = SENTENCE_ENCODER) -> None:
        """Indexes all documents anew with another model. Lessons and metadata stay."""
        from lljax.index import building

        with self._changing() as state:
            contents = building.contents(state), state.manifest.get("folders")
            building.build(self._store, os.fspath(model), state.settings, *contents)

    def search(
        self,
        query: str,
        k: int = 10,
        ranking: str = "hybrid",
        *,
        where: Where | None = None,
        rerank: bool | str = False,
    ) -> list[Hit]:
        """The best documents, each with its best passage.

        Args:
            query: Words or a question.
            k: How many. BM25 may find fewer.
            ranking: "model", "bm25", or "hybrid" for both.
            where: Only documents with this metadata count. A list allows any of its values.
            rerank: Whether a cross-encoder reads the best ten again, or the name of one.
        """
        return self.search_many([query], k, ranking, where=where, rerank=rerank)[0]

    def search_many(
        self,
        queries: Sequence[str],
        k: int = 10,
        ranking: str = "hybrid",
        *,
        where: Where | None = None,
        rerank: bool | str = False,
    ) -> list[list[Hit]]:
        """`search` for each query, and faster than one by one."""
        _check_ranking(ranking)
        require(k > 0, f"k must be above zero, not {k}.")
        require(not isinstance(queries, str), "search_many takes a list. For one, use search.")
        require(hasattr(where or {}, "items"), 'Give where as a dict, such as {"year": 2024}.')
        texts = [checked_query(query) for query in queries]
        return [each[ranking] for each in self._search(texts, [ranking], k, where, rerank)]

    def evaluate(
        self,
        beir_dir: Folder | Queries,
        split: str = "test",
        *,
        trec_run: Folder | None = None,
        ranking: str = "hybrid",
        rerank: bool | str = False,
    ) -> evaluation.Scores:
        """Hits@1, Hits@10, MRR@10 and nDCG@10 in percent, under each of the three rankings.

        The result is a dict. Its attribute `ranks` has each query's rank under `ranking`.

        Args:
            beir_dir: A BEIR folder; a table with a `query` and the `id` that answers it; or
                queries as `teach_many` takes them.
            split: Of a BEIR folder: "train", "dev" or "test".
            trec_run: A file for each query's best ten documents, in TREC's format.
            ranking: The one that is written there.
            rerank: As for `search`.
        """
        _check_ranking(ranking)
        judged = evaluation.read_judged(beir_dir, split, self.ids)
        taught = {plain(each.query) for each in self.lessons() if not each.is_missing}
        if seen := sum(plain(text) in taught for text in judged.texts.values()):
            logger.warning("%s queries were taught, which flatters the scores.", f"{seen:,}")
        if trec_run is not None:
            evaluation.check_trec_run(trec_run)
        texts, found = [*judged.texts.values()], list[dict[str, evaluation.Ranked]]()
        for start in range(0, len(texts), 1024):  # Hits hold whole documents.
            for each in self._search(
                texts[start:][:1024], RANKINGS, evaluation.DEPTH + 1, None, rerank
            ):
                found.append({name: [(h.id, h.score) for h in hits] for name, hits in each.items()})
        by_name = {name: judged.without_own([each[name] for each in found]) for name in RANKINGS}
        if trec_run is not None:
            evaluation.write_trec_run(trec_run, ranking, by_name[ranking])
        scores = evaluation.Scores({name: judged.scores(own) for name, own in by_name.items()})
        scores.ranks = judged.ranks(by_name[ranking])
        return scores

    def get(self, id: str) -> Document:
        """The document with this id."""
        require(not self._run, "A run folder's documents come only with the hits of a search.")

        def read(tables: Tables) -> Document:
            (held,) = tables.named(_known(tables, {id}, "Check its spelling.").values()).values()
            return tables.document(held.key)

        return self._look(read)

    def info(self) -> dict[str, Any]:
        """What the index holds, and how it was made."""
        if self._run:
            return self._run.manifest | {"documents": len(self._run.ids)}
        return self._read(State.info)

    @property
    def ids(self) -> list[str]:
        """The ids of all documents, in no particular order."""
        return list(self._run.ids if self._run else self._look(Tables.everything))

    def __len__(self) -> int:
        return len(self._run.ids) if self._run else self._look(lambda t: t.count("documents"))

    def __contains__(self, id_: Any) -> bool:
        return id_ in self._run.ids if self._run else bool(self._look(lambda t: t.named([id_])))

    def _search(
        self, texts: list[str], rankings: Sequence[str], k: int, where: Any, rerank: bool | str
    ) -> list[dict[str, list[Hit]]]:
        if self._run:
            require(not (where or rerank), "A run folder's search cannot be filtered or reranked.")
            return list(self._run.search(texts, rankings, k)) if texts else []
        name = searching.RERANKER if rerank is True else rerank or None
        return self._read(lambda state: [*searching.search(state, texts, rankings, k, where, name)])

    def _remember(self, folder: str, root: str) -> None:
        """The folders that it follows. One that has no documents left is dropped."""
        state = self._latest(self._store.manifest())
        if (known := state.manifest.get("folders", {})).get(folder) != root:
            kept = self._look(lambda tables: {f: known[f] for f in known if tables.under(Path(f))})
            new = state.in_todays_format() if state.is_old else state
            self._store.commit(new.stored | {"folders": kept | {folder: root}})

    def _unteach(self, pairs: Sequence[tuple[str, str | None]]) -> int:
        with self._changing() as state:
            lessons = named(self._look(Tables.all_lessons), pairs)
            self._edit(state, Change(untaught=[*lessons]))
        return len(lessons)

    def _read(self, function: Callable[[State], _T]) -> _T:
        return self._store.read(lambda manifest: function(self._latest(manifest)))

    def _look(self, function: Callable[[Tables], _T]) -> _T:
        def look(state: State) -> _T:
            with state.database.transaction() as tables:
                return function(tables)

        return self._read(look)

    def _latest(self, manifest: dict[str, Any]) -> State:
        if (state := self._state) is None or state.stored != manifest:
            state = self._state = State(self._store, manifest)
        return state

    @contextlib.contextmanager
    def _changing(self) -> Iterator[State]:
        self._store.require_no_run()
        with self._store.writing():
            yield self._latest(self._store.manifest())

    def _edit(self, state: State, change: Change) -> None:
        if not any(vars(change).values()):
            return
        new = state.in_todays_format() if state.is_old else state
        edit(new, change, self._store.work_folder(digest([state.stored])))
        if state.is_old:
            self._store.commit(new.stored)
        self._store.clear_work()


def sync(
    folder: Folder,
    out: Folder,
    *,
    root: Folder | None = None,
    replace: bool = False,
    include_ignored: bool | None = None,
    model: str | None = None,
) -> Synced:
    """`Index(out).sync(folder)`, which makes the index if there is none.

    Args:
        folder, root, replace, include_ignored: As for `Index.sync`.
        out: The index's folder.
        model: As for `Index.build`. An index that is there must have it already.

    Example:
        lljax.index.sync("notes/", "notes.index")
    """
    store, paths = Store(out), syncing.whole_paths(folder, root)
    store.require_no_run()
    with store.writing(new=None):
        if not store.exists():
            from lljax.index import building

            with Database(None).transaction() as nothing:
                change, done = syncing.plan(nothing, *paths, replace, include_ignored)
            syncing.report(done, is_empty=True)
            name, folders = os.fspath(model or SENTENCE_ENCODER), {str(paths[0]): str(paths[1])}
            building.build(store, name, Settings(), change, folders)
            return done
        own = store.manifest()["model"]
    require(model in (None, own), f"{out} has the model {own}. `lljax index upgrade` changes it.")
    return Index(out).sync(folder, root=root, replace=replace, include_ignored=include_ignored)


def _known(tables: Tables, ids: set[Any], outcome: str) -> dict[str, str]:
    """The index's spelling of each id. A shell may spell the accents of a file's name otherwise."""
    exact = tables.named(ids)
    spelt = {i: i if i in exact or not isinstance(i, str) else file_id(i) for i in ids}
    if unknown := set(spelt.values()) - tables.named(spelt.values()).keys():
        raise UserError(f"The index has no document with the id {some(unknown)}. {outcome}")
    return spelt


def _check_ranking(ranking: str) -> None:
    require(ranking in RANKINGS, f"The ranking is {ranking!r}. Choose from {', '.join(RANKINGS)}.")
