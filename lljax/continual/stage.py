"""A task of classification, which is gone through in epochs."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lljax.data import SPLITS
from lljax.errors import require
from lljax.fingerprint import seed_for
from lljax.memory import MemoryPolicy, Rows, remember
from lljax.models import trees
from lljax.models.trees import Params
from lljax.problems import Predictor
from lljax.problems.classify import masked
from lljax.study import TaskStage
from lljax.training import Artifact, Budget, Fit, RowBatches, diagonal_fisher
from lljax.training.rows import count, join, sample

_CALL_BYTES, _LONGEST_CALL = 2**24, 100
_FISHER_AT_ONCE = 32  # Examples for each device in a call.
_BOOKKEEPING = ("priorities", "classes")  # A memory's own columns.


@dataclass(frozen=True)
class Epochs:
    """A source of batches. The stage settles its phase, size and dropout when the fit starts."""

    stage: "ClassificationStage"
    rows: Callable[[], Rows]
    purpose: str
    batch_size: int | None = None
    stages: Sequence[Any] = ()
    phase: str = "train"
    dropout: bool = True

    @property
    def steps(self) -> float:
        study, examples = self.stage.study, sum(each.size("train") for each in self.stages)
        return len(self.stages) * (study.steps or 0) or study.epochs * examples / self.batch_size

    def __call__(self) -> RowBatches | None:
        rows = {key: column for key, column in self.rows().items() if key not in _BOOKKEEPING}
        if not count(rows):
            return None
        seed = seed_for(self.stage.study.seed, self.stage.name, self.phase, self.purpose)
        return RowBatches(self.stage.ready(rows), self.batch_size or 0, seed, self.dropout)


class ClassificationStage(TaskStage):
    """A task of classification, as a method's hooks are given it.

    `rows()` gives its training examples as `inputs`, `labels` (the head's outputs) and `tasks`.

    Args:
        study, run, benchmark, earlier, runtime: The study makes its stages from these.
    """

    _sample: Artifact | None = None

    @property
    def metric(self) -> str:  # type: ignore[override]
        return self.task.metric

    def rows(self) -> Rows:
        return self._training_rows

    def ready(self, rows: Rows) -> Rows:
        """`rows` as the problem takes them, once this stage has arrived."""
        assert self.labels
        return rows | {
            "inputs": self.problem.body.without_padding(rows["inputs"]),
            "class_mask": self.labels.class_masks(self.index)[rows["tasks"]],
        }

    def batches(
        self, rows: Rows | Callable[[], Rows], name: str, batch_size: int | None = None
    ) -> Epochs:
        """For `fit.add_batches`: epochs of `rows` or what it loads, by default at main's size."""
        return Epochs(self, rows if callable(rows) else rows.copy, name, batch_size)

    def plain_fit(self) -> Fit:
        study = self.study
        fit = Fit(
            self.problem,
            functools.partial(self.load, self.previous),
            {},
            study.tx,
            Budget(0, decay=study.linear_decay),
            self.lineage(self.previous) | study.training,
            sam_rho=study.sam_rho,
            finish=self.trim,
            is_extensible=self.is_last,
        )
        return self._on(fit, [self], study.batch_size)

    def resized(self, fit: Fit, batch_size: int) -> Fit:
        """`fit` with batches of another size, for as many epochs."""
        return self._on(fit, fit.batches["main"].stages, batch_size)  # type: ignore[union-attr]

    def jointly(self, fit: Fit) -> Fit:
        """`fit` from the first weights, on all tasks so far."""
        first = self.so_far[0].previous
        fit = fit.replace(params=functools.partial(self.load, first)).record(**self.lineage(first))
        return self._on(fit, self.so_far, fit.settings["batch_size"])

    def complete(self, phase: str, fit: Fit) -> Fit:
        def settled(source: Any) -> Any:
            if not isinstance(source, Epochs):
                return source
            size = source.batch_size or fit.settings.get("batch_size", self.study.batch_size)
            drops = getattr(fit.problem, "body", self.problem.body).drops
            return replace(source, batch_size=size, phase=phase, dropout=drops)

        return fit.replace(batches={name: settled(each) for name, each in fit.batches.items()})

    def check_memory(self, policy: Any) -> None:
        require(
            hasattr(policy, "keeps"),
            f"A memory of tasks cannot be {type(policy).__name__}. Set MEMORY to @PerClass(), "
            "@ClassBalanced(), @Reservoir() or @WriteRate().",
        )

    def remember(
        self,
        policy: MemoryPolicy,
        past: Artifact | None,
        annotate: Callable[[Rows], Rows] | None = None,
    ) -> Artifact:
        """Commits the memory `past`, once this task's examples have gone by.

        `annotate` gives more columns [rows, size] for the new rows that are kept, by this stage's
        model. Those of older rows are padded with zeros to the same size.
        """

        def compute() -> Rows:
            old, new = past.load() if past else {}, self._rows_at_hand()
            # A class is of one task here, even where tasks share an output.
            classes = new["labels"] + np.int32(self.index << 16)
            generator = np.random.default_rng(seed_for(self.study.seed, self.name, "memory"))
            kept = remember(policy, old, new, classes, generator)
            if not count(kept) or not annotate:
                return kept if count(kept) else {}
            stays = np.isin(old.get("priorities", []), kept["priorities"])
            fresh = {
                key: column[min(stays.sum(), count(kept) - 1) :] for key, column in kept.items()
            }
            for key, column in annotate(fresh).items():
                before = old[key][stays] if old else column[:0]
                before = np.pad(before, [(0, 0), (0, column.shape[1] - before.shape[1])])
                kept[key] = np.concatenate([before, column])[: count(kept)]
            return kept

        inputs = self.lineage(self.model) | {"model": annotate and self.model}
        inputs |= {"past": past, "policy": policy, "data": self.data("train")}
        inputs["annotated_by"] = annotate and self.users_record()
        return self.run.map(self.name, "memory", inputs, compute)

    def fisher_inputs(self) -> dict[str, Any]:
        return {"model": self.model, "data": self.data("train")}

    def fisher(self, examples: int, labels: str) -> tuple[Params, Params]:
        problem, params = self.problem, self.load(self.model)
        generator = np.random.default_rng(seed_for(self.study.seed, self.name, "fisher"))
        rows = self.ready(sample(self._rows_at_hand(), examples, generator))
        if labels == "model":
            logits = np.asarray(masked(self.runtime.logits(params, rows), rows))[:, : self.outputs]
            rows["labels"] = (logits + generator.gumbel(size=logits.shape)).argmax(-1)
        loss, partitioner = problem.example_loss, self.run.partitioner
        fisher = diagonal_fisher(
            loss, params, rows, partitioner, problem.is_trained, _FISHER_AT_ONCE
        )
        return self.trim(trees.split(params, problem.is_trained)[0]), self.trim(fisher)

    def data(self, split: str) -> list[Any]:
        assert self.labels
        return [self.digest(split), self.labels.of_task[self.index].tolist()]

    def lineage(self, model: Artifact | None) -> dict[str, Any]:
        return super().lineage(model) | {"scenario": self.study.scenario}

    def score(self, predictor: Predictor) -> dict[str, Any]:
        row, size = super().score(predictor), self.study.kept_examples
        if size and not self.is_gone:
            inputs = self.runtime.backbone.lineage(None) | {
                "model": None,
                "body": None,
                "size": size,
            }
            inputs["data"] = [self.data(split) for split in SPLITS]
            self.run.map(self.name, "sample", inputs, lambda: self._sampled(size))
        self._sample = self.run.recorded(self.name, "sample")
        return row

    @functools.cached_property
    def _training_rows(self) -> Rows:
        return self._of_task(self._labelled("train"))

    def _rows_at_hand(self) -> Rows:
        """Once the files are gone, the examples that the run has kept can fill a memory."""
        if self.is_gone and self._sample:
            return self._of_task(self._sample.load()["train"])
        return self.rows()

    def _of_task(self, rows: Rows) -> Rows:
        return rows | {"tasks": np.full(count(rows), self.index, np.int32)}

    def _labelled(self, split: str) -> Rows:
        return self.runtime.format.labelled(self.examples(split), self.index)  # type: ignore[arg-type]

    def _sampled(self, size: int) -> dict[str, Rows]:
        return sample_splits(self.name, {split: self._labelled(split) for split in SPLITS}, size)

    def _on(self, fit: Fit, stages: Sequence[Any], size: int) -> Fit:
        main = Epochs(self, lambda: join([each.rows() for each in stages]), "main", size, stages)
        shape = self.runtime.backbone.input_shape
        row_bytes = math.prod(shape) * (1 if len(shape) == 3 else 4)
        return fit.replace(
            batches={**fit.batches, "main": main},
            budget=replace(fit.budget, steps=math.ceil(main.steps)),
            steps_per_call=max(1, min(_CALL_BYTES // (size * row_bytes), _LONGEST_CALL)),
        ).record(data=[each.data("train") for each in stages], batch_size=size)

    def _scoring(self) -> dict[str, Any]:
        return {"metrics": [each.metric for each in self.so_far]}

    def first_head(self) -> Params | None:
        return self.so_far[0]._initial_head if self.so_far[0].previous else None

    @functools.cached_property
    def _initial_head(self) -> Params:
        """An initialization's head has the rows of tasks to come."""
        assert self.previous
        return {"head": self.previous.load().get("head", {})}


def sample_splits(name: str, splits: dict[str, Rows], size: int) -> dict[str, Rows]:
    """Up to `size` rows of each split that has any: those on which the landscape is measured."""
    generator = np.random.default_rng(seed_for(name, "sample"))
    drawn = {split: sample(rows, size, generator) for split, rows in splits.items()}
    return {split: rows for split, rows in drawn.items() if count(rows)}
