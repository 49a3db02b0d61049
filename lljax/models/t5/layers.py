"""The layers of T5 (Raffel et al. 2020), under the parameter names that T5X uses."""

import math
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from lljax.models.layers import MASKED
from lljax.models.layers.dropout import Dropout
from lljax.models.layers.projection import project


@dataclass(frozen=True)
class T5Config:
    """The shape of a T5. The defaults are those of T5-Small, version 1.0.

    Attributes:
        vocab_size: The number of rows in the token embedding.
        width: The size of each token's hidden state.
        num_heads: The number of heads in each attention layer.
        head_dim: The size of each head's queries, keys and values.
        mlp_dim: The size of each MLP's hidden layer.
        num_encoder_layers: The number of layers in the encoder.
        num_decoder_layers: The number of layers in the decoder.
        gated: Whether the MLPs have gated GELU, as in version 1.1, instead of ReLU.
        tied_output: Whether the embedding also serves as the output matrix, as in version 1.0.
        num_buckets: The number of buckets into which relative positions are grouped.
        max_distance: The distance from which all relative positions share the last bucket.
        epsilon: The constant that the norms add to the mean square, to avoid dividing by zero.
        dropout_rate: The rate of dropout in training.
        dtype: The type of the matrix products. Parameters, norms, softmaxes and logits are always
            float32.
        remat: Whether training saves memory by keeping only each layer's input, and recomputing the
            rest in the backward pass.

    Example:
        >>> from lljax.models import T5Config, t5_config
        >>> T5Config() == t5_config("google-t5/t5-small")
        True
    """

    vocab_size: int = 32128
    width: int = 512
    num_heads: int = 8
    head_dim: int = 64
    mlp_dim: int = 2048
    num_encoder_layers: int = 6
    num_decoder_layers: int = 6
    gated: bool = False
    tied_output: bool = True
    num_buckets: int = 32
    max_distance: int = 128
    epsilon: float = 1e-6
    dropout_rate: float = 0.1
    dtype: str = "float32"
    remat: bool = field(default=False, compare=False)


def product(spec: str, a: jax.Array, b: jax.Array, dtype: str) -> jax.Array:
    """Computes an einsum with both operands cast to `dtype`."""
    return jnp.einsum(spec, a.astype(dtype), b.astype(dtype))


@jax.custom_jvp
def _relu(x: jax.Array) -> jax.Array:
    """Computes ReLU with a derivative that reads the output, so the input need not be kept."""
    return jnp.maximum(x, 0)


_relu.defjvps(lambda tangent, output, x: jnp.where(output > 0, tangent, 0))


class Dense(nnx.Module):
    def __init__(self, inputs: int, outputs: int, dtype: str, rngs: nnx.Rngs, gain: float = 1.0):
        self.kernel = nnx.Param(
            jax.random.normal(rngs.params(), (inputs, outputs)) * (gain / math.sqrt(inputs))
        )
        self.dtype = dtype

    def __call__(self, x: jax.Array) -> jax.Array:
        return project(x.astype(self.dtype), self.kernel[...])


class Embedding(nnx.Module):
    def __init__(self, config: T5Config, rngs: nnx.Rngs):
        shape = (config.vocab_size, config.width)
        self.embedding = nnx.Param(jax.random.normal(rngs.params(), shape))

    def __call__(self, tokens: jax.Array) -> jax.Array:
        return jnp.take(self.embedding[...], tokens, axis=0, mode="clip")


class RmsNorm(nnx.Module):
    def __init__(self, config: T5Config):
        self.scale = nnx.Param(jnp.ones(config.width))
        self.epsilon = config.epsilon

    def __call__(self, x: jax.Array) -> jax.Array:
        mean_square = jnp.mean(jnp.square(x), axis=-1, keepdims=True)
        return x * jax.lax.rsqrt(mean_square + self.epsilon) * self.scale[...]


class RelativePositionBias(nnx.Module):
    def __init__(self, config: T5Config, bidirectional: bool, rngs: nnx.Rngs):
        shape = (config.num_heads, config.num_buckets)
        self.rel_embedding = nnx.Param(jax.random.normal(rngs.params(), shape) * 0.1)
        self.config = config
        self.bidirectional = bidirectional

    def __call__(self, length: int) -> jax.Array:
        """Returns the bias [heads, queries, keys]. The causal kind also masks later positions."""
        offset = np.arange(length)[:, None] - np.arange(length)  # Negative for a later key.
        num_buckets = self.config.num_buckets // (2 if self.bidirectional else 1)
        # Half of the buckets hold one distance each. The others widen logarithmically.
        num_exact = num_buckets // 2
        distance = np.abs(offset)
        log_ratio = np.log(np.maximum(distance, 1).astype(np.float32) / num_exact)
        fraction = log_ratio / math.log(self.config.max_distance / num_exact)
        log_bucket = (num_exact + fraction * (num_buckets - num_exact)).astype(int)
        bucket = np.where(distance < num_exact, distance, np.minimum(log_bucket, num_buckets - 1))
        if self.bidirectional:
            bucket += np.where(offset < 0, num_buckets, 0)  # Later keys have buckets of their own.
        # A one-hot product replaces a lookup, whose gradient is a scatter and is slow on a TPU.
        chosen = jax.nn.one_hot(bucket.astype(np.int16), self.config.num_buckets, axis=0)
        bias = jnp.einsum("hb,bqk->hqk", self.rel_embedding[...], chosen, precision="highest")
        return bias if self.bidirectional else jnp.where(offset < 0, MASKED, bias)


