"""A task in a stream: one pass over its rows (the thesis's Algorithm 1).

Each task is a fit, so that it can be scored and resumed. The learner cannot tell where one ends:
batches, intervals, the optimizer's state and the memory all run on across the boundary.
"""

import functools
import itertools
import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np

from lljax.errors import require
from lljax.fingerprint import digest, seed_for
from lljax.memory import Rows
from lljax.models.trees import Params
from lljax.problems.classify import masked
from lljax.problems.neighbours import Memory
from lljax.problems.runtime import ready
from lljax.streams.batches import ReferenceBatches, Step, StreamBatches, ends_interval, schedule
from lljax.streams.memory import Writes
from lljax.streams.segment import Segment
from lljax.streams.selection import Diversity, Selection
from lljax.training import Artifact, Budget, Callback, Fit, diagonal_fisher
from lljax.training.rows import count, join, sample, take

logger = logging.getLogger(__name__)

_FISHER_AT_ONCE = 16  # Examples for each device in a call.
_IN_EPOCHS = "A method that trains in epochs cannot be chained with one for a stream's one pass."


@dataclass(frozen=True)
class OnePass:
    """The source of a stage's batches, as methods have set it.

    Attributes:
        replay: The weight of the step on memory after each interval, or None for no such step.
        generated: Loads rows that stand in for the memory.
        meta: Groups each batch, and gives it neighbours.
    """

    stage: "StreamStage"
    replay: float | None = None
    generated: Callable[[], Rows] | None = None
    meta: Any = None

    @functools.cached_property
    def steps(self) -> list[Step]:
        stage = self.stage
        replays = self.replay is not None and (stage.memory or self.generated)
        every = stage.interval if replays else None
        return schedule(stage.start, stage.stop, stage.study.batch_size, every)

    def __call__(self) -> StreamBatches:
        return self.stage.stream_batches


