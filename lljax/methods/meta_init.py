"""MetaInit, as a study's starting point (section 5.5)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax

from lljax.analysis import metainit
from lljax.errors import require_positive
from lljax.fingerprint import seed_for
from lljax.models import trees
from lljax.models.trees import BATCH_AXIS, Params
from lljax.training import Artifact, Problem, Stage


@dataclass(frozen=True)
class MetaInit:
    """Rescales each weight matrix so that the loss is nearly linear there, seeing no real data.

    Attributes:
        steps: The number of steps of `lljax.analysis.metainit`, which has the maths.
        learning_rate: The rate at which the matrices' norms move.
        batch_size: The number of random inputs, with random labels, in each step.
        full_size: Whether an image's noise is drawn at the size that a ResNet or ViT reads, as in
            the thesis. Otherwise it has the data's size, and enlarging it makes it smooth.

    Example:
        >>> from lljax.continual import ClassificationStudy, MetaInit
        >>> from lljax.data.tasks import GeneratedTasks
        >>> study = ClassificationStudy(GeneratedTasks(), initialization=MetaInit(steps=100))
        >>> study.initialization.name
        'MetaInit'

    Reference:
        Dauphin and Schoenholz, MetaInit: Initializing Learning by Learning to Initialize, 2019.
    """

    steps: int = 500
    learning_rate: float = 0.1
    batch_size: int = 32
    full_size: bool = field(default=False, metadata={"earlier": False})
    name = "MetaInit"

    def __post_init__(self) -> None:
        require_positive(self, "steps", "learning_rate", "batch_size")

    def check(self, stage: Stage) -> None:
        pass

    def make(self, stage: Stage) -> Artifact:
        problem, size = stage.problem, self.batch_size
        shape = (size, *problem.format.backbone.input_shape)
        if self.full_size and (side := getattr(problem.body, "image_size", None)):
            shape = (size, side, side, shape[-1])
        tokens = getattr(problem.body.config, "vocab_size", None)

        def noise(key: jax.Array) -> dict[str, jax.Array]:
            keys = jax.random.split(key, 3)
            return {
                "inputs": jax.random.randint(keys[0], shape, 2, tokens)
                if tokens
                else jax.random.normal(keys[0], shape),
                "labels": jax.random.randint(keys[1], (size,), 0, problem.outputs),
                "seeds": jax.random.bits(keys[2], (size,)),
            }

        def compute() -> Params:
            return self.rescale(problem, stage.load(None), noise, stage.study.seed)

        inputs = problem.lineage(None) | {"metainit": self, "outputs": problem.outputs}
        return stage.run.map("initial", "weights", inputs, compute)

    def rescale(
        self, problem: Problem, params: Params, noise: Callable[[jax.Array], Any], seed: int
    ) -> Params:
        """Returns `params` after MetaInit on the batches that `noise` draws from keys."""
        statistics, trained = trees.split(params, problem.is_statistic)

        def loss(params: Params, key: jax.Array) -> jax.Array:
            def mean() -> jax.Array:
                sums = problem.loss(trees.merge(statistics, params), noise(key))
                return sums.total / sums.count

            return jax.vmap(mean, axis_name=BATCH_AXIS, axis_size=1)()[0]

        key = jax.random.key(seed_for(seed, "metainit") % 2**31)
        return trees.merge(statistics, metainit(loss, trained, key, self.steps, self.learning_rate))
