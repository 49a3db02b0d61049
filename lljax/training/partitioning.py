"""What every layout of state and batches over the devices has in common."""

import abc
import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from types import MethodType
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from lljax.errors import require
from lljax.fingerprint import is_packaged
from lljax.training import cpu, hosts
from lljax.training.step import TrainStep


def by_value(function: Any) -> Hashable:
    """Returns a key under which the methods of equal frozen objects are equal."""
    if isinstance(function, MethodType):
        return function.__func__, by_value(function.__self__)
    if is_packaged(function):  # A user's own may have more to it than its equality knows.
        with contextlib.suppress(TypeError):
            return hash(function), function
    return object.__repr__.__get__(function)  # A bound method holds it, and compares its identity.


def first_equal(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns one object for the methods of equal problems, so that they are compiled once."""
    equal = _first_of(by_value(function))
    if not equal:
        equal.append(function)
    return equal[0]


@functools.lru_cache(maxsize=32)
def _first_of(key: Hashable) -> list[Any]:
    return []


@functools.lru_cache(maxsize=32)
def _jit(function: Callable[..., Any], out: NamedSharding, quick: bool) -> Any:
    options = cpu.compiler_options(out.mesh, quick)
    return jax.jit(function, out_shardings=out, compiler_options=options)


@dataclass(frozen=True)
class Partitioner(abc.ABC):
    """A layout of the devices. But for `sam_per_shard`, it changes results only by rounding.

    Attributes:
        num_devices: How many of the devices to use. None uses all.
        devices: The devices, if not JAX's own: those of a topology to compile for.
        quick_compile: Whether a CPU's programs compile sooner and run slower, as suits a dry run.
        sam_per_shard: Whether SAM steps uphill on each shard of a batch apart (m-sharpness). That
            saves one of its two all-reduces, and makes its result depend on the number of shards.

    Example:
        >>> from lljax.training import PmapPartitioner, Run
        >>> run = Run("runs/example", partitioner=PmapPartitioner(num_devices=1))
    """

    num_devices: int | None = None
    devices: Sequence[Any] | None = field(default=None, kw_only=True)
    quick_compile: bool = field(default=False, kw_only=True)
    sam_per_shard: bool = field(default=False, kw_only=True)

    @property
    @abc.abstractmethod
    def mesh(self) -> Mesh:
        """The devices. Batches are cut along the first axis, `data`."""

    @abc.abstractmethod
    def state_shardings(self, tree: Any) -> Any:
        """Returns where each array of a tree of parameters or optimizer state belongs."""

    @abc.abstractmethod
    def step(self, step: TrainStep, state: Any) -> Any:
        """Returns `train_steps` over all devices, not yet compiled. It donates its state."""

    @abc.abstractmethod
    def compile(self, step: Any, arguments: Sequence[Any]) -> Callable[..., Any]:
        """Compiles what `step` returned, for arguments of these shapes."""

    @property
    def shards(self) -> int:
        """Into how many parts a batch is cut."""
        return self.mesh.shape["data"]

    @property
    def own_shards(self) -> list[int]:
        """The parts of a batch that this host's devices take."""
        rows = self.mesh.devices.reshape(self.shards, -1)
        here = jax.process_index()
        return [n for n, row in enumerate(rows) if any(d.process_index == here for d in row)]

    def check_batch_size(self, size: int, microbatches: int = 1) -> None:
        splits = self.shards * microbatches
        fewer = math.gcd(size // microbatches, self.shards) * self.mesh.size // self.shards
        can_spare = size > 0 and size % microbatches == 0 and jax.process_count() == 1
        require(
            size > 0 and size % splits == 0,
            f"A batch of {size} does not divide over {self.shards} data-parallel devices x "
            f"{microbatches} microbatches. Make the batch size a positive multiple of {splits}."
            + (f" Or set {type(self).__name__}.num_devices to {fewer}." if can_spare else ""),
        )

    def place(self, tree: Any) -> Any:
        """Puts parameters or optimizer state on the devices."""
        return jax.tree.map(hosts.put, tree, self.state_shardings(tree))

    def fetch(self, tree: Any) -> Any:
        """Returns placed arrays as whole NumPy arrays, on every host."""
        return jax.tree.map(hosts.fetch, tree)

    def place_batch(self, batch: Any) -> Any:
        """Puts arrays [steps, microbatches, this host's shards, ...] on the devices."""
        sharding = self.sharding(None, None, "data")
        if sharding.is_fully_addressable:
            return jax.device_put(batch, sharding)

        def place(own: np.ndarray) -> jax.Array:
            shape = (*own.shape[:2], self.shards, *own.shape[3:])
            return jax.make_array_from_process_local_data(sharding, own, shape)

        return jax.tree.map(place, batch)

    def batches(self, rows: Any, batch_size: int) -> Iterator[tuple[Any, int]]:
        """Cuts a tree of arrays into equal batches on the devices, each with its true size."""
        batch_size += -batch_size % self.shards
        count = len(jax.tree.leaves(rows)[0])
        place = functools.partial(hosts.put, sharding=self.sharding("data"))
        for start in range(0, count, batch_size):
            chosen = np.minimum(np.arange(start, start + batch_size), count - 1)
            yield jax.tree.map(place, _take(rows, chosen)), min(batch_size, count - start)

    def jit(self, function: Callable[[Any, Any], Any]) -> Any:
        """Returns `function(params, batch)`, jitted as `map` runs it."""
        return _jit(first_equal(function), self.sharding(), self.quick_compile)

    def map(
        self, function: Callable[[Any, Any], Any], params: Any, rows: Any, batch_size: int
    ) -> Iterator[Any]:
        """Yields `function(params, batch)`, which has a row for each of its rows, as NumPy."""
        params, jitted = self.place(params), self.jit(function)
        started = ((jitted(params, batch), size) for batch, size in self.batches(rows, batch_size))
        # The devices have the next batch in hand while one is fetched.
        for (outputs, size), _ in itertools.pairwise(itertools.chain(started, [(None, 0)])):
            yield _take(self.fetch(outputs), slice(size))

    def apply(
        self, function: Callable[[Any, Any], Any], params: Any, rows: Any, batch_size: int
    ) -> Any:
        """Returns all that `map` yields, joined into one array for each output."""
        outputs = self.map(function, params, rows, batch_size)
        return jax.tree.map(lambda *parts: np.concatenate(parts), *outputs)

    def sharding(self, *axes: str | None) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec(*axes))

    def _chosen_devices(self) -> np.ndarray:
        """The devices in use, with each host's next to one another."""
        devices = sorted(self.devices or jax.devices(), key=lambda device: device.process_index)
        require(
            self.num_devices is None or 0 < self.num_devices <= len(devices),
            f"num_devices is {self.num_devices}, but there are {len(devices)} devices.",
        )
        require(
            self.num_devices in (None, len(devices)) or jax.process_count() == 1,
            "A run on several hosts uses all their devices. Leave num_devices unset.",
        )
        return np.array(devices[: self.num_devices])


def _take(tree: Any, rows: np.ndarray | slice) -> Any:
    return jax.tree.map(lambda x: np.asarray(x[rows]), tree)
