"""What a scenario decides: each class's output, and which outputs an example may have."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lljax.data.tasks import Task
from lljax.errors import require

SCENARIOS = ("task", "domain", "class")


@dataclass(frozen=True, eq=False)
class Outputs:
    """Outputs are numbered as classes arrive, so those of the tasks so far come first.

    In the task-incremental scenario, each task has its own, and an example may have only those. In
    the other two it may have any so far, and a class is one output in whichever task it occurs.
    Domains may instead share outputs by position, as Split MNIST's do.

    Attributes:
        of_task: For each task, its classes' outputs.
        classes: For each task, its classes' names.
        apart: Whether the scenario is task-incremental.
    """

    of_task: Sequence[np.ndarray]
    classes: Sequence[Sequence[str]]
    apart: bool

    @classmethod
    def of(cls, scenario: str, tasks: Sequence[Any], match_domains_by: str = "name") -> "Outputs":
        by_position = scenario == "domain" and match_domains_by == "position"
        for task in tasks if scenario == "domain" else ():
            _check_domain(tasks[0], task, by_position)
        numbers: dict[object, int] = {}
        of_task, learnt = [], set[str]()
        for task in tasks:
            if isinstance(task, Task):
                task.check_labels(None if scenario == "task" or by_position else learnt)
            learnt.update(task.keys)
            keys: Sequence[object] = range(len(task.classes)) if by_position else task.keys
            keys = [(task.name, key) for key in keys] if scenario == "task" else keys
            of_task.append(np.array([numbers.setdefault(k, len(numbers)) for k in keys], np.int32))
        return cls(of_task, [task.classes for task in tasks], scenario == "task")

    @cached_property
    def sizes(self) -> list[int]:
        """For each stage, how many outputs have arrived."""
        return np.maximum.accumulate([own.max() + 1 for own in self.of_task]).tolist()

    @cached_property
    def names(self) -> dict[int, str]:
        """Where tasks share an output under several names, it has the first."""
        pairs = [*zip(self.of_task, self.classes, strict=True)][::-1]
        return {int(n): name for pair in pairs for n, name in zip(*pair, strict=True)}

    def class_masks(self, stage: int) -> np.ndarray:
        """Returns the outputs [tasks, outputs] that each task may have once `stage` has arrived."""
        outputs = np.arange(self.sizes[-1])
        if self.apart:
            return np.array([np.isin(outputs, own) for own in self.of_task])
        return np.tile(outputs < self.sizes[stage], (len(self.of_task), 1))


def _check_domain(first: Any, task: Any, by_position: bool) -> None:
    problem = f"Domains must have the same classes, but {first.name} and {task.name}"
    if by_position:
        require(
            len(task.classes) == len(first.classes),
            f"{problem} have {len(first.classes)} and {len(task.classes)}. "
            "Set SCENARIO to task or class.",
        )
    else:
        require(
            set(task.keys) & set(first.keys),
            f"{problem} share no label: one has {first.classes[0]!r} and the other "
            f"{task.classes[0]!r}. Name them alike, or set SCENARIO to task or class. To pair them "
            "in sorted order, set ClassificationStudy.match_domains_by to position.",
        )
