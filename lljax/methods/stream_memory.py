"""The memory that one pass over a stream writes, for the methods that replay or search it."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lljax.errors import require
from lljax.fingerprint import describe, seed_for
from lljax.memory import Rows
from lljax.memory.episodic import Memory
from lljax.memory.policies import NEVER, classes_for_memory, eviction_times
from lljax.memory.rows import take
from lljax.memory.selection import Diversity, Forgettable, Selection, Uncertainty
from lljax.models.trees import Params
from lljax.training import Artifact, Dataset, Fit, Runtime, Stage
from lljax.training.one_pass import OnePass
from lljax.training.stream import Stream

_NAME = "memory"  # Of the callback, and of the phase that stores the memory.


def one_pass_of(fit: Fit) -> OnePass:
    require(
        isinstance(fit.main, OnePass),
        "A method that trains in epochs cannot be chained with one for a stream's one pass.",
    )
    return fit.main


def writing(stage: Stage, fit: Fit, selection: Any, own_keys: bool = False) -> Fit:
    """Returns the stage's fit, with the rows that `selection` chooses being written to a memory.

    Args:
        stage: A stage of a stream.
        fit: Its fit.
        selection: A policy of `lljax.memory`, or a selection that looks at the examples.
        own_keys: Whether each row is written with its features under the model as it then is.
    """
    one_pass = one_pass_of(fit)
    require(not one_pass.memory, "A stream has one memory. Leave out one of the methods with one.")
    require(
        isinstance(selection, Selection) or hasattr(selection, "keeps"),
        f"A stream's memory cannot be {type(selection).__name__}. Set MEMORY to @WriteRate(), "
        "@Reservoir(), @Diversity(), @Uncertainty() or @Forgettable().",
    )
    require(
        not own_keys or hasattr(selection, "rate"),
        f"{type(selection).__name__} drops examples, and a memory with its own keys cannot. Set "
        "MEMORY to @WriteRate(), @Diversity(), @Uncertainty() or @Forgettable().",
    )
    if isinstance(selection, Diversity):
        one_pass = with_keys(stage, one_pass)
    memory = StreamMemory(selection, own_keys, one_pass, stage.runtime)
    fit = fit.train_on(replace(one_pass, memory=memory))
    if not memory.needs_model:
        return fit
    return stage.after_intervals(fit, _NAME, memory.write, memory.first_state)


def store_keys(stage: Stage) -> Artifact:
    """Runs the frozen key network over the stage's rows, as the phase "keys"."""
    return stage.artifacts.get("keys") or stage.map("keys", _keys, stage.runtime, stage.data)


def with_keys(stage: Stage, one_pass: OnePass) -> OnePass:
    """Returns the one pass, with each row of its stream carrying its key."""
    keys = [*map(store_keys, stage.so_far)]
    return replace(one_pass, stream=replace(one_pass.stream, keys=keys))


def is_written(stage: Stage) -> bool:
    """Returns whether the stage's fit is one pass that writes a memory."""
    return bool(stage.configured_fit and getattr(stage.configured_fit.main, "memory", None))


def stored(stage: Stage) -> Artifact:
    """Stores the memory as it is after the stage, with keys if a method has asked for them."""
    if _NAME in stage.artifacts:
        return stage.artifacts[_NAME]
    assert stage.configured_fit
    keys = [each.artifacts["keys"] for each in stage.so_far if "keys" in each.artifacts]
    memory = stage.configured_fit.main.memory
    return stage.map(_NAME, _kept_rows, selection=memory, model=stage.model, keys=keys)


