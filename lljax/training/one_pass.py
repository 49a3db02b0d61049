"""One pass over a stream: each batch once, in order, and now and then one from memory.

Each dataset is learnt by a fit of its own, so that it can be scored and resumed. The learner cannot
tell where one ends: batches, intervals and the memory all run on across the boundary.
"""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from lljax.fingerprint import seed_for
from lljax.memory.episodic import Memory
from lljax.memory.policies import NEVER
from lljax.memory.rows import Rows, count
from lljax.training.batches import Batches
from lljax.training.dataset import Dataset
from lljax.training.sources import Epochs, FitContext, Source
from lljax.training.stream import Stream


class Step(NamedTuple):
    seen: int  # How many of the stream's rows have been trained on, once this step is taken.
    replays: bool = False


class Recall(Protocol):
    def recall(self, stream: Stream, states: Mapping[str, Any]) -> Memory:
        """Returns what is written of the stream, given the states of the fit's callbacks."""
        ...


class Regroup(Protocol):
    def regroup(
        self, rows: Rows, memory: Memory, now: int, collate: Callable[[Rows], Rows]
    ) -> dict[str, Rows]:
        """Returns the batch for a step's rows, given the memory as it is at the position `now`."""
        ...


@dataclass(frozen=True)
class OnePass(Source):
    """Trains on each row of the stream's last dataset once, in order.

    Attributes:
        stream: All the datasets so far.
        batch_size: Rows in a batch, over all devices.
        interval: The number of rows after which a batch is replayed, and other periodic work done.
        replay_size: Rows in a replayed batch.
        seed: The study's seed.
        class_arrivals: Returns, for each output, the first position that has its class. A row is
            classified among those that have arrived. None means that the rows have no classes.
        memory: Says what is written to the memory, if a method has given it one.
        replay_weight: The weight of the loss in a step on memory, or None for no such steps.
        generated: Rows that are replayed in place of the memory's.
        regroup: Rearranges each batch, as the meta loss does to add neighbours from memory.
    """

    stream: Stream
    batch_size: int
    interval: int = field()  # It has no default, unlike that of other sources.
    replay_size: int
    seed: int
    class_arrivals: Callable[[], np.ndarray] | None = None
    memory: Recall | None = None
    replay_weight: float | None = None
    generated: Dataset | None = None
    regroup: Regroup | None = None
    offers = frozenset({"rows", "passes", "one_pass"})

    @functools.cached_property
    def schedule(self) -> list[Step]:
        replays = self.replay_weight is not None and (self.memory or self.generated)
        start, stop = self.stream.bounds[-2:].tolist()
        return schedule(start, stop, self.batch_size, self.interval if replays else None)

    @functools.cached_property
    def intervals(self) -> dict[int, range]:
        """The positions of each interval, by the number of steps after which it ends."""
        size = self.batch_size
        batch_ends = range(size, len(self.stream) + 1, size)
        ends = [seen for seen in batch_ends if _ends_interval(seen, size, self.interval)]
        spans = {stop: range(start, stop) for start, stop in itertools.pairwise([0, *ends])}
        return {
            steps: spans[seen]
            for steps, (seen, replays) in enumerate(self.schedule, 1)
            if seen in spans and not replays
        }

    @property
    def steps(self) -> int:
        return len(self.schedule)

    @property
    def settings(self) -> dict[str, Any]:
        settings = {"data": self.stream.datasets[-1], "batch_size": self.batch_size}
        if self.memory or self.replay_weight is not None:
            settings["interval"] = self.interval
        if self.replay_weight is not None:
            settings["replay_size"] = self.replay_size
        return settings

    def over(self, datasets: Sequence[Dataset]) -> Epochs:
        return Epochs(datasets, self.batch_size, seed=seed_for(self.seed, "multitask"))

    def open(self, context: FitContext) -> "StreamBatches":
        return StreamBatches(self)

    def first_steps(self, context: FitContext, data: Dataset) -> np.ndarray:
        steps = [step for step, each in enumerate(self.schedule) if not each.replays]
        start, stop = self.stream.bounds[-2:]
        batches = np.arange(start, stop) // self.batch_size - start // self.batch_size
        return np.array([*steps, NEVER])[batches]  # The last rows may fill no batch.

    def distinct_steps(self) -> dict[str, int]:
        replays = [step for step, each in enumerate(self.schedule) if each.replays]
        return {"": 0} | ({"Replay": replays[0]} if replays else {})

    def collate(self, rows: Rows, seen: int) -> Rows:
        """Returns the columns that a loss takes, once `seen` rows of the stream have gone by."""
        batch = {
            key: rows[key] for key in (*self.stream.columns, "weights", "seeds") if key in rows
        }
        if self.class_arrivals:
            arrived = self._class_arrivals < seen
            batch["class_mask"] = np.broadcast_to(arrived, (*rows["labels"].shape, len(arrived)))
        return batch

    def rows_of(self, interval: range) -> Rows:
        """Returns the rows of an interval that can still be read, collated."""
        positions = np.arange(interval.start, interval.stop)
        rows = self.stream.take(positions[self.stream.is_present(positions)], self.stream.columns)
        return self.collate(rows, interval.stop)

    @functools.cached_property
    def _class_arrivals(self) -> np.ndarray:
        assert self.class_arrivals
        return self.class_arrivals()


