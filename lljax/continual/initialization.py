"""Other starting points than the backbone's own weights (sections 5.4 and 5.5)."""

import logging
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import jax
import numpy as np
import optax

from lljax.analysis import metainit, top_eigenvalues
from lljax.continual import scoring
from lljax.continual.classifier import cross_entropy, is_trained
from lljax.continual.learner import Learner
from lljax.data.tasks import Task, TaskSource
from lljax.errors import require, require_choice, require_positive
from lljax.fingerprint import seed_for
from lljax.training import Artifact, trees
from lljax.training.rows import count, sample
from lljax.training.step import BATCH_AXIS
from lljax.training.trees import Params
from lljax.transforms import nudged_sgd

logger = logging.getLogger(__name__)

STAGE, PHASE = "initial", "weights"


class Initialization(Protocol):
    @property
    def name(self) -> str: ...

    def check(self, learner: Learner) -> None:
        """Raises the errors that `make` would before it trains."""
        ...

    def make(self, learner: Learner) -> Artifact:
        """Commits the starting point as the phase `initial/weights`."""
        ...


@dataclass(frozen=True)
class MetaInit:
    """Rescales each weight matrix so that the loss is nearly linear there, seeing no real data.

    Attributes:
        steps: Of `lljax.analysis.metainit`, as is `learning_rate`.
        batch_size: Random inputs with random labels, for each step.
    """

    steps: int = 500
    learning_rate: float = 0.1
    batch_size: int = 32
    name = "MetaInit"

    def __post_init__(self) -> None:
        require_positive(self, "steps", "learning_rate", "batch_size")

    def check(self, learner: Learner) -> None:
        pass

    def make(self, learner: Learner) -> Artifact:
        classifier, size = learner.classifier, self.batch_size
        shape = (size, *learner.backbone.input_shape)
        tokens = getattr(classifier.body.config, "vocab_size", None)

        def compute() -> Params:
            trained, statistics = trees.split(learner.load(None), is_trained)

            def loss(params: Params, key: jax.Array) -> jax.Array:
                keys = jax.random.split(key, 3)
                rows = {
                    "inputs": jax.random.randint(keys[0], shape, 2, tokens)
                    if tokens
                    else jax.random.normal(keys[0], shape),
                    "labels": jax.random.randint(keys[1], (size,), 0, classifier.outputs),
                    "seeds": jax.random.bits(keys[2], (size,)),
                    "competing": np.ones((size, classifier.outputs), bool),
                }
                whole = trees.merge(statistics, params)
                total = jax.vmap(
                    lambda: cross_entropy(classifier, whole, rows)[0],
                    axis_name=BATCH_AXIS,
                    axis_size=1,
                )
                return total()[0] / size

            key = jax.random.key(seed_for(learner.study.seed, "metainit") % 2**31)
            return trees.merge(
                statistics, metainit(loss, trained, key, self.steps, self.learning_rate)
            )

        inputs = learner.lineage(None) | {"metainit": self, "outputs": classifier.outputs}
        return learner.run.map(STAGE, PHASE, inputs, compute)


@dataclass(frozen=True)
class SupervisedInit:
    """Trains the body on one other task first, towards a flat or a sharp minimum.

    `initial.json` in the run folder has the accuracy and the curvature that it reached.

    Attributes:
        task: A source of that one task.
        minimum: "flat" by SAM, "sharp" by Nudged SGD, or "plain".
        epochs: Of that task. Where the study has `steps`, those count instead.
        rho: SAM's radius.
        gamma: Of `lljax.transforms.nudged_sgd`, as are `directions` and `every`.
        curvature_examples: How many the Hessian is taken on.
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

    def check(self, learner: Learner) -> None:
        require(
            len(self._tasks) == 1 and self._tasks[0].kind == learner.tasks[0].kind,
            f"SupervisedInit.task must give one task, of {learner.tasks[0].kind}.",
        )
        shards = learner.run.partitioner.shards
        require(
            self.minimum != "sharp" or self.curvature_examples % shards == 0,
            f"Make SupervisedInit.curvature_examples a multiple of {shards}, to fit the devices.",
        )

    def make(self, learner: Learner) -> Artifact:
        run = learner.run
        rho = self.rho if self.minimum == "flat" else None
        study = replace(learner.study, epochs=self.epochs, sam_rho=rho, ewc=None)
        teacher = Learner(study, run, self._tasks, learner.backbone)
        nudging: dict[str, Any] = {}
        if self.minimum == "sharp":
            nudging = {
                "inputs": {"nudging": replace(self, epochs=SupervisedInit.epochs)},
                "shaping": self._nudging(),
                "replay": lambda: dict(teacher.rows(0, "train")),
                "replay_size": self.curvature_examples,
            }
        model = teacher.fit(0, None, phase="pretrain", **nudging)
        run.publish("initial.json", reached := self._measure(teacher, model))
        line = "%s: test accuracy %.1f, top eigenvalue %.4g"
        logger.info(line, self.name, reached["accuracy"], reached["top_eigenvalue"])
        return run.map(STAGE, PHASE, {"model": model}, lambda: {"body": model.load()["body"]})

    def _measure(self, teacher: Learner, model: Artifact) -> dict[str, Any]:
        def compute() -> dict[str, Any]:
            params, rows = teacher.load(model), teacher.rows(0, "train")
            trained, statistics = trees.split(params, is_trained)
            generator = np.random.default_rng(seed_for(STAGE, "curvature"))
            rows = teacher.ready(sample(rows, self.curvature_examples, generator), 0)

            def loss(trained: Params) -> jax.Array:
                whole = trees.merge(statistics, trained)
                return cross_entropy(teacher.classifier, whole, rows)[0] / count(rows)

            return {
                "accuracy": scoring.task_scores(teacher, params, 0, "test", 0)["accuracy"],
                "top_eigenvalue": float(top_eigenvalues(loss, trained, 1)[0]),
            }

        inputs = {"model": model, "data": teacher.data(0, "test"), "rows": self.curvature_examples}
        return teacher.run.map(STAGE, "measures", inputs, compute).load()

    def _nudging(self) -> optax.GradientTransformation:
        """Nudged SGD, whose Hessian is that of the replayed batch."""
        nudged = nudged_sgd(self.gamma, self.directions, self.every)

        def update(*args: Any, replay_grad_fn: Any, **extra: Any) -> Any:
            return nudged.update(*args, curvature_grad_fn=replay_grad_fn, **extra)

        return optax.GradientTransformationExtraArgs(nudged.init, update)