@dataclass(frozen=True, eq=False)
class StreamMemory:
    """Decides which of a stream's rows are in the memory at each moment.

    If the model has no say in that, it is worked out ahead. Otherwise a callback writes after each
    interval, and its state tells of each row whether it is `kept`, and what has been seen of it.
    """

    selection: Any
    own_keys: bool
    one_pass: OnePass
    runtime: Runtime

    @property
    def fingerprint(self) -> Any:
        return describe(self.selection)

    @property
    def needs_model(self) -> bool:
        return self.own_keys or self._is_judged

    def recall(self, stream: Stream, states: Mapping[str, Any]) -> Memory:
        """Returns the memory, given the states of the fit's callbacks."""
        if not self.needs_model:
            positions, evicted = self._written
            return Memory(stream.take(positions), evicted)
        state = states[_NAME]
        positions = np.flatnonzero(state["kept"][: len(stream)])
        rows = stream.take(positions)
        return Memory(
            rows | {"keys": state["keys"][state["slots"][positions]]} if self.own_keys else rows
        )

    def first_state(self) -> Rows:
        size = len(self.one_pass.stream)
        state: Rows = {"kept": np.zeros(size, bool)}
        if self.own_keys:  # The keys are held in the order of writing, at each row's slot.
            room = min(size, round(2 * self.selection.rate * size) + 100)
            state["slots"] = np.zeros(size, np.int32)
            state["keys"] = np.zeros((room, self.runtime.problem.body.width), np.float32)
        if self._is_judged:
            state |= {"right": np.zeros(size, bool), "forgotten": np.zeros(size, np.int32)}
        return state

    def write(self, interval: range, params: Params, state: Rows) -> Rows:
        """Returns the callback's state once the rows of `interval` have been considered."""
        state = {name: np.array(column) for name, column in state.items()}
        if self._is_judged:
            new = self._hardest(interval, params, state)
        else:
            positions, _ = self._written
            new = positions[(interval.start <= positions) & (positions < interval.stop)]
        if self.own_keys and len(new):
            state["slots"][new] = slots = state["kept"].sum() + np.arange(len(new))
            inputs = self.one_pass.stream.take(new, ["inputs"])["inputs"]
            state["keys"][slots] = self.runtime.keys(inputs, params)
        state["kept"][new] = True
        return state

    @property
    def _is_judged(self) -> bool:
        return isinstance(self.selection, Uncertainty | Forgettable)

    def _hardest(self, interval: range, params: Params, state: Rows) -> np.ndarray:
        """Judges the recent rows that are not kept yet, and returns those to write now."""
        stream, selection = self.one_pass.stream, self.selection
        recent = np.arange(
            max(0, interval.stop - selection.intervals * len(interval)), interval.stop
        )
        candidates = recent[stream.is_present(recent) & ~state["kept"][recent]]
        rows = self.one_pass.collate(stream.take(candidates, stream.columns), interval.stop)
        judged = self.runtime.apply(self.runtime.problem.judge, params, rows)
        state["forgotten"][candidates] += state["right"][candidates] & ~judged["right"]
        state["right"][candidates] = judged["right"]
        due = round(selection.rate * interval.stop) - state["kept"].sum()
        return candidates[selection.ranked(judged["losses"], state["forgotten"][candidates])[:due]]

    @functools.cached_property
    def _written(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The positions that are ever written, and when each is dropped if any is."""
        stream, size = self.one_pass.stream, self.one_pass.batch_size
        generator = np.random.default_rng(seed_for(self.one_pass.seed, "memory"))
        positions = np.flatnonzero(stream.is_present(np.arange(len(stream))))
        if isinstance(self.selection, Diversity):
            return positions[self.selection.choose(stream.all_keys(), generator)[positions]], None
        priorities = generator.random(len(stream))[positions]
        labels = stream.take(positions, ["labels"])["labels"]
        classes = classes_for_memory(labels, stream.owners(positions))
        batch_starts = positions - positions % size
        evicted = eviction_times(self.selection, priorities, classes, batch_starts)
        is_written = evicted > batch_starts
        evicted = evicted[is_written]
        return positions[is_written], evicted if (evicted != NEVER).any() else None


def _keys(runtime: Runtime, data: Dataset) -> Rows:
    return {"keys": runtime.keys(data.rows()["inputs"])}


def _kept_rows(selection: StreamMemory, model: Artifact, keys: list[Artifact]) -> Rows:
    """Returns the rows that are in the memory once `model` has gone through the stream."""
    stream = replace(selection.one_pass.stream, keys=keys)
    memory = selection.recall(stream, {_NAME: model.kept(_NAME)} if selection.needs_model else {})
    rows = take(memory.rows, memory.held())
    return rows | {"tasks": stream.owners(rows["positions"])}
