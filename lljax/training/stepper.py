"""A fit's state on the devices, and the compiled steps that advance it."""

import ctypes
import platform
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from lljax.errors import require
from lljax.training import trees
from lljax.training.fit import Fit
from lljax.training.partitioning import Partitioner
from lljax.training.step import Batch, TrainState
from lljax.training.trees import Params


class Stretch(NamedTuple):
    """Consecutive steps, ready to run. Their arrays are padded to `Fit.stretch` entries."""

    steps: range
    batches: Batch
    rate_factors: np.ndarray


class Stepper:
    def __init__(self, fit: Fit, partitioner: Partitioner):
        partitioner.check_batch_size(fit.batches.batch_size, fit.microbatches)
        self._fit, self._partitioner = fit, partitioner
        self._pieces = fit.microbatches * partitioner.shards
        self._own = np.arange(self._pieces).reshape(fit.microbatches, -1)[:, partitioner.own_shards]
        moving, trainable = trees.split(fit.initial_params(), fit.is_statistic)
        require(
            not moving or fit.microbatches == 1,
            "Batch statistics are of the whole batch, so this model cannot have microbatches.",
        )
        trainable, frozen = trees.split(trainable, fit.trainable)
        self.frozen = partitioner.place(frozen)
        # A copy, since the step overwrites its state and the caller may still hold these arrays.
        trainable, moving = partitioner.place(jax.tree.map(np.array, (trainable, moving or None)))
        self.state = partitioner.place(TrainState(trainable, fit.optimizer.init(trainable), moving))
        self.shardings = partitioner.state_shardings(self.state)
        self._step = partitioner.step(fit.objective, fit.optimizer, self.state)

    @property
    def params(self) -> Params:
        return trees.merge(trees.merge(self.frozen, self.state.statistics or {}), self.state.params)

    def pause(self, step: int) -> None:
        """Lets the fit's interlude, if it has one, revise the optimizer's state."""
        if self._fit.interlude:
            revised = self._fit.interlude(step, self.params, self.state.optimizer)
            self.state = self._partitioner.place(self.state._replace(optimizer=revised))

    def prepare(self, steps: range, rate_factor: Callable[[int], float]) -> Stretch:
        """As many of the first `steps` as can run together: those whose batches have one shape."""
        most = self._fit.stretch
        batches = self._stacked(steps[:most])
        steps = steps[: len(jax.tree.leaves(batches)[0])]

        def padded(array: np.ndarray) -> np.ndarray:
            array = np.asarray(array)  # One that stays on disk is read here.
            whole = array if len(array) == most else np.resize(array, (most, *array.shape[1:]))
            return whole.reshape(most, *self._own.shape, *array.shape[2:])

        stacked = self._partitioner.place_batch(jax.tree.map(padded, batches))
        return Stretch(steps, stacked, np.resize([*map(rate_factor, steps)], most).astype("f4"))

    def advance(self, stretch: Stretch) -> jax.Array:
        """Starts the steps, and returns their losses without waiting for them."""
        steps, batches, rate_factors = stretch
        arguments = (self.state, self.frozen, batches, rate_factors, np.int32(len(steps)))
        compiled, key = self._fit.compiled, (jax.tree.structure(batches), _shapes(batches))
        if key not in compiled:
            compiled[key] = self._partitioner.compile(self._step, arguments)
            if platform.libc_ver()[0] == "glibc":
                ctypes.CDLL(None).malloc_trim(0)  # The compiler leaves hundreds of MB behind.
        self.state, losses = compiled[key](*arguments)
        return losses

    def _stacked(self, steps: range) -> Batch:
        layout = self._pieces, self._own.ravel().tolist()
        sources: Any = (self._fit.batches, self._fit.replay_batches)
        if all(source is None or hasattr(source, "stacked") for source in sources):
            return Batch(*(source and source.stacked(steps, *layout) for source in sources))
        batches: list[Batch] = []
        for step in steps:
            batch = Batch(*(source and source(step, *layout) for source in sources))
            if batches and _shapes(batch) != _shapes(batches[0]):
                break
            batches.append(batch)
        return jax.tree.map(lambda *arrays: np.stack(arrays), *batches)


def _shapes(tree: Any) -> tuple[Any, ...]:
    return tuple(leaf.shape for leaf in jax.tree.leaves(tree))
