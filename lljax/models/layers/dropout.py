"""Dropout whose masks are a hash of a seed that travels with each token.

A token's mask is the same whichever row, microbatch or device the token lands in, so packing and
sharding cannot change results. The hash fuses into the operation that uses it, which costs far
less than drawing from `jax.random`.
"""

import zlib
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np

_GOLDEN = np.uint32(0x9E3779B9)  # 2**32 / the golden ratio, whose multiples are evenly spread.


def _hash(x: jax.Array) -> jax.Array:
    """Scrambles uint32 values, with the constants of MurmurHash3's finaliser."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    return (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)


def _offsets(size: int) -> jax.Array:
    return jnp.arange(size, dtype=jnp.uint32) * _GOLDEN


def token_seeds(example_seeds: jax.Array, positions: jax.Array) -> jax.Array:
    """Derives a seed for each token from its example's seed and its position in the example."""
    return _hash(example_seeds + positions.astype(jnp.uint32) * _GOLDEN)


@dataclass(frozen=True)
class Dropout:
    """Dropout at one place in a network. Without seeds it does nothing."""

    rate: float
    seeds: jax.Array | None  # uint32 [batch, length]
    place: str = ""
    layer: int | jax.Array = 0

    def at(self, name: str) -> "Dropout":
        """Returns the dropout of a named place within this one, with masks of its own."""
        return replace(self, place=f"{self.place}/{name}")

    def in_layer(self, index: int | jax.Array) -> "Dropout":
        """Returns the dropout of one layer of a stack. The index may be traced."""
        return replace(self.at("layer"), layer=index)

    def leading(self, count: int | None) -> "Dropout":
        """Returns the dropout of each row's first `count` tokens."""
        return self if self.seeds is None else replace(self, seeds=self.seeds[:, :count])

    def __call__(self, x: jax.Array) -> jax.Array:
        """Drops entries of `x` [batch, length, features]."""
        if self.seeds is None or not self.rate:
            return x
        return self._drop(x, self._salted(self.seeds)[..., None] + _offsets(x.shape[-1]))

    def per_example(self, x: jax.Array) -> jax.Array:
        """Drops entries of `x` [batch, ...], where the seeds are [batch, 1]."""
        return self(x.reshape(len(x), 1, -1)).reshape(x.shape)

    def attention(self, weights: jax.Array, key_seeds: jax.Array | None) -> jax.Array:
        """Drops entries of `weights` [batch, heads, length, keys]."""
        if self.seeds is None or key_seeds is None or not self.rate:
            return weights
        pairs = self._salted(self.seeds)[:, None, :, None] + key_seeds[:, None, None, :]
        return self._drop(weights, pairs + _offsets(weights.shape[1])[:, None, None])

    def _salted(self, seeds: jax.Array) -> jax.Array:
        """Mixes the place and the layer into the seeds, so that each has its own masks."""
        salt = np.uint32(zlib.crc32(self.place.encode())) + jnp.uint32(self.layer) * _GOLDEN
        return _hash(seeds ^ salt)

    def _drop(self, x: jax.Array, counters: jax.Array) -> jax.Array:
        keep = _hash(counters) >= np.uint32(self.rate * 2**32)
        return jnp.where(keep, x * (1 / (1 - self.rate)), 0)
