"""A starting point that has been trained on another task (section 5.4)."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from lljax.analysis import top_eigenvalues
from lljax.data.tasks import Benchmark, Task, TaskSource
from lljax.errors import require, require_choice, require_positive
from lljax.fingerprint import seed_for
from lljax.models import trees
from lljax.models.trees import Params
from lljax.problems import Plain
from lljax.study.task_scores import task_scores
from lljax.study.unused import Unused
from lljax.training import Artifact, Stage
from lljax.transforms import nudged_sgd

logger = logging.getLogger(__name__)

STAGE, PHASE = "initial", "weights"


@dataclass(frozen=True)
class SupervisedInit:
    """Trains the body on one other task first, towards a flat or a sharp minimum.

    `initial.json` in the run folder has the accuracy and the curvature that it reached.

    Attributes:
        task: The source of the one task that the body is trained on.
        minimum: "flat" by SAM, "sharp" by Nudged SGD, or "plain".
        epochs: How many times that task is gone through, unless the study has `steps`.
        rho: SAM's radius.
        gamma: Nudged SGD's factor on the learning rate along the sharpest directions.
        directions: How many of the sharpest directions Nudged SGD finds.
        every: The number of steps between its searches for them.
        curvature_examples: How many examples the Hessian is taken on.

    Example:
        >>> from lljax.continual import SupervisedInit
        >>> from lljax.data.tasks import GeneratedTasks
        >>> SupervisedInit(GeneratedTasks(tasks=1), "sharp").name
        'sharp pre-training'
    """

    task: TaskSource = field(compare=False)  # Its data is described, and not its paths.
    minimum: str = "flat"
    epochs: float = 5
    rho: float = 0.05
    gamma: float = 0.01
    directions: int = 20
    every: int = 100
    curvature_examples: int = 128

    def __post_init__(self) -> None:
        require_choice(self, "minimum", "flat", "sharp", "plain")
        require_positive(self, "epochs", "rho", "directions", "every", "curvature_examples")

    @property
    def name(self) -> str:
        return f"{self.minimum} pre-training"

    @cached_property
    def _tasks(self) -> list[Task]:
        return [replace(task, name=STAGE) for task in self.task.load().tasks]

    def check(self, stage: Stage) -> None:
        require(
            len(self._tasks) == 1 and self._tasks[0].kind == stage.data.task.kind,
            f"SupervisedInit.task must give one task, of {stage.data.task.kind}.",
        )
        shards = stage.run.partitioner.shards
        require(
            self.minimum != "sharp" or self.curvature_examples % shards == 0,
            f"Make SupervisedInit.curvature_examples a multiple of {shards}, to fit the devices.",
        )

    def make(self, first: Stage) -> Artifact:
        run, rho = first.run, self.rho if self.minimum == "flat" else None
        study = replace(first.study, epochs=self.epochs, sam_rho=rho, allow_unused=True)
        backbone = first.problem.format.backbone
        (stage,) = study.stages_for(run, Benchmark(STAGE, self._tasks), backbone)
        fit = stage.plain_fit()
        if self.minimum == "sharp":
            batches = stage.batches(stage.rows, "replay", self.curvature_examples)
            nudged = nudged_sgd(self.gamma, self.directions, self.every)
            fit = fit.add_batches("curvature", batches, held_out=True)
            fit = fit.add_transform("nudge", nudged)
            fit = fit.record(nudging=replace(self, epochs=SupervisedInit.epochs))
        model = stage.fit("pretrain", fit)
        run.publish("initial.json", reached := self._measure(stage, model))
        line = "%s: test accuracy %.1f, top eigenvalue %.4g"
        logger.info(line, self.name, reached["accuracy"], reached["top_eigenvalue"])
        return run.map(STAGE, PHASE, {"model": model}, lambda: {"body": model.load()["body"]})

    def _unused(self, study: Any) -> Iterator[Unused]:
        if study.steps:
            yield self, "epochs", "the study's steps are set in its place"
        if self.minimum != "flat":
            yield self, "rho", "only a flat minimum is sought by SAM"
        if self.minimum != "sharp":
            yield self, "gamma directions every", "only a sharp minimum is sought by Nudged SGD"

    def _measure(self, stage: Stage, model: Artifact) -> dict[str, Any]:
        def compute() -> dict[str, Any]:
            statistics, trained = trees.split(stage.load(model), stage.problem.is_statistic)
            generator = np.random.default_rng(seed_for(STAGE, "curvature"))
            rows = stage.problem.collate(stage.data.sample(self.curvature_examples, generator))

            def loss(trained: Params) -> jax.Array:
                sums = stage.problem.loss(trees.merge(statistics, trained), rows)
                return sums.total / sums.count

            choose = Plain(model).start(stage.runtime)
            return {
                "accuracy": task_scores(stage, stage.data, "test", choose)["accuracy"],
                "top_eigenvalue": float(top_eigenvalues(loss, trained, 1)[0]),
            }

        inputs = {
            "model": model,
            "data": stage.data.digest("test"),
            "rows": self.curvature_examples,
        }
        return stage.run.map(STAGE, "measures", inputs, compute).load()
