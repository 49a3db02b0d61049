"""The BERT encoder (Devlin et al. 2019), of which DistilBERT and RoBERTa are settings."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from lljax.models.layers import MASKED
from lljax.models.layers.binding import bind, parameter_shapes
from lljax.models.layers.dropout import Dropout
from lljax.models.layers.encoder import INITIALIZER, EncoderConfig, EncoderLayer, linear, norm

PAD = 0


@dataclass(frozen=True)
class BertConfig(EncoderConfig):
    """The shape of a BERT, DistilBERT or RoBERTa. The defaults are those of BERT-Base."""

    vocab_size: int = 30522
    max_length: int = 512
    num_token_types: int = 2
    has_pooler: bool = True
    pad: int = PAD
    first_position: int = 0  # RoBERTa leaves its first two position embeddings unused.


class BertLayer(EncoderLayer):
    """A Transformer layer with a norm after each residual connection."""

    def __call__(
        self, x: jax.Array, bias: jax.Array, dropout: Dropout, leading: int | None = None
    ) -> jax.Array:
        x = self.attention_norm(x[:, :leading] + self.attend(x, bias, dropout, leading))
        return self.mlp_norm(x + self.mlp(x, dropout))


class Bert(nnx.Module):
    """A bidirectional encoder. Dropout is on wherever `seeds` are given, one per token."""

    def __init__(self, config: BertConfig, rngs: nnx.Rngs):
        def embedder(rows: int) -> nnx.Embed:
            return nnx.Embed(rows, config.width, embedding_init=INITIALIZER, rngs=rngs)

        self.config = config
        self.token_embedder = embedder(config.vocab_size)
        self.position_embedder = embedder(config.first_position + config.max_length)
        if config.num_token_types:
            self.type_embedder = embedder(config.num_token_types)
        self.embedding_norm = norm(config, rngs)
        for index in range(config.num_layers):
            setattr(self, f"layers_{index}", BertLayer(config, rngs))
        if config.has_pooler:
            self.pooler = linear(config, config.width, config.width, rngs)

    def __call__(
        self,
        tokens: jax.Array,
        token_types: jax.Array | None = None,
        seeds: jax.Array | None = None,
        leading: int | None = None,
    ) -> jax.Array:
        """Returns the states [batch, length, width] of padded `tokens`.

        The second text of a pair has the token type 1. With `leading`, only the states of that many
        first tokens are computed, which saves most of the last layer's work.
        """
        dropout = Dropout(self.config.dropout_rate, seeds, "bert")
        positions = self.config.first_position + jnp.arange(tokens.shape[1])
        x = self.token_embedder(tokens) + self.position_embedder(positions)
        if self.config.num_token_types:
            x += self.type_embedder(jnp.zeros_like(tokens) if token_types is None else token_types)
        x = dropout.at("input")(self.embedding_norm(x))
        bias = jnp.where(tokens != self.config.pad, 0.0, MASKED)[:, None, None, :]
        for index in range(self.config.num_layers):
            wanted = leading if index == self.config.num_layers - 1 else None
            x = getattr(self, f"layers_{index}")(x, bias, dropout.at(str(index)), wanted)
        return x

    def pool(self, states: jax.Array) -> jax.Array:
        """Returns the first token's state through the pooler [batch, width], for a classifier."""
        return jnp.tanh(self.pooler(states[:, 0]).astype(jnp.float32))

    def embed(self, tokens: jax.Array) -> jax.Array:
        """Returns each text's mean token state, scaled to unit length [batch, width]."""
        total = jnp.where((tokens != self.config.pad)[..., None], self(tokens), 0).sum(axis=1)
        return total / jnp.linalg.norm(total, axis=1, keepdims=True)


def bert_shapes(config: BertConfig) -> dict[str, Any]:
    """Returns a BERT's nested dict of parameters, with shapes and types in place of values."""
    return parameter_shapes(Bert, config)


def bind_bert(config: BertConfig, params: dict[str, Any]) -> Bert:
    """Returns the module that holds `params`, a nested dict."""
    return bind(Bert, config, params)
