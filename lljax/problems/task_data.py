"""A task of classification or a domain of questions, as a dataset."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lljax.data.tasks import Benchmark
from lljax.data.tasks.task import fold
from lljax.errors import require
from lljax.fingerprint import GONE, describe, seed_for
from lljax.memory.rows import Rows, count, take
from lljax.problems.labels import Labels
from lljax.problems.windows import Answers
from lljax.run_folder import RunFolder
from lljax.training import Dataset


@dataclass(frozen=True)
class GoneTask:
    """All that is left of a task whose files are gone: its entry in the run's manifest."""

    entry: Mapping[str, Any]
    kind: str

    @property
    def name(self) -> str:
        return self.entry["name"]

    @property
    def classes(self) -> Sequence[str]:
        return self.entry["classes"]

    @property
    def keys(self) -> Sequence[str]:
        return [*map(fold, self.classes)]

    @property
    def metric(self) -> str:
        return self.entry.get("metric", "accuracy")


class TaskData(Dataset):
    """One of a benchmark's tasks. Its training rows have `inputs`, `labels` and `tasks`.

    Args:
        benchmark: All the tasks.
        index: The place of this one among them.
        format: Makes rows of its examples.
        folder: The run's folder, which may have kept some examples of a task that is gone.
    """

    def __init__(
        self, benchmark: Benchmark[Any], index: int, format: Labels | Answers, folder: RunFolder
    ):
        self.benchmark, self.index, self.format = benchmark, index, format
        self.task = benchmark.tasks[index]
        self.name = self.task.name
        self.is_gone = isinstance(self.task, GoneTask)
        self._folder = folder
        self.content: Callable[[str], str] = functools.cache(self._content)
        self.rows_to_predict: Callable[[str], Rows] = functools.cache(self._rows_to_predict)

    @property
    def outputs(self) -> np.ndarray | None:
        """The head's output for each of its classes, or None if it has questions."""
        return self.format.outputs.of_task[self.index] if isinstance(self.format, Labels) else None

    def examples(self, split: str) -> Any:
        """Returns a split as its source gave it. It raises if the task's files are gone."""
        require(
            not self.is_gone,
            f"This needs the {split} data of {self.name}, whose files are gone, and "
            f"{self._folder.folder} has stored nothing in their place. Put them back for this run.",
        )
        return getattr(self.task, split)

    def rows(self, split: str = "train") -> Rows:
        return self._training_rows if split == "train" else self.labelled(split)

    def labelled(self, split: str) -> Rows:
        """Returns a split's `inputs` and `labels`, in the order of its source."""
        whose: Any = self.name if self.outputs is None else self.index
        return self.format.labelled(self.examples(split), whose)

    def size(self, split: str = "train") -> int:
        if self.is_gone:
            return self.task.entry[split]
        return len(self.format.inputs(self.examples(split)))

    def digest(self, split: str) -> Any:
        return describe([self.content(split), self.outputs.tolist()])  # type: ignore[union-attr]

    def rows_at_hand(self) -> Rows:
        if self.is_gone and f"{self.name}/sample" in self._folder.phases:
            return self._with_task(self._folder.artifact(self.name, "sample").load()["train"])
        return self.rows()

    @functools.cached_property
    def _training_rows(self) -> Rows:
        return self._with_task(self.labelled("train"))

    def _with_task(self, rows: Rows) -> Rows:
        return rows | {"tasks": np.full(count(rows), self.index, np.int32)}

    def _content(self, split: str) -> str:
        return GONE if self.is_gone else self.examples(split).fingerprint

    def _rows_to_predict(self, split: str) -> Rows:
        return self.format.rows(self.format.inputs(self.examples(split)))


class StreamData(TaskData):
    """A task in a stream. Its training rows are in the order in which they come, with no `tasks`.

    Args:
        *task: The arguments of `TaskData`.
        seed: The study's seed, with which the rows are shuffled, or None to keep their order.
        most: The most rows that are taken, or None for all.
    """

    def __init__(self, *task: Any, seed: int | None, most: int | None):
        super().__init__(*task)
        self._seed, self._most = seed, most

    @functools.cached_property
    def row_count(self) -> int:  # type: ignore[override]
        if self.is_gone and "rows" in self.task.entry:
            return self.task.entry["rows"]
        if self.outputs is None:  # A question may take several rows, or none.
            return count(self.rows())
        return min(self.size(), self._most or self.size())

    @property
    def fingerprint(self) -> dict[str, Any]:
        classes = None if self.outputs is None else self.task.keys
        order = {"shuffle": self._seed is not None, "most": self._most}
        return describe({"train": self.content("train"), "classes": classes} | order)

    def digest(self, split: str) -> str:
        return self.content(split)

    @functools.cached_property
    def _training_rows(self) -> Rows:
        rows = self.labelled("train")
        order = np.arange(count(rows))
        if self._seed is not None:
            np.random.default_rng(seed_for(self._seed, self.name)).shuffle(order)
        return take(rows, order[: self._most])
