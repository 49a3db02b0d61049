"""T5 1.0 and 1.1: the encoder, and the decoder in its three modes of use."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from lljax.models.layers.binding import bind, parameter_shapes
from lljax.models.layers.dropout import Dropout
from lljax.models.layers.stack import run_layers
from lljax.models.t5.layers import (
    MASKED,
    Attention,
    Dense,
    Embedding,
    Mlp,
    RelativePositionBias,
    RmsNorm,
    T5Config,
)

PAD = 0  # Also the token that the decoder starts from.
EOS = 1

KeysAndValues = tuple[jax.Array, jax.Array]


class Encoded(NamedTuple):
    """The encoder's output, which is all that the decoder reads of each example."""

    states: jax.Array  # [batch, length, width]
    mask: jax.Array  # bool [batch, length]
    seeds: jax.Array | None = None  # uint32 [batch, length], when dropout is on

    @property
    def bias(self) -> jax.Array:
        return jnp.where(self.mask, 0.0, MASKED)[:, None, None, :]


class EncoderLayer(nnx.Module):
    def __init__(self, config: T5Config, rngs: nnx.Rngs):
        self.pre_attention_layer_norm = RmsNorm(config)
        self.attention = Attention(config, rngs)
        self.pre_mlp_layer_norm = RmsNorm(config)
        self.mlp = Mlp(config, rngs)

    def __call__(self, x: jax.Array, bias: jax.Array, dropout: Dropout) -> jax.Array:
        y = self.pre_attention_layer_norm(x)
        y = self.attention(
            y, self.attention.keys_and_values(y), bias, dropout.at("weights"), dropout.seeds
        )
        x += dropout.at("attention")(y)
        return x + dropout.at("mlp")(self.mlp(self.pre_mlp_layer_norm(x), dropout.at("hidden")))


class DecoderLayer(nnx.Module):
    def __init__(self, config: T5Config, rngs: nnx.Rngs):
        self.pre_self_attention_layer_norm = RmsNorm(config)
        self.self_attention = Attention(config, rngs)
        self.pre_cross_attention_layer_norm = RmsNorm(config)
        self.encoder_decoder_attention = Attention(config, rngs)
        self.pre_mlp_layer_norm = RmsNorm(config)
        self.mlp = Mlp(config, rngs)


class Encoder(nnx.Module):
    def __init__(self, config: T5Config, rngs: nnx.Rngs):
        self.relpos_bias = RelativePositionBias(config, bidirectional=True, rngs=rngs)
        for index in range(config.num_encoder_layers):
            setattr(self, f"layers_{index}", EncoderLayer(config, rngs))
        self.encoder_norm = RmsNorm(config)


class Decoder(nnx.Module):
    def __init__(self, config: T5Config, rngs: nnx.Rngs):
        self.relpos_bias = RelativePositionBias(config, bidirectional=False, rngs=rngs)
        for index in range(config.num_decoder_layers):
            setattr(self, f"layers_{index}", DecoderLayer(config, rngs))
        self.decoder_norm = RmsNorm(config)
        if not config.tied_output:
            self.logits_dense = Dense(config.width, config.vocab_size, "float32", rngs)


# (layer's index, its attention, normed input, dropout) -> output
_Attend = Callable[[int, Attention, jax.Array, Dropout], jax.Array]


