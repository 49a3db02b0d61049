"""The linear layer of the transformers, which can carry a low-rank adapter."""

import jax
from flax import nnx

from lljax.models.layers.projection import project

# The kernels of the `Linear`s in a transformer's layers, as a pattern for their paths.
LINEAR_KERNELS = r"layers_\d+/(query|key|value|out|wi|wi_gate|wo)/kernel"


class Linear(nnx.Linear):
    """Computes x W, or with an adapter x W + (x A) B. So a frozen W needs no gradient."""

    adapter: dict[str, jax.Array] | None = None  # `bind` sets it.

    def __call__(self, x: jax.Array) -> jax.Array:
        x = x.astype(self.dtype)
        y = project(x, self.kernel[...])
        if self.adapter:
            y += project(project(x, self.adapter["down"]), self.adapter["up"])
        return y + self.bias[...].astype(self.dtype) if self.use_bias else y
