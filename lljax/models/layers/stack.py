"""Running a stack of like layers, one after another."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx


def run_layers(
    run: Callable[[Any, Any, jax.Array], jax.Array],
    layers: Sequence[nnx.Module],
    x: jax.Array,
    remat: bool,
) -> jax.Array:
    """Passes `x` through `run(index, layer, x)` for each layer.

    With `remat`, only each layer's input is kept for the backward pass. The layers are then a
    loop, which is compiled once however many there are, and `index` is traced.
    """
    if not remat:
        for index, layer in enumerate(layers):
            x = run(index, layer, x)
        return x

    graph, first = nnx.split(layers[0])
    leaves, structure = jax.tree.flatten(first)
    alike = zip(*(jax.tree.leaves(nnx.state(layer)) for layer in layers), strict=True)
    # A parameter that was left out, since it goes unused, is only a shape.
    stacked = {
        at: jnp.stack(each)
        for at, each in enumerate(alike)
        if not isinstance(each[0], jax.ShapeDtypeStruct)
    }

    def step(x: jax.Array, entry: tuple[jax.Array, dict[int, jax.Array]]) -> Any:
        index, own = entry
        state = jax.tree.unflatten(structure, [own.get(at, leaf) for at, leaf in enumerate(leaves)])
        return run(index, nnx.merge(graph, state), x), None

    step = jax.checkpoint(step, prevent_cse=False)
    return jax.lax.scan(step, x, (jnp.arange(len(layers)), stacked))[0]
