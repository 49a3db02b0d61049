"""A task's rows in a stream, and the fits that go over rows in epochs instead of in order."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lljax.fingerprint import seed_for
from lljax.memory import Rows
from lljax.problems.runtime import ready
from lljax.study import TaskStage
from lljax.training import Budget, Fit, RowBatches
from lljax.training.rows import count, join, sample, take


class Segment(TaskStage):
    """The positions from `start` to `stop`, among the training rows of all tasks."""

    @functools.cached_property
    def start(self) -> int:
        return self.earlier[-1].stop if self.earlier else 0

    @functools.cached_property
    def stop(self) -> int:
        """The position after its last row."""
        if self.is_gone and "rows" in self.task.entry:
            return self.start + self.task.entry["rows"]
        if self.labels:
            return self.start + min(self.size("train"), self._most or math.inf)  # type: ignore
        return self.start + count(self.rows())

    def rows(self) -> Rows:
        return self._training_rows

    @functools.cached_property
    def training_data(self) -> dict[str, Any]:
        """What a phase records of the training rows."""
        settings = {"shuffle": self.study.shuffle, "most": self._most}
        return {"train": self.digest("train"), "classes": self.labels and self.task.keys} | settings

    def entry(self) -> dict[str, Any]:
        return super().entry() | {"rows": self.stop - self.start}

    def in_epochs(self, fit: Fit, rows: Callable[[], Rows], steps: float, seed: int) -> Fit:
        """`fit` on shuffled epochs of `rows`, with a fresh optimizer, in place of the one pass."""

        def batches() -> RowBatches:
            is_own = self.labels and fit.problem == self.problem
            mask = np.arange(self.problem.outputs) < self.outputs if is_own else np.ones(1, bool)
            return RowBatches(ready(rows(), mask), self.study.batch_size, seed)

        fit = fit.replace(batches={**fit.batches, "main": batches}, budget=Budget(math.ceil(steps)))
        return fit.replace(keep=tuple(set(fit.keep) - {"optimizer"}), carry=None)

    def jointly(self, fit: Fit, share: float = 1.0) -> Fit:
        """`fit` from the first weights, for one pass over all tasks so far, shuffled together."""
        return self.anew(fit, self.so_far, share)

    def anew(self, fit: Fit, stages: Sequence["Segment"], share: float = 1.0) -> Fit:
        """`fit` from the first weights, for one pass over a `share` of each of `stages`' rows."""
        seed = seed_for(self.study.seed, "multitask")
        sizes = {each: max(1, round(share * (each.stop - each.start))) for each in stages}

        def drawn(stage: Segment) -> Rows:
            generator = np.random.default_rng(seed_for(self.study.seed, "share", stage.name))
            return sample(stage.rows(), sizes[stage], generator) if share < 1 else stage.rows()

        steps = sum(sizes.values()) / self.study.batch_size
        fit = self.in_epochs(fit, lambda: join([*map(drawn, stages)]), steps, seed)
        fit = fit.record(share=share) if share < 1 else fit
        return fit.replace(params=functools.partial(self.load, None)).record(
            **self.lineage(None),
            data=[each.training_data for each in stages],
            names=[each.name for each in stages],  # They seed the orders.
        )

    @property
    def _most(self) -> int | None:
        return self.study.steps and self.study.steps * self.study.batch_size

    @functools.cached_property
    def _training_rows(self) -> Rows:
        whose: Any = self.index if self.labels else self.name
        rows = self.runtime.format.labelled(self.examples("train"), whose)
        order = np.arange(count(rows))
        if self.study.shuffle:
            np.random.default_rng(seed_for(self.study.seed, self.name)).shuffle(order)
        return take(rows, order[: self._most])
