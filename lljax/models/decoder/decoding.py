"""Writes a decoder's continuation of some prompts, with a cache of keys and values."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from lljax.models.decoder.attention import PADDING, packed_attention, positions_of
from lljax.models.decoder.model import Decoder

_CANDIDATES = 64  # A token is sampled from so many of the likeliest.

Cache = list[
    tuple[jax.Array, jax.Array]
]  # Each layer's keys and values [batch, heads, slots, size].


def continuations(
    decoder: Decoder,
    prompts: jax.Array,
    segments: jax.Array,
    length: int,
    end_tokens: Sequence[int],
    temperatures: jax.Array,
    seeds: jax.Array,
) -> jax.Array:
    """Returns the tokens [batch, length] that follow each prompt. The first end token pads them.

    Args:
        decoder: The model.
        prompts: Tokens [batch, slots], padded on the left.
        segments: 1 for each of a prompt's tokens, and 0 for padding.
        length: The most tokens to write. Writing stops once every row has an end token.
        end_tokens: The tokens that end a response.
        temperatures: Each row's temperature. At 0, it takes the likeliest token.
        seeds: Each row's seed, so that its sample does not depend on the rest of the batch.
    """
    slots = prompts.shape[1]
    is_filled = jnp.pad(segments != PADDING, [(0, 0), (0, length)], constant_values=True)
    prompt_lengths = (segments != PADDING).sum(1, keepdims=True)

    def chosen(states: jax.Array, step: jax.Array | int) -> jax.Array:
        logits = decoder.logits(states[:, -1])
        best, tokens = jax.lax.top_k(logits, min(_CANDIDATES, logits.shape[1]))
        keys = jax.vmap(lambda seed: jax.random.fold_in(jax.random.key(seed), step))(seeds)
        noise = jax.vmap(lambda key: jax.random.gumbel(key, best.shape[1:]))(keys)
        picks = (best + temperatures[:, None] * noise).argmax(1)
        return tokens[jnp.arange(len(tokens)), picks]

    def has_ended(written: jax.Array, step: jax.Array) -> jax.Array:
        return jnp.isin(written[:, step - 1], jnp.array(end_tokens))

    def goes_on(carry: tuple[jax.Array, jax.Array, Cache]) -> jax.Array:
        step, written, _ = carry
        return (step < length) & ~has_ended(written, step).all()

    def write(carry: tuple[jax.Array, jax.Array, Cache]) -> tuple[jax.Array, jax.Array, Cache]:
        step, written, cache = carry
        slot = slots + step - 1  # That of the token which was written last.
        is_seen = is_filled & (jnp.arange(slots + length) <= slot)
        last, position = written[:, step - 1, None], prompt_lengths + step - 1
        states, cache = _advance(decoder, last, position, cache, slot, is_seen)
        token = jnp.where(has_ended(written, step), end_tokens[0], chosen(states, step))
        return step + 1, written.at[:, step].set(token), cache

    states, cache = _read_prompts(decoder, prompts, segments, length)
    written = jnp.full((len(prompts), length), end_tokens[0]).at[:, 0].set(chosen(states, 0))
    return jax.lax.while_loop(goes_on, write, (jnp.int32(1), written, cache))[1]


def _read_prompts(
    decoder: Decoder, prompts: jax.Array, segments: jax.Array, room: int
) -> tuple[jax.Array, Cache]:
    """Returns the prompts' last states, and their cache with room for so many more tokens."""
    cache: Cache = []

    def attend(queries: jax.Array, keys: jax.Array, values: jax.Array) -> jax.Array:
        padding = [(0, 0), (0, 0), (0, room), (0, 0)]
        cache.append(
            (jnp.pad(keys.swapaxes(1, 2), padding), jnp.pad(values.swapaxes(1, 2), padding))
        )
        return packed_attention(segments, queries, keys, values)

    x, turns = decoder.embed(prompts), decoder.turns(positions_of(segments))
    for layer in decoder.layers:
        x = layer(x, turns, attend)
    return x, cache


def _advance(
    decoder: Decoder,
    tokens: jax.Array,
    positions: jax.Array,
    cache: Cache,
    slot: jax.Array,
    is_seen: jax.Array,
) -> tuple[jax.Array, Cache]:
    """Runs one token of each row, and returns its state and the cache with it in `slot`."""
    updated: Cache = []

    def attend(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
        keys, values = (
            jax.lax.dynamic_update_slice_in_dim(old, new.swapaxes(1, 2), slot, axis=2)
            for old, new in zip(cache[len(updated)], (key, value), strict=True)
        )
        updated.append((keys, values))
        # The queries that share a key head take the place of a sequence, so no key is copied.
        groups = query.reshape(*keys.shape[:2], -1, keys.shape[3])
        scores = jnp.einsum("bhgd,bhsd->bhgs", groups, keys, preferred_element_type=jnp.float32)
        weights = jax.nn.softmax(scores * keys.shape[3] ** -0.5, where=is_seen[:, None, None])
        return jnp.einsum("bhgs,bhsd->bhgd", weights.astype(values.dtype), values)

    x, turns = decoder.embed(tokens), decoder.turns(positions)
    for layer in decoder.layers:
        x = layer(x, turns, attend)
    return x, updated
