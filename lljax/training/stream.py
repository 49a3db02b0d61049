"""The training rows of several datasets, one after another."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lljax.memory.rows import Rows
from lljax.run_folder import Artifact
from lljax.training.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Stream:
    """A row's position is its place among the training rows of all the datasets.

    Attributes:
        datasets: Those that have arrived, in order.
        kept: The memory before the last one arrived. It stands in for datasets that are gone.
        keys: For each dataset, the artifact with its rows' `keys`, if they are needed.
    """

    datasets: Sequence[Dataset]
    kept: Artifact | None = None
    keys: Sequence[Artifact] = ()

    @functools.cached_property
    def bounds(self) -> np.ndarray:
        """The position at which each dataset starts, and that at which the last one ends."""
        return np.cumsum([0, *(data.row_count for data in self.datasets)])

    def __len__(self) -> int:
        return int(self.bounds[-1])

    @property
    def columns(self) -> list[str]:
        """The names of the columns that the datasets have."""
        return [*self.datasets[-1].rows()]

    def owners(self, positions: np.ndarray) -> np.ndarray:
        """Returns the number of the dataset that each position is in."""
        return self.bounds[1:].searchsorted(positions, "right")

    def is_present(self, positions: np.ndarray) -> np.ndarray:
        """Returns a mask of the positions whose row can still be read."""
        is_gone = np.array([data.is_gone for data in self.datasets])[self.owners(positions)]
        if not is_gone.any():
            return ~is_gone
        return ~is_gone | np.isin(positions, self._kept_rows.get("positions", ()))

    def take(self, positions: np.ndarray, columns: Sequence[str] | None = None) -> Rows:
        """Returns the rows at these positions. A row that is not present is all zeros."""
        owners, template = self.owners(positions), self._table(len(self.datasets) - 1)
        rows = {
            key: np.zeros((len(positions), *template[key].shape[1:]), template[key].dtype)
            for key in columns or template
        }
        for owner in np.unique(owners):
            own = owners == owner
            for key, column in self._table(owner).items():
                if key in rows:
                    rows[key][own] = column[positions[own] - self.bounds[owner]]
        self._fill_from_memory(rows, positions)
        return rows | {"positions": positions}

    def all_keys(self) -> np.ndarray:
        return np.concatenate(self._keys)

    def _table(self, owner: int) -> Rows:
        data = self.datasets[owner]
        # The last dataset is the one being learnt, so it has to raise if it is gone.
        rows = {} if data.is_gone and owner < len(self.datasets) - 1 else data.rows()
        return rows | {"keys": self._keys[owner]} if self.keys else rows

    def _fill_from_memory(self, rows: Rows, positions: np.ndarray) -> None:
        if not (kept := self._kept_rows):
            return
        found = np.isin(positions, kept["positions"])
        places = kept["positions"].searchsorted(positions[found])
        for key in rows.keys() & self.columns:
            rows[key][found] = kept[key][places].reshape(-1, *rows[key].shape[1:])

    @functools.cached_property
    def _kept_rows(self) -> Rows:
        if not self.kept or not any(data.is_gone for data in self.datasets):
            return {}
        kept = self.kept.load()
        return kept if "positions" in kept else {}  # Other memories do not say where rows were.

    @functools.cached_property
    def _keys(self) -> list[np.ndarray]:
        return [artifact.load()["keys"] for artifact in self.keys]
