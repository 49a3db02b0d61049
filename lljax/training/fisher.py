"""The diagonal of the Fisher information, for EWC."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from lljax.models import trees
from lljax.models.trees import Params
from lljax.training.logs import progress_bar
from lljax.training.partitioning import Partitioner, first_equal


def diagonal_fisher(
    example_loss: Callable[[Params, Any], jax.Array],
    params: Params,
    examples: Any,
    partitioner: Partitioner,
    trainable: Callable[[str], bool] = lambda path: True,
    at_once: int = 1,
) -> Params:
    """Computes the diagonal of the empirical Fisher information: the mean of (∇ loss)².

    Args:
        example_loss: Takes the parameters and one row, and must run in evaluation mode.
        params: The parameters at which the gradients are taken.
        examples: Arrays with a row for each example.
        partitioner: Spreads the rows over the devices.
        trainable: Whether the parameter with a path is measured.
        at_once: The rows that each device takes in a call, in turn, so that it holds one gradient.

    Returns:
        A tree like the trainable parameters, of NumPy arrays.

    Example:
        >>> import numpy as np
        >>> from lljax.training import MeshPartitioner, diagonal_fisher
        >>> loss, params = lambda p, x: p["w"] * x, {"w": np.ones((), np.float32)}
        >>> print(diagonal_fisher(loss, params, np.float32([1, 3]), MeshPartitioner())["w"])
        5.0

    Reference:
        Kirkpatrick et al., Overcoming Catastrophic Forgetting in Neural Networks, 2017.
    """
    trained, frozen = partitioner.place(trees.split(params, trainable))
    count = len(jax.tree.leaves(examples)[0])
    add = fisher_step(example_loss, partitioner.state_shardings(trained), at_once)
    total = partitioner.place(jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), trained))
    batch_size = at_once * partitioner.shards
    with progress_bar("Fisher", count, "example") as bar:
        for rows, size in partitioner.batches(examples, batch_size):
            weights = np.float32(np.arange(batch_size) < size) / np.float32(count)
            total = jax.block_until_ready(add(total, trained, frozen, rows, weights))
            bar.update(size)
    return partitioner.fetch(total)


def fisher_step(
    example_loss: Callable[[Params, Any], jax.Array], shardings: Params, at_once: int = 1
) -> Any:
    """Returns the jitted function that adds some rows' weighted squared gradients to a total."""
    leaves, structure = jax.tree.flatten(shardings)
    return _fisher_step(first_equal(example_loss), structure, tuple(leaves), at_once)


@functools.lru_cache(maxsize=4)  # A run takes many Fishers of one loss.
def _fisher_step(
    example_loss: Callable[[Params, Any], jax.Array], structure: Any, leaves: Any, at_once: int
) -> Any:
    def add(total: Params, trained: Params, frozen: Params, rows: Any, weights: Any) -> Params:
        gradient = jax.grad(lambda p, row: example_loss(trees.merge(frozen, p), row))
        grads = jax.vmap(gradient, (None, 0))(trained, rows)
        return jax.tree.map(
            lambda t, g: t + (g**2 * weights.reshape(-1, *[1] * t.ndim)).sum(0), total, grads
        )

    def add_in_turn(total: Params, trained: Params, frozen: Params, *batch: Any) -> Params:
        # [at_once, devices, ...]
        turns = jax.tree.map(lambda x: x.reshape(-1, at_once, *x.shape[1:]).swapaxes(0, 1), batch)
        return jax.lax.scan(lambda t, turn: (add(t, trained, frozen, *turn), None), total, turns)[0]

    return jax.jit(add_in_turn, donate_argnums=0, out_shardings=structure.unflatten(leaves))
