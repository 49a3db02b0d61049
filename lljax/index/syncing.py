"""What must change for an index to match a folder."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from lljax.data.documents.notes import IGNORED, LINKS, file_id, list_files
from lljax.data.formats.listing import is_hidden
from lljax.errors import require
from lljax.fingerprint import digest
from lljax.index.changes import Change
from lljax.index.choices import Choices
from lljax.index.database import Held, Tables
from lljax.index.following import Followed, follow
from lljax.index.reading import is_untouched, read_changed
from lljax.index.records import Record, some, warn_of_left_out, warn_of_unreadable

logger = logging.getLogger(__name__)

_OTHER_KINDS = "files of other kinds"


@dataclass(frozen=True)
class Synced:
    """What a sync did.

    Attributes:
        added, changed, deleted: Ids.
        renamed: The new id of each old one.
        unreadable: What is wrong with each file or folder that could not be read. Any document
            that it gave before is still in the index.
        excluded: The ids that went because git ignores their files, or those are links.
        lessons_moved: The id that has the lessons now, by each id whose lessons followed its text.
        lessons_waiting: The ids whose files now hold an unrelated text, so that their lessons wait.
        skipped: How many files and folders were left out, by the reason.
    """

    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    deleted: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    excluded: list[str] = field(default_factory=list, compare=False)
    lessons_moved: dict[str, str] = field(default_factory=dict, compare=False)
    lessons_waiting: list[str] = field(default_factory=list, compare=False)
    skipped: dict[str, int] = field(default_factory=dict, compare=False)

    def summary(self) -> str:
        """The counts, in words."""
        names = "added", "changed", "renamed", "deleted", "unreadable"
        counts = [f"{len(ids):,} {name}" for name in names if (ids := getattr(self, name))]
        return ", ".join(counts) or "Nothing has changed"


def whole_paths(
    folder: os.PathLike[str] | str, root: os.PathLike[str] | str | None
) -> tuple[Path, Path]:
    top, above = (
        Path(os.path.abspath(os.path.expanduser(each))) for each in (folder, root or folder)
    )
    require(
        os.fspath(folder) and os.path.isdir(top), f"{folder} is not a folder. Nothing was changed."
    )
    require(top.is_relative_to(above), f"{top} is not within the root, {above}.")
    return above.resolve() / top.relative_to(above), above.resolve()


def root_of(folder: Path, followed: Mapping[str, str]) -> Path:
    """The root that the folder was synced with, or that the nearest one above it was."""
    above = (followed.get(str(each)) for each in (folder, *folder.parents))
    return Path(next(filter(None, above), folder))


def plan(
    tables: Tables,
    folder: Path,
    root: Path,
    overwrite: bool = False,
    include_ignored: bool | None = None,
    followed: Collection[str] = (),
) -> tuple[Change, Synced]:
    """Opens only the files whose stamps have changed. Only the folder's own documents can go.

    Args:
        tables: The index.
        folder, root, overwrite, include_ignored: As for `Index.sync`, with whole paths.
        followed: The folders that were synced before.
    """
    before = Choices.of(tables)
    choices = before.with_ignored(folder, include_ignored)
    faults, skipped, left_out = dict[str, str](), Counter[str](), list[Path]()
    found = list_files(folder, skipped, faults, left_out, choices.includes_ignored(folder))
    prefix = f"{file_id(folder.relative_to(root).as_posix())}/".removeprefix("./")
    listed = {prefix + id_: file for id_, file in found.items()}
    unreadable = {prefix + id_: problem for id_, problem in faults.items()}
    own = {i: held for i, held in tables.under(folder).items() if not _is_hidden(held, folder)}
    excluded, asked_for = choices.split_excluded(own.values(), left_out, followed)
    own = {id_: held for id_, held in own.items() if id_ not in asked_for}
    require(
        listed or excluded or not own,
        f"{folder} has no files, as if it were not mounted, so its documents were kept. "
        "If they are really gone, take them out with `lljax index remove`.",
    )
    # An indexed file keeps its id, whichever folder it is read from.
    known = {file_id(held.file or ""): id_ for id_, held in own.items()}
    files = {known.get(file_id(str(file)), id_): file for id_, file in listed.items()}
    keep_both = f"To keep both, sync with --root {root.parent}, which gives longer ids."
    require(len(files) == len(listed), f"Two files would have one id. {keep_both}")

    unusable = tables.get("unusable") or {}
    reading = read_changed(files, own, unusable)
    read, unreadable = reading.records, unreadable | reading.refused
    state = choices.changes_since(before)
    elsewhere = {p: each for p, each in unusable.items() if not Path(p).is_relative_to(folder)}
    if elsewhere | reading.unusable != unusable:
        state["unusable"] = elsewhere | reading.unusable

    others = tables.named(read.keys() - own.keys())
    own |= _adopted(tables, others, read, files)
    foreign = {id_: held for id_, held in others.items() if id_ not in own}
    if not overwrite:
        clashes = [id_ for id_, held in foreign.items() if held.digest != _digest(read[id_])]
        require(
            not clashes,
            f"Nothing was changed: the index has other text under {some(clashes)}, from another "
            f"source. {keep_both} If these files are its successors, sync with --replace.",
        )
        read = {id_: record for id_, record in read.items() if id_ not in foreign}
    else:
        own |= foreign

    unlisted = tuple(file_id(f"{root}/{id_}") for id_ in unreadable if id_.endswith("/"))
    gone = {
        id_
        for id_, held in own.items()
        if id_ in reading.empty
        or not (id_ in files or file_id(held.file or "").startswith(unlisted))
    }
    change, done = _change(tables, own, read, gone)
    counts = {kind: skipped[kind] for kind in (*IGNORED, *LINKS, _OTHER_KINDS) if skipped[kind]}
    done = replace(done, unreadable=unreadable, excluded=sorted(excluded & gone), skipped=counts)
    return replace(change, state=state), done


def report(done: Synced, is_empty: bool) -> None:
    """Says what the counts do not. Files of other kinds matter only when documents are expected."""
    warn_of_unreadable(done.unreadable)
    expects_more = done.added or is_empty
    warn_of_left_out({k: n for k, n in done.skipped.items() if k != _OTHER_KINDS or expects_more})
    if done.excluded:
        logger.warning("Taken out, as ignored by git or as a link: %s", some(done.excluded))
    Followed(done.lessons_moved, done.lessons_waiting).report()


def _is_hidden(held: Held, folder: Path) -> bool:
    """Such a file was indexed by its own name or folder, and no listing of `folder` shows it."""
    return any(map(is_hidden, Path(held.file or "").parts[len(folder.parts) :]))


def _change(
    tables: Tables, own: Mapping[str, Held], read: Mapping[str, Record], gone: set[str]
) -> tuple[Change, Synced]:
    def is_same(record: Record, held: Held) -> bool:
        return vars(tables.document(held.key)) == vars(record.document)

    same = {id_ for id_, record in read.items() if id_ in own and is_same(record, own[id_])}
    new = {id_: record for id_, record in read.items() if id_ not in same}
    moved = _renames(own, new, gone)
    change = Change([*new.values()], gone, moved, touched=[read[id_] for id_ in same])
    replaced = [i for i in new.keys() & own.keys() if not is_untouched(own[i], new[i].file)]
    change, followed = follow(tables, change, replaced)
    # A rename with edits takes reading to find, and so is known only where lessons went with it.
    for old, id_ in followed.moved.items():
        if old in gone and id_ in new and id_ not in own:
            moved = {id_: old} | moved
    return change, Synced(
        sorted(new.keys() - own.keys() - moved.keys()),
        sorted(new.keys() & own.keys() - moved.keys()),
        {old: id_ for id_, old in moved.items()},
        sorted(gone - {*moved.values()}),
        lessons_moved=followed.moved,
        lessons_waiting=followed.left,
    )


def _adopted(
    tables: Tables,
    others: Mapping[str, Held],
    read: Mapping[str, Record],
    files: Mapping[str, Path],
) -> dict[str, Held]:
    """The documents of a folder that was moved here: most have their ids and their texts still."""
    alike = [held for id_, held in others.items() if held.digest == _digest(read[id_])]
    found: dict[str, Held] = {}
    for root in {file_id(held.file or held.id).removesuffix(held.id) for held in alike}:
        if root:
            theirs = tables.under(Path(root))
        else:  # Their files were not recorded, so none can be known to be deleted.
            theirs = {id_: held for id_, held in others.items() if not held.file}
        share = sum(held.id in theirs for held in alike) / max(len(theirs), 1)
        if share > 0.5 or (share == 0.5 and not os.path.exists(root)):
            is_gone = not os.path.exists(root)
            found |= {id_: held for id_, held in theirs.items() if id_ in files or is_gone}
    return found


def _renames(own: Mapping[str, Held], new: Mapping[str, Record], gone: set[str]) -> dict[str, str]:
    """The old id of each file that has the very text of one that is gone."""
    digests = {id_: _digest(record) for id_, record in new.items()}
    before = {held.digest for held in own.values()}
    # A file that is still there has moved only if another has taken its name, as in a swap.
    displaced = {i for i in new.keys() & own.keys() if digests[i] in before - {own[i].digest}}
    sources: dict[str, list[str]] = {}
    for id_ in sorted(gone | displaced):
        sources.setdefault(own[id_].digest, []).append(id_)
    moved = {}
    for id_, text in digests.items():
        if olds := sources.get(text):
            olds.sort(key=lambda old: Path(old).name == Path(id_).name)
            moved[id_] = olds.pop()
    return moved


def _digest(record: Record) -> str:
    return digest([record.document.text])
