"""A transformer with RMS norms, rotary positions, grouped queries and a gated MLP.

That is the form of Llama (Touvron et al. 2023) and of the models that follow it.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from flax import nnx

from lljax.models.layers.linear import Linear
from lljax.models.layers.projection import project

_INITIALIZER = nnx.initializers.normal(0.02)


@dataclass(frozen=True)
class DecoderConfig:
    """The shape of a decoder.

    Attributes:
        vocab_size: The number of tokens. The output layer shares their embeddings.
        width: The size of a token's state.
        num_heads: The number of attention heads for queries.
        num_key_heads: The number of heads for keys and values. It divides `num_heads`.
        head_dim: The size of each head.
        mlp_dim: The size of the MLP's hidden layer.
        num_layers: The number of layers.
        rope_base: The base of the rotary positions' wavelengths.
        epsilon: Is added to the mean square in each norm.
        dtype: The type of the matrix products. Parameters, norms and logits are float32.
    """

    vocab_size: int
    width: int
    num_heads: int
    num_key_heads: int
    head_dim: int
    mlp_dim: int
    num_layers: int
    rope_base: float = 10_000.0
    epsilon: float = 1e-5
    dtype: str = "float32"


def tiny_decoder(vocab_size: int) -> DecoderConfig:
    """Returns the shape of a decoder of two layers, which learns made-up text in seconds."""
    return DecoderConfig(vocab_size, 32, 4, 2, 8, 64, 2)


class DecoderLayer(nnx.Module):
    def __init__(self, config: DecoderConfig, rngs: nnx.Rngs):
        def linear(inputs: int, outputs: int) -> Linear:
            settings = {"use_bias": False, "dtype": config.dtype, "kernel_init": _INITIALIZER}
            return Linear(inputs, outputs, rngs=rngs, **settings)

        self.config = config
        self.attention_norm = _norm(config, rngs)
        self.query = linear(config.width, config.num_heads * config.head_dim)
        self.key = linear(config.width, config.num_key_heads * config.head_dim)
        self.value = linear(config.width, config.num_key_heads * config.head_dim)
        self.out = linear(config.num_heads * config.head_dim, config.width)
        self.mlp_norm = _norm(config, rngs)
        self.wi_gate = linear(config.width, config.mlp_dim)
        self.wi = linear(config.width, config.mlp_dim)
        self.wo = linear(config.mlp_dim, config.width)

    def __call__(self, x: jax.Array) -> jax.Array:
        normed, base = self.attention_norm(x), self.config.rope_base
        queries, keys, values = (
            layer(normed).reshape(*x.shape[:2], -1, self.config.head_dim)
            for layer in (self.query, self.key, self.value)
        )
        queries, keys = _rotated(queries, base), _rotated(keys, base)
        mixed = jax.nn.dot_product_attention(queries, keys, values, is_causal=True)
        x += self.out(mixed.reshape(*x.shape[:2], -1))
        normed = self.mlp_norm(x)
        return x + self.wo(jax.nn.silu(self.wi_gate(normed)) * self.wi(normed))


class Decoder(nnx.Module):
    """Maps tokens [batch, length] to the logits of the token that follows each."""

    def __init__(self, config: DecoderConfig, rngs: nnx.Rngs):
        self.config = config
        self.token_embedder = nnx.Embed(
            config.vocab_size, config.width, embedding_init=_INITIALIZER, rngs=rngs
        )
        for index in range(config.num_layers):
            setattr(self, f"layers_{index}", DecoderLayer(config, rngs))
        self.final_norm = _norm(config, rngs)

    def __call__(self, tokens: jax.Array) -> jax.Array:
        x = self.token_embedder(tokens)
        for index in range(self.config.num_layers):
            x = getattr(self, f"layers_{index}")(x)
        return project(self.final_norm(x), self.token_embedder.embedding[...].T)


def _norm(config: DecoderConfig, rngs: nnx.Rngs) -> nnx.RMSNorm:
    return nnx.RMSNorm(config.width, epsilon=config.epsilon, rngs=rngs)


def _rotated(x: jax.Array, base: float) -> jax.Array:
    """Turns `x` [batch, length, heads, size] by its positions. A head's two halves are paired."""
    half = x.shape[-1] // 2
    angles = jnp.arange(x.shape[1])[:, None, None] * base ** (-jnp.arange(half) / half)
    first, second, cos, sin = x[..., :half], x[..., half:], jnp.cos(angles), jnp.sin(angles)
    turned = first * cos - second * sin, second * cos + first * sin
    return jnp.concatenate(turned, -1).astype(x.dtype)
