"""One pass over a stream (Algorithm 1), of which every online method is a setting.

Each task is a fit, so that it can be scored and resumed. The learner cannot tell where one ends:
batches, intervals, the optimizer's state and the memory all run on across the boundary.
"""

import functools
import itertools
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import optax

from lljax.errors import require
from lljax.fingerprint import seed_for
from lljax.memory import Rows, WriteRate
from lljax.streams.adaptation import LocalAdaptation
from lljax.streams.batches import ReferenceBatches, Step, StreamBatches, ends_interval, schedule
from lljax.streams.interludes import Intervals, blank_notes, memory_of
from lljax.streams.meta import MetaLoss
from lljax.streams.neighbours import Memory
from lljax.streams.network import SpanNetwork
from lljax.streams.predictors import Adapting, Plain, Predictor
from lljax.streams.selection import Diversity, Selection
from lljax.streams.stream import Stream
from lljax.training import Artifact, Budget, Ewc, Fit, trees
from lljax.training.notes import notes_in, with_notes
from lljax.training.rows import count
from lljax.training.step import Objective
from lljax.training.trees import Params
from lljax.transforms import agem, ewc_penalty

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Online:
    """What is done on the way through a stream.

    Attributes:
        memory: Chooses what is written.
        replay: The weight of the step on memory after each interval, or None for no such step.
        projects: Whether A-GEM shapes every step.
        meta: The loss of every step, if not the plain one.
        own_keys: Whether an example's key is made by the model of its time, and not a frozen one.
        adaptation: What is done before a prediction.
    """

    memory: Selection | None = None
    replay: float | None = None
    projects: bool = False
    meta: MetaLoss | None = None
    own_keys: bool = False
    adaptation: LocalAdaptation | None = None

    def __post_init__(self) -> None:
        require(
            self.memory is None or isinstance(self.memory, Selection),
            f"A stream's memory cannot be {type(self.memory).__name__}. Set MEMORY to "
            "@WriteRate(), @Diversity(), @Uncertainty() or @Forgettable().",
        )

    def prepare(self, stream: Stream) -> Callable[[int], Predictor]:
        return OnlineLearner(self, stream).update

    def objective(self, plain: Objective) -> Objective:
        return functools.partial(self.meta.objective, plain) if self.meta else plain

    def shaping(self, ewc: Ewc | None) -> list[optax.GradientTransformation]:
        return ([ewc_penalty(ewc.strength)] if ewc else []) + [agem()] * self.projects


