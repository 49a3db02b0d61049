"""A classification task, and a benchmark of several."""

import hashlib
import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from lljax.data.formats.listing import in_natural_order
from lljax.data.sampling import shuffled_positions
from lljax.data.tasks.stored_images import StoredImages
from lljax.errors import UserError, require
from lljax.fingerprint import digest

_KINDS = {"O": "text", "u": "images", "f": "vectors"}
_METRICS = ("accuracy", "accuracy_and_f1", "matthews")
_MOST_ORDERS = 1000


class Examples(NamedTuple):
    """One split of a task.

    Attributes:
        inputs: Text is an array of objects, [n] or [n, 2] for pairs. Images are uint8 [n, height,
            width, 1 or 3], or `StoredImages` that stand for that. Vectors are float32 [n, size].
        labels: The number of each one's class within its task.

    Example:
        >>> from lljax.data.tasks import GeneratedTasks
        >>> GeneratedTasks().load().tasks[0].test.take([0, 1, 2]).labels.tolist()
        [0, 1, 0]
    """

    inputs: np.ndarray
    labels: np.ndarray

    def take(self, rows: Any) -> "Examples":
        return Examples(self.inputs[rows], self.labels[rows])

    def numbered(self) -> "Examples":
        """With each one's place in place of its input."""
        return Examples(np.arange(len(self.labels)), self.labels)

    def cut(self, count: int | None, seed: int, purpose: str) -> tuple["Examples", "Examples"]:
        """A sample of `count` with each class in proportion, and the rest. None takes all."""
        size = len(self.labels)
        if count is None or count >= size:
            return self, self.take(slice(0))
        order = shuffled_positions(map(str, range(size)), seed, purpose)
        shares = np.zeros(size)
        for label in np.unique(self.labels):
            rows = order[self.labels[order] == label]
            shares[rows] = (np.arange(len(rows)) + 0.5) / len(rows)
        chosen = shares.argsort(kind="stable").argsort() < count
        return self.take(chosen), self.take(~chosen)

    @property
    def fingerprint(self) -> str:
        if self.inputs.dtype == object:
            content = digest(self.inputs.tolist())
        elif isinstance(self.inputs, StoredImages):
            content = digest([self.inputs.content, self.inputs.places.tolist()])
        else:
            content = hashlib.sha256(self.inputs.tobytes()).hexdigest()
        summary = digest([content, self.inputs.shape, self.labels.tolist()])
        return f"{len(self.labels):,} examples of digest {summary}"