class Mlp(nnx.Module):
    def __init__(self, config: T5Config, rngs: nnx.Rngs):
        self.gated = config.gated
        if config.gated:
            self.wi_0 = Dense(config.width, config.mlp_dim, config.dtype, rngs)
            self.wi_1 = Dense(config.width, config.mlp_dim, config.dtype, rngs)
        else:
            self.wi = Dense(config.width, config.mlp_dim, config.dtype, rngs)
        self.wo = Dense(config.mlp_dim, config.width, config.dtype, rngs)

    def __call__(self, x: jax.Array, dropout: Dropout) -> jax.Array:
        if self.gated:
            return self.wo(dropout(jax.nn.gelu(self.wi_0(x)) * self.wi_1(x)))
        return self.wo(_relu(dropout(self.wi(x))))


class Attention(nnx.Module):
    """Multi-head attention. T5 folds the usual 1/sqrt(d) into the query's initial scale."""

    def __init__(self, config: T5Config, rngs: nnx.Rngs):
        inner = config.num_heads * config.head_dim
        self.query = Dense(config.width, inner, config.dtype, rngs, gain=config.head_dim**-0.5)
        self.key = Dense(config.width, inner, config.dtype, rngs)
        self.value = Dense(config.width, inner, config.dtype, rngs)
        self.out = Dense(inner, config.width, config.dtype, rngs)
        self.config = config

    def keys_and_values(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the keys and the values of `x`, each [batch, heads, length, head_dim]."""
        return self._heads_first(self.key(x)), self._heads_first(self.value(x))

    def __call__(
        self,
        x: jax.Array,
        keys_and_values: tuple[jax.Array, jax.Array],
        bias: jax.Array,
        dropout: Dropout,
        key_seeds: jax.Array | None,
    ) -> jax.Array:
        keys, values = keys_and_values
        dtype = self.config.dtype
        scores = product("bhqd,bhkd->bhqk", self._heads_first(self.query(x)), keys, dtype)
        weights = dropout.attention(jax.nn.softmax(scores + bias), key_seeds)
        mixed = product("bhqk,bhkd->bhqd", weights, values, dtype)
        return self.out(mixed.swapaxes(1, 2).reshape(*x.shape[:2], -1))

    def to_itself(self, x: jax.Array, dropout: Dropout) -> jax.Array:
        """Computes the self-attention of one position [batch, 1, width], whose weight is 1."""
        values = self._heads_first(self.value(x))
        weights = dropout.attention(jnp.ones((*values.shape[:-1], 1)), dropout.seeds)
        return self.out((weights * values).reshape(len(x), 1, -1))

    def from_one_position(
        self,
        x: jax.Array,
        memory: jax.Array,
        bias: jax.Array,
        dropout: Dropout,
        key_seeds: jax.Array | None,
    ) -> jax.Array:
        """Computes the attention of `x` [batch, 1, width] to `memory` [batch, length, width].

        The key and value projections are applied on the side of the one query, not to every
        position of the memory. The result is the same, for 1/length of the work.
        """
        config = self.config
        per_head = (config.width, config.num_heads, config.head_dim)
        query = self.query(x).reshape(len(x), *per_head[1:])
        probe = product("bhd,whd->bhw", query, self.key.kernel[...].reshape(per_head), config.dtype)
        scores = product("bhw,bkw->bhk", probe, memory, config.dtype)[:, :, None]
        weights = dropout.attention(jax.nn.softmax(scores + bias), key_seeds)[:, :, 0]
        read = product("bhk,bkw->bhw", weights, memory, config.dtype)
        mixed = product(
            "bhw,whd->bhd", read, self.value.kernel[...].reshape(per_head), config.dtype
        )
        return self.out(mixed.reshape(len(x), 1, -1))

    def _heads_first(self, x: jax.Array) -> jax.Array:
        return x.reshape(*x.shape[:2], self.config.num_heads, -1).swapaxes(1, 2)
