"""Which examples a step sees, as a pure function of the seed and the step."""

import functools
import math
from collections.abc import Sequence

import numpy as np


class MixtureSampler:
    """Draws from several sources at fixed rates.

    Each source is gone through in shuffled epochs, and each batch holds its share of every source
    to within rounding.

    Args:
        sizes: The number of rows in each source.
        rates: The weight of each source. They need not add up to 1.
        batch_size: The number of rows in a batch, over all devices.
        seed: Decides the shuffles and the seeds of dropout.

    Example:
        >>> from lljax.training import MixtureSampler
        >>> [len(rows) for rows in MixtureSampler([100, 10], [3, 1], batch_size=8, seed=0)(step=5)]
        [6, 2]
    """

    def __init__(self, sizes: Sequence[int], rates: Sequence[float], batch_size: int, seed: int):
        self._sizes, self._rates, self._batch_size, self._seed = sizes, rates, batch_size, seed
        self._order = functools.lru_cache(maxsize=2 * len(sizes))(self._shuffled)

    def __call__(self, step: int) -> list[np.ndarray]:
        """Returns the rows of each source in the batch of `step`."""
        before, after = (self._drawn(steps * self._batch_size) for steps in (step, step + 1))
        return [
            self._rows(source, *span) for source, span in enumerate(zip(before, after, strict=True))
        ]

    def consecutive(self, steps: range) -> np.ndarray:
        """Returns the rows [steps, batch], counted through the sources one after another."""
        if len(self._sizes) > 1:
            firsts = np.cumsum([0, *self._sizes[:-1]])
            return np.stack([np.concatenate([*map(np.add, self(n), firsts)]) for n in steps])
        start, stop = (step * self._batch_size for step in (steps.start, steps.stop))
        return self._rows(0, start, stop).reshape(len(steps), -1)

    def dropout_seeds(self, step: int) -> np.ndarray:
        """Returns a seed for each example of the batch."""
        generator = np.random.default_rng([self._seed, 0, step])
        return generator.integers(2**32, size=self._batch_size, dtype=np.uint32)

    def _drawn(self, total: int) -> list[int]:
        """How many of the first `total` examples come from each source. No count ever falls."""
        counts = []
        for source, rate in enumerate(self._rates):
            counts.append(math.floor(total * (rate / sum(self._rates[source:])) + 0.5))
            total -= counts[-1]
        return counts

    def _rows(self, source: int, start: int, stop: int) -> np.ndarray:
        size, parts = self._sizes[source], [np.zeros(0, np.int64)]
        while start < stop:
            epoch, place = divmod(start, size)
            parts.append(self._order(source, epoch)[place : place + stop - start])
            start += len(parts[-1])
        return np.concatenate(parts)

    def _shuffled(self, source: int, epoch: int) -> np.ndarray:
        generator = np.random.default_rng([self._seed, 1 + source, epoch])
        return generator.permutation(self._sizes[source])
