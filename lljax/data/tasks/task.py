"""A classification task, and a benchmark of several."""

import hashlib
import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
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
    """The inputs and labels of one split of a task.

    Attributes:
        inputs: Text is an array of strings with shape [n], or [n, 2] for pairs. Images are uint8
            [n, height, width, 1 or 3], or `StoredImages` of that shape. Vectors are float32
            [n, size].
        labels: The class of each example, as an index into its task's `classes`.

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
        """Returns these examples with each input replaced by its row number."""
        return Examples(np.arange(len(self.labels)), self.labels)

    def of_classes(self, labels: Sequence[int]) -> "Examples":
        """Selects the examples of some classes, and numbers those classes from 0.

        Args:
            labels: The labels to keep, in increasing order.

        Returns:
            The examples with those labels, in their original order.
        """
        kept = self.take(np.isin(self.labels, labels))
        return Examples(kept.inputs, np.searchsorted(labels, kept.labels).astype(np.int32))

    def cut(self, count: int | None, seed: int, purpose: str) -> tuple["Examples", "Examples"]:
        """Draws a stratified sample, in which each class keeps its share of the examples.

        Args:
            count: The size of the sample. None takes all the examples.
            seed: The random seed of the sample.
            purpose: A word such as "dev". Samples with different purposes are independent.

        Returns:
            The sample and the remaining examples, each in the original order.
        """
        size = len(self.labels)
        if count is None or count >= size:
            return self, self.take(slice(0))
        order = shuffled_positions(map(str, range(size)), seed, purpose)
        # Each class's shuffled examples are spread evenly over (0, 1), so any number of the lowest
        # values holds the classes in proportion.
        quantiles = np.zeros(size)
        for label in np.unique(self.labels):
            rows = order[self.labels[order] == label]
            quantiles[rows] = (np.arange(len(rows)) + 0.5) / len(rows)
        chosen = quantiles.argsort(kind="stable").argsort() < count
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
    """A classification task. Build one from your own arrays with `Task.of`.

    Attributes:
        name: The name of the task's stage, which must be usable as a folder's name.
        classes: The names of the classes, in the order of the labels.
        train: The training examples.
        dev: The examples on which settings are chosen, which may be empty.
        test: The test examples. A task with none is not scored.
        metric: "accuracy", "matthews", or "accuracy_and_f1" for the mean of accuracy and F1.
        ids: An identifier for each training example in its source, such as a file's name. With
            None, examples are identified by their rows in `train`.
        folded: Whether class names match those of other tasks regardless of letter case, spacing
            and Unicode form.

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
        """Refuses a class that has test or dev examples but is never trained on.

        Args:
            learnt: The `keys` of the earlier tasks' classes, or None if this task has outputs of
                its own. In that case it must also have at least two classes.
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
        """The key of each class. Classes of different tasks with equal keys are one class."""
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
        """Builds a task from inputs and labels.

        Inputs are strings, pairs of strings, uint8 images or rows of numbers. Labels are strings or
        numbers. Labels that differ only in letter case, or as 1 does from 1.0, are one class, which
        is named by the commonest of their spellings.

        Args:
            name: The name of the task, which must be usable as a folder's name.
            train: The training data, as a pair of inputs and labels.
            test: The test data, as a pair. With None, the dev data is used as the test data.
            dev: The dev data, as a pair. With None, some of the training data is held out.
            dev_share: The share of the training data that is held out if there is no `dev`.
            seed: The random seed that chooses the held-out examples.
            ids: An identifier for each training example. None uses the row numbers.

        Returns:
            The task, with its classes in the natural order of their names.
        """
        require(0 <= dev_share < 1, f"dev_share must be from 0 to below 1, not {dev_share}.")
        given = {"train": train} | {k: v for k, v in (("test", test), ("dev", dev)) if v}
        names = {
            split: class_names(labels, f"The task {name}") for split, (_, labels) in given.items()
        }
        # Each class is named by its commonest spelling. In a tie, the folded spelling wins.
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
        rows = whole.numbered()
        if not dev:
            # Rounding down in each class leaves it at least one training example.
            count = int((np.bincount(splits["train"].labels) * dev_share).astype(int).sum())
            held, rows = rows.cut(count, seed, "dev")
            splits["dev"], splits["train"] = whole.take(held.inputs), whole.take(rows.inputs)
        if not test:
            splits["test"], splits["dev"] = splits["dev"], whole.take(slice(0))
        kept_ids = rows.inputs if ids is None else np.array(ids, object)[rows.inputs]
        return cls(name, classes, **splits, ids=kept_ids, folded=True)  # type: ignore[arg-type]

    def split_by_class(self, tasks: int, order: int = 0) -> "Benchmark[Task]":
        """Splits this task into several, each of which has an equal number of its classes.

        Args:
            tasks: The number of tasks to make, which must divide the number of classes.
            order: 0 groups the classes in the order of `classes`. Each number from 1 is a
                different fixed shuffle of the classes before they are grouped.

        Returns:
            A benchmark of the tasks NAME_1, NAME_2 and so on, where NAME is this task's name.

        Example:
            >>> from lljax.data.tasks import Task
            >>> whole = Task.of("pets", (["purr", "woof", "neigh", "oink"], list("abcd")))
            >>> [(task.name, task.classes) for task in whole.split_by_class(2).tasks]
            [('pets_1', ('a', 'b')), ('pets_2', ('c', 'd'))]
        """
        ids = np.arange(len(self.train.labels)) if self.ids is None else self.ids
        parts = [
            replace(
                self,
                name=f"{self.name}_{number}",
                classes=tuple(self.classes[label] for label in group),
                train=self.train.of_classes(group),
                dev=self.dev.of_classes(group),
                test=self.test.of_classes(group),
                ids=ids[np.isin(self.train.labels, group)],
            )
            for number, group in enumerate(
                class_groups(self.name, len(self.classes), tasks, order), 1
            )
        ]
        return Benchmark(split_title(self.name, tasks), parts, order)


class _TaskOrDomain(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def kind(self) -> str: ...


_Task = TypeVar("_Task", bound=_TaskOrDomain)


@dataclass(frozen=True)
class Benchmark(Generic[_Task]):
    """A sequence of tasks, in the order in which they arrive. It can be used as a `TaskSource`.

    Attributes:
        name: The benchmark's name. Reports compare only runs whose benchmarks have the same name.
        tasks: The stages, which are either all `Task`s or all `Domain`s.
        order: The number of this ordering of the tasks, by which reports pair runs.
        skipped: How many items were left out of the data, by reason.

    Example:
        >>> from lljax.data.tasks import Benchmark, GeneratedTasks
        >>> backwards = Benchmark("backwards", GeneratedTasks().load().tasks[::-1])
        >>> [task.name for task in backwards.tasks]
        ['task3', 'task2', 'task1']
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
        """Returns this benchmark for a run that goes on, where it may lack the old tasks.

        Args:
            learnt: The names of the tasks that the run has already trained on.
        """
        return self


