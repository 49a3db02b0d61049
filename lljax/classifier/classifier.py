"""`lljax.Classifier`."""

import contextlib
import difflib
import logging
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from etils import epath

from lljax.classifier import evaluation, learning
from lljax.classifier.body import Body
from lljax.classifier.estimator import Estimator
from lljax.classifier.exported import is_blank
from lljax.classifier.history import History
from lljax.classifier.inputs import IMAGE_FORMS, Inputs, as_labels, with_labels
from lljax.classifier.labels import key_of
from lljax.classifier.learning import Learnt
from lljax.classifier.store import Class, Database, Store, Tables
from lljax.data import unlabelled
from lljax.errors import UserError, require
from lljax.heads import Head
from lljax.store.parts import Manifest

logger = logging.getLogger(__name__)

Folder = str | os.PathLike[str]
_T = TypeVar("_T")
_TOGETHER = 4096
_MOST_NAMED = 10


@dataclass(frozen=True)
class _Fitted:
    version: str
    head: Head | None
    labels: list[Any]
    declared: list[Any]


class _Opened:
    """A classifier's folder, and what has been loaded from it."""

    def __init__(self, folder: Any):
        self.temporary = tempfile.TemporaryDirectory() if folder is None else None
        path = self.temporary.name if self.temporary else folder
        # scikit-learn expects a wrong parameter to be refused only when it is used.
        self.store = Store(path) if isinstance(path, str | os.PathLike) else None
        self.body: Body | None = None
        self.fitted: _Fitted | None = None