class OnlineLearner:
    def __init__(self, plan: Online, stream: Stream):
        self._plan, self._stream, self._study = plan, stream, stream.study
        self._model: Artifact | None = None
        self._compiled: dict[Any, Any] = {}

    def update(self, stage: int) -> Predictor:
        plan, stream = self._plan, self._stream
        if isinstance(plan.memory, Diversity) or (
            not plan.own_keys and (plan.meta or plan.adaptation)
        ):
            stream.commit_keys(stage)
        model = self.fit(stage)
        if not plan.adaptation:
            return Plain(model)

        def memory() -> Rows:
            rows = self._rows(stage)
            kept = memory_of(rows, self._chosen(rows), notes_in(model)).rows
            return kept | {"tasks": stream.ends.searchsorted(kept["positions"], "right")}

        inputs = {"model": model, "selection": plan.memory}
        stored = stream.run.map(stream.tasks[stage].name, "memory", inputs, memory)
        return Adapting(model, stored, plan.adaptation, plan.own_keys)

    def fit(
        self, stage: int, replayed: Callable[[], Rows] | None = None, inputs: Any = None
    ) -> Artifact:
        """Goes through the stage's rows. `replayed`, made from `inputs`, stands in for memory."""
        stream, study, previous = self._stream, self._study, self._model
        start, stop = [0, *stream.ends.tolist()][stage : stage + 2]
        replays = self._plan.replay is not None and (self._plan.memory or replayed)
        steps = schedule(start, stop, study.batch_size, study.interval if replays else None)

        def make() -> Fit:
            self._warn(stage, steps)
            rows, plan = self._rows(stage), self._plan
            chosen = self._chosen(rows)
            batches = StreamBatches(
                steps,
                Memory(rows),
                Memory(_from_the_start(replayed())) if replayed else memory_of(rows, chosen, {}),
                self._first_seen(rows),
                study.batch_size,
                study.replay_size,
                plan.replay or 0,
                plan.meta,
                seed_for(study.seed, "stream"),
            )
            stored = previous.load() if previous else {}
            carried = stored.pop("optimizer", None)
            pauses = self._pauses(steps) if study.ewc or self._notes() else {}
            return Fit(
                lambda: (
                    stream.network.allocate(stored.copy()) if previous else stream.first_params()
                ),
                plan.objective(stream.network.objective),
                self._optimizer(carried),
                batches,
                ReferenceBatches(batches) if plan.projects else None,
                finish=functools.partial(stream.stored, stage),
                compiled=self._compiled,
                if_diverged="Lower LEARNING_RATE, or the method's strength.",
                is_extensible=False,
                keeps_optimizer=True,
                interlude=Intervals(
                    pauses, stream.runtime, batches, plan.memory, chosen, study.ewc
                ),
            )

        described = stream.lineage(previous) | stream.settings() | self._described()
        described |= {"data": stream.data(stage), "replayed": inputs}
        name = stream.tasks[stage].name
        self._model = stream.run.fit(name, "train", described, Budget(len(steps)), make)
        return self._model

    def _warn(self, stage: int, steps: list[Step]) -> None:
        """Says where the stream is too short for the method to do what its name says."""
        plan, study, name = self._plan, self._study, self._stream.tasks[stage].name
        rows, is_last = int(self._stream.ends[stage]), stage == len(self._stream.tasks) - 1
        if not steps:
            logger.warning(
                "%s fills no batch, so nothing is learnt of it yet. Lower BATCH_SIZE.", name
            )
        elif is_last and rows > steps[-1].seen:
            logger.info("The last %d rows fill no batch, and wait for more.", rows - steps[-1].seen)
        has_intervals = plan.replay is not None or study.ewc or self._notes()
        if is_last and has_intervals and rows - rows % study.batch_size < study.interval:
            line = "The stream's %d rows end before its first INTERVAL of %d, so the method's "
            line += "work after each interval, such as replay, is never done. Lower INTERVAL."
            logger.warning(line, rows, study.interval)
        if plan.meta and plan.memory and plan.memory.rate * rows < plan.meta.neighbours:
            line = "By the end of %s, the memory holds about %d examples, and the meta loss asks "
            line += "for %d. It uses them all. Raise WRITE_RATE, or lower NEIGHBOURS."
            logger.warning(line, name, plan.memory.rate * rows, plan.meta.neighbours)

    def _described(self) -> dict[str, Any]:
        """Adaptation is left out, so that runs which differ in it alone share their training."""
        plan, study = self._plan, self._study
        return {
            "method": replace(plan, adaptation=None),
            "interval": None if plan == Online() and not study.ewc else study.interval,
            "replay_size": None if plan.replay is None else study.replay_size,
            "ewc": study.ewc and [study.ewc.strength, study.ewc],
        }

    def _rows(self, stage: int) -> Rows:
        rows = self._stream.so_far(stage)
        return rows | {"positions": np.arange(count(rows))}

    def _chosen(self, rows: Rows) -> np.ndarray:
        selection = self._plan.memory
        generator = np.random.default_rng(seed_for(self._study.seed, "memory"))
        if isinstance(selection, Diversity):
            return selection.choose(rows["keys"], generator)
        return generator.random(count(rows)) < (
            selection.rate if isinstance(selection, WriteRate) else 0
        )

    def _first_seen(self, rows: Rows) -> np.ndarray:
        network = self._stream.network
        if isinstance(network, SpanNetwork):
            return np.zeros(network.outputs, int)
        first = np.full(network.outputs, count(rows))
        np.minimum.at(first, rows["labels"][:, 0], rows["positions"])
        return first

    def _notes(self) -> Rows:
        stream, plan = self._stream, self._plan
        return blank_notes(
            plan.memory, plan.own_keys, stream.ends[-1], stream.network.body.config.width
        )

    def _pauses(self, steps: list[Step]) -> dict[int, range]:
        size, interval = self._study.batch_size, self._study.interval
        ends = [
            seen
            for seen in range(size, self._stream.ends[-1] + 1, size)
            if ends_interval(seen, size, interval)
        ]
        spans = {stop: range(start, stop) for start, stop in itertools.pairwise([0, *ends])}
        numbered = enumerate(steps, 1)
        return {n: spans[seen] for n, (seen, replays) in numbered if seen in spans and not replays}

    def _optimizer(self, carried: Params | None) -> optax.GradientTransformation:
        shaping = self._plan.shaping(self._study.ewc)
        whole = with_notes(self._notes, self._study.make_optimizer(*shaping))
        if carried is None:
            return whole
        return whole._replace(init=lambda params: trees.refill(whole.init(params), carried))


def _from_the_start(rows: Rows) -> Rows:
    return rows | {"positions": np.full(count(rows), -1)}
