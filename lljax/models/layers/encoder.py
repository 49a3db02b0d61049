"""What BERT and the vision transformers share: a layer's attention, MLP and two norms."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
from flax import nnx

from lljax.models.layers.dropout import Dropout
from lljax.models.layers.linear import Linear

INITIALIZER = nnx.initializers.normal(0.02)

# Our settings, and their keys in the config.json of transformers.
CONFIG_NAMES = {
    "width": "hidden_size",
    "num_heads": "num_attention_heads",
    "mlp_dim": "intermediate_size",
    "num_layers": "num_hidden_layers",
    "epsilon": "layer_norm_eps",
    "dropout_rate": "hidden_dropout_prob",
    "attention_dropout_rate": "attention_probs_dropout_prob",
}


@dataclass(frozen=True, kw_only=True)
class EncoderConfig:
    """`dtype` is that of the matrix products. Parameters, norms and softmaxes stay in float32."""

    width: int = 768
    num_heads: int = 12
    mlp_dim: int = 3072
    num_layers: int = 12
    epsilon: float = 1e-12
    dropout_rate: float = 0.1
    attention_dropout_rate: float = 0.1
    dtype: str = "float32"


def linear(config: EncoderConfig, inputs: int, outputs: int, rngs: nnx.Rngs) -> nnx.Linear:
    return Linear(inputs, outputs, dtype=config.dtype, kernel_init=INITIALIZER, rngs=rngs)


def norm(config: EncoderConfig, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(config.width, epsilon=config.epsilon, use_fast_variance=False, rngs=rngs)


class EncoderLayer(nnx.Module):
    """A subclass places the norms. With `leading`, only that many first tokens get new states."""

    def __init__(self, config: EncoderConfig, rngs: nnx.Rngs):
        self.config = config
        self.query = linear(config, config.width, config.width, rngs)
        self.key = linear(config, config.width, config.width, rngs)
        self.value = linear(config, config.width, config.width, rngs)
        self.out = linear(config, config.width, config.width, rngs)
        self.attention_norm = norm(config, rngs)
        self.wi = linear(config, config.width, config.mlp_dim, rngs)
        self.wo = linear(config, config.mlp_dim, config.width, rngs)
        self.mlp_norm = norm(config, rngs)

    def attend(
        self, context: jax.Array, bias: jax.Array | float, dropout: Dropout, leading: int | None
    ) -> jax.Array:
        x, key_seeds, dropout = context[:, :leading], dropout.seeds, dropout.leading(leading)
        queries, keys, values = (
            layer(states).reshape(*states.shape[:2], self.config.num_heads, -1)
            for layer, states in ((self.query, x), (self.key, context), (self.value, context))
        )
        # With heads first, and the sums divided out last, a CPU passes over the weights less often.
        queries, values = queries.transpose(0, 2, 1, 3), values.transpose(0, 2, 1, 3)
        scores = jnp.matmul(queries, keys.transpose(0, 2, 3, 1), preferred_element_type=jnp.float32)
        scores = scores * keys.shape[-1] ** -0.5 + bias
        weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
        on_weights = replace(dropout, rate=self.config.attention_dropout_rate)
        kept = on_weights.at("weights").attention(weights, key_seeds).astype(values.dtype)
        mixed = (kept @ values) / weights.sum(-1, keepdims=True)
        return dropout.at("attention")(self.out(mixed.transpose(0, 2, 1, 3).reshape(x.shape)))

    def mlp(self, x: jax.Array, dropout: Dropout) -> jax.Array:
        hidden = jax.nn.gelu(self.wi(x), approximate=False)
        return dropout.leading(x.shape[1]).at("mlp")(self.wo(hidden))
