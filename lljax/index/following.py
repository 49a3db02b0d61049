"""Keeps lessons with the text that they were taught for, whatever becomes of its file's name."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import PurePosixPath

from lljax.fingerprint import digest
from lljax.index.changes import Change
from lljax.index.database import StoredDocument, StoredLesson, Tables, WaitingLesson
from lljax.index.likeness import Sketch, Text, is_edit, rename_similarity
from lljax.index.records import format_some

logger = logging.getLogger(__name__)

_MAX_RECENT = 100  # How many of the newest documents are read in search of an edited copy.


@dataclass(frozen=True)
class Followed:
    """What became of the lessons of the documents that a change renamed, replaced or deleted.

    Attributes:
        moved: The id that now has the lessons, by the id that had them.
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
                format_some(self.left),
            )


def follow(tables: Tables, change: Change, replaced: Collection[str]) -> tuple[Change, Followed]:
    """Works out what a change of documents means for their lessons.

    If a document's text is deleted or replaced, its lessons stay with an edit of that text, move to
    a copy of it under another id, or else wait. Waiting lessons return when their text does.

    Args:
        tables: The index before the change.
        change: The change of documents. Its `moved` has the renames that left the text as it was.
        replaced: The ids in `change.put` under which a different file may have come.

    Returns:
        The change with the lessons' moves added, and a summary of those for the user.
    """
    documents = {record.document.id: record.document for record in change.put}
    digests = {id_: digest([document.text]) for id_, document in documents.items()}
    text_of = cache(lambda id_: Text(documents[id_]))
    successors = _Successors(tables, change, digests, text_of)

    followed = Followed()
    waiting: list[WaitingLesson] = []
    detached: list[StoredLesson] = []
    attached: list[StoredLesson] = []
    for id_, stored in sorted(tables.documents_by_id([*change.gone, *replaced]).items()):
        if stored.digest == digests.get(id_):
            continue
        lessons = tables.lessons(id_)
        if not lessons:
            continue
        old_text = Text(tables.document(stored.key))
        queries = [lesson.query for lesson in lessons]
        copy = successors.copy_of(stored)
        if id_ in documents:
            # If another file is known to have taken this name, or the old text to have moved, the
            # stricter test applies. It does not mistake a shared template for an edit.
            if id_ in change.moved or copy in documents:
                is_same_document = rename_similarity(old_text, text_of(id_), queries) > 0
            else:
                is_same_document = is_edit(old_text, text_of(id_), queries)
            if is_same_document:
                continue
        detached += lessons
        successor = copy or successors.edited_copy_of(stored, old_text, queries)
        if successor:
            followed.moved[id_] = successor
            attached += [lesson._replace(id=successor) for lesson in lessons]
        else:
            for lesson in lessons:
                sketch = Sketch.of(old_text, lesson.query)
                waiting.append(WaitingLesson(lesson.id, lesson.query, lesson.time, sketch))
            if id_ in documents:
                followed.left.append(id_)

    returned = []
    for each, id_ in _returning_lessons(tables.waiting(), digests, text_of):
        returned.append(each)
        attached.append(StoredLesson(id_, each.query, each.time, b""))
        if id_ != each.id:
            followed.moved[each.id] = id_
    change = replace(
        change, detached=detached, attached=attached, waiting=waiting, returned=returned
    )
    return change, followed


class _Successors:
    """Finds the document that, after a change, has the text of one that is deleted or replaced."""

    def __init__(
        self,
        tables: Tables,
        change: Change,
        digests: Mapping[str, str],
        text_of: Callable[[str], Text],
    ):
        self._tables = tables
        self._change = change
        self._digests = digests
        self._text_of = text_of
        self._renamed = {old: new for new, old in change.moved.items()}
        self._stored_text = cache(lambda key: Text(tables.document(key)))

    def copy_of(self, old: StoredDocument) -> str | None:
        """Returns the id of a document that has exactly the text of `old`, or None."""
        if old.id in self._renamed:
            return self._renamed[old.id]
        return _best_copy(old.id, self._ids_by_digest.get(old.digest, []))

    def edited_copy_of(self, old: StoredDocument, text: Text, queries: list[str]) -> str | None:
        """Returns the id of the document that is most like an edited copy of `old`, or None."""
        # A document that is older than `old` cannot be a copy of it, but may be an old draft.
        later = [each for each in self._unchanged_files[-_MAX_RECENT:] if each.key > old.key]
        texts = {each.id: self._stored_text(each.key) for each in later}
        texts |= {id_: self._text_of(id_) for id_ in self._digests if id_ not in self._change.moved}
        similarity = {id_: rename_similarity(text, other, queries) for id_, other in texts.items()}
        similar = [id_ for id_ in similarity if similarity[id_] > 0]
        return max(similar, key=lambda id_: similarity[id_], default=None)

    @cached_property
    def _unchanged_files(self) -> list[StoredDocument]:
        """The documents of the files that the change leaves alone, oldest first."""
        changing = {*self._digests, *self._change.gone}
        documents = self._tables.all_documents().values()
        return [each for each in documents if each.file and each.id not in changing]

    @cached_property
    def _ids_by_digest(self) -> dict[str, list[str]]:
        return _by_digest(
            {each.id: each.digest for each in self._unchanged_files} | dict(self._digests)
        )


def _returning_lessons(
    waiting: list[WaitingLesson], digests: Mapping[str, str], text_of: Callable[[str], Text]
) -> Iterator[tuple[WaitingLesson, str]]:
    """Yields each waiting lesson whose text comes back, with the id that the text now has.

    The text may come back unchanged under any id, or edited under the lesson's own id.
    """
    ids = _by_digest(digests)
    for each in waiting:
        if each.id in digests and each.sketch.is_edited_in(text_of(each.id)):
            yield each, each.id
        elif copy := _best_copy(each.id, ids.get(each.sketch.digest, [])):
            yield each, copy


def _by_digest(digests: Mapping[str, str]) -> dict[str, list[str]]:
    ids: dict[str, list[str]] = {}
    for id_, text in digests.items():
        ids.setdefault(text, []).append(id_)
    return ids


def _best_copy(id_: str, copies: list[str]) -> str | None:
    """Returns the copy with the same id, or else with the same file name, or else the last one."""
    name = PurePosixPath(id_).name
    ranked = sorted(copies, key=lambda each: (each == id_, PurePosixPath(each).name == name))
    return ranked[-1] if ranked else None
