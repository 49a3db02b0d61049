"""An episodic memory, and the exact nearest neighbours in it, found on the device."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from lljax.memory.policies import NEVER
from lljax.memory.rows import Rows, count, take

_QUERIES = 32  # In one call.


class Memory:
    """All that a memory holds over time, so that it can be read as it was at any moment.

    Args:
        rows: The examples, with the `positions` at which they are written, in rising order. They
            have `keys` if they are searched.
        evicted: The position at which each is dropped again. None means that all of them stay.
    """

    def __init__(self, rows: Rows, evicted: np.ndarray | None = None):
        self.rows, self._evicted = rows, evicted

    def held(self, now: int | None = None) -> np.ndarray:
        """Returns the numbers of the rows that it holds at the position `now`, or in the end."""
        now = NEVER if now is None else now
        written = int(self.rows["positions"].searchsorted(now))
        if self._evicted is None:
            return np.arange(written)
        return np.flatnonzero(self._evicted[:written] >= now)

    def size(self) -> int:
        return len(self.held())

    def nearest(
        self, keys: np.ndarray, k: int, now: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns each key's `k` nearest rows and their squared distances.

        Where the memory holds fewer, the rest are -1 and infinity.
        """
        if not len(held := self.held(now)):
            return np.full((len(keys), k), -1), np.full((len(keys), k), np.inf)
        is_held = np.zeros(len(self._keys), bool)
        is_held[held] = True
        padded = np.pad(keys, [(0, -len(keys) % _QUERIES), (0, 0)])
        found = [
            jax.device_get(_nearest(self._keys, part, is_held, min(k, len(self._keys))))
            for part in np.split(padded, len(padded) // _QUERIES)
        ]
        rows, distances = (np.concatenate(each)[: len(keys)] for each in zip(*found, strict=True))
        spare = [(0, 0), (0, k - rows.shape[1])]
        distances = np.pad(distances, spare, constant_values=np.inf)
        return np.where(np.isfinite(distances), np.pad(rows, spare), -1), distances

    def sample(
        self, wanted: int, generator: np.random.Generator, now: int | None = None
    ) -> np.ndarray:
        """Returns the numbers of `wanted` different rows, and then -1 if there are fewer."""
        held = self.held(now)
        drawn = held[generator.choice(len(held), min(wanted, len(held)), replace=False)]
        return np.pad(drawn, (0, wanted - len(drawn)), constant_values=-1)

    def gather(self, chosen: np.ndarray) -> Rows:
        """Returns the `chosen` rows. The column `weights` is 0 for -1, and 1 for the others."""
        rows = self.rows
        if not count(rows):
            rows = {
                key: np.zeros((1, *array.shape[1:]), array.dtype) for key, array in rows.items()
            }
        taken = take(rows, np.maximum(chosen, 0))
        return taken | {"weights": (chosen >= 0).astype(np.float32)}

    @functools.cached_property
    def _keys(self) -> jax.Array:
        keys = self.rows["keys"]
        spare = 2 ** len(keys).bit_length() - len(keys)  # So that few sizes are compiled.
        return jnp.asarray(np.pad(keys, [(0, spare), (0, 0)]))


@functools.partial(jax.jit, static_argnums=3)
def _nearest(
    keys: jax.Array, queries: jax.Array, is_held: jax.Array, k: int
) -> tuple[jax.Array, jax.Array]:
    # A matrix product is faster, but in float32 it loses the distances between keys that are alike.
    distances = jax.lax.map(lambda query: ((keys - query) ** 2).sum(1), queries)
    closeness, rows = jax.lax.top_k(jnp.where(is_held, -distances, -jnp.inf), k)
    return rows, -closeness
