"""A change with the body frozen. The model works first, and one short transaction follows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lljax.data import Document
from lljax.fingerprint import digest
from lljax.index import weights
from lljax.index.body import Body
from lljax.index.database import Database, Features, Tables, Taught, Waiting
from lljax.index.records import Record
from lljax.index.state import State

_STAGED_TOGETHER = 256


@dataclass(frozen=True)
class Change:
    """What is done at once.

    Attributes:
        put: Documents that come, or replace those with their ids.
        gone: Ids that go.
        moved: The old id of each renamed document, by its new one. It is not read again.
        taught: Lessons that come.
        untaught: Lessons that go.
        touched: Documents whose files have another path or stamp, but the same content.
        detached: Lessons that leave an id, since its text does.
        attached: Lessons that come to an id with their text. One with a vector keeps it.
        waiting: Lessons that start to wait for their text.
        returned: Lessons that wait no longer.
        state: New values in the database's state, by name.
    """

    put: Sequence[Record] = ()
    gone: Collection[str] = ()
    moved: Mapping[str, str] = field(default_factory=dict)
    taught: Sequence[Taught] = ()
    untaught: Sequence[Taught] = ()
    touched: Sequence[Record] = ()
    detached: Sequence[Taught] = ()
    attached: Sequence[Taught] = ()
    waiting: Sequence[Waiting] = ()
    returned: Sequence[Waiting] = ()
    state: Mapping[str, Any] = field(default_factory=dict)


def lessons_of(records: Sequence[Record], time: float) -> list[Taught]:
    return [Taught(r.document.id, query, time, b"") for r in records for query in r.queries]


def edit(state: State, change: Change, work: Path) -> None:
    """Loads the model only for new text and new lessons. `work` lets a long reading resume."""
    reads_lessons = state.manifest["body"] == "t5"
    with state.database.transaction() as tables:
        if reads_lessons:
            change = _with_rereading(tables, change)
        kept = dict(_unchanged(tables, change, reads_lessons))
    new = [record for record in change.put if record.document.id not in kept]
    read = _staged(state.body, new, work) if new else iter(())
    taught = [*(each for each in change.attached if not each.vector), *change.taught]
    if taught and not reads_lessons:
        taught = [*state.body.with_vectors(taught)]

    with state.database.transaction() as tables:
        tables.unteach([*change.untaught, *change.detached])
        tables.teach([*(each for each in change.attached if each.vector), *taught])
        store_notes(tables, change)
        for id_ in change.gone:
            tables.delete(id_)
        for record in change.put:
            if record.document.id in kept:
                tables.put(record, kept[record.document.id])
        keys = [tables.put(record, features) for record, features in zip(new, read, strict=True)]
        for record in change.touched:
            tables.touch(record)
        if keys:
            state.body.settle(tables, keys)
        if (taught or change.untaught) and not reads_lessons:
            weights.refit_if_due(state, tables, len(taught) + len(change.untaught))


def store_notes(tables: Tables, change: Change) -> None:
    """Stores the part of a change that no search sees."""
    tables.stop_waiting(change.returned)
    tables.start_waiting(change.waiting)
    tables.stop_waiting([*change.taught, *change.untaught])
    for name, value in change.state.items():
        tables.set(name, value)


def _with_rereading(tables: Tables, change: Change) -> Change:
    """With each document whose lessons change, and all the lessons of each."""
    records = {record.document.id: record for record in change.put}
    coming, going = [*change.attached, *change.taught], [*change.detached, *change.untaught]
    touched = {each.id for each in (*coming, *going)} - {*records, *change.gone}
    records |= {id_: tables.record(held) for id_, held in tables.named(sorted(touched)).items()}
    queries = {id_: dict.fromkeys(each.query for each in tables.lessons(id_)) for id_ in records}
    for each in going:
        queries.get(each.id, {}).pop(each.query, None)
    for each in coming:
        queries.get(each.id, {})[each.query] = None
    return replace(change, put=[replace(r, queries=(*queries[i],)) for i, r in records.items()])


def _unchanged(
    tables: Tables, change: Change, with_queries: bool
) -> Iterator[tuple[str, Features]]:
    for record in change.put:
        id_ = record.document.id
        for held in tables.named([change.moved.get(id_, id_)]).values():
            if _mark(tables.record(held), with_queries) == _mark(record, with_queries):
                yield id_, tables.features(held.key)


def _mark(record: Record, with_queries: bool) -> str:
    """Tells apart whatever a body would read differently."""
    document, queries = record.document, sorted(record.queries) if with_queries else None
    return digest(
        [document.title, document.text, document.layout and asdict(document.layout), queries]
    )


def _staged(body: Body, records: Sequence[Record], work: Path) -> Iterator[Features]:
    """Reads all before it returns. Of many documents, the features wait on the disk."""
    if len(records) <= _STAGED_TOGETHER:
        return iter(list(_with_progress(body.read(records), len(records), 0)))
    work.mkdir(parents=True, exist_ok=True)
    staging, marks = Database.of(work, create=True), [_mark(r, body.reads_lessons) for r in records]
    with staging.transaction() as tables:
        done = tables.everything()
    left = {mark: record for mark, record in zip(marks, records, strict=True) if mark not in done}
    read = _with_progress(body.read([*left.values()]), len(records), len(records) - len(left))
    for start in range(0, len(left), _STAGED_TOGETHER):
        with staging.transaction() as tables:
            for mark, features in zip([*left][start:][:_STAGED_TOGETHER], read, strict=False):
                tables.put(Record(Document(mark, "", "")), features)

    def stored() -> Iterator[Features]:
        with staging.transaction() as tables:
            held = tables.everything()
            yield from (tables.features(held[mark].key) for mark in marks)

    return stored()


def _with_progress(read: Iterator[Features], total: int, done: int) -> Iterator[Features]:
    return iter(tqdm(read, "read", total, False, unit="doc", initial=done, delay=1, disable=None))
