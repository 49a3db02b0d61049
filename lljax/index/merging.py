"""How documents that are added meet those that an index holds, so that none is lost unasked."""

import logging
import os
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lljax.data import formats
from lljax.data.documents.notes import NOTES, NoteFiles, file_id
from lljax.errors import UserError, require
from lljax.fingerprint import digest
from lljax.index.changes import Change, lessons_of
from lljax.index.choices import Choices
from lljax.index.database import Held, Tables
from lljax.index.following import Followed, follow
from lljax.index.reading import is_untouched
from lljax.index.records import Record, some

logger = logging.getLogger(__name__)

Known = Mapping[str, Held]  # By id.


@dataclass(frozen=True)
class Added:
    """What an `add` did.

    Attributes:
        added, replaced: Ids.
        emptied: The ids that went, since their files have no text.
        deleted, excluded: The ids that stay, though their files are gone, or were left out.
        followed: What became of lessons.
    """

    added: set[str]
    replaced: set[str]
    emptied: set[str]
    deleted: set[str]
    excluded: set[str]
    followed: Followed

    def report(self) -> None:
        if self.replaced:
            logger.info("Replaced: %s", some(self.replaced))
        if self.emptied:
            logger.warning("Taken out, since the file is empty: %s", some(self.emptied))
        for ids, why in ((self.deleted, "gone"), (self.excluded, "ignored by git or is a link")):
            if ids:
                line = (
                    "Still indexed, though the file is %s: %s. `lljax index sync` takes them out."
                )
                logger.warning(line, why, some(ids))
        self.followed.report()


def plan(
    tables: Tables,
    records: Sequence[Record],
    files: NoteFiles | None,
    overwrite: bool,
    synced: Collection[str],
) -> tuple[Change, Added]:
    """The change that adds `records`. `synced` has the folders that the index follows."""
    held, choices = _concerned(tables, records, files), Choices.of(tables)
    records = _merged(held, records, files, overwrite)
    given = {record.document.id: record for record in records}
    emptied = _emptied(held, files, overwrite) - given.keys() if files else set()
    why = ": every text file is empty" if files else ""
    require(records or emptied, f"There are no documents to add{why}.")
    state = choices.after_reading(files).changes_since(choices)
    change = Change(records, emptied, taught=lessons_of(records, time.time()), state=state)
    replaced, deleted, excluded = given.keys() & held.keys(), set[str](), set[str]()
    if files:
        deleted = _deleted(held, files) - given.keys()
        excluded = choices.split_excluded(held.values(), files.excluded, synced)[0] - deleted
    # The caller chose the id of a row, so its lessons stay. A file's name may have been reused.
    reused = [i for i in replaced if files and not is_untouched(held[i], given[i].file)]
    change, followed = follow(tables, change, reused)
    return change, Added(given.keys() - replaced, replaced, emptied, deleted, excluded, followed)


def _concerned(tables: Tables, records: Sequence[Record], files: NoteFiles | None) -> Known:
    """The documents that adding `records` may touch. Most of a large index is not looked at."""
    held = tables.named(record.document.id for record in records)
    if files:
        held |= tables.named(files.empty) | tables.under(files.source)
        held |= tables.without_file() if any(not each.file for each in held.values()) else {}
    return held


def _merged(
    held: Known, records: Sequence[Record], files: NoteFiles | None, overwrite: bool
) -> list[Record]:
    """The records to store."""
    if files:
        records = _under_known_ids(held, records)
        _refuse_clashes(held, records, files, overwrite)

    def joined(new: Record) -> Record:
        file = old.file if (old := held.get(new.document.id)) else None
        # A mere copy does not take a document over from the file that it came from.
        copy = not overwrite and file and os.path.exists(file)
        return replace(new, file=file if copy else new.file or file)

    return [joined(record) for record in records]


def _emptied(held: Known, files: NoteFiles, overwrite: bool) -> set[str]:
    """The ids of the documents whose files have no text."""
    known = _ids_by_file(held)
    found = {known[path] for path in map(file_id, files.empty.values()) if path in known}
    unsure = _perhaps_emptied(held, files)
    return found | (unsure if overwrite else _from_this_root(held, unsure, files))


def _deleted(held: Known, files: NoteFiles) -> set[str]:
    """The ids of the documents whose files were in the folder that was read, and are not there."""
    read = {file_id(path) for path in (files.paths | files.empty).values()}
    return {
        id_
        for id_, record in held.items()
        if record.file and Path(record.file).is_relative_to(files.source)
        if file_id(record.file) not in read and _is_gone(record.file)
    }


def _perhaps_emptied(held: Known, files: NoteFiles) -> set[str]:
    """The ids that an empty file shares with a document whose own file is unknown or gone."""
    known = _ids_by_file(held)
    ids = {id_ for id_, path in files.empty.items() if id_ in held and file_id(path) not in known}
    return {id_ for id_ in ids if _is_gone(held[id_].file or "")}


def _is_gone(file: str) -> bool:
    """One in a folder that cannot be read may well be there."""
    try:
        os.stat(file)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _ids_by_file(held: Known) -> dict[str, str]:
    return {file_id(record.file): id_ for id_, record in held.items() if record.file}


def _under_known_ids(held: Known, records: Sequence[Record]) -> list[Record]:
    """An indexed file keeps its id, whichever folder it is read from."""
    known = _ids_by_file(held)
    ids = (known.get(file_id(record.file or ""), record.document.id) for record in records)
    return [
        replace(record, document=replace(record.document, id=id_))
        for record, id_ in zip(records, ids, strict=True)
    ]


def _refuse_clashes(
    held: Known, records: Sequence[Record], files: NoteFiles, overwrite: bool
) -> None:
    keep_both = f"To keep both, add with --root {files.root.parent}, which gives longer ids."
    counts = Counter(record.document.id for record in records)
    if twice := [id_ for id_, count in counts.items() if count > 1]:
        raise UserError(f"Two files would have the id {some(twice)}. {keep_both}")
    clashes = _perhaps_emptied(held, files) | {
        old.id
        for new in records
        if (old := held.get(new.document.id)) and old.digest != digest([new.document.text])
        if file_id(old.file or "") != file_id(new.file or "")
    }
    if not overwrite and (clashes := clashes - _from_this_root(held, clashes, files)):
        origin = held[min(clashes)].file or "a source that it did not record"
        raise UserError(
            f"Nothing was added: the index has other text under {some(clashes)}, from {origin}. "
            f"{keep_both} If these files are its successors, as after a move, add with --replace."
        )


def _from_this_root(held: Known, ids: set[str], files: NoteFiles) -> set[str]:
    """Those of `ids` that have no recorded file, if such documents came from this root.

    Names such as README.md prove nothing, so it must hold most of them, and more than `ids`.
    """
    unknown = {i for i, record in held.items() if not record.file and formats.suffix(i) in NOTES}
    there = {id_ for id_ in unknown if id_ in files.paths or os.path.isfile(files.root / id_)}
    return ids & unknown if there - ids and len(there) > len(unknown) / 2 else set()