class StreamStage(Segment):
    """A task or a domain in a stream, as a method's hooks are given it.

    A row's position is its place among the training rows of all tasks.

    Args:
        arguments: The study makes its stages from these.

    Attributes:
        interval: The rows between steps on memory, and between consolidations of EWC.
        memory: How rows are written, once a method has said so.
        kept_memory: The memory as it is after this stage.
        reader_head: The head to start from, of a model that was tuned to answer questions.
        last: In the first of several stages, the last one.
    """

    interval: int
    memory: Writes | None = None
    kept_memory: Artifact | None = None
    reader_head: Mapping[str, np.ndarray] = MappingProxyType({})
    last: "StreamStage | None" = None
    _keys: Artifact | None = None

    def __init__(self, *arguments: Any):
        super().__init__(*arguments)
        self.interval, self.splits = self.study.interval, self.splits[: 1 + self.study.score_dev]
        # One that was scored as the last stays so when another is added.
        was_scored = f"{self.name}/scores" in self.run.open(self.run.folder).phases
        self.is_scored = self.study.score_stages == "all" or self.is_last or was_scored
        self._intervals: dict[int, range] = {}  # By the step after which each ends.

    def plain_fit(self) -> Fit:
        study = self.study
        for large in ("_source", "stream_batches") if self.earlier else ():
            vars(self.earlier[-1]).pop(large, None)  # Each stage has a copy of all rows so far.
        return Fit(
            self.problem,
            functools.partial(self.load, self.previous),
            {"main": OnePass(self)},
            study.tx,
            Budget(0),
            self.lineage(self.previous) | study.training | {"data": self.training_data},
            sam_rho=study.sam_rho,
            keep=("optimizer",),
            carry=self.previous,
            finish=self.trim,
        )

    def in_epochs(self, fit: Fit, rows: Callable[[], Rows], steps: float, seed: int) -> Fit:
        """`fit` on shuffled epochs of `rows`, with a fresh optimizer, in place of the one pass."""
        require(not self.memory, _IN_EPOCHS)
        return super().in_epochs(fit, rows, steps, seed)

    def check_memory(self, selection: Any) -> None:
        require(
            isinstance(selection, Selection),
            f"A stream's memory cannot be {type(selection).__name__}. Set MEMORY to "
            "@WriteRate(), @Diversity(), @Uncertainty() or @Forgettable().",
        )

    def writing(self, fit: Fit, selection: Selection, own_keys: bool = False) -> Fit:
        """`fit`, with the rows that `selection` chooses being written to the memory."""
        require(not self.memory, "A stream has one memory. Leave out one of the methods with one.")
        self._pass_of(fit)
        self.memory = writes = Writes(selection, own_keys, self.runtime)
        if isinstance(selection, Diversity):
            self.commit_keys()
        if not (own_keys or writes.is_judged):
            return fit.record(interval=self.interval)

        def write(interval: range, params: Params, state: Rows) -> Rows:
            seen = self._source, self._chosen, self._class_mask(interval)
            return writes.after(interval, params, state, *seen)

        def watch(state: Rows) -> None:
            self.stream_batches.memory = writes.memory(self._source, self._chosen, state)

        return self.after_intervals(
            fit, "memory", write, lambda: writes.first_state(self.stop), watch
        )

    def replaying(
        self, fit: Fit, weight: float, generated: Callable[[], Rows] | None = None
    ) -> Fit:
        """`fit` with a step on the memory, or on `generated` rows, after each interval."""
        is_taken = self._pass_of(fit).replay is not None
        require(not is_taken, "A stream replays from one source. Leave out one of the methods.")
        fit = self.with_pass(fit, replay=weight, generated=generated)
        return fit.record(interval=self.interval, replay_size=self.study.replay_size)

    def with_pass(self, fit: Fit, **changes: Any) -> Fit:
        return fit.replace(batches={**fit.batches, "main": replace(self._pass_of(fit), **changes)})

    def after_intervals(
        self,
        fit: Fit,
        name: str,
        update: Callable[[range, Params, Any], Any],
        init: Callable[[], Any] | None = None,
        watch: Callable[[Any], None] | None = None,
    ) -> Fit:
        """Adds a `Callback` that is given each interval's positions. Its state runs on."""

        def at_step(step: int, params: Params, state: Any) -> Any:
            return update(self._intervals[step], params, state)

        self._pass_of(fit)
        callback = Callback(self._intervals, at_step, init, watch)
        return fit.add_callback(name, callback, keep=bool(init)).record(interval=self.interval)

    def reference_batches(self) -> ReferenceBatches:
        """A batch from memory to go with each step's."""
        return ReferenceBatches(self.stream_batches)

    def complete(self, phase: str, fit: Fit) -> Fit:
        if not isinstance(main := fit.batches["main"], OnePass):
            return fit
        self._pass, self._has_callbacks, size = main, bool(fit.callbacks), self.study.batch_size
        ends = [
            n for n in range(size, self.stop + 1, size) if ends_interval(n, size, self.interval)
        ]
        spans = {stop: range(start, stop) for start, stop in itertools.pairwise([0, *ends])}
        for step, (seen, replays) in enumerate(main.steps, 1):
            if seen in spans and not replays:
                self._intervals[step] = spans[seen]
        return fit.replace(budget=replace(fit.budget, steps=len(main.steps)))

    @functools.cached_property
    def stream_batches(self) -> StreamBatches:
        study, main, rows = self.study, self._pass, self._source
        self._warn()
        if main.generated:
            made = main.generated()
            memory = Memory(made | {"positions": np.full(count(made), -1)})
        else:
            memory = Memory(take(rows, self._chosen))
        return StreamBatches(
            main.steps,
            Memory(rows),
            memory,
            self._first_seen,
            study.batch_size,
            study.replay_size,
            main.replay or 0,
            main.meta,
            seed_for(study.seed, "stream"),
        )

    def commit_keys(self) -> None:
        """Runs the frozen key network over the stage's rows."""
        inputs = self.lineage(None) | {"data": self.training_data}
        self._keys = self._keys or self.run.map(
            self.name, "keys", inputs, lambda: {"keys": self.runtime.keys(self.rows()["inputs"])}
        )

    def remember(self, selection: Selection, past: Artifact | None) -> None:
        """Commits `kept_memory`. It follows from the model and the rows, so no fit names it."""
        model, writes = self.model, self.memory
        assert model and writes

        def compute() -> Rows:
            self.examples("train")
            state = model.kept("memory") if writes.own_keys or writes.is_judged else {}
            kept = dict(writes.memory(self._source, self._chosen, state).rows)
            del kept["present"]
            ends = np.array([each.stop for each in self.so_far])
            return kept | {"tasks": ends.searchsorted(kept["positions"], "right")}

        inputs = {"model": model, "selection": selection, "keys": bool(self._keys)}
        self.kept_memory = self.kept_memory or self.run.map(self.name, "memory", inputs, compute)

    def interval_fisher(
        self, examples: int, labels: str, params: Params, interval: range
    ) -> Params:
        generator = np.random.default_rng(seed_for(self.study.seed, "fisher", interval.stop))
        recent = take(self._source, slice(interval.start, interval.stop))
        drawn = sample(take(recent, recent["present"]), examples, generator)
        rows = ready(drawn, self._class_mask(interval))
        if labels == "model":
            logits = np.asarray(masked(self.runtime.logits(params, rows), rows))
            noise = generator.gumbel(size=logits.shape[::-1]).T  # Outputs to come do not shift it.
            rows["labels"] = (logits + noise).argmax(-1)
        loss, partitioner = self.problem.example_loss, self.run.partitioner
        return diagonal_fisher(loss, params, rows, partitioner, at_once=_FISHER_AT_ONCE)

    def lineage(self, model: Artifact | None) -> dict[str, Any]:
        inputs = super().lineage(model) | {"windows": getattr(self.runtime.format, "windows", None)}
        if self.reader_head and not model:
            inputs["reader_head"] = digest(
                np.float32(x).tolist() for x in self.reader_head.values()
            )
        return inputs

    @functools.cached_property
    def _source(self) -> Rows:
        """The rows so far. Of a task whose files are gone, only the memory's are `present`."""
        own, parts = self.rows(), []
        for stage in self.so_far:
            size, keys = stage.stop - stage.start, stage._keys.load() if stage._keys else {}
            blank = {key: np.zeros((size, *x.shape[1:]), x.dtype) for key, x in own.items()}
            rows = blank if stage.is_gone else stage.rows()
            parts.append(rows | keys | {"present": np.full(size, not stage.is_gone)})
        rows = join(parts) | {"positions": np.arange(self.stop)}
        if not rows["present"].all() and (memory := self.earlier[-1].kept_memory):
            kept = memory.load()
            for key in own:
                rows[key][kept["positions"]] = kept[key].reshape(-1, *own[key].shape[1:])
            rows["present"][kept["positions"]] = True
        return rows

    @functools.cached_property
    def _chosen(self) -> np.ndarray:
        return self.memory.chosen(self._source) if self.memory else np.zeros(self.stop, bool)

    @functools.cached_property
    def _first_seen(self) -> np.ndarray:
        """For each output, the position from which a row may have it."""
        if not self.labels:
            return np.zeros(1, int)
        first = np.full(self.problem.outputs, self.stop)
        for stage in self.so_far:
            labels = self.labels.of_task[stage.index] if stage.is_gone else stage.rows()["labels"]
            np.minimum.at(first, labels, stage.start + np.arange(len(labels)))
        return first

    def _class_mask(self, interval: range) -> np.ndarray:
        return self._first_seen < interval.stop

    def _pass_of(self, fit: Fit) -> OnePass:
        main: Any = fit.batches["main"]
        require(isinstance(main, OnePass), _IN_EPOCHS)
        return main

    def first_head(self) -> Params | None:
        return {"head": self.reader_head}

    def _scoring(self) -> dict[str, Any]:
        windows = getattr(self.runtime.format, "windows", None)
        return {"answer_length": windows and windows.answer_length}

    def _warn(self) -> None:
        """Says where the stream is too short for the method to do what its name says.

        Several tasks with no interval are refused while nothing is trained. A single task may be
        the start of a longer stream, and a stream that has begun cannot change its interval.
        """
        main, rows, size = self._pass, self.stop, self.study.batch_size
        if not main.steps:
            line = "%s fills no batch, so nothing is learnt of it yet. Lower BATCH_SIZE."
            logger.warning(line, self.name)
        elif self.is_last and rows % size:
            logger.info("The last %d rows fill no batch, and wait for more.", rows % size)
        has_intervals = main.replay is not None or self._has_callbacks
        if self.last and has_intervals and not self.study.steps:
            total = self.last.stop
            require(
                total - total % size >= self.interval,
                f"The stream's {total:,} rows end before its first INTERVAL of {self.interval:,}, "
                f"so the work of {self.study.method.name} after each interval, such as replay, "
                "would never be done. Lower INTERVAL, so that each task has a few intervals.",
            )
        if self.is_last and has_intervals and rows - rows % size < self.interval:
            line = "The stream's %d rows end before its first INTERVAL of %d, so the method's "
            line += "work after each interval, such as replay, is never done. Lower INTERVAL."
            logger.warning(line, rows, self.interval)
        written = self.memory.selection.rate * rows if self.memory else math.inf
        if main.meta and written < main.meta.neighbours:
            line = "By the end of %s, the memory holds about %d examples, and the meta loss asks "
            line += "for %d. It uses them all. Raise WRITE_RATE, or lower NEIGHBOURS."
            logger.warning(line, self.name, written, main.meta.neighbours)