@dataclass(frozen=True, eq=False)
class Task:
    """Examples of named classes. Build one from your own arrays with `Task.of`.

    Attributes:
        name: Of its stage. It must suit a folder.
        classes: Their names, in the order of the labels.
        train, dev, test: Its `Examples`. One with no `test` examples is not scored.
        metric: "accuracy", "matthews", or "accuracy_and_f1" for the mean of those two.
        ids: What tells each training example in its source, if that is not its place in `train`.
        folded: Whether `classes` match those of other tasks however they are spelt.

    Example:
        >>> from lljax.data.tasks import Task
        >>> Task.of("mood", (["fine", "awful"], ["good", "bad"]), (["great"], ["Good"])).classes
        ('bad', 'good')
    """

    name: str
    classes: tuple[str, ...]
    train: Examples
    dev: Examples
    test: Examples
    metric: str = "accuracy"
    ids: np.ndarray | None = None
    folded: bool = False

    def __post_init__(self) -> None:
        check_name(self.name)
        require(self.metric in _METRICS, f"A task's metric is one of {', '.join(_METRICS)}.")
        require(len(self.train.labels), f"The task {self.name} has no training examples.")

    def check_labels(self, learnt: Collection[str] | None = None) -> None:
        """Refuses a class that is scored and never taught.

        Args:
            learnt: The `keys` of earlier tasks, or None if this one stands alone.
        """
        trained = np.unique(self.train.labels).tolist()
        for split, examples in (("test", self.test), ("dev", self.dev)):
            for label in np.setdiff1d(examples.labels, trained):
                require(
                    self.keys[label] in (learnt or ()),
                    f"In the task {self.name}, the label {self.classes[label]!r} is in the {split} "
                    "data but not in the training data. Add training examples of it, or fix it.",
                )
        require(
            learnt is not None or len(trained) > 1,
            f"The task {self.name} has only one class, {self.classes[trained[0]]!r}, and stands "
            "alone. Add another class, or learn it among other tasks with SCENARIO = 'class'.",
        )

    @property
    def kind(self) -> str:
        return kind_of(self.train.inputs)

    @property
    def keys(self) -> tuple[str, ...]:
        """For each class, what it has in common with the same class in another task."""
        return tuple(map(fold, self.classes)) if self.folded else self.classes

    @classmethod
    def of(
        cls,
        name: str,
        train: tuple[Any, Any],
        test: tuple[Any, Any] | None = None,
        dev: tuple[Any, Any] | None = None,
        dev_share: float = 0.1,
        seed: int = 0,
        ids: Sequence[Any] | None = None,
    ) -> "Task":
        """A task from (inputs, labels) pairs. With no `dev`, that share of `train` is held out.

        Inputs are strings, pairs of strings, uint8 images or rows of numbers. Labels are strings or
        numbers. Those that differ only in letter case, or as 1 does from 1.0, are one class,
        which has the commonest of their spellings. With no `test`, the dev data takes its place.
        """
        require(0 <= dev_share < 1, f"dev_share must be from 0 to below 1, not {dev_share}.")
        given = {"train": train} | {k: v for k, v in (("test", test), ("dev", dev)) if v}
        names = {
            split: class_names(labels, f"The task {name}") for split, (_, labels) in given.items()
        }
        counts = Counter(itertools.chain(*names.values()))
        keys = {label: fold(label) for label in counts}
        spellings: dict[str, str] = {}
        for label in sorted(counts, key=lambda label: (-counts[label], label != keys[label])):
            spellings.setdefault(keys[label], label)
        numbers = {key: number for number, key in enumerate(in_natural_order(spellings))}
        classes, splits = tuple(spellings[key] for key in numbers), {}
        for split, (inputs, _) in given.items():
            where, labels = f"The {split} data of the task {name}", names[split]
            require(labels, f"{where} has no examples.")
            require(len(inputs) == len(labels), f"{where} needs one label for each input.")
            labelled = np.array([numbers[keys[label]] for label in labels], np.int32)
            splits[split] = Examples(as_inputs(inputs, where), labelled)
        require(
            len({(each.inputs.dtype, each.inputs.shape[1:]) for each in splits.values()}) == 1,
            f"The splits of the task {name} have inputs of different kinds or shapes.",
        )
        whole = splits["train"]
        places = whole.numbered()
        if not dev:
            # Rounding down in each class leaves it at least one training example.
            count = int((np.bincount(splits["train"].labels) * dev_share).astype(int).sum())
            held, places = places.cut(count, seed, "dev")
            splits["dev"], splits["train"] = whole.take(held.inputs), whole.take(places.inputs)
        if not test:
            splits["test"], splits["dev"] = splits["dev"], whole.take(slice(0))
        told = places.inputs if ids is None else np.array(ids, object)[places.inputs]
        return cls(name, classes, **splits, ids=told, folded=True)  # type: ignore[arg-type]