@dataclass(frozen=True)
class BesideEachStep(Source):
    """A batch from a stream's memory to go with each of its steps, as A-GEM needs."""

    def open(self, context: FitContext) -> Batches:
        return _MemoryBatches(context.main)


class StreamBatches(Batches):
    """The batches of a `OnePass`. A step sees only what was written to the memory before it."""

    def __init__(self, source: OnePass):
        self.batch_size, self._source = source.batch_size, source
        self._seed = seed_for(source.seed, "stream")
        self._memory = Memory({"positions": np.zeros(0, int)})

    def follow(self, states: Mapping[str, Any]) -> None:
        if self._source.memory:
            self._memory = self._source.memory.recall(self._source.stream, states)

    def batch(self, step: int, splits: int, own: Sequence[int]) -> Any:
        source = self._source
        seen, replays = source.schedule[step]
        generator = np.random.default_rng([self._seed, int(replays), seen])
        if replays:
            now, replayed = seen, self._generated if source.generated else self._memory
            rows = replayed.gather(replayed.sample(source.replay_size, generator, now))
            rows["weights"] *= np.float32(source.replay_weight)
        else:
            now = seen - self.batch_size
            rows = source.stream.take(np.arange(now, seen))
            rows["weights"] = source.stream.is_present(rows["positions"]).astype(np.float32)
        rows["seeds"] = generator.integers(2**32, size=count(rows), dtype=np.uint32)
        collate = functools.partial(source.collate, seen=seen)
        if source.regroup:
            return _cut(source.regroup.regroup(rows, self._memory, now, collate), splits, own)
        return _cut(collate(rows), splits, own)

    @functools.cached_property
    def _generated(self) -> Memory:
        assert self._source.generated
        rows = self._source.generated.rows()
        return Memory(rows | {"positions": np.full(count(rows), -1)})


class _MemoryBatches(StreamBatches):
    def batch(self, step: int, splits: int, own: Sequence[int]) -> Rows:
        seen, size = self._source.schedule[step].seen, self.batch_size
        generator = np.random.default_rng([self._seed, 2, seen])
        rows = self._memory.gather(self._memory.sample(size, generator, seen - size))
        rows["seeds"] = generator.integers(2**32, size=size, dtype=np.uint32)
        return _cut(self._source.collate(rows, seen), splits, own)


def schedule(start: int, stop: int, batch_size: int, replay_every: int | None) -> list[Step]:
    """Returns the steps over the positions from `start` to `stop`.

    Batches take no notice of where a task ends, so its last few rows may come with the next task's.
    """
    steps = []
    for seen in range(start - start % batch_size + batch_size, stop + 1, batch_size):
        steps.append(Step(seen))
        if replay_every and _ends_interval(seen, batch_size, replay_every):
            steps.append(Step(seen, replays=True))
    return steps


def _ends_interval(seen: int, batch_size: int, interval: int) -> bool:
    return seen // interval > (seen - batch_size) // interval


def _cut(batch: Any, splits: int, own: Sequence[int]) -> Any:
    """Cuts a batch into equal parts. Rows of zeros, whose weight is zero too, fill up the last."""

    def cut(array: np.ndarray) -> np.ndarray:
        spare = np.zeros((-len(array) % splits, *array.shape[1:]), array.dtype)
        return np.concatenate([array, spare]).reshape(splits, -1, *array.shape[1:]).take(own, 0)

    return jax.tree.map(cut, batch)
