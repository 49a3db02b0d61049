"""What a method works with: the tasks' rows, and fits of the classifier on them."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import optax

from lljax.continual import bodies
from lljax.continual.backbone import Backbone
from lljax.continual.classifier import Classifier, cross_entropy, is_statistic, is_trained, trim
from lljax.continual.scenarios import Outputs
from lljax.data.tasks import Task
from lljax.fingerprint import seed_for
from lljax.memory import Rows
from lljax.training import Artifact, Budget, Fit, Run
from lljax.training.rows import RowBatches, join
from lljax.training.trees import Params
from lljax.transforms import sam

if TYPE_CHECKING:
    from lljax.continual.study import ClassificationStudy

_STRETCH_BYTES, _LONGEST_STRETCH = 2**24, 100


class Learner:
    """One classifier's way through some tasks.

    Attributes:
        initial: What the study's initialization made. Its head has the rows of tasks to come.
        penalty: EWC's state for the fits to come, which the study keeps up to date.
    """

    def __init__(
        self, study: ClassificationStudy, run: Run, tasks: Sequence[Task], backbone: Backbone
    ):
        self.study, self.run, self.tasks, self.backbone = study, run, tasks, backbone
        self.outputs = Outputs(study.scenario, tasks, study.match_domains_by)
        self.classifier = Classifier(backbone.body, self.outputs.sizes[-1], study.seed)
        self.initial: Artifact | None = None
        self.penalty: Artifact | None = None
        self.rows = functools.cache(self._encode)
        self.data = functools.cache(self._describe)
        self._stored = functools.lru_cache(1)(Artifact.load)  # A model is scored, then trained on.
        self._initial_head = functools.lru_cache(1)(_head)
        self._compiled: dict[Any, dict[Any, Any]] = defaultdict(dict)

    def load(self, model: Artifact | None) -> Params:
        """A model's parameters. None is the backbone as it comes."""
        stored = self._stored(model) if model else {"body": self.backbone.params()}
        return self.classifier.allocate(stored, self._initial_head(self.initial))

    def lineage(self, model: Artifact | None) -> dict[str, Any]:
        """The inputs of any phase that runs `model`."""
        study = self.study
        return self.backbone.lineage(model) | {"scenario": study.scenario, "seed": study.seed}

    def ready(self, rows: Rows, stage: int) -> Rows:
        """`rows` as the classifier takes them, once `stage` has arrived."""
        return rows | {
            "inputs": bodies.without_padding(self.backbone.body, rows["inputs"]),
            "competing": self.outputs.competing(stage)[rows["tasks"]],
        }

    def apply(self, function: Callable[..., Any], params: Params, rows: Rows) -> np.ndarray:
        """`function` over rows that are `ready`, in evaluation mode."""
        return self.run.partitioner.apply(function, params, rows, self.study.eval_batch_size)

    def fit(
        self,
        stage: int,
        start: Artifact | None,
        *,
        phase: str = "train",
        inputs: Mapping[str, Any] | None = None,
        tasks: Sequence[int] = (),
        objective: Callable[..., tuple[Any, ...]] = cross_entropy,
        shaping: optax.GradientTransformation | None = None,
        replay: Callable[[], Rows] = dict,
        replay_size: int | None = None,
        begin: Callable[[Params], Params] = lambda params: params,
        share: float = 1.0,
        rate: float = 1.0,
        batch_size: int | None = None,
        dropout: float | None = None,
    ) -> Artifact:
        """Trains `start` on the stage's task, with the study's optimizer, SAM and EWC.

        Args:
            inputs: All else that the result depends on, such as the method and its memory.
            tasks: The tasks to train on, if not the stage's alone.
            objective: As `cross_entropy`. Replayed rows have the key `replayed`.
            shaping: A transform of the gradient. Make it once, and its step is compiled once.
            replay: Loads the rows that `replay_grad_fn` draws batches of `replay_size` from.
            begin: Changes the first parameters. What it adds beside `body` and `head` is frozen.
            share: Of the study's steps for a task.
            rate: A factor on the learning rate.
            dropout: A rate in place of the model's own.
        """
        study, name, tasks = self.study, self.tasks[stage].name, tasks or [stage]
        size, classifier = batch_size or study.batch_size, self.classifier
        if dropout is not None:
            classifier = replace(classifier, body=bodies.with_dropout(classifier.body, dropout))

        def batches(rows: Rows, size: int, purpose: str) -> RowBatches:
            seed = seed_for(study.seed, name, phase, purpose)
            return RowBatches(self.ready(rows, stage), size, seed, bodies.drops(classifier.body))

        def make() -> Fit:
            rows = join([self.rows(task, "train") for task in tasks])
            if old := replay():
                old |= {"replayed": np.ones(len(old["labels"]), bool)}
            stretch = _STRETCH_BYTES // (size * rows["inputs"][0].nbytes)
            return Fit(
                lambda: begin(self.load(start)),
                functools.partial(objective, classifier),
                self._optimizer(shaping),
                batches(rows, size, "main"),
                batches(old, replay_size or size, "replay") if old else None,
                trainable=is_trained,
                finish=lambda params: trim(params, self.outputs.sizes[stage]),
                is_statistic=is_statistic,
                stretch=max(1, min(stretch, _LONGEST_STRETCH)),
                compiled=self._compiled[phase, objective, classifier, shaping, not self.penalty],
                if_diverged="Lower LEARNING_RATE, or the method's strength.",
                is_extensible=stage == len(self.tasks) - 1,
            )

        count = sum(len(self.tasks[task].train.labels) for task in tasks)
        steps = study.steps * len(tasks) if study.steps else study.epochs * count / size
        settings = {
            "data": [self.data(task, "train") for task in tasks],
            "optimizer": study.optimizer,
            "learning_rate": study.learning_rate,
            "batch_size": size,
            "dropout": dropout,
            "sam_rho": study.sam_rho or None,
            "ewc": self.penalty and study.ewc and [study.ewc.strength, self.penalty],
        }
        budget = Budget(math.ceil(share * steps), decay=study.linear_decay, rate=rate)
        return self.run.fit(
            name, phase, self.lineage(start) | settings | {**(inputs or {})}, budget, make
        )

    def _optimizer(self, shaping: optax.GradientTransformation | None) -> Any:
        study, terms = self.study, [shaping or optax.identity()]
        if study.ewc and self.penalty:
            terms.insert(0, study.ewc.penalty(self.penalty, self.run.partitioner))
        optimizer = getattr(optax, study.optimizer)(study.learning_rate)
        return sam(optimizer, study.sam_rho or 0, objective=optax.chain(*terms))

    def _encode(self, task: int, split: str) -> Rows:
        inputs, labels = getattr(self.tasks[task], split)
        return {
            "inputs": self.backbone.encode(inputs),
            "labels": self.outputs.of_task[task][labels],
            "tasks": np.full(len(labels), task, np.int32),
        }

    def _describe(self, task: int, split: str) -> list[Any]:
        return [getattr(self.tasks[task], split).fingerprint, self.outputs.of_task[task].tolist()]


def _head(model: Artifact | None) -> Params:
    return {"head": model.load().get("head", {}) if model else {}}
