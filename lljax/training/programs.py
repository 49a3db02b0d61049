"""A phase's device programs, lowered from shapes alone, to be compiled for any chip."""

import functools
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from lljax.models import trees
from lljax.models.trees import Params
from lljax.run_folder import Artifact
from lljax.training import assembly
from lljax.training.artifacts import Unwritten
from lljax.training.fisher import fisher_step
from lljax.training.fit import Fit
from lljax.training.partitioning import Partitioner
from lljax.training.problem import Problem
from lljax.training.run import Run
from lljax.training.runtime import Runtime
from lljax.training.sources import Source
from lljax.training.step import TrainState


class Program(NamedTuple):
    """One compiled unit of a run.

    Attributes:
        name: What it does.
        function: The jitted function.
        arguments: Its arguments' shapes.
        bytes_beside: What else each device holds meanwhile.
        is_step: Whether it is a train step.
    """

    name: str
    function: Any
    arguments: tuple[Any, ...]
    bytes_beside: int = 0
    is_step: bool = False

    def trace(self) -> jax.stages.Traced:
        jitted = self.function
        if not hasattr(jitted, "trace"):  # A step under pmap.
            jitted = jax.jit(jitted, donate_argnums=0)
        return jitted.trace(*self.arguments)

    def lower(self) -> jax.stages.Lowered:
        """For the devices that its arguments are laid out on."""
        return self.function.lower(*self.arguments)


class FitPrograms:
    """The programs of a fit, whose `params` may give `jax.ShapeDtypeStruct`s."""

    def __init__(self, fit: Fit, partitioner: Partitioner):
        self.fit, self._partitioner = fit, partitioner
        self._step = assembly.step_of(fit, partitioner)
        trained, statistics, constants = assembly.arrays_of(fit)
        state = TrainState(trained, jax.eval_shape(self._step.optimizer.init, trained), statistics)
        self._state, self._constants = self._placed(state), self._placed(constants)

    @property
    def params(self) -> Params:
        frozen = trees.merge(self._constants.frozen, self._state.statistics or {})
        return trees.merge(frozen, self._state.params)

    def initialisation(self, name: str) -> Program:
        state = self._state
        shardings = self._partitioner.state_shardings(state).optimizer
        init = self._step.optimizer.init
        # It reads hardly any of these arrays, but the devices hold them meanwhile.
        jitted = jax.jit(lambda params, _: init(params), out_shardings=shardings, keep_unused=True)
        return Program(f"{name}: initialisation", jitted, (state.params, self._constants))

    def training(self, name: str) -> Iterator[Program]:
        """Yields the initialisation, and a train step for each shape that the batches have."""
        yield self.initialisation(name)
        fit, partitioner = self.fit, self._partitioner
        opened = assembly.open_batches(fit)
        states = {key: each.init() for key, each in fit.callbacks.items() if each.init}
        for batches in opened.values():
            batches.follow(states)
        most, splits = fit.execution.steps_per_call, fit.microbatches * partitioner.shards
        layout = (most, fit.microbatches, partitioner.shards)
        schedule = jax.ShapeDtypeStruct((most,), np.float32), jax.ShapeDtypeStruct((), np.int32)
        steps = fit.main.distinct_steps() if isinstance(fit.main, Source) else {"": 0}
        for title, step in steps.items():
            parts = {key: first(each.batch(step, splits, [0])) for key, each in opened.items()}
            stacked = self.stacked(parts, layout, None, None, "data")
            arguments = (self._state, self._constants, stacked, *schedule)
            function = partitioner.step(self._step, self._state)
            yield Program(f"{title or name}: step", function, arguments, is_step=True)

    def mapping(
        self, name: str, function: Callable[[Params, Any], Any], row: Any, batch_size: int
    ) -> Program:
        """Returns the program that runs `function` over rows like `row`, during the fit."""
        size = batch_size + -batch_size % self._partitioner.shards
        arguments = (self.params, self.stacked(row, [size], "data"))
        jitted = self._partitioner.jit(function)
        beside = bytes_per_device(self._state.optimizer)
        return Program(name, jitted, arguments, beside)

    def fisher(self, name: str, row: Any) -> Program:
        trained, count = self._state.params, self._partitioner.shards
        shardings = self._partitioner.state_shardings(trained)
        step = fisher_step(self.fit.problem.example_loss, shardings)
        rows, weights = self.stacked(row, [count], "data"), np.ones(count, np.float32)
        frozen = trees.merge(self._constants.frozen, self._state.statistics or {})
        return Program(name, step, (trained, trained, frozen, rows, weights))

    def stacked(self, tree: Any, leading: Any, *axes: str | None) -> Any:
        sharding = self._partitioner.sharding(*axes)
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((*leading, *x.shape), x.dtype, sharding=sharding), tree
        )

    def _placed(self, tree: Any) -> Any:
        return jax.tree.map(
            lambda x, sharding: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
            tree,
            self._partitioner.state_shardings(tree),
        )


@dataclass(frozen=True, eq=False)
class _ShapesRuntime(Runtime):
    """Gives zeros of the right shape, and runs nothing."""

    def place(self, params: Params) -> Params:
        return params

    def apply(
        self, function: Callable[..., Any], params: Params, rows: Any, batch_size: Any = None
    ) -> Any:
        shapes = jax.eval_shape(function, params, rows)
        return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)


class ShapesRun(Run):
    """A run that trains and writes nothing, for a study that is only to declare its fits.

    A fit's artifact has its first parameters, and a map is computed only if it is read.

    Attributes:
        fits: The fits that it was given, by stage and phase.
    """

    def __init__(self, partitioner: Partitioner):
        super().__init__(os.devnull, partitioner=partitioner)
        self.fits: dict[str, Fit] = {}

    def runtime(self, problem: Problem, batch_size: int) -> Runtime:
        return _ShapesRuntime(problem, self.partitioner, batch_size)

    def is_finished(self, stage: str, phase: str) -> bool:
        return True

    def map(self, stage: str, phase: str, inputs: Any, compute: Callable[[], Any]) -> Artifact:
        return Unwritten(self.folder / stage / phase, "", functools.cache(compute))

    def fit(self, stage: str, phase: str, fit: Fit) -> Artifact:
        self.fits[f"{stage}/{phase}"] = fit
        view = fit.view or (lambda params: params)
        return self.map(stage, phase, {}, lambda: fit.finish(view(fit.params())))


def first(rows: Any) -> Any:
    return jax.tree.map(lambda x: np.asarray(x[0]), rows)


def bytes_per_device(tree: Any) -> int:
    def own(x: Any) -> tuple[int, ...]:
        return x.sharding.shard_shape(x.shape) if getattr(x, "sharding", None) else x.shape

    return sum(math.prod(own(x)) * x.dtype.itemsize for x in jax.tree.leaves(tree))
