"""Training batches from rows in memory."""

from collections.abc import Sequence

import numpy as np

from lljax.memory import Rows
from lljax.training.sampling import MixtureSampler


class RowBatches:
    """Goes through the rows in shuffled epochs. A batch may span two, so that each is full.

    Each example gets `seeds` for its dropout. Without `dropout`, they are not drawn, and are zero.
    """

    def __init__(self, rows: Rows, batch_size: int, seed: int, dropout: bool = True):
        self._rows, self.batch_size, self._dropout = rows, batch_size, dropout
        self._sampler = MixtureSampler([count(rows)], [1], batch_size, seed)

    def __call__(self, step: int, pieces: int, own: Sequence[int]) -> Rows:
        return take(self.stacked(range(step, step + 1), pieces, own), 0)

    def stacked(self, steps: range, pieces: int, own: Sequence[int]) -> Rows:
        """The batches of all `steps`, as arrays [steps, own, ...]."""
        chosen = self._sampler.consecutive(steps)
        seeds = np.zeros(chosen.shape, np.uint32)
        if self._dropout:
            seeds = np.stack([*map(self._sampler.dropout_seeds, steps)])
        chosen, seeds = (x.reshape(len(steps), pieces, -1).take(own, 1) for x in (chosen, seeds))
        return take(self._rows, chosen) | {"seeds": seeds}


def count(rows: Rows) -> int:
    return len(next(iter(rows.values()))) if rows else 0


def take(rows: Rows, chosen: np.ndarray | slice | int) -> Rows:
    return {key: array[chosen] for key, array in rows.items()}


def join(parts: Sequence[Rows]) -> Rows:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def sample(rows: Rows, size: int, generator: np.random.Generator) -> Rows:
    """Up to `size` of the rows, none twice."""
    return take(rows, generator.permutation(count(rows))[:size])