class Classifier(Estimator):
    """A classifier in a folder. Its answers are those of having learnt all its examples at once.

    Every call sees the last change that any process committed. A mistake raises
    `lljax.errors.UserError`, and changes nothing.

    Examples are texts; images, as `pathlib.Path`s, Pillow's or uint8 arrays; or vectors.

    Args:
        folder: Where it is, or where the first `learn` makes it. None is a temporary folder.
        model: For a new one: a sentence encoder, ViT, DINOv2 or ResNet by its name, or your own
            `Backbone`, which you give each time. None takes the default for the first examples.

    Example:
        >>> from lljax import Classifier
        >>> classifier = Classifier()
        >>> classifier.learn([[0, 1], [0, 2]], ["up", "up"]).new_classes
        ['up']
        >>> classifier.partial_fit([[3, 0]], ["right"]).predict([[4, 1]]).tolist()
        ['right']
    """

    def __init__(self, folder: Folder | None = None, model: Any = None):
        self.folder, self.model = folder, model
        self._attach()

    def learn(
        self,
        examples: Any,
        labels: Any = None,
        *,
        text_column: str = "text",
        label_column: str = "label",
        overwrite: bool = False,
    ) -> Learnt:
        """Takes in examples of new or old classes. One that is known gets the label now given.

        Old examples that come again undo nothing: corrections stand, and a label that was renamed
        or merged means the class that took over. To take a correction back, give that example
        alone, or a new batch of nothing but corrections, or set `overwrite`.

        Args:
            examples: A table, a folder with a folder of images for each class, or a list.
            labels: One for each example of a list.
            text_column, label_column: A table's.
            overwrite: Whether the labels count as given, even where they undo a correction or a
                rename.
        """
        is_file = labels is None
        inputs, labels = with_labels(examples, labels, text_column, label_column)
        overwrite = overwrite or (len(labels) == 1 and not is_file)
        if inputs.kind == "text" and all(map(_names_an_image, inputs.items)):
            logger.warning("These texts are the names of images. %s", IMAGE_FORMS)
        store = self._store
        with store.writing(new=None):
            if is_new := not store.exists():
                body = Body.make(self.model, inputs, store.new_part("body"))
                Database.of(part := store.new_part("database"), create=True)
                manifest = body.manifest | {"database": part.name}
            else:
                body = self._body_of(manifest := store.manifest())
            learnt = learning.learn(self._database(manifest), body, inputs, labels, overwrite)
            if is_new:
                store.commit(manifest)
                self._opened.body = body
        _warn_of(learnt)
        return learnt

    def classify(self, examples: Any, k: int = 3) -> list[dict[str, Any]]:
        """A dict for each example, as `lljax classifier predict` prints it.

        `top` has the best `k` labels with their probabilities. `in_scope` is the probability of
        having any class. Where that is under a half, `label` is None.
        """
        require(k > 0, f"k must be above zero, not {k}.")
        if isinstance(examples, list | tuple) and not examples:
            return []
        head, labels, chunks = self._features(examples)
        return [each for features in chunks for each in head.answers(features, labels, k)]

    def classify_file(
        self, path: Folder, k: int = 3, text_column: str = "text"
    ) -> list[dict[str, Any]]:
        """As `classify`, after what tells each example: its `id`, `line`, `row` or `file`.

        A blank text gets an empty answer, with no `label` and nothing in `top`.
        """
        reads = self._store.manifest()["reads"]
        tags, examples = unlabelled.read(epath.Path(path).expanduser(), reads, [text_column])
        blank = {n for n, text in enumerate(examples) if reads == "text" and is_blank(text)}
        if blank:
            examples = [text for n, text in enumerate(examples) if n not in blank]
        answers = iter(self.classify(examples, k))
        empty = {"label": None, "probability": 0.0, "in_scope": 0.0}
        return [
            tag | (empty | {"top": []} if n in blank else next(answers))
            for n, tag in enumerate(tags)
        ]

    def evaluate(
        self,
        examples: Any,
        labels: Any = None,
        *,
        text_column: str = "text",
        label_column: str = "label",
    ) -> dict[str, Any]:
        """Scores in percent, in all and by class, and the commonest confusions.

        It takes what `learn` takes. `accuracy` is that of the best label, with no abstaining.
        """
        self._ready()
        inputs, labels = with_labels(examples, labels, text_column, label_column)
        return evaluation.scores(self.classify(inputs.items, 1), labels, self._labels())

    def forget(self, *labels: Any) -> None:
        """Deletes classes with their examples. If any is unknown, none is deleted."""
        with self._changing() as tables:
            classes = tables.classes()
            classes = {key_of(label): Class(label, 0) for label in tables.declared()} | classes
            tables.forget(keys := [_known(classes, label) for label in as_labels(labels)])
            tables.set("declared", [each for each in tables.declared() if key_of(each) not in keys])
            History(tables).forget()

    def rename(self, old: Any, new: Any) -> bool:
        """Gives a class another label. Returns whether it was taken, and the two are merged."""
        old, new = as_labels([old, new])
        with self._changing() as tables:
            key = _known(classes := tables.classes(), old)
            History(tables).add_rename(key, key_of(new))
            tables.rename(key, key_of(new), new)
            tables.set("declared", [each for each in tables.declared() if key_of(each) != key])
        return key_of(new) in classes.keys() - {key}

    def export(self, out: Folder) -> None:
        """Writes a new folder whose `predict.py` gives the same answers without JAX."""
        from lljax.classifier.export import export

        export(*self._ready(), out)

    def info(self) -> dict[str, Any]:
        """Its model, what it reads, each class's number of examples, and its size on disk."""
        about = self._store.manifest()
        classes = self._look(Tables.classes).values()
        return {key: about[key] for key in ("format_version", "model", "reads")} | {
            "examples": sum(each.examples for each in classes),
            "classes": {each.label: each.examples for each in classes},
            "bytes": self._store.size(),
        }

    def __repr__(self) -> str:
        return f"Classifier({self.folder!r})"

    def __getstate__(self) -> dict[str, Any]:
        """A copy shares a named folder. A temporary one would not last, so its files go along."""
        state, folder = vars(self) | {"_opened": None}, self._store.folder
        if self.folder is not None:
            return state | {"folder": str(folder), "files": {}}
        files = filter(Path.is_file, folder.rglob("*"))
        return state | {"files": {f.relative_to(folder).as_posix(): f.read_bytes() for f in files}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._attach()
        for name, content in vars(self).pop("files").items():
            (file := self._store.folder / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)

    def _attach(self) -> None:
        self._opened = _Opened(self.folder)

    @property
    def _store(self) -> Store:
        if self._opened.store is None:
            raise UserError(f"A classifier's folder is a path or None, not {self.folder!r}.")
        return self._opened.store

    def _declare(self, labels: list[Any]) -> None:
        with self._store.writing(), self._database(self._store.manifest()).transaction() as tables:
            before = tables.declared()
            merged = [*{key_of(label): label for label in (*before, *labels)}.values()]
            if merged != before:
                tables.set("declared", merged)

    def _declared(self) -> list[Any]:
        return self._look(self._latest).declared if self._store.exists() else []

    def _width(self) -> int | None:
        about = self._store.manifest() if self._store.exists() else {}
        return about["shape"][0] if about.get("reads") == "vectors" else None

    def _probabilities(self, examples: Any) -> tuple[np.ndarray, list[Any]]:
        head, labels, chunks = self._features(examples)
        return np.concatenate([*map(head.probabilities, chunks)]), labels

    def _features(self, examples: Any) -> tuple[Head, list[Any], Iterator[np.ndarray]]:
        (body, head, labels), inputs = self._ready(), Inputs.of(examples)
        places = range(len(inputs.items))
        return (
            head,
            labels,
            (body.features(inputs, places[n:][:_TOGETHER]) for n in places[::_TOGETHER]),
        )

    def _labels(self) -> list[Any]:
        return self._look(self._latest).labels if self._store.exists() else []

    def _ready(self) -> tuple[Body, Head, list[Any]]:
        is_unmade = self.folder is None and not self._store.exists()
        if is_unmade or (fitted := self._look(self._latest)).head is None:
            raise UserError("The classifier has no classes. Give it examples with `learn`.")
        return self._body_of(self._store.manifest()), fitted.head, fitted.labels

    def _latest(self, tables: Tables) -> _Fitted:
        fitted, version = self._opened.fitted, tables.get("version")
        if fitted is None or fitted.version != version:
            fitted = _Fitted(version, tables.head(), tables.get("labels"), tables.declared())
            self._opened.fitted = fitted
        return fitted

    def _body_of(self, manifest: Manifest) -> Body:
        is_named = isinstance(self.model, str | os.PathLike)
        require(
            os.fspath(self.model) == manifest["model"]
            if is_named
            else self.model is None or "own" in manifest,
            f"{self.folder} has the model {manifest['model']}. Another needs a new folder, and the "
            "examples again.",
        )
        opened = self._opened
        if opened.body is None or opened.body.folder.name != manifest["body"]:
            opened.body = Body(manifest, self._store.part(manifest["body"]), self.model)
        return opened.body

    def _database(self, manifest: Manifest) -> Database:
        return Database.of(self._store.part(manifest["database"]))

    def _look(self, function: Callable[[Tables], _T]) -> _T:
        def look(manifest: Manifest) -> _T:
            with self._database(manifest).transaction() as tables:
                return function(tables)

        return self._store.read(look)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[Tables]:
        with self._store.writing(), self._database(self._store.manifest()).transaction() as tables:
            yield tables
            learning.refit(tables)


def _warn_of(learnt: Learnt) -> None:
    for new, other in learnt.alike[:_MOST_NAMED]:
        line = "The new class %r is hard to tell from %r. If they are one, rename merges them."
        logger.warning(line, new, other)
    if (more := len(learnt.alike) - _MOST_NAMED) > 0:
        logger.warning("More such pairs, which --json lists under alike: %s.", f"{more:,}")
    if learnt.ambiguous:
        line = "Inputs that come with several labels, each of which counts: %s."
        logger.warning(line, f"{learnt.ambiguous:,}")
    how = "learn again with --overwrite (overwrite=True in Python)"
    if learnt.kept:
        line = "Rows whose label was corrected since: %s. The corrections stand. To undo them, %s."
        logger.warning(line, f"{learnt.kept:,}", how)
    for old, new in learnt.renamed:
        line = "%r was renamed to %r, which takes its rows. To make it a class again, %s."
        logger.warning(line, old, new, how)


def _names_an_image(text: str) -> bool:
    return text.lower().endswith((".jpg", ".jpeg", ".png", ".webp"))


def _known(classes: Mapping[str, Class], label: Any) -> str:
    near = difflib.get_close_matches(key := key_of(label), classes, 1)
    hint = f" Did you mean {classes[near[0]].label!r}?" if near else ""
    require(key in classes, f"There is no class {label!r}, so nothing was changed.{hint}")
    return key
