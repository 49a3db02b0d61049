"""Causal attention within rows that hold several texts.

Each token of a row has a segment. `PADDING` is 0, `PREFIX` is the opening that all the row's texts
share, such as a system prompt, and each higher number is the rest of one text. So the opening is
computed once for the row, and each text sees it and itself alone.
"""

import jax
import jax.numpy as jnp

PADDING, PREFIX = 0, 1
_QUERIES_AT_ONCE = 512  # So a long row's memory grows with its length, and not with the square.


def positions_of(segments: jax.Array) -> jax.Array:
    """Returns each token's position in its own text, which begins with the shared prefix."""
    places = jnp.arange(segments.shape[1])
    begins = segments != jnp.pad(segments, [(0, 0), (1, 0)])[:, :-1]
    within = places - jax.lax.cummax(jnp.where(begins, places, 0), axis=1)
    return within + (segments > PREFIX) * (segments == PREFIX).sum(1, keepdims=True)


def packed_attention(
    segments: jax.Array, queries: jax.Array, keys: jax.Array, values: jax.Array
) -> jax.Array:
    """Returns the attended values. All three arrays are [batch, length, heads, size]."""
    segments, length = jnp.asarray(segments), segments.shape[1]

    def attend(places: jax.Array, queries: jax.Array) -> jax.Array:
        is_own = segments[:, places, None] == segments[:, None]
        mask = (is_own | (segments == PREFIX)[:, None]) & (jnp.arange(length) <= places[:, None])
        return jax.nn.dot_product_attention(queries, keys, values, mask=mask[:, None])

    if length <= _QUERIES_AT_ONCE:
        return attend(jnp.arange(length), queries)
    places = jnp.arange(length + -length % _QUERIES_AT_ONCE).clip(max=length - 1)
    in_block = jax.checkpoint(lambda block: attend(block, queries[:, block]))
    blocks = jax.lax.map(in_block, places.reshape(-1, _QUERIES_AT_ONCE))
    return blocks.swapaxes(0, 1).reshape(len(queries), -1, *queries.shape[2:])[:, :length]
