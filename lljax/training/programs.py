"""A phase's device programs, lowered from shapes alone, to be compiled for any chip."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from lljax.training import trees
from lljax.training.fisher import fisher_step
from lljax.training.fit import STRETCH, Fit
from lljax.training.partitioning import Partitioner
from lljax.training.step import Batch, Objective, TrainState
from lljax.training.trees import Params


class Program(NamedTuple):
    """One compiled unit of a run.

    Attributes:
        name: What it does.
        lower: Traces it.
        repeats: How often it runs what XLA's cost analysis counts once: the body of a loop. None
            if no one number says.
        bytes_beside: What else each device holds meanwhile.
        is_step: Whether it is a train step.
    """

    name: str
    lower: Callable[[], jax.stages.Lowered]
    repeats: int | None = 1
    bytes_beside: int = 0
    is_step: bool = False


class FitShapes:
    """The programs of a fit whose parameters are given as `jax.ShapeDtypeStruct`s."""

    def __init__(
        self,
        partitioner: Partitioner,
        params: Params,
        optimizer: optax.GradientTransformation,
        trainable: Callable[[str], bool] = lambda path: True,
        is_statistic: Callable[[str], bool] = lambda path: False,
    ):
        self._partitioner, self._optimizer = partitioner, optimizer
        moving, params = trees.split(params, is_statistic)
        trained, frozen = trees.split(params, trainable)
        state = TrainState(trained, jax.eval_shape(optimizer.init, trained), moving or None)
        self._state, self._frozen = self._placed(state), self._placed(frozen)

    @property
    def params(self) -> Params:
        frozen = trees.merge(self._frozen, self._state.statistics or {})
        return trees.merge(frozen, self._state.params)

    def training(
        self,
        name: str,
        objective: Objective,
        piece: Any,
        microbatches: int,
        remat: bool,
        replayed: Any = None,
    ) -> Iterator[Program]:
        """Initialisation, and the step on batches whose every piece has the shapes of `piece`."""
        partitioner, state = self._partitioner, self._state
        init = jax.jit(
            self._optimizer.init, out_shardings=partitioner.state_shardings(state).optimizer
        )
        held = _bytes_per_device((state.params, self._frozen))
        # Arguments that a program never reads are not counted as its own, so they stand beside it.
        yield Program(f"{name}: initialisation", lambda: init.lower(state.params), None, held)

        layout = (STRETCH, microbatches, partitioner.shards)
        batches = self.stacked(Batch(piece, replayed), layout, None, None, "data")
        schedule = jax.ShapeDtypeStruct((STRETCH,), np.float32), jax.ShapeDtypeStruct((), np.int32)
        step = partitioner.step(objective, self._optimizer, state)
        arguments = (state, self._frozen, batches, *schedule)
        repeats = None if remat else microbatches  # Under remat the layers are a loop too.
        yield Program(f"{name}: step", lambda: step.lower(*arguments), repeats, is_step=True)

    def mapping(
        self,
        name: str,
        function: Callable[[Params, Any], Any],
        row: Any,
        batch_size: int,
        repeats: int | None = 1,
    ) -> Program:
        """`Partitioner.map` over rows like `row`, in the midst of the fit."""
        size = batch_size + -batch_size % self._partitioner.shards
        arguments = (self.params, self.stacked(row, [size], "data"))
        jitted = self._partitioner.jit(function)
        beside = _bytes_per_device(self._state.optimizer)
        return Program(name, lambda: jitted.lower(*arguments), repeats, beside)

    def fisher(self, name: str, example_loss: Callable[[Params, Any], Any], row: Any) -> Program:
        trained, count = self._state.params, self._partitioner.shards
        step = fisher_step(example_loss, self._partitioner.state_shardings(trained))
        rows, weights = self.stacked(row, [count], "data"), np.ones(count, np.float32)
        return Program(name, lambda: step.lower(trained, trained, self._frozen, rows, weights))

    def _placed(self, tree: Any) -> Any:
        return jax.tree.map(
            lambda x, sharding: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
            tree,
            self._partitioner.state_shardings(tree),
        )

    def stacked(self, tree: Any, leading: Any, *axes: str | None) -> Any:
        sharding = self._partitioner.sharding(*axes)
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((*leading, *x.shape), x.dtype, sharding=sharding), tree
        )


def fit_programs(
    name: str,
    fit: Fit,
    partitioner: Partitioner,
    scoring: tuple[Callable[[Params, Any], Any], Any, int] | None = None,
) -> Iterator[Program]:
    """Those of a fit on stand-in data, and of `scoring`: a function, its rows and a batch size."""

    def first(tree: Any) -> Any:
        return jax.tree.map(lambda x: np.asarray(x[0]), tree)

    params, pieces = fit.initial_params(), fit.microbatches * partitioner.shards
    shapes = FitShapes(partitioner, params, fit.optimizer, fit.trainable, fit.is_statistic)
    piece, replayed = (s and first(s(0, pieces, [0])) for s in (fit.batches, fit.replay_batches))
    yield from shapes.training(name, fit.objective, piece, fit.microbatches, False, replayed)
    if scoring:
        function, rows, batch_size = scoring
        yield shapes.mapping(f"{name}: scoring", function, first(rows), batch_size)


def _bytes_per_device(tree: Any) -> int:
    return sum(
        math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize for x in jax.tree.leaves(tree)
    )
