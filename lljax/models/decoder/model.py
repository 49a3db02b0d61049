"""A transformer with RMS norms, rotary positions, grouped queries and a gated MLP.

That is the form of Llama (Touvron et al. 2023). SmolLM2 has it as it is, Qwen2 adds biases to the
queries, keys and values, and Qwen3 normalises each head's queries and keys.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from lljax.models.decoder.attention import packed_attention, positions_of
from lljax.models.layers.linear import Linear
from lljax.models.layers.projection import dot_with_rows
from lljax.models.layers.stack import run_layers

_INITIALIZER = nnx.initializers.normal(0.02)

# Maps queries, keys and values [batch, length, heads, size] to the attended values.
Attend = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]


@dataclass(frozen=True)
class DecoderConfig:
    """The shape of a decoder.

    Attributes:
        vocab_size: The number of tokens.
        width: The size of a token's state.
        num_heads: The number of attention heads for queries.
        num_key_heads: The number of heads for keys and values. It divides `num_heads`.
        head_dim: The size of each head.
        mlp_dim: The size of the MLP's hidden layer.
        num_layers: The number of layers.
        rope_base: The base of the rotary positions' wavelengths.
        rope_scaling: For Llama 3.1 and later, the factor by which long wavelengths are stretched,
            the turns within the first context below which and above which that is done wholly and
            not at all, and that context's length. None stretches nothing.
        epsilon: Is added to the mean square in each norm.
        tied_output: Whether the output layer shares the tokens' embeddings.
        biased: The names of the linear layers that have a bias.
        head_norms: Whether each head's queries and keys are normalised.
        dtype: The type of the matrix products. Norms, the residual stream and logits are float32.
        remat: Whether the backward pass computes each layer again, and keeps only its input.
    """

    vocab_size: int
    width: int
    num_heads: int
    num_key_heads: int
    head_dim: int
    mlp_dim: int
    num_layers: int
    rope_base: float = 10_000.0
    rope_scaling: tuple[float, float, float, int] | None = None
    epsilon: float = 1e-5
    tied_output: bool = True
    biased: tuple[str, ...] = ()
    head_norms: bool = False
    dtype: str = "float32"
    remat: bool = False


def tiny_decoder(vocab_size: int) -> DecoderConfig:
    """Returns the shape of a decoder of two layers, which learns made-up text in seconds."""
    return DecoderConfig(vocab_size, 32, 4, 2, 8, 64, 2)


class DecoderLayer(nnx.Module):
    def __init__(self, config: DecoderConfig, rngs: nnx.Rngs):
        queries, keys = (n * config.head_dim for n in (config.num_heads, config.num_key_heads))

        def linear(name: str, inputs: int, outputs: int) -> Linear:
            settings = {"dtype": config.dtype, "kernel_init": _INITIALIZER, "rngs": rngs}
            return Linear(inputs, outputs, use_bias=name in config.biased, **settings)

        self.config = config
        self.attention_norm = _norm(config.width, config, rngs)
        self.query = linear("query", config.width, queries)
        self.key = linear("key", config.width, keys)
        self.value = linear("value", config.width, keys)
        self.out = linear("out", queries, config.width)
        self.mlp_norm = _norm(config.width, config, rngs)
        self.wi_gate = linear("wi_gate", config.width, config.mlp_dim)
        self.wi = linear("wi", config.width, config.mlp_dim)
        self.wo = linear("wo", config.mlp_dim, config.width)
        if config.head_norms:
            self.query_norm = _norm(config.head_dim, config, rngs)
            self.key_norm = _norm(config.head_dim, config, rngs)

    def __call__(self, x: jax.Array, turns: tuple[jax.Array, ...], attend: Attend) -> jax.Array:
        normed = self.attention_norm(x)
        queries, keys, values = (
            layer(normed).reshape(*x.shape[:2], -1, self.config.head_dim)
            for layer in (self.query, self.key, self.value)
        )
        if self.config.head_norms:
            queries, keys = self.query_norm(queries), self.key_norm(keys)
        queries, keys = (_rotated(each, *turns).astype(values.dtype) for each in (queries, keys))
        x += self.out(attend(queries, keys, values).reshape(*x.shape[:2], -1))
        normed = self.mlp_norm(x)
        return x + self.wo(jax.nn.silu(self.wi_gate(normed)) * self.wi(normed))


class Decoder(nnx.Module):
    """Maps tokens [batch, length] to the logits of the token that follows each.

    Args:
        config: Its shape.
        rngs: Draws its first weights.
    """

    def __init__(self, config: DecoderConfig, rngs: nnx.Rngs):
        def table() -> nnx.Embed:
            return nnx.Embed(
                config.vocab_size, config.width, embedding_init=_INITIALIZER, rngs=rngs
            )

        self.config = config
        self.token_embedder = table()
        for index in range(config.num_layers):
            setattr(self, f"layers_{index}", DecoderLayer(config, rngs))
        self.final_norm = _norm(config.width, config, rngs)
        if not config.tied_output:
            self.output_embedder = table()

    @property
    def layers(self) -> list[DecoderLayer]:
        return [getattr(self, f"layers_{index}") for index in range(self.config.num_layers)]

    def __call__(self, tokens: jax.Array, segments: jax.Array | None = None) -> jax.Array:
        return self.logits(self.states(tokens, segments))

    def states(self, tokens: jax.Array, segments: jax.Array | None = None) -> jax.Array:
        """Returns each token's last state. `segments` tell apart the texts that share a row."""
        segments = jnp.ones_like(tokens) if segments is None else segments
        turns = self.turns(positions_of(segments))
        attend = functools.partial(packed_attention, segments)

        def run(_: object, layer: DecoderLayer, x: jax.Array) -> jax.Array:
            return layer(x, turns, attend)

        return run_layers(run, self.layers, self.embed(tokens), self.config.remat)

    def embed(self, tokens: jax.Array) -> jax.Array:
        return jnp.asarray(self.token_embedder.embedding[...])[tokens].astype(jnp.float32)

    def logits(self, states: jax.Array) -> jax.Array:
        """Returns the logits of the next token, for any of the states that `states` gave."""
        table = self.token_embedder if self.config.tied_output else self.output_embedder
        normed = self.final_norm(states).astype(self.config.dtype)
        return dot_with_rows(normed, table.embedding[...])

    def turns(self, positions: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the cosines and sines [batch, length, 1, size / 2] of the rotary positions."""
        angles = positions[..., None, None] * _frequencies(self.config)
        return jnp.cos(angles), jnp.sin(angles)


def _norm(size: int, config: DecoderConfig, rngs: nnx.Rngs) -> nnx.RMSNorm:
    return nnx.RMSNorm(size, epsilon=config.epsilon, dtype=jnp.float32, rngs=rngs)


def _frequencies(config: DecoderConfig) -> np.ndarray:
    half = config.head_dim // 2
    frequencies = config.rope_base ** (-np.arange(half) / half)
    if config.rope_scaling:
        factor, fewest, most, context = config.rope_scaling
        kept = ((context * frequencies / (2 * np.pi) - fewest) / (most - fewest)).clip(0, 1)
        frequencies *= kept + (1 - kept) / factor
    return frequencies.astype(np.float32)


def _rotated(x: jax.Array, cos: jax.Array, sin: jax.Array) -> jax.Array:
    """Turns `x` [batch, length, heads, size] by its positions. A head's two halves are paired."""
    first, second = jnp.split(x, 2, -1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1)
