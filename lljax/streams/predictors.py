"""How a trained model answers. Scoring and `lljax predict` go through the same objects."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lljax.errors import require
from lljax.fingerprint import seed_for
from lljax.memory import Rows
from lljax.streams.adaptation import LocalAdaptation
from lljax.streams.neighbours import Memory
from lljax.streams.runtime import Runtime
from lljax.training import Artifact
from lljax.training.logs import progress_bar
from lljax.training.rows import count, take
from lljax.training.trees import Params

logger = logging.getLogger(__name__)

_EPSILON = 1e-3  # Of the kernel, as in Sprechmann et al. (2018).


class Choices(NamedTuple):
    logits: np.ndarray  # [rows, slots, choices]
    experts: np.ndarray | None = None  # For each example, the stage whose expert answered.


# (rows, and their stage if the predictor `needs_task`) -> what it chooses
Choose = Callable[[Rows, int | None], Choices]


@dataclass(frozen=True)
class Predictor:
    """A subclass is a dataclass of artifacts and settings, so that it can be stored as JSON."""

    @property
    def needs_task(self) -> bool:
        return False

    def start(self, runtime: Runtime) -> Choose:
        """Loads what it needs."""
        raise NotImplementedError

    def plots(self, runtime: Runtime, tests: dict[str, Rows]) -> Sequence[dict[str, Any]]:
        """What the report draws of it, given each task's test rows."""
        return []


@dataclass(frozen=True)
class Plain(Predictor):
    model: Artifact

    def start(self, runtime: Runtime) -> Choose:
        return _with(runtime, runtime.load(self.model))


@dataclass(frozen=True)
class Adapting(Predictor):
    """Adapts a copy of `model` to `memory`. With `own_keys`, the model is its own key network."""

    model: Artifact
    memory: Artifact
    adaptation: LocalAdaptation
    own_keys: bool = False

    def start(self, runtime: Runtime) -> Choose:
        params, memory = runtime.load(self.model), Memory(self.memory.load())
        settings = self.adaptation
        if memory.size() < settings.neighbours:
            logger.warning(
                "The memory holds %d examples, and local adaptation asks for %d. %s Raise "
                "WRITE_RATE, or lower NEIGHBOURS or INTERVAL.",
                memory.size(),
                settings.neighbours,
                "It uses them all." if memory.size() else "The model answers without it.",
            )
        if not memory.size():
            return _with(runtime, params)
        if settings.coarse:
            generator = np.random.default_rng(seed_for(runtime.network.seed, "adaptation"))
            drawn = [memory.sample(settings.neighbours, generator) for _ in range(settings.steps)]
            return _with(runtime, settings.adapt(runtime, params, memory.gather(np.stack(drawn))))

        def choose(rows: Rows, _: int | None) -> Choices:
            found, distances = self._nearest(runtime, params, memory, rows)
            bounds, logits = rows["examples"].searchsorted(np.arange(len(found) + 1)), []
            with progress_bar("Local adaptation", len(found), "example") as bar:
                for example, near in enumerate(found):
                    batch = memory.gather(near[None])
                    if settings.weighted:
                        kernel = 1 / (_EPSILON + distances[example])
                        batch["weights"] *= kernel / kernel[near >= 0].mean()
                    own = take(rows, slice(*bounds[example : example + 2]))
                    adapted = settings.adapt(runtime, params, batch)
                    logits.append(runtime.apply(runtime.network.logits, adapted, own, batch_size=1))
                    bar.update()
            return Choices(_finite(np.concatenate(logits)))

        return choose

    def plots(self, runtime: Runtime, tests: dict[str, Rows]) -> Sequence[dict[str, Any]]:
        """Figure 6.1."""
        params, memory, shares = runtime.load(self.model), Memory(self.memory.load()), []
        if not count(memory.rows):
            return []
        for rows in tests.values():
            found = self._nearest(runtime, params, memory, rows)[0]
            counts = np.bincount(memory.rows["tasks"][found[found >= 0]], minlength=len(tests))
            shares.append((100 * counts / counts.sum()).tolist())
        title = "Where test examples' neighbours come from (%)"
        return [{"kind": "heat_map", "title": title, "names": [*tests], "values": shares}]

    def _nearest(
        self, runtime: Runtime, params: Params, memory: Memory, rows: Rows
    ) -> tuple[np.ndarray, np.ndarray]:
        keys = runtime.keys(first_rows(rows)["inputs"], params if self.own_keys else None)
        return memory.nearest(keys, self.adaptation.neighbours)


def first_rows(rows: Rows) -> Rows:
    """The first row of each example."""
    return take(rows, np.unique(rows["examples"], return_index=True)[1])


def _with(runtime: Runtime, params: Params) -> Choose:
    return lambda rows, _: Choices(_finite(runtime.apply(runtime.network.logits, params, rows)))


def _finite(logits: np.ndarray) -> np.ndarray:
    require(
        np.isfinite(logits).all(),
        "The model's scores are not finite. Lower LEARNING_RATE or ADAPTATION_RATE.",
    )
    return logits
