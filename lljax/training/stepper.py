"""A fit's state on the devices, and the compiled steps that advance it."""

import ctypes
import functools
import platform
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import numpy as np

from lljax.errors import require
from lljax.models import trees
from lljax.models.trees import Params
from lljax.run_folder import migrations
from lljax.training import assembly, devices, flops
from lljax.training.batches import side_by_side
from lljax.training.fit import Fit
from lljax.training.partitioning import Partitioner
from lljax.training.step import TrainState, train_steps

_MOST_COMPILED = 12
# Each with its FLOPs for one step, if they were counted. Runs of a sweep share these.
_compiled: OrderedDict[Hashable, tuple[Callable[..., Any], float | None]] = OrderedDict()


class Call(NamedTuple):
    """Consecutive steps, ready to run. Their arrays are padded to `steps_per_call` entries."""

    steps: range
    batches: dict[str, Any]
    rate_factors: np.ndarray


class Stepper:
    """Takes a fit's steps.

    Attributes:
        state: What the steps change, on the devices.
        callbacks: The states of the callbacks, on the host.
        least_seconds: What the last call would take at the devices' peak, where that is known.
    """

    least_seconds: float | None = None

    def __init__(self, fit: Fit, partitioner: Partitioner):
        self._fit, self._partitioner = fit, partitioner
        self._sources = assembly.open_batches(fit)
        self._intervals = _intervals(fit)
        self.batch_size = self._sources["main"].batch_size
        partitioner.check_batch_size(self.batch_size, fit.microbatches)
        self._splits = fit.microbatches * partitioner.shards
        self._own = np.arange(self._splits).reshape(fit.microbatches, -1)[:, partitioner.own_shards]
        trained, statistics, constants = assembly.arrays_of(fit)
        self._constants = partitioner.place(constants)
        self._step = assembly.step_of(fit, partitioner)
        # A copy, since the step overwrites its state and the caller may still hold these arrays.
        trained, statistics = partitioner.place(jax.tree.map(np.array, (trained, statistics)))
        optimizer = _own(self._step.optimizer.init(trained), trained)
        self.state = partitioner.place(TrainState(trained, optimizer, statistics))
        self.callbacks = {name: each.init() for name, each in fit.callbacks.items() if each.init}
        if fit.carry:
            self._go_on_from(fit.carry.load().get("optimizer", {}))
        self._show_states()
        layout = type(partitioner), partitioner.mesh, partitioner.quick_compile
        self._key = assembly.step_key(fit), layout, self._step.per_shard

    @property
    def params(self) -> Params:
        frozen = trees.merge(self._constants.frozen, self.state.statistics or {})
        return trees.merge(frozen, self.state.params)

    @property
    def states(self) -> dict[str, Any]:
        """The state of the optimizer, and that of each transform and callback, by name."""
        whole: Any = self.state.optimizer
        return {"optimizer": whole.optimizer} | whole.objective | self.callbacks

    @property
    def names(self) -> list[str]:
        return [*self._fit.transforms, *self._fit.callbacks]

    def due_callbacks(self, step: int) -> dict[str, Any]:
        """Returns the callbacks that work after `step`, each with the step or interval it gets."""
        due: dict[str, Any] = {}
        for name, callback in self._fit.callbacks.items():
            if callback.steps is None and step in self._intervals:
                due[name] = self._intervals[step]
            elif callback.steps is not None and step in callback.steps:
                due[name] = step
        return due

    def call_back(self, step: int) -> None:
        """Runs the callbacks that are due, and shows the batches their states."""
        for name, moment in self.due_callbacks(step).items():
            update = self._fit.callbacks[name].update
            self._set({name: update(moment, self.params, self.states.get(name))})
        self._show_states()

    def _show_states(self) -> None:
        for batches in self._sources.values():
            batches.follow(self.callbacks)

    def penalties(self) -> dict[str, float]:
        return {
            f"loss/{name}": float(jax.jit(penalty)(self.states[name], self.state.params))
            for name, penalty in self._fit.penalties.items()
        }

    def prepare(self, steps: range) -> Call:
        """Returns a call for as many of the first `steps` as have batches of one shape."""
        most, own = self._fit.execution.steps_per_call, self._own
        batches = side_by_side(self._sources, steps[:most], self._splits, own.ravel().tolist())
        steps = steps[: len(jax.tree.leaves(batches)[0])]

        def padded(array: np.ndarray) -> np.ndarray:
            array = np.asarray(array)  # One that stays on disk is read here.
            whole = array if len(array) == most else np.resize(array, (most, *array.shape[1:]))
            return whole.reshape(most, *own.shape, *array.shape[2:])

        rates = np.resize([*map(self._fit.budget.rate_factor, steps)], most).astype("f4")
        return Call(steps, self._partitioner.place_batch(jax.tree.map(padded, batches)), rates)

    def advance(self, call: Call) -> dict[str, jax.Array]:
        """Starts the steps, and returns their losses without waiting for them."""
        steps, batches, rate_factors = call
        arguments = (self.state, self._constants, batches, rate_factors, np.int32(len(steps)))
        leaves, structure = jax.tree.flatten(arguments)
        layout = ((x.shape, x.dtype, getattr(x, "sharding", None)) for x in leaves)
        peak = devices.peak_flops(self._partitioner.mesh)
        if not (program := _compiled.pop(key := (self._key, structure, *layout), None)):
            step = self._partitioner.step(self._step, self.state)
            plain = jax.jit(functools.partial(train_steps, self._step))  # Alike for every layout.
            count = peak and flops.count(plain.trace(*arguments), is_step=True)
            program = self._partitioner.compile(step, arguments), count
            if platform.libc_ver()[0] == "glibc":
                ctypes.CDLL(None).malloc_trim(0)  # The compiler leaves hundreds of MB behind.
        _compiled[key] = compiled, count = program
        if len(_compiled) > _MOST_COMPILED:
            _compiled.popitem(last=False)
        self.least_seconds = peak and count and len(steps) * count / peak
        self.state, losses = compiled(*arguments)
        return losses

    def _set(self, states: dict[str, Any]) -> None:
        whole: Any = self.state.optimizer
        self.callbacks = {name: states.get(name, old) for name, old in self.callbacks.items()}
        revised = whole._replace(
            optimizer=states.get("optimizer", whole.optimizer),
            objective=whole.objective | {n: states[n] for n in whole.objective if n in states},
        )
        self.state = self._partitioner.place(self.state._replace(optimizer=revised))

    def _go_on_from(self, stored: dict[str, np.ndarray]) -> None:
        carried = {"optimizer", *self._fit.callbacks}.intersection(self._fit.keep)
        fresh = {name: state for name, state in self.states.items() if name in carried}
        stored = migrations.carried_states(trees.by_path(fresh), stored, self.names)
        self._set(trees.refill(fresh, stored))


def _intervals(fit: Fit) -> dict[int, range]:
    waiting = [name for name, callback in fit.callbacks.items() if callback.steps is None]
    require(
        not waiting or getattr(fit.main, "interval", None),
        f"{', '.join(waiting)} works after each interval of a stream, and this fit is not one pass "
        "over a stream. Leave out that method, or the one that trains in epochs.",
    )
    return fit.main.intervals if waiting else {}


def _own(state: Any, params: Params) -> Any:
    """The step overwrites its state, so no array may be there twice, or be a method's own."""
    seen = {id(leaf) for leaf in jax.tree.leaves((params, state.objective))}

    def own(leaf: Any) -> Any:
        is_shared = id(leaf) in seen
        seen.add(id(leaf))
        return leaf.copy() if is_shared and isinstance(leaf, jax.Array) else leaf

    return jax.tree.map(own, state)