class _Stage(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def kind(self) -> str: ...


_Task = TypeVar("_Task", bound=_Stage)


@dataclass(frozen=True)
class Benchmark(Generic[_Task]):
    """Tasks in the order in which they arrive. It is its own source.

    Attributes:
        name: Runs are compared where this is the same.
        tasks: Each a `Task`, or each a `Domain`.
        order: Which of its orders this is.
        skipped: Counts of what was left out of the data.

    Example:
        >>> from lljax.data.tasks import Benchmark, GeneratedTasks
        >>> backwards = Benchmark("backwards", GeneratedTasks().load().tasks[::-1])
    """

    name: str
    tasks: Sequence[_Task]
    order: int = 0
    skipped: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(self.tasks, f"{self.name} has no tasks.")
        names = [task.name.casefold() for task in self.tasks]
        for task in self.tasks:
            require(names.count(task.name.casefold()) == 1, f"Two tasks are named {task.name}.")
            require(
                task.kind == self.tasks[0].kind,
                f"The task {self.tasks[0].name} has {self.tasks[0].kind} and {task.name} has "
                f"{task.kind}. One model reads one kind.",
            )

    def load(self) -> "Benchmark":
        return self

    def load_after(self, learnt: Collection[str]) -> "Benchmark":
        """For a run that has `learnt` some tasks, which need not be here again."""
        return self


class TaskSource(Protocol):
    """What a study takes its tasks from: anything with a `load` that returns a `Benchmark`.

    Example:
        >>> from lljax.data.tasks import Benchmark, GeneratedTasks
        >>> class FirstTwo:
        ...     def load(self):
        ...         return Benchmark("first two", GeneratedTasks().load().tasks[:2])
    """

    def load(self) -> Benchmark: ...


def kind_of(inputs: np.ndarray) -> str:
    return _KINDS[inputs.dtype.kind]


def input_shape(tasks: Sequence[Task]) -> tuple[int, ...]:
    """Of one input: () for text, (size,) for vectors, and for images the largest on each axis."""
    if tasks[0].kind == "text":
        return ()
    shapes = sorted({task.train.inputs.shape[1:] for task in tasks})
    require(
        tasks[0].kind == "images" or len(shapes) == 1,
        f"All tasks' vectors must have one size, not {[shape[0] for shape in shapes]}.",
    )
    return tuple(np.max(shapes, 0).tolist())


def has_pairs(task: object) -> bool:
    return isinstance(task, Task) and task.kind == "text" and task.train.inputs.ndim == 2


def check_name(name: str) -> None:
    require(
        re.fullmatch(r"[^/\\\x00-\x1f]+", name) and name.strip(". "),
        f"A task's name must suit a folder, and {name!r} does not.",
    )


def in_order(names: Sequence[str], order: int) -> list[str]:
    """Order 0 is the given one. Those from 1 are shuffles that all differ, and open by turns."""
    most = order_count(len(names))
    require(0 <= order <= most, f"ORDER is {order}. These tasks have the orders 0 to {most}.")
    if not order:
        return list(names)
    turn, place = divmod(order - 1, len(names))
    keys, drawn = [*map(str, range(len(names)))], set[tuple[int, ...]]()
    first = shuffled_positions(keys, 0, "first")[place]
    for seed in itertools.count():
        positions = shuffled_positions(keys, seed, f"after {first}")
        drawn.add(rest := tuple(positions[positions != first].tolist()))
        if len(drawn) > turn:
            break
    return [names[position] for position in (first, *rest)]


def order_count(tasks: int) -> int:
    return min(math.factorial(tasks), _MOST_ORDERS)


def as_inputs(inputs: Any, where: str) -> np.ndarray:
    """`inputs` in one of the forms that `Examples` has."""
    rows = inputs if isinstance(inputs, list | tuple) else np.asarray(inputs)
    try:
        is_text = np.asarray(rows[0]).dtype.kind in "OU" or any(isinstance(x, str) for x in rows)
        array = np.asarray(inputs, object if is_text else None)
    except ValueError:
        raise UserError(f"{where} has inputs of different shapes.") from None
    if is_text and array.ndim == 2 and all(isinstance(x, Real | np.bool_) for x in array.flat):
        array = array.astype(float)  # As from a table whose columns have several types.
    elif is_text or array.dtype == object:
        require(
            array.shape[1:] in ((), (2,)) and all(isinstance(text, str) for text in array.flat),
            f"{where} must be all strings, all pairs of strings or all rows of numbers, with "
            "none missing.",
        )
        return array
    if array.ndim == 2:
        require(np.isfinite(array).all(), f"{where} has numbers that are not finite.")
        return array.astype(np.float32)
    array = array[..., None] if array.ndim == 3 else array
    require(
        array.ndim == 4 and array.shape[3] in (1, 3) and array.dtype == np.uint8,
        f"{where} is {array.dtype} {list(array.shape)}. Give images as uint8 [n, height, width] or "
        "[n, height, width, 3], and vectors as [n, size].",
    )
    return array


def class_names(labels: Any, where: str) -> list[str]:
    listed = labels if isinstance(labels, list | tuple) else np.asarray(labels).tolist()
    require(
        not any(
            isinstance(label, list | tuple | bytes) or getattr(label, "ndim", 0) for label in listed
        ),
        f"{where} needs one number or string as each label, and not a row or bytes.",
    )
    require(
        # pandas' NA is neither equal to itself nor unequal.
        all(str(x).strip() and x is not None and str(x == x) == "True" for x in listed),
        f"{where} has a label that is empty, None or NaN. Fix it, or drop the example.",
    )
    return [str(label).strip() for label in listed]


def fold(label: str) -> str:
    words = unicodedata.normalize("NFKC", label).casefold().split()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(words))
