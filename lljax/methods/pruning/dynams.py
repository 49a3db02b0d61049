"""Pruning by the margin, chosen again in the course of training."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lljax.errors import require_positive
from lljax.fingerprint import seed_for
from lljax.memory.rows import Rows, take
from lljax.methods.pruning.trainer import Trainer, commit_scores, highest
from lljax.models.trees import Params
from lljax.training import Artifact, Batches, Callback, RowBatches


@dataclass(frozen=True)
class DynaMs:
    """Chooses again, `rounds` times in training, the examples nearest a decision boundary.

    The first round is on a random subset, and all have one size.

    Attributes:
        rounds: In how many equal parts the training is done, each on its own choice of examples.

    Example:
        >>> from lljax.pretraining import DynaMs
        >>> DynaMs(rounds=5).name
        'dynams'

    Reference:
        Wang et al., DynaMS: Dynamic Margin Selection for Efficient Deep Learning, 2023.
    """

    rounds: int = 10
    name = "dynams"

    def __post_init__(self) -> None:
        require_positive(self, "rounds")

    def train(self, trainer: Trainer, phase: str, size: int) -> tuple[Artifact, Artifact]:
        """Trains on `size` examples at a time. Returns the model and its last round's scores."""
        steps, batches = trainer.steps(trainer.study.epochs, size), _Chosen(trainer, phase, size)

        def nearness(params: Params, rows: Any) -> jax.Array:
            return -margins(trainer.logits(params, rows), params["base"]["head"]["rows"])

        def choose(_: int, params: Params, state: Rows) -> Rows:
            return {"scores": trainer.apply(nearness, params)}

        generator = np.random.default_rng(seed_for(trainer.study.seed, phase))
        scores = generator.random(trainer.size, "f4")
        rounds = range(every := math.ceil(steps / self.rounds), steps, every)
        choice = Callback(rounds, choose, lambda: {"scores": scores})
        model = trainer.fit(phase, {"pruner": self, "size": size}, steps, batches, callback=choice)
        last = commit_scores(
            trainer, self, [model], lambda: model.kept("search")["scores"], f"{phase}_scores"
        )
        return model, last


def margins(logits: jax.Array, head: jax.Array) -> jax.Array:
    """Returns each example's distance to the boundary between its two likeliest classes."""
    best, classes = jax.lax.top_k(logits, 2)
    normals = head[classes[:, 0]] - head[classes[:, 1]]
    return (best[:, 0] - best[:, 1]) / jnp.linalg.norm(normals, axis=1)


class _Chosen(Batches):
    """Batches of the examples that the callback's latest scores keep."""

    def __init__(self, trainer: Trainer, phase: str, size: int):
        self._trainer, self._size = trainer, size
        self.batch_size, self._seed = trainer.study.batch_size, seed_for(trainer.study.seed, phase)

    def follow(self, states: Mapping[str, Any]) -> None:
        rows = take(self._trainer.stage.rows(), highest(states["search"]["scores"], self._size))
        self._batches = RowBatches(rows, self.batch_size, self._seed)

    def stacked(self, steps: range, splits: int, own: Sequence[int]) -> Rows:
        return self._batches.stacked(steps, splits, own)
