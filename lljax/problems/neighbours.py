"""An episodic memory, and the exact nearest neighbours in it, found on the device."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from lljax.memory import Rows
from lljax.training.rows import count, take

_QUERIES = 32  # In one call.


class Memory:
    """Rows with their `positions` in the stream, in order, and `keys` if they are searched."""

    def __init__(self, rows: Rows):
        self.rows = rows

    def size(self, now: int | None = None) -> int:
        """How many had been written before the position `now`."""
        return count(self.rows) if now is None else int(self.rows["positions"].searchsorted(now))

    def nearest(
        self, keys: np.ndarray, k: int, now: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each key's `k` nearest rows and squared distances. Past the last, -1 and infinity."""
        if not (size := self.size(now)):
            return np.full((len(keys), k), -1), np.full((len(keys), k), np.inf)
        padded = np.pad(keys, [(0, -len(keys) % _QUERIES), (0, 0)])
        found = [
            jax.device_get(_nearest(self._keys, part, size, min(k, len(self._keys))))
            for part in np.split(padded, len(padded) // _QUERIES)
        ]
        rows, distances = (np.concatenate(each)[: len(keys)] for each in zip(*found, strict=True))
        spare = [(0, 0), (0, k - rows.shape[1])]
        distances = np.pad(distances, spare, constant_values=np.inf)
        return np.where(np.isfinite(distances), np.pad(rows, spare), -1), distances

    def sample(
        self, wanted: int, generator: np.random.Generator, now: int | None = None
    ) -> np.ndarray:
        """`wanted` different rows, and then -1 if there are fewer."""
        size = self.size(now)
        drawn = generator.choice(size, min(wanted, size), replace=False)
        return np.pad(drawn, (0, wanted - len(drawn)), constant_values=-1)

    def gather(self, chosen: np.ndarray) -> Rows:
        """The rows at `chosen`, of any shape, with `weights` of 0 for -1 or one not `present`."""
        rows = self.rows
        if not count(rows):
            rows = {
                key: np.zeros((1, *array.shape[1:]), array.dtype) for key, array in rows.items()
            }
        taken = take(rows, np.maximum(chosen, 0))
        return taken | {"weights": ((chosen >= 0) & taken.get("present", True)).astype(np.float32)}

    @functools.cached_property
    def _keys(self) -> jax.Array:
        keys = self.rows["keys"]
        spare = 2 ** len(keys).bit_length() - len(keys)  # So that few sizes are compiled.
        return jnp.asarray(np.pad(keys, [(0, spare), (0, 0)]))


@functools.partial(jax.jit, static_argnums=3)
def _nearest(keys: jax.Array, queries: jax.Array, size: int, k: int) -> tuple[jax.Array, jax.Array]:
    # A matrix product is faster, but in float32 it loses the distances between keys that are alike.
    distances = jax.lax.map(lambda query: ((keys - query) ** 2).sum(1), queries)
    closeness, rows = jax.lax.top_k(
        jnp.where(jnp.arange(len(keys)) < size, -distances, -jnp.inf), k
    )
    return rows, -closeness
