"""Made-up tasks, for dry runs and tests."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lljax.data.tasks.task import Benchmark, Task, in_order, order_count
from lljax.errors import require_choice, require_positive


@dataclass(frozen=True)
class GeneratedTasks:
    """Made-up tasks, in which each class is a random pattern and its examples are noisy copies.

    Attributes:
        kind: The kind of input, which is "images" or "text".
        tasks: The number of tasks.
        classes: The number of classes in each task.
        examples: The number of training examples of each class. There are half as many for testing.
        order: 0 keeps the tasks in order, and any other number is a fixed shuffle.

    Example:
        >>> from lljax.data.tasks import GeneratedTasks
        >>> [task.name for task in GeneratedTasks("text", tasks=2).load().tasks]
        ['task1', 'task2']
    """

    kind: str = "images"
    tasks: int = 3
    classes: int = 2
    examples: int = 20
    order: int = 0

    def __post_init__(self) -> None:
        require_choice(self, "kind", "images", "text")
        require_positive(self, "tasks", "classes", "examples")

    def load(self) -> Benchmark:
        names = generated_order([f"task{number + 1}" for number in range(self.tasks)], self.order)
        return Benchmark(f"generated {self.kind}", [*map(self._task, names)], self.order)

    def _task(self, name: str) -> Task:
        generator = np.random.default_rng(list(name.encode()))
        patterns = generator.integers(256, size=(self.classes, 64))

        def draw(each: int) -> tuple[Any, list[str]]:
            labels = np.arange(each * self.classes) % self.classes
            noise = generator.integers(256, size=(len(labels), 64))
            values = np.where(generator.random(noise.shape) < 0.3, noise, patterns[labels])
            names = [f"{name} class {label}" for label in labels]
            if self.kind == "images":
                return values.astype(np.uint8).reshape(-1, 8, 8), names
            return [" ".join(chr(97 + value % 26) for value in row[:8]) for row in values], names

        return Task.of(name, draw(self.examples), draw(max(1, self.examples // 2)))


def generated_order(names: list[str], order: int) -> list[str]:
    """Orders names as `in_order` does, but wraps around, so that a dry run takes any order."""
    if order > 0:
        order = (order - 1) % order_count(len(names)) + 1
    return in_order(names, order)
