"""Masked language modelling: text as rows of tokens, and the hiding of some of them."""

import itertools
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

_CHUNK = 1000  # Texts tokenized at once.


def token_blocks(
    tokenizer: Any, texts: Iterable[str], length: int, most: int | None = None
) -> np.ndarray:
    """The texts, each followed by a separator, cut into up to `most` full rows."""
    parts, source = [np.zeros(0, np.int32)], iter(texts)
    plain = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
    while chunk := [*itertools.islice(source, _CHUNK)]:
        rows = ([*row, tokenizer.sep_token_id] for row in tokenizer(chunk, **plain)["input_ids"])
        parts.append(np.fromiter(itertools.chain.from_iterable(rows), np.int32))
        if most and sum(map(len, parts)) >= most * length:
            break
    tokens = np.concatenate(parts)
    return tokens[: len(tokens) - len(tokens) % length].reshape(-1, length)[:most]


def describe_rows(rows: np.ndarray) -> str:
    return f"{len(rows):,} rows of {rows.shape[1]} tokens, of digest {zlib.crc32(rows.tobytes()):x}"


@dataclass(frozen=True)
class Masking:
    """Chooses `rate` of a row's tokens: 80% become the mask, 10% a random token, and 10% stay.

    Attributes:
        spared: Tokens that are never chosen, such as padding.
    """

    rate: float
    mask: int
    vocab_size: int
    spared: Sequence[int]

    def __call__(self, tokens: jax.Array, seeds: jax.Array) -> dict[str, jax.Array]:
        """`inputs`, and the `places`, `targets` and `weights` of the choices."""
        return jax.vmap(self._row)(tokens, seeds)

    def _row(self, tokens: jax.Array, seed: jax.Array) -> Any:
        most = max(1, round(self.rate * len(tokens)))
        order, way, other = jax.random.split(jax.random.key(seed), 3)
        open_ = ~jnp.isin(tokens, np.array(self.spared))
        draws = jnp.where(open_, jax.random.uniform(order, tokens.shape), -1)
        _, places = jax.lax.top_k(draws, most)
        wanted = jnp.maximum(1, jnp.round(self.rate * open_.sum()))
        used = open_[places] & (jnp.arange(most) < wanted)
        ways, targets = jax.random.uniform(way, (most,)), tokens[places]
        hidden = jnp.where(
            ways < 0.8, self.mask, jax.random.randint(other, (most,), 0, self.vocab_size)
        )
        inputs = tokens.at[places].set(jnp.where(used & (ways < 0.9), hidden, targets))
        return {
            "inputs": inputs,
            "places": places,
            "targets": targets,
            "weights": jnp.float32(used),
        }


def token_losses(logits: jax.Array, masked: Any) -> jax.Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits, masked["targets"])


def row_means(values: jax.Array, masked: Any) -> jax.Array:
    """Of `values` [rows, places], over the choices that count."""
    return (values * masked["weights"]).sum(1) / jnp.maximum(masked["weights"].sum(1), 1)
