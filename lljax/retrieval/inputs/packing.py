"""Several short examples in one row, so that the encoder spends little on padding."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lljax.memory.policies import NEVER
from lljax.models.layers.dropout import token_seeds
from lljax.models.t5.model import PAD, T5, Encoded
from lljax.training import Batches, MixtureSampler

_PROBED_STEPS = 32


class Packed(NamedTuple):
    """Examples that share rows. Example i is where `segments[row[i]] == i + 1`."""

    tokens: Any  # [rows, length]
    segments: Any  # [rows, length]
    positions: Any  # [rows, length], counted within each example
    row: Any  # [examples]
    docids: Any  # [examples]
    seeds: Any  # [examples], for dropout


def first_fit(lengths: Sequence[int], capacity: int) -> list[tuple[int, int]]:
    """Returns a (row, start) for each length, in the first row with room. Give long ones first."""
    used = np.zeros(len(lengths), int)
    places = []
    for length in lengths:
        row = int(np.argmax(used <= capacity - length))
        places.append((row, int(used[row])))
        used[row] += length
    return places


def pack(
    inputs: np.ndarray,
    docids: np.ndarray,
    seeds: np.ndarray,
    places: Sequence[tuple[int, int]],
    rows: int,
) -> Packed:
    """Lays padded `inputs` into `rows` rows, at the given places."""
    row, start = np.array(places, np.int32).T
    example, position = np.nonzero(inputs != PAD)
    planes = np.zeros((3, rows, inputs.shape[1]), np.int32)
    planes[:, row[example], start[example] + position] = (
        inputs[example, position],
        example + 1,
        position,
    )
    return Packed(planes[0], planes[1], planes[2], row, docids, seeds)


def as_packed(batch: Any) -> Packed:
    """Returns a batch of `inputs`, `labels` and `seeds` with a row for each example, as packed."""
    if isinstance(batch, Packed):
        return batch
    tokens = batch["inputs"]
    row = jnp.arange(len(tokens))
    segments = jnp.where(tokens != PAD, row[:, None] + 1, 0)
    positions = jnp.where(tokens != PAD, jnp.arange(tokens.shape[1]), 0)
    seeds = batch.get("seeds", jnp.zeros(len(tokens), jnp.uint32))
    return Packed(tokens, segments, positions, row, batch.get("labels"), seeds)


def encode_packed(t5: T5, batch: Packed, train: bool = True) -> Encoded:
    """Encodes the rows. Each example gets its row, with the others there masked."""
    seeds = token_seeds(batch.seeds[jnp.maximum(batch.segments - 1, 0)], batch.positions)
    states = t5.encode(batch.tokens, seeds if train else None, batch.segments).states
    own = batch.segments[batch.row] == jnp.arange(1, len(batch.row) + 1)[:, None]
    return Encoded(states[batch.row], own, seeds[batch.row] if train else None)


class PackedBatches(Batches):
    """Draws from tables at their rates. A table's row is padded inputs, and then the docid."""

    def __init__(
        self, tables: Sequence[np.ndarray], rates: Sequence[float], batch_size: int, seed: int
    ):
        self.batch_size, self._tables = batch_size, tables
        self._sampler = MixtureSampler([*map(len, tables)], rates, batch_size, seed)
        self._usual_rows = functools.cache(self._probe_rows)

    def examples(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the batch's padded inputs and docids."""
        drawn = zip(self._tables, self._sampler(step), strict=True)
        chosen = np.concatenate([table[rows] for table, rows in drawn])
        return chosen[:, :-1], chosen[:, -1]

    def first_steps(self, table: int, steps: int) -> np.ndarray:
        """Returns the step, among the first `steps`, that first draws each row of a table."""
        firsts = np.full(len(self._tables[table]), NEVER)
        unseen = len(firsts)
        for step in range(steps):
            # A table is gone through in epochs, so its first rows are all different.
            drawn = self._sampler(step)[table][:unseen]
            firsts[drawn], unseen = step, unseen - len(drawn)
            if not unseen:
                break
        return firsts

    def batch(self, step: int, splits: int, own: Sequence[int]) -> Packed:
        inputs, docids = self.examples(step)
        seeds = self._sampler.dropout_seeds(step)
        plan, needed = self._plan(inputs, splits)
        # Each number of rows is compiled anew, so there are only two: the usual, and unpacked.
        rows = self._usual_rows(splits)
        rows = rows if needed <= rows else self.batch_size // splits
        packed = [
            pack(inputs[dealt], docids[dealt], seeds[dealt], places, rows)
            for dealt, places in (plan[part] for part in own)
        ]
        return jax.tree.map(lambda *arrays: np.stack(arrays), *packed)

    def _plan(self, inputs: np.ndarray, splits: int) -> tuple[list[Any], int]:
        """Each part's examples and their places, and the most rows that a part needs."""
        lengths = (inputs != PAD).sum(axis=1)
        longest_first = np.argsort(-lengths, kind="stable")
        dealt = [longest_first[part::splits] for part in range(splits)]
        plan = [(own, first_fit(lengths[own].tolist(), inputs.shape[1])) for own in dealt]
        return plan, 1 + max(row for _, places in plan for row, _ in places)

    def _probe_rows(self, splits: int) -> int:
        steps = range(_PROBED_STEPS)
        most = 1 + max(self._plan(self.examples(step)[0], splits)[1] for step in steps)
        return min(most + most % 2, self.batch_size // splits)
