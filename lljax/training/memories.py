"""A memory of a stage's examples, written when the stage ends or in each of its steps.

Both give an example the same priority. So the memory that is stored when a stage ends is the one
that has been written step by step, provided that the steps have gone through all its examples.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lljax.errors import require
from lljax.fingerprint import describe
from lljax.memory.episodic import Memory
from lljax.memory.policies import NEVER, MemoryPolicy, classes_for_memory, eviction_times, remember
from lljax.memory.rows import Rows, count, join, take
from lljax.run_folder import Artifact
from lljax.training.batches import Batches
from lljax.training.dataset import Dataset
from lljax.training.sources import MEMORY_COLUMNS, FitContext, Source


@dataclass(frozen=True)
class Annotation:
    """Adds columns to the rows that a memory keeps, such as the logits that `model` gives them.

    Attributes:
        function: Maps rows to the new columns, each [rows, size].
        model: The model that it may run.
        annotated_by: All else that it may read, if it belongs to a user's own method.
    """

    function: Callable[[Rows], Rows]
    model: Artifact | None
    annotated_by: dict[str, Any] | None

    @property
    def fingerprint(self) -> dict[str, Any]:
        return describe({"model": self.model, "annotated_by": self.annotated_by})


def written_memory(
    runtime: object,
    data: Dataset,
    policy: MemoryPolicy,
    past: Artifact | None,
    rng_seed: tuple[int, int],
    annotation: Annotation | None,
) -> Rows:
    """Returns the memory `past` once the training rows of `data` have gone by.

    Args:
        runtime: Stands for the model's input format, which decides what the rows hold.
        data: The stage's dataset.
        policy: Chooses what is kept.
        past: The memory after the stage before.
        rng_seed: The seed of the new rows' priorities, and the number of the stage.
        annotation: Adds columns to the new rows that are kept.
    """
    old, new = past.load() if past else {}, data.rows_at_hand()
    seed, stage = rng_seed
    kept = remember(policy, old, new, _classes(new, stage), np.random.default_rng(seed))
    if not count(kept):
        return {}
    return _annotated(kept, old, annotation.function) if annotation else kept


@dataclass(frozen=True)
class OnlineMemory(Source):
    """Batches from a memory to which each step's rows are written as soon as they are trained on.

    The policy needs no model, so the memory at each step follows from the order of the fit's main
    batches. That keeps a batch a pure function of the step.

    Attributes:
        data: The dataset that the fit's main source goes through.
        policy: Chooses what is kept.
        past: The memory after the stage before.
        rng_seed: The seed of the new rows' priorities, and the number of the stage.
        batch_size: Rows in a batch. None takes the size of the fit's main batch.
    """

    data: Dataset
    policy: MemoryPolicy
    past: Artifact | None
    rng_seed: tuple[int, int]
    batch_size: int | None = None

    def open(self, context: FitContext) -> Batches | None:
        new, (seed, stage) = self.data.rows(), self.rng_seed
        priorities = np.random.default_rng(seed).random(count(new))
        old = self.past.load() if self.past else {}

        # The old rows count as written just before the first step.
        steps = np.r_[np.full(count(old), -1), context.main.first_steps(context, self.data)]
        priorities = np.r_[old.get("priorities", priorities[:0]), priorities]
        classes = np.r_[old.get("classes", np.zeros(0, int)), _classes(new, stage)]
        order = steps.argsort(kind="stable")
        evicted = np.full(len(steps), NEVER)
        evicted[order] = eviction_times(
            self.policy, priorities[order], classes[order], steps[order]
        )

        is_written = evicted > steps
        if not is_written.any():
            return None
        of_old, of_new = np.split(is_written, [count(old)])
        parts = [take(new, np.flatnonzero(of_new))]
        if old:
            parts.insert(0, {key: old[key][of_old] for key in new if key not in MEMORY_COLUMNS})
        rows = context.problem.collate(join(parts)) | {"positions": steps[is_written]}
        order = rows["positions"].argsort(kind="stable")
        memory = Memory(take(rows, order), evicted[is_written][order])
        return _OnlineBatches(memory, self.batch_size or context.main.batch_size, seed)


@dataclass
class _OnlineBatches(Batches):
    memory: Memory
    batch_size: int
    seed: int

    def batch(self, step: int, splits: int, own: Sequence[int]) -> Rows:
        generator = np.random.default_rng([self.seed, step])
        chosen = self.memory.sample(self.batch_size, generator, step)
        if chosen[0] >= 0:  # A memory that is smaller than a batch is repeated.
            chosen = np.resize(chosen[chosen >= 0], self.batch_size)
        rows = self.memory.gather(chosen.reshape(splits, -1)[list(own)])
        del rows["positions"]
        seeds = generator.integers(2**32, size=self.batch_size, dtype=np.uint32)
        return rows | {"seeds": seeds.reshape(splits, -1)[list(own)]}


def _classes(rows: Rows, stage: int) -> np.ndarray:
    return classes_for_memory(rows.get("labels"), np.full(count(rows), stage))


def _annotated(kept: Rows, old: Rows, annotate: Callable[[Rows], Rows]) -> Rows:
    """Annotates the new rows, and pads the old rows' columns with zeros to the same size."""
    stays = np.isin(old.get("priorities", []), kept["priorities"])
    # If no new row is kept, one old row is annotated all the same, to learn the columns' size.
    new = take(kept, slice(min(stays.sum(), count(kept) - 1), None))
    columns = {}
    added = annotate(new)
    require(isinstance(added, dict), "A memory's `annotate` must return a dict of arrays.")
    for key, column in added.items():
        before = old[key][stays] if old else column[:0]
        columns[key] = join([{key: before}, {key: column}])[key][: count(kept)]
    return kept | columns
