"""Crammed BERT (Geiping and Goldstein 2023): an encoder for pre-training on a small budget."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from lljax.errors import require, require_positive
from lljax.models.layers.encoder import INITIALIZER
from lljax.models.layers.projection import project
from lljax.models.t5.layers import Dense


@dataclass(frozen=True)
class CrammedConfig:
    """The shape of a Crammed BERT.

    The model has a norm before each block and gated GELU, and no biases, dropout or padding.
    """

    width: int = 768
    num_heads: int = 12
    mlp_dim: int = 3072
    num_layers: int = 16
    vocab_size: int = 32768
    dtype: str = "float32"

    def __post_init__(self) -> None:
        require_positive(self, "width", "num_heads", "mlp_dim", "num_layers")
        require(
            self.width % self.num_heads == 0 and self.width % 2 == 0 and self.mlp_dim % 2 == 0,
            "CrammedConfig.width must divide among its heads, and it and mlp_dim must be even.",
        )


def _dense(inputs: int, outputs: int, dtype: str, rngs: nnx.Rngs) -> Dense:
    """Builds a dense layer whose initial weights have a standard deviation of 0.02."""
    return Dense(inputs, outputs, dtype, rngs, gain=0.02 * inputs**0.5)


class _Layer(nnx.Module):
    def __init__(self, config: CrammedConfig, rngs: nnx.Rngs):
        width = config.width
        hidden = config.mlp_dim // 2  # The gate and the value each take half.
        self.heads = config.num_heads
        self.attention_norm = nnx.LayerNorm(width, rngs=rngs)
        self.mlp_norm = nnx.LayerNorm(width, rngs=rngs)
        self.query = _dense(width, width, config.dtype, rngs)
        self.key = _dense(width, width, config.dtype, rngs)
        self.value = _dense(width, width, config.dtype, rngs)
        self.out = _dense(width, width, config.dtype, rngs)
        self.wi_0 = _dense(width, hidden, config.dtype, rngs)
        self.wi_1 = _dense(width, hidden, config.dtype, rngs)
        self.wo = _dense(hidden, width, config.dtype, rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        y = self.attention_norm(x)
        per_head = (*x.shape[:2], self.heads, -1)
        query = self.query(y).reshape(per_head)
        key = self.key(y).reshape(per_head)
        value = self.value(y).reshape(per_head)
        x += self.out(nnx.dot_product_attention(query, key, value).reshape(x.shape))
        y = self.mlp_norm(x)
        return x + self.wo(jax.nn.gelu(self.wi_0(y)) * self.wi_1(y))


class CrammedBert(nnx.Module):
    """A masked language model with scaled sinusoidal positions and a tied output matrix."""

    def __init__(self, config: CrammedConfig, rngs: nnx.Rngs):
        self.config = config
        width = config.width
        self.token_embedder = nnx.Embed(
            config.vocab_size, width, embedding_init=INITIALIZER, rngs=rngs
        )
        self.position_scale = nnx.Param(jnp.float32(width**-0.5))
        self.embedding_norm = nnx.LayerNorm(width, rngs=rngs)
        self.final_norm = nnx.LayerNorm(width, rngs=rngs)
        for index in range(config.num_layers):
            setattr(self, f"layers_{index}", _Layer(config, rngs))

    def __call__(self, tokens: jax.Array, places: jax.Array) -> jax.Array:
        """Returns logits [batch, places, vocabulary], only at the positions in `places`."""
        config = self.config
        half = config.width // 2
        angles = np.arange(tokens.shape[1])[:, None] * 1e4 ** (-np.arange(half) / half)
        sinusoids = np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)
        x = self.embedding_norm(self.token_embedder(tokens) + self.position_scale[...] * sinusoids)
        for index in range(config.num_layers):
            x = getattr(self, f"layers_{index}")(x)
        x = self.final_norm(jnp.take_along_axis(x, places[..., None], 1)).astype(config.dtype)
        return project(x, self.token_embedder.embedding[...].T).astype(jnp.float32)
