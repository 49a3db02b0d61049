"""Lessons go with the text that they were taught for, whatever becomes of its file's name."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import PurePosixPath

from lljax.fingerprint import digest
from lljax.index.changes import Change
from lljax.index.database import Held, Tables, Taught, Waiting
from lljax.index.likeness import Sketch, Text, is_edit, renamed_likeness
from lljax.index.records import some

logger = logging.getLogger(__name__)

_LATEST = 100  # How many of the newest documents are read in search of an edited copy.


@dataclass(frozen=True)
class Followed:
    """What became of lessons.

    Attributes:
        moved: The id that has them now, by the id that had them.
        left: The ids whose files now hold an unrelated text, so that their lessons wait.
    """

    moved: dict[str, str] = field(default_factory=dict)
    left: list[str] = field(default_factory=list)

    def report(self) -> None:
        for old, new in self.moved.items():
            logger.warning("The lessons of %r went with its text to %r.", old, new)
        if self.left:
            logger.warning(
                "The lessons of %s wait for the text that they were taught for, since the file now "
                "holds another. Teach them again if it answers them too.",
                some(self.left),
            )


def follow(tables: Tables, change: Change, replaced: Collection[str]) -> tuple[Change, Followed]:
    """Completes a change of documents with what it means for their lessons.

    Args:
        tables: The index before the change.
        change: Its `moved` has the renames that left the text as it was.
        replaced: The ids in `change.put` under which another file may have come.
    """
    documents = {record.document.id: record.document for record in change.put}
    digests = {id_: digest([document.text]) for id_, document in documents.items()}
    text_of = cache(lambda id_: Text(documents[id_]))
    held = tables.named([*change.gone, *replaced])
    taught = {
        id_: lessons
        for id_, each in held.items()
        if each.digest != digests.get(id_) and (lessons := tables.lessons(id_))
    }
    back = list(_returning(tables.waiting(), digests, text_of))
    successors = _Successors(tables, change, digests, text_of)

    followed, waiting = Followed(), list[Waiting]()
    detached, attached = list[Taught](), list[Taught]()
    for id_, lessons in sorted(taught.items()):
        old, queries = Text(tables.document(held[id_].key)), [each.query for each in lessons]
        copy = successors.copy_of(held[id_])
        if id_ in documents:
            # Where a text is known to have come or gone, a likeness of templates is not enough.
            stays = renamed_likeness if id_ in change.moved or copy in documents else is_edit
            if stays(old, text_of(id_), queries):
                continue
        detached += lessons
        if successor := copy or successors.edited_copy_of(held[id_], old, queries):
            followed.moved[id_] = successor
            attached += (each._replace(id=successor) for each in lessons)
        else:
            waiting += (Waiting(*each[:3], Sketch.of(old, each.query)) for each in lessons)
            if id_ in documents:
                followed.left.append(id_)
    for each, id_ in back:
        attached.append(Taught(id_, each.query, each.time, b""))
        if id_ != each.id:
            followed.moved[each.id] = id_
    lessons_changed = replace(
        change,
        detached=detached,
        attached=attached,
        waiting=waiting,
        returned=[each for each, _ in back],
    )
    return lessons_changed, followed


class _Successors:
    """The documents that may have the text of one that goes, once the change is made."""

    def __init__(
        self,
        tables: Tables,
        change: Change,
        digests: Mapping[str, str],
        text_of: Callable[[str], Text],
    ):
        self._tables, self._change, self._digests, self._text_of = tables, change, digests, text_of
        self._renamed = {old: new for new, old in change.moved.items()}
        self._held_text = cache(lambda key: Text(tables.document(key)))

    def copy_of(self, old: Held) -> str | None:
        if old.id in self._renamed:
            return self._renamed[old.id]
        return _nearest(old.id, self._ids_by_digest.get(old.digest, []))

    def edited_copy_of(self, old: Held, text: Text, queries: list[str]) -> str | None:
        """A document that is older than `old` is not a copy of it, but may be an old draft."""
        later = [each for each in self._staying[-_LATEST:] if each.key > old.key]
        texts = {each.id: self._held_text(each.key) for each in later}
        texts |= {i: self._text_of(i) for i in self._digests if i not in self._change.moved}
        shares = {id_: renamed_likeness(text, each, queries) for id_, each in texts.items()}
        return max(filter(shares.get, shares), key=shares.__getitem__, default=None)

    @cached_property
    def _staying(self) -> list[Held]:
        """The documents of files that the change leaves alone, from the oldest."""
        changing = {*self._digests, *self._change.gone}
        return [h for h in self._tables.everything().values() if h.file and h.id not in changing]

    @cached_property
    def _ids_by_digest(self) -> dict[str, list[str]]:
        return _by_digest({each.id: each.digest for each in self._staying} | dict(self._digests))


def _returning(
    waiting: list[Waiting], digests: Mapping[str, str], text_of: Callable[[str], Text]
) -> Iterator[tuple[Waiting, str]]:
    """Each lesson whose text comes back: as it was under any id, or edited under its own."""
    ids = _by_digest(digests)
    for each in waiting:
        if each.id in digests and each.sketch.is_edited_in(text_of(each.id)):
            yield each, each.id
        elif copy := _nearest(each.id, ids.get(each.sketch.digest, [])):
            yield each, copy


def _by_digest(digests: Mapping[str, str]) -> dict[str, list[str]]:
    ids: dict[str, list[str]] = {}
    for id_, text in digests.items():
        ids.setdefault(text, []).append(id_)
    return ids


def _nearest(id_: str, copies: list[str]) -> str | None:
    """The one with the same id, or else with the same file name, or else the last."""
    name = PurePosixPath(id_).name
    ranked = sorted(copies, key=lambda each: (each == id_, PurePosixPath(each).name == name))
    return ranked[-1] if ranked else None