class TaskSource(Protocol):
    """The source of a study's tasks, which is any object whose `load` returns a `Benchmark`.

    Example:
        >>> from lljax.data.tasks import Benchmark, GeneratedTasks
        >>> class FirstTwo:
        ...     def load(self):
        ...         return Benchmark("first two", GeneratedTasks().load().tasks[:2])
        >>> len(FirstTwo().load().tasks)
        2
    """

    def load(self) -> Benchmark: ...


def kind_of(inputs: np.ndarray) -> str:
    return _KINDS[inputs.dtype.kind]


def input_shape(tasks: Sequence[Task]) -> tuple[int, ...]:
    """Returns the shape of one input.

    It is () for text and (size,) for vectors. For images it is the largest on each axis.
    """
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
    """Puts names in the order with the given number. Order 0 leaves them as they are.

    The orders from 1 are fixed shuffles that all differ. They take turns at the first name, so that
    among n names, each comes first in one of the orders 1 to n.
    """
    most = order_count(len(names))
    require(0 <= order <= most, f"ORDER is {order}. These tasks have the orders 0 to {most}.")
    if not order:
        return list(names)
    turn, place = divmod(order - 1, len(names))
    keys, drawn = [*map(str, range(len(names)))], set[tuple[int, ...]]()
    first = shuffled_positions(keys, 0, "first")[place]
    # Shuffles of the other names are drawn until one is found that no earlier turn has had.
    for seed in itertools.count():
        positions = shuffled_positions(keys, seed, f"after {first}")
        drawn.add(rest := tuple(positions[positions != first].tolist()))
        if len(drawn) > turn:
            break
    return [names[position] for position in (first, *rest)]


def order_count(tasks: int) -> int:
    return min(math.factorial(tasks), _MOST_ORDERS)


def class_groups(name: str, classes: int, tasks: int, order: int) -> list[list[int]]:
    """Divides the labels below `classes` into `tasks` equal groups, each in increasing order.

    `order` shuffles the labels first, as for `in_order`. `name` is the data set's, for the error.
    """
    divisors = [count for count in range(1, classes + 1) if classes % count == 0]
    require(
        isinstance(tasks, Integral) and tasks in divisors,
        f"The {classes} classes of {name} cannot be split into {tasks!r} equal tasks. Set tasks "
        f"to one of {', '.join(map(str, divisors))}.",
    )
    labels = [int(label) for label in in_order([*map(str, range(classes))], order)]
    size = classes // tasks
    return [sorted(labels[start : start + size]) for start in range(0, classes, size)]


def split_title(name: str, tasks: int) -> str:
    """Names a split benchmark by its number of tasks, so that reports keep other splits apart."""
    return f"Split {name} in {tasks} {'task' if tasks == 1 else 'tasks'}"


def as_inputs(inputs: Any, where: str) -> np.ndarray:
    """Converts inputs to one of the forms in `Examples`. `where` names them in errors."""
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
    """Returns each label as text, and refuses missing ones. `where` names them in errors."""
    listed = labels if isinstance(labels, list | tuple) else np.asarray(labels).tolist()
    require(
        not any(
            isinstance(label, list | tuple | bytes) or getattr(label, "ndim", 0) for label in listed
        ),
        f"{where} needs one number or string as each label, and not a row or bytes.",
    )
    require(
        # NaN is not equal to itself. Comparing pandas' NA gives NA, which has no truth value.
        all(str(x).strip() and x is not None and str(x == x) == "True" for x in listed),
        f"{where} has a label that is empty, None or NaN. Fix it, or drop the example.",
    )
    return [str(label).strip() for label in listed]


def fold(label: str) -> str:
    """Normalises a label's letter case, spacing and Unicode form, and turns "1.0" into "1"."""
    words = unicodedata.normalize("NFKC", label).casefold().split()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(words))
