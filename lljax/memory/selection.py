"""Which of a stream's examples are written to memory (section 6.5.3).

These look at the examples, where `WriteRate` draws at random. A choice never depends on examples
still to come.
"""

import statistics
from collections import deque
from dataclasses import dataclass

import numpy as np

from lljax.errors import require, require_positive

_CHUNK = 256  # Keys whose distances to the memory are taken in one product.
_HORIZON = 10  # Writes over which the rate is held.
_RECENT = 101  # Writes of whose distances the median is taken.


@dataclass(frozen=True)
class _Rated:
    """A selection that writes a fixed share of the stream.

    Attributes:
        rate: The share of the examples that are written.
    """

    rate: float = 0.01

    def __post_init__(self) -> None:
        name = type(self).__name__
        require(0 <= self.rate <= 1, f"{name}.rate must be from 0 to 1, not {self.rate}.")


@dataclass(frozen=True)
class Diversity(_Rated):
    """Favours an example whose key is far from all in memory.

    With d the distance to the nearest, its novelty is 1 - exp(-d² / β). β is `scale` times the
    median d² of the recent writes, since each model's keys have a size of their own. An example is
    written with the probability `rate` times its novelty over that of the recent examples.

    Attributes:
        scale: The factor in β. A larger one makes novelty closer to proportional to d².
    """

    scale: float = 10.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "scale")

    def choose(self, keys: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Returns a mask of the examples to write, given their `keys` in the stream's order."""
        if self.rate in (0, 1):
            return np.full(len(keys), self.rate == 1)
        kept, draws = np.zeros(len(keys), bool), generator.random(len(keys))
        usual = 1.0  # A running mean of the novelty, by which the write rate is held.
        recent: deque[float] = deque(maxlen=_RECENT)
        for start in range(0, len(keys), _CHUNK):
            chunk = keys[start : start + _CHUNK].astype(np.float64)
            nearest = _squared_distances(chunk, keys[:start][kept[:start]]).min(1, initial=np.inf)
            for place, position in enumerate(range(start, start + len(chunk))):
                distance = float(nearest[place])
                beta = self.scale * statistics.median(recent or [distance])
                novelty = -np.expm1(-distance / beta) if position and distance else 0.0
                usual += (novelty - usual) * max(self.rate / _HORIZON, 1 / max(position, 1))
                if not position or draws[position] * usual < self.rate * novelty:
                    kept[position] = True
                    if position:  # The first example is infinitely far from the empty memory.
                        recent.append(distance)
                    nearest = np.minimum(nearest, ((chunk - chunk[place]) ** 2).sum(1))
        return kept


@dataclass(frozen=True)
class Uncertainty(_Rated):
    """After each interval, keeps the share `rate` of highest loss (Ramalho and Garnelo 2019)."""

    intervals = 1

    def ranked(self, losses: np.ndarray, forgotten: np.ndarray) -> np.ndarray:
        return np.argsort(-losses, kind="stable")


@dataclass(frozen=True)
class Forgettable(_Rated):
    """After each interval, keeps the share `rate` that most often went from right to wrong.

    The candidates are those of the last `intervals`, and ties go to the higher loss (after Toneva
    et al. 2019).

    Attributes:
        intervals: For how many intervals an example stays a candidate.
    """

    intervals: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "intervals")

    def ranked(self, losses: np.ndarray, forgotten: np.ndarray) -> np.ndarray:
        return np.lexsort((-losses, -forgotten))


Selection = Diversity | Uncertainty | Forgettable


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    second = second.astype(first.dtype)
    return np.maximum((first**2).sum(1)[:, None] - 2 * first @ second.T + (second**2).sum(1), 0)
