"""A stage's data, as a value that is read only when it is needed."""

import abc
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lljax.errors import require
from lljax.fingerprint import describe
from lljax.memory import rows as tables
from lljax.memory.rows import Rows


class Dataset(abc.ABC):
    """The examples of one task, domain or corpus, in the splits "train", "dev" and "test".

    Attributes:
        name: The name of the stage that learns it.
        is_gone: Whether the run has learnt it and its files are no longer there.
        may_be_stored: Whether a run folder may hold some of its rows, as a method's memory.
    """

    name: str
    is_gone = False
    may_be_stored = True

    @abc.abstractmethod
    def rows(self, split: str = "train") -> Rows:
        """Returns a split as the model reads it: a dict of arrays with a row for each example."""

    def size(self, split: str = "train") -> int:
        """Returns the number of examples in a split."""
        return tables.count(self.rows(split))

    @property
    def row_count(self) -> int:
        """The number of training rows. It is that of the examples, unless some take several."""
        return self.size()

    @property
    def parts(self) -> list[tuple[int, float]]:
        """If its training rows are a mixture, the number and the rate of those of each part."""
        return []

    def digest(self, split: str) -> Any:
        """Returns JSON data that changes whenever the split's content does."""
        return describe(self.rows(split))

    @property
    def fingerprint(self) -> Any:
        """What a phase that reads the training rows records of them."""
        return self.digest("train")

    def rows_at_hand(self) -> Rows:
        """Returns the training rows or, if their files are gone, those that the run has kept."""
        return self.rows()

    def sample(self, count: int, generator: np.random.Generator) -> Rows:
        """Returns up to `count` training rows, drawn at random."""
        return tables.sample(self.rows_at_hand(), count, generator)


@dataclass(frozen=True, eq=False)
class Table(Dataset):
    """A dataset of arrays.

    Attributes:
        name: The name of the stage that learns it.
        splits: For each split, a dict of arrays, or a function that returns one.

    Example:
        >>> import numpy as np
        >>> from lljax.training import Table
        >>> table = Table("digits", {"train": {"labels": np.arange(10)}})
        >>> table.size("train"), table.size("test")
        (10, 0)
    """

    name: str
    splits: Mapping[str, Rows | Callable[[], Rows]]

    def __post_init__(self) -> None:
        require(
            "train" in self.splits and self.splits.keys() <= {"train", "dev", "test"},
            f"The table {self.name} has the splits {', '.join(self.splits)}. It needs 'train', and "
            "may have 'dev' and 'test'.",
        )

    def rows(self, split: str = "train") -> Rows:
        return self._load(split)

    @functools.cached_property
    def _load(self) -> Callable[[str], Rows]:
        def load(split: str) -> Rows:
            rows = self.splits.get(split, {})
            rows = rows() if callable(rows) else rows
            require(
                isinstance(rows, Mapping),
                f"The rows of {self.name} are {type(rows).__name__}. Give a dict of arrays, or a "
                "function that returns one, such as `memory.load`.",
            )
            lengths = {key: len(column) for key, column in rows.items()}
            require(
                len({*lengths.values()}) < 2,
                f"The columns of {self.name}'s {split} split differ in length: {lengths}.",
            )
            return rows

        return functools.cache(load)


@dataclass(frozen=True, eq=False)
class Sampled(Dataset):
    """A fixed random part of another dataset's training rows. It has no other split."""

    whole: Dataset
    count: int
    seed: int

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.whole.name

    @property
    def fingerprint(self) -> Any:
        """That of the whole. The fit that uses it records the share that it takes."""
        return self.whole.fingerprint

    def rows(self, split: str = "train") -> Rows:
        generator = np.random.default_rng(self.seed)
        return tables.sample(self.whole.rows(), self.count, generator) if split == "train" else {}

    def size(self, split: str = "train") -> int:
        return self.count if split == "train" else 0


@dataclass(frozen=True)
class Split:
    """One split of a dataset, as an input of a phase."""

    data: Dataset
    name: str

    @property
    def fingerprint(self) -> Any:
        return self.data.digest(self.name)
