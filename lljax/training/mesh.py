"""A mesh of devices, data x model, over which XLA spreads the jitted step."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding

from lljax.errors import require, require_positive
from lljax.training import cpu
from lljax.training.partitioning import Partitioner
from lljax.training.step import TrainStep, train_steps

# A layer's first product is split by its outputs and its second by its inputs, so that one
# reduction follows the pair (Shoeybi et al., Megatron-LM, 2019). Tables are split by rows.
TRANSFORMER_RULES = (
    (r"/(query|key|value|wi|wi_0|wi_1|logits_dense)/kernel", 1),
    (r"/(out|wo)/kernel", 0),
    (r"/(embedding|head/rows)(/|$)", 0),
)


@dataclass(frozen=True)
class MeshPartitioner(Partitioner):
    """Cuts batches along the mesh's `data` axis, and the model along its `model` axis.

    Attributes:
        model_shards: Over how many devices each copy of the parameters and the optimizer's state
            is spread. With 1, this is plain data parallelism.
        rules: Pairs of a pattern for a parameter's path, and the axis on which it is split.
            An array that matches none, or whose axis does not divide, stays whole.
        fully_sharded: Whether each array is also cut over the `data` axis, as in FSDP, so that no
            two devices hold the same part. XLA then gathers each layer's weights as it needs them.

    Example:
        >>> from lljax.training import MeshPartitioner
        >>> dict(MeshPartitioner(num_devices=1).mesh.shape)
        {'data': 1, 'model': 1}
    """

    model_shards: int = 1
    rules: Sequence[tuple[str, int]] = TRANSFORMER_RULES
    fully_sharded: bool = False

    def __post_init__(self) -> None:
        require_positive(self, "model_shards")

    @functools.cached_property
    def mesh(self) -> Mesh:
        devices = self._chosen_devices()
        require(
            len(devices) % self.model_shards == 0,
            f"The model cannot be cut into {self.model_shards} shards on {len(devices)} devices. "
            f"Set MODEL_SHARDS to a divisor of {len(devices)}.",
        )
        return Mesh(devices.reshape(-1, self.model_shards), ("data", "model"))

    def state_shardings(self, tree: Any) -> Any:
        def of(path: Any, array: Any) -> NamedSharding:
            # An optimizer's state holds trees like the parameters', so the same patterns find it.
            name = "/" + jax.tree_util.keystr(path, simple=True, separator="/")
            axes: list[str | None] = [None] * array.ndim
            for pattern, axis in self.rules:
                if self.model_shards > 1 and array.ndim and re.search(pattern, name):
                    axis = min(axis, array.ndim - 1)  # Adafactor's factors have an axis less.
                    if array.shape[axis] % self.model_shards == 0:
                        axes[axis] = "model"
                        break
            if self.fully_sharded:
                free = [
                    n
                    for n, size in enumerate(array.shape)
                    if not axes[n] and size % self.shards == 0
                ]
                if free:
                    axes[max(free, key=array.shape.__getitem__)] = "data"
            while axes and not axes[-1]:
                axes.pop()
            return self.sharding(*axes)

        return jax.tree.map_with_path(of, tree)

    def step(self, step: TrainStep, state: Any) -> Any:
        return jax.jit(
            functools.partial(train_steps, step),
            donate_argnums=0,
            compiler_options=cpu.compiler_options(self.mesh, self.quick_compile),
            out_shardings=(self.state_shardings(state), self.sharding()),
        )

    def compile(self, step: Any, arguments: Sequence[Any]) -> Callable[..., Any]:
        return step.lower(*arguments).compile()
