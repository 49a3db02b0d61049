"""A fit's data: each batch is a pure function of the step, so resuming needs no iterator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from lljax.memory import Rows
from lljax.memory.rows import count, take
from lljax.training.sampling import MixtureSampler


class Batches:
    """The batches of a running fit. A subclass sets `batch_size`, and defines `batch`."""

    batch_size: int

    def batch(self, step: int, splits: int, own: Sequence[int]) -> Any:
        """Cuts the step's batch into equal parts, and returns this host's as arrays [own, ...].

        Which examples the batch holds, and their dropout seeds, must not depend on `splits`.
        """
        return jax.tree.map(lambda x: x[0], self.stacked(range(step, step + 1), splits, own))

    def follow(self, states: Mapping[str, Any]) -> None:
        """Is shown the states of the fit's callbacks, at its start and whenever one has worked."""

    def stacked(self, steps: range, splits: int, own: Sequence[int]) -> Any:
        """Returns the batches of as many first `steps` as have one shape: [steps, own, ...]."""
        batches: list[Any] = []
        for step in steps:
            batch = self.batch(step, splits, own)
            if batches and shapes(batch) != shapes(batches[0]):
                break
            batches.append(batch)
        return jax.tree.map(lambda *arrays: np.stack(arrays), *batches)


class RowBatches(Batches):
    """Goes through rows in shuffled epochs. A batch may span two, so that each is full.

    Args:
        rows: A dict of arrays of one length.
        batch_size: Rows in a batch, over all devices.
        seed: Decides the order, and the column `seeds` that each example gets for its dropout.
        dropout: Whether the column `seeds` is drawn at random. If not, it is zero.
        parts: For a mixture, the number and the rate of the rows of each part, in order.

    Example:
        >>> import numpy as np
        >>> from lljax.training import RowBatches
        >>> RowBatches({"x": np.arange(10)}, 4, seed=0).batch(7, splits=2, own=[0, 1])["x"].shape
        (2, 2)
    """

    def __init__(
        self,
        rows: Rows,
        batch_size: int,
        seed: int,
        dropout: bool = True,
        parts: Sequence[tuple[int, float]] = (),
    ):
        self._rows, self.batch_size, self._dropout = rows, batch_size, dropout
        sizes, rates = zip(*(parts or [(count(rows), 1)]), strict=True)
        self._sampler = MixtureSampler(sizes, rates, batch_size, seed)

    def stacked(self, steps: range, splits: int, own: Sequence[int]) -> Rows:
        chosen = self._sampler.consecutive(steps)
        seeds = np.zeros(chosen.shape, np.uint32)
        if self._dropout:
            seeds = np.stack([*map(self._sampler.dropout_seeds, steps)])
        chosen, seeds = (x.reshape(len(steps), splits, -1).take(own, 1) for x in (chosen, seeds))
        return take(self._rows, chosen) | {"seeds": seeds}


@dataclass(frozen=True)
class PairedBatches(Batches):
    """A batch from each of several sources that have one batch size, by name."""

    parts: Mapping[str, Batches]

    @property
    def batch_size(self) -> int:  # type: ignore[override]
        return next(iter(self.parts.values())).batch_size

    def stacked(self, steps: range, splits: int, own: Sequence[int]) -> dict[str, Any]:
        return side_by_side(self.parts, steps, splits, own)


def side_by_side(
    sources: Mapping[str, Batches], steps: range, splits: int, own: Sequence[int]
) -> dict[str, Any]:
    """Returns `stacked` of each source, for as many steps as all of them give."""
    each = {name: source.stacked(steps, splits, own) for name, source in sources.items()}
    shortest = min(map(len, jax.tree.leaves(each)))
    return jax.tree.map(lambda x: x if len(x) == shortest else x[:shortest], each)


def shapes(tree: Any) -> tuple[Any, ...]:
    return tuple(leaf.shape for leaf in jax.tree.leaves(tree))
