"""A predictor that adapts the model to examples from memory before it answers."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lljax.fingerprint import seed_for
from lljax.memory import Rows
from lljax.memory.episodic import Memory
from lljax.memory.rows import count, take
from lljax.models.trees import Params
from lljax.problems.adaptation import LocalAdaptation
from lljax.problems.predictors import Choices, Choose, Predictor, choosing_by, first_rows
from lljax.training import Artifact
from lljax.training.logs import progress_bar
from lljax.training.runtime import Runtime

logger = logging.getLogger(__name__)

_EPSILON = 1e-3  # Of the kernel, as in Sprechmann et al. (2018).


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
            return choosing_by(runtime, params)
        if settings.coarse:
            generator = np.random.default_rng(seed_for(runtime.problem.seed, "adaptation"))
            drawn = [memory.sample(settings.neighbours, generator) for _ in range(settings.steps)]
            return choosing_by(
                runtime, settings.adapt(runtime, params, memory.gather(np.stack(drawn)))
            )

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
                    logits.append(runtime.logits(adapted, own, batch_size=1))
                    bar.update()
            return Choices(np.concatenate(logits))

        return choose

    def plots(self, runtime: Runtime, tests: dict[str, Rows]) -> Sequence[dict[str, Any]]:
        """Returns the share of each task's neighbours that come from each task (Figure 6.1)."""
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