class T5(nnx.Module):
    """The T5 encoder-decoder Transformer, in version 1.0 or 1.1.

    A method applies dropout if it is given `seeds`, which holds a uint32 seed for each token.

    Args:
        config: The shape of the model.
        rngs: The random streams from which the initial weights are drawn.

    Example:
        >>> from flax import nnx
        >>> from lljax.models import T5, T5Config
        >>> model = nnx.eval_shape(lambda: T5(T5Config(num_encoder_layers=1), nnx.Rngs(0)))
        >>> model.encoder.layers_0.mlp.wi.kernel.shape
        (512, 2048)

    Reference:
        Raffel et al., Exploring the Limits of Transfer Learning, 2020.
    """

    def __init__(self, config: T5Config, rngs: nnx.Rngs):
        self.config = config
        self.token_embedder = Embedding(config, rngs)
        self.encoder = Encoder(config, rngs)
        self.decoder = Decoder(config, rngs)

    def __call__(self, inputs: jax.Array, decoder_inputs: jax.Array) -> jax.Array:
        """Returns logits [batch, length, vocabulary] for padded token ids, without dropout."""
        return self.logits(self.decode(self.encode(inputs), decoder_inputs))

    def encode(
        self,
        tokens: jax.Array,
        seeds: jax.Array | None = None,
        segments: jax.Array | None = None,
        embedded: jax.Array | None = None,
    ) -> Encoded:
        """Runs the encoder.

        Args:
            tokens: The padded input tokens, of shape [rows, length].
            seeds: A dropout seed for each token. None turns dropout off.
            segments: For rows that pack several examples, the number of each token's example. They
                count from 1, and padding is 0.
            embedded: Embeddings of shape [rows, length, width], to use in place of the tokens'.

        Returns:
            The `states` of shape [rows, length, width], with their padding `mask` and `seeds`.
        """
        if segments is None:
            segments = tokens != PAD
        same_segment = segments[:, None, :, None] == segments[:, None, None, :]
        bias = jnp.where(same_segment, self.encoder.relpos_bias(tokens.shape[1]), MASKED)
        dropout = Dropout(self.config.dropout_rate, seeds, "encoder")
        x = run_layers(
            lambda index, layer, x: layer(x, bias, dropout.in_layer(index)),
            [getattr(self.encoder, f"layers_{i}") for i in range(self.config.num_encoder_layers)],
            dropout.at("input")(self.token_embedder(tokens) if embedded is None else embedded),
            self.config.remat and seeds is not None,
        )
        return Encoded(dropout.at("output")(self.encoder.encoder_norm(x)), segments > 0, seeds)

    def decode(
        self, encoded: Encoded, tokens: jax.Array, seeds: jax.Array | None = None
    ) -> jax.Array:
        """Runs the decoder on all of its input at once, as in teacher forcing.

        Args:
            encoded: The result of `encode`.
            tokens: The decoder's input tokens, of shape [batch, length].
            seeds: A dropout seed for each token. None turns dropout off.

        Returns:
            The decoder's outputs, of shape [batch, length, width].
        """
        bias = self.decoder.relpos_bias(tokens.shape[1])

        def self_attend(_: int, attention: Attention, x: jax.Array, dropout: Dropout) -> jax.Array:
            return attention(x, attention.keys_and_values(x), bias, dropout, seeds)

        def cross(_: int, attention: Attention, x: jax.Array, dropout: Dropout) -> jax.Array:
            keys_and_values = attention.keys_and_values(encoded.states)
            return attention(x, keys_and_values, encoded.bias, dropout, encoded.seeds)

        return self._run_decoder(tokens, seeds, self_attend, cross)

    def decode_first(self, encoded: Encoded, seeds: jax.Array | None = None) -> jax.Array:
        """Runs the decoder on the start token alone, at a fraction of the cost of `decode`.

        Args:
            encoded: The result of `encode`.
            seeds: Dropout seeds of shape [batch, 1]. None turns dropout off.

        Returns:
            The decoder's first output, of shape [batch, width].
        """

        def self_attend(_: int, attention: Attention, x: jax.Array, dropout: Dropout) -> jax.Array:
            return attention.to_itself(x, dropout)

        def cross(_: int, attention: Attention, x: jax.Array, dropout: Dropout) -> jax.Array:
            return attention.from_one_position(
                x, encoded.states, encoded.bias, dropout, encoded.seeds
            )

        start = jnp.full((len(encoded.states), 1), PAD)
        return self._run_decoder(start, seeds, self_attend, cross)[:, 0]

    def cross_keys_and_values(self, encoded: Encoded) -> list[KeysAndValues]:
        """Computes each decoder layer's cross-attention keys and values, for `decode_next`."""
        return [
            layer.encoder_decoder_attention.keys_and_values(encoded.states)
            for layer in self._decoder_layers()
        ]

    def empty_cache(self, batch: int, hypotheses: int, length: int) -> list[KeysAndValues]:
        """Creates the key-value cache for `decode_next`.

        Returns:
            Keys and values for each layer, as zeros of shape [batch, hypotheses, heads, length,
            head_dim].
        """
        config = self.config
        zeros = jnp.zeros(
            (batch, hypotheses, config.num_heads, length, config.head_dim), config.dtype
        )
        return [(zeros, zeros)] * config.num_decoder_layers

    def decode_next(
        self,
        encoded: Encoded,
        cross: list[KeysAndValues],
        tokens: jax.Array,
        position: jax.Array,
        cache: list[KeysAndValues],
    ) -> tuple[jax.Array, list[KeysAndValues]]:
        """Runs the decoder for one position, with the earlier positions in a cache.

        Args:
            encoded: The result of `encode`.
            cross: The result of `cross_keys_and_values`. An example's hypotheses share one copy.
            tokens: The input tokens at this position, of shape [batch, hypotheses].
            position: The index of this position.
            cache: The cache from `empty_cache`, or from the previous call.

        Returns:
            The outputs of shape [batch, hypotheses, width], and the updated cache.
        """
        max_length = cache[0][0].shape[3]
        bias = self.decoder.relpos_bias(max_length)[:, position][:, None]
        new_cache = []

        def self_attend(
            index: int, attention: Attention, x: jax.Array, dropout: Dropout
        ) -> jax.Array:
            flat = x.reshape(tokens.size, 1, -1)
            keys, values = (
                jax.lax.dynamic_update_slice_in_dim(
                    old, new.reshape(*tokens.shape, *new.shape[1:]), position, axis=3
                )
                for old, new in zip(cache[index], attention.keys_and_values(flat), strict=True)
            )
            new_cache.append((keys, values))
            seen = (jax.lax.collapse(keys, 0, 2), jax.lax.collapse(values, 0, 2))
            return attention(flat, seen, bias, dropout, None).reshape(x.shape)

        def cached(index: int, attention: Attention, x: jax.Array, dropout: Dropout) -> jax.Array:
            return attention(x, cross[index], encoded.bias, dropout, None)

        return self._run_decoder(tokens, None, self_attend, cached), new_cache

    def logits(self, outputs: jax.Array) -> jax.Array:
        """Turns the decoder's outputs into logits over the vocabulary, in float32 as in T5X."""
        with jax.default_matmul_precision("highest"):
            if not self.config.tied_output:
                return self.decoder.logits_dense(outputs)
            scaled = outputs * self.config.width**-0.5
            return jnp.einsum("...w,vw->...v", scaled, self.token_embedder.embedding[...])

    def _decoder_layers(self) -> list[DecoderLayer]:
        return [getattr(self.decoder, f"layers_{i}") for i in range(self.config.num_decoder_layers)]

    def _run_decoder(
        self, tokens: jax.Array, seeds: jax.Array | None, self_attend: _Attend, cross: _Attend
    ) -> jax.Array:
        """Runs the decoder's layers. The three modes differ only in how they compute attention."""
        dropout = Dropout(self.config.dropout_rate, seeds, "decoder")

        def run_layer(index: int, layer: DecoderLayer, x: jax.Array) -> jax.Array:
            dropout_at = dropout.in_layer(index).at
            y = layer.pre_self_attention_layer_norm(x)
            y = self_attend(index, layer.self_attention, y, dropout_at("self weights"))
            x += dropout_at("self")(y)
            y = layer.pre_cross_attention_layer_norm(x)
            y = cross(index, layer.encoder_decoder_attention, y, dropout_at("cross weights"))
            x += dropout_at("cross")(y)
            y = layer.mlp(layer.pre_mlp_layer_norm(x), dropout_at("hidden"))
            return x + dropout_at("mlp")(y)

        x = dropout.at("input")(self.token_embedder(tokens))
        remat = self.config.remat and seeds is not None
        x = run_layers(run_layer, self._decoder_layers(), x, remat)
        return dropout.at("output")(self.decoder.decoder_norm(x))


def t5_shapes(config: T5Config) -> dict[str, Any]:
    """Returns a T5's nested dict of parameters, with shapes and types in place of values."""
    return parameter_shapes(T5, config)


def bind_t5(config: T5Config, params: dict[str, Any]) -> T5:
    """Builds a T5 module around existing parameters, also inside `jax.jit` or `jax.grad`.

    Args:
        config: The shape of the model.
        params: The parameters, as a nested dict. Those that will not be used may be left out.

    Returns:
        The module, which holds `params` as its weights.

    Example:
        >>> from lljax.models import bind_t5, load_t5
        >>> t5 = load_t5("random:tiny")
        >>> bind_t5(t5.config, t5.load_params()).config.width
        32
    """
    return bind(T5, config, params)
