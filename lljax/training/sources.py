"""Sources: descriptions of a fit's batches, which read nothing until the fit starts."""

import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lljax.errors import UserError
from lljax.fingerprint import seed_for
from lljax.memory.rows import count, join
from lljax.training.batches import Batches, PairedBatches, RowBatches
from lljax.training.dataset import Dataset
from lljax.training.problem import Problem
from lljax.training.sampling import MixtureSampler

MEMORY_COLUMNS = ("priorities", "classes")  # A memory's own, which are not trained on.


class FitContext(NamedTuple):
    """What a source is told of the fit that it serves, once every method has configured that.

    Attributes:
        problem: The fit's problem, which collates rows.
        seed: The parts of the fit's seed: that of the study, the stage's name and the phase's.
        main: The source of the fit's main batch.
        steps: The fit's length.
    """

    problem: Problem
    seed: tuple[str | int, ...]
    main: Any
    steps: int


class Source(abc.ABC):
    """Says how batches are drawn from datasets. A subclass is a frozen dataclass.

    Attributes:
        offers: What methods may rely on, in the words of `Method.needs`.
        interval: In a stream, the number of rows after which periodic work is done.
    """

    offers: ClassVar[frozenset[str]] = frozenset()
    interval: int | None = None

    @abc.abstractmethod
    def open(self, context: FitContext) -> Batches | None:
        """Reads the data and returns its batches, or None if it has no rows."""

    @property
    def steps(self) -> float | None:
        """How many steps it lasts as a fit's main source, or None if the budget decides that."""
        return None

    @property
    def settings(self) -> dict[str, Any]:
        """What a fit that is trained on it records."""
        return {}

    def over(self, datasets: Sequence[Dataset]) -> "Source":
        """Returns a source of the same kind of training on these datasets, shuffled together."""
        raise self._cannot("train on other datasets")

    def including(self, datasets: Sequence[Any]) -> "Source":
        """Returns this source with these datasets mixed in."""
        raise self._cannot("take in more data")

    def first_steps(self, context: FitContext, data: Dataset) -> np.ndarray:
        """Returns the step in which each training row of `data` is first trained on."""
        raise self._cannot("fill a memory while they are trained on")

    def distinct_steps(self) -> dict[str, int]:
        """Returns a step for each shape that its batches have, under a name if it is not usual."""
        return {"": 0}

    def _cannot(self, action: str) -> UserError:
        return UserError(f"The batches of this study ({type(self).__name__}) cannot {action}.")


@dataclass(frozen=True)
class Epochs(Source):
    """Goes through the training rows of some datasets, shuffled together anew in each epoch.

    Attributes:
        datasets: The datasets to draw from.
        batch_size: Rows in a batch, over all devices. None takes the size of the fit's main batch.
        epochs: How many times a fit goes through the rows.
        steps_each: The steps for each dataset, in place of `epochs`.
        name: Tells its order from that of the fit's other sources.
        seed: The seed of its order. By default that comes from the fit's seed and from `name`.

    Example:
        >>> import numpy as np
        >>> from lljax.training import Epochs, Table
        >>> data = Table("digits", {"train": {"labels": np.arange(100)}})
        >>> Epochs([data], batch_size=10, epochs=3).steps
        30.0
    """

    datasets: Sequence[Dataset]
    batch_size: int | None = None
    epochs: float = 1
    steps_each: int | None = None
    name: str = "main"
    seed: int | None = None
    offers = frozenset({"rows", "passes", "epochs"})

    @property
    def steps(self) -> float | None:
        if self.steps_each:
            return len(self.datasets) * self.steps_each
        rows = sum(data.row_count for data in self.datasets)
        return self.batch_size and self.epochs * rows / self.batch_size

    @property
    def settings(self) -> dict[str, Any]:
        return {"data": [*self.datasets], "batch_size": self.batch_size}

    def over(self, datasets: Sequence[Dataset]) -> "Epochs":
        return replace(self, datasets=datasets)

    def including(self, datasets: Sequence[Dataset]) -> "Epochs":
        new = [data for data in datasets if data not in self.datasets]
        return self.over([*new, *self.datasets])

    def open(self, context: FitContext) -> RowBatches | None:
        rows = join([data.rows() for data in self.datasets])
        rows = {key: column for key, column in rows.items() if key not in MEMORY_COLUMNS}
        if not count(rows):
            return None
        problem, size = context.problem, self.batch_size or context.main.batch_size
        seed = self._seed(context)
        return RowBatches(problem.collate(rows), size, seed, problem.uses_seeds, self._parts)

    def first_steps(self, context: FitContext, data: Dataset) -> np.ndarray:
        if data not in self.datasets or not self.batch_size or self._parts:
            return super().first_steps(context, data)
        bounds = np.cumsum([0, *(each.row_count for each in self.datasets)])
        sampler = MixtureSampler([bounds[-1]], [1], bounds[-1], self._seed(context))
        (first_epoch,) = sampler(0)
        place = self.datasets.index(data)
        return first_epoch.argsort()[bounds[place] : bounds[place + 1]] // self.batch_size

    @property
    def _parts(self) -> list[tuple[int, float]]:
        """If a dataset is a mixture, all parts. Each dataset's share is that of its rows."""
        if not any(data.parts for data in self.datasets):
            return []
        return [
            (size, data.row_count * rate / sum(rate for _, rate in own))
            for data in self.datasets
            for own in [data.parts or [(data.row_count, 1)]]
            for size, rate in own
            if size
        ]

    def _seed(self, context: FitContext) -> int:
        return seed_for(*context.seed, self.name) if self.seed is None else self.seed


@dataclass(frozen=True)
class Paired(Source):
    """A batch that is a dict of one batch from each of several sources, which have one size."""

    parts: Mapping[str, Epochs]

    def open(self, context: FitContext) -> PairedBatches:
        opened = {name: part.open(context) for name, part in self.parts.items()}
        return PairedBatches({name: batches for name, batches in opened.items() if batches})
