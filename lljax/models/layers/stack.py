"""Runs a stack of identical layers, one after another."""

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
    across_layers = zip(*(jax.tree.leaves(nnx.state(layer)) for layer in layers), strict=True)
    # Each parameter is stacked over the layers. An unused one may be only a shape, and is skipped.
    stacked = {
        position: jnp.stack(values)
        for position, values in enumerate(across_layers)
        if not isinstance(values[0], jax.ShapeDtypeStruct)
    }

    def step(x: jax.Array, entry: tuple[jax.Array, dict[int, jax.Array]]) -> tuple[jax.Array, None]:
        index, params = entry
        layer_leaves = [params.get(position, leaf) for position, leaf in enumerate(leaves)]
        state = jax.tree.unflatten(structure, layer_leaves)
        return run(index, nnx.merge(graph, state), x), None

    step = jax.checkpoint(step, prevent_cse=False)
    return jax.lax.scan(step, x, (jnp.arange(len(layers)), stacked))[0]
