"""A multi-layer perceptron."""

import itertools
from dataclasses import dataclass

import jax
from flax import nnx

from lljax.models.layers.dropout import Dropout

_INITIALIZER = nnx.initializers.variance_scaling(1 / 3, "fan_in", "uniform")  # As in PyTorch.


@dataclass(frozen=True)
class MlpConfig:
    """The shape of an MLP. `sizes` has the size of the input, and then of each hidden layer."""

    sizes: tuple[int, ...] = (784, 256, 256)
    dropout_rate: float = 0.0
    dtype: str = "float32"

    @property
    def width(self) -> int:
        return self.sizes[-1]


class Mlp(nnx.Module):
    """Hidden layers with ReLUs. Dropout is on wherever `seeds` [batch, 1] are given."""

    def __init__(self, config: MlpConfig, rngs: nnx.Rngs):
        self.config = config
        for index, sizes in enumerate(itertools.pairwise(config.sizes)):
            layer = nnx.Linear(*sizes, dtype=config.dtype, kernel_init=_INITIALIZER, rngs=rngs)
            setattr(self, f"layers_{index}", layer)

    def __call__(self, x: jax.Array, seeds: jax.Array | None = None) -> jax.Array:
        x = x.reshape(len(x), -1)
        dropout = Dropout(self.config.dropout_rate, seeds, "mlp")
        for index in range(len(self.config.sizes) - 1):
            layer = getattr(self, f"layers_{index}")
            x = dropout.in_layer(index).per_example(nnx.relu(layer(x)))
        return x
