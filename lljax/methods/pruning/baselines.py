"""Pruning at random, by an early model's errors or gradients, or by forgetting events."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lljax.errors import require_choice, require_positive
from lljax.fingerprint import seed_for
from lljax.memory.rows import Rows
from lljax.methods.pruning.trainer import Trainer, commit_scores
from lljax.models import trees
from lljax.models.trees import Params
from lljax.training import Artifact, Callback


@dataclass(frozen=True)
class RandomPruning:
    """Gives each example a random score, as a baseline.

    Example:
        >>> from lljax.pretraining import RandomPruning
        >>> RandomPruning().name
        'random'
    """

    name = "random"

    def scores(self, trainer: Trainer) -> Artifact:
        generator = np.random.default_rng(seed_for(trainer.study.seed, "random"))
        return commit_scores(trainer, self, [], lambda: generator.random(trainer.size))


@dataclass(frozen=True)
class EarlyScores:
    """Scores each example by a norm, as the mean over several briefly trained models.

    Attributes:
        name: "el2n" takes the norm of the error vector, and "grand" that of the gradient.
        epochs: How long each model is trained.
        models: How many models are trained, each from its own first weights.

    Example:
        >>> from lljax.pretraining import EarlyScores
        >>> EarlyScores("grand", models=4).name
        'grand'

    Reference:
        Paul et al., Deep Learning on a Data Diet, 2021.
    """

    name: str = "el2n"
    epochs: float = 10
    models: int = 10

    def __post_init__(self) -> None:
        require_choice(self, "name", "el2n", "grand")
        require_positive(self, "epochs", "models")

    def scores(self, trainer: Trainer) -> Artifact:
        steps, models = trainer.steps(self.epochs), []
        for draw in range(self.models):
            phase = f"early_{draw}"
            models.append(trainer.fit(phase, {}, steps, trainer.batches(phase), draw=draw))

        def gradient_norms(params: Params, rows: Any) -> jax.Array:
            def norm(row: Any) -> jax.Array:
                grads = jax.grad(trainer.stage.problem.classifier.example_loss)(params["base"], row)
                return optax.tree.norm(
                    trees.split(grads, trainer.stage.problem.classifier.is_parameter)[0]
                )

            return jax.lax.map(norm, rows)

        def error_norms(params: Params, rows: Any) -> jax.Array:
            shares = jax.nn.softmax(trainer.logits(params, rows))
            return jnp.linalg.norm(shares - jax.nn.one_hot(rows["labels"], shares.shape[1]), axis=1)

        def norms(model: Artifact) -> np.ndarray:
            return trainer.apply(
                gradient_norms if self.name == "grand" else error_norms, model.load()
            )

        return commit_scores(trainer, self, models, lambda: np.mean([*map(norms, models)], 0))


@dataclass(frozen=True)
class ForgettingEvents:
    """Scores an example by how often it goes from right to wrong between epochs.

    One that is never right scores the number of epochs, which is above all others.

    Attributes:
        epochs: How long the model that is watched is trained.

    Example:
        >>> from lljax.pretraining import ForgettingEvents
        >>> ForgettingEvents(epochs=20).name
        'forgetting'

    Reference:
        Toneva et al., An Empirical Study of Example Forgetting during Deep Neural Network Learning,
        2019.
    """

    epochs: int = 200
    name = "forgetting"

    def __post_init__(self) -> None:
        require_positive(self, "epochs")

    def scores(self, trainer: Trainer) -> Artifact:
        def look(_: int, params: Params, state: Rows) -> Rows:
            right = trainer.apply(trainer.is_right, params)
            events = state["events"] + (state["right"] & ~right)
            return {"right": right, "ever": state["ever"] | right, "events": events}

        none, ends = np.zeros(trainer.size, bool), trainer.epoch_ends(self.epochs)
        first = {"right": none, "ever": none, "events": none.astype(np.int32)}
        batches = trainer.batches("search")
        watch = Callback(ends, look, first.copy)
        model = trainer.fit("search", {"pruner": self}, ends[-1], batches, callback=watch)

        def counts() -> np.ndarray:
            state = model.kept("search")
            return np.where(state["ever"], state["events"], self.epochs)

        return commit_scores(trainer, self, [model], counts)
