"""Pruning for labels that may be wrong: those go first, and then a fair sample of each class."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from lljax.errors import require, require_positive
from lljax.fingerprint import seed_for
from lljax.methods.pruning.trainer import Trainer, commit_scores
from lljax.training import Artifact

# Below a half, since a suspect that stays only makes way for another example to be pruned.
_SUSPECT = 0.25
# The prior against noise, in right labels. It decides where the models have learnt nothing.
_TRUSTED = 2


@dataclass(frozen=True)
class HeldOutPruning:
    """Judges each label by a model that was not trained on it, and so has not memorised it.

    Attributes:
        folds: Into how many parts the examples are dealt. Each is judged by a model of the others.
        epochs: How long each model is trained. With many, it learns the others' wrong labels.

    Example:
        >>> from lljax.pretraining import HeldOutPruning
        >>> HeldOutPruning(folds=5).name
        'held-out'
    """

    folds: int = 4
    epochs: float = 5
    name = "held-out"

    def __post_init__(self) -> None:
        require_positive(self, "epochs")
        require(self.folds > 1, f"HeldOutPruning.folds must be 2 or more, not {self.folds}.")

    def scores(self, trainer: Trainer) -> Artifact:
        generator = np.random.default_rng(seed_for(trainer.study.seed, "folds"))
        # The examples are dealt out class by class, so that each fold has its share of a rare one.
        folds = np.lexsort((generator.random(trainer.size), trainer.labels)).argsort() % self.folds
        models = []
        for fold in range(self.folds):
            phase, others = f"fold_{fold}", np.flatnonzero(folds != fold)
            steps = trainer.steps(self.epochs, len(others))
            batches = trainer.batches(phase, others)
            models.append(trainer.fit(phase, {"folds": self.folds}, steps, batches))

        def scores() -> np.ndarray:
            logits = np.zeros((trainer.size, len(trainer.task.classes)), np.float32)
            for fold, model in enumerate(models):
                own = folds == fold
                logits[own] = trainer.apply(trainer.logits, model.load(), chosen=own)
            return standings(chances_wrong(logits, trainer.labels), trainer.labels, generator)

        return commit_scores(trainer, self, models, scores)


def chances_wrong(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns the posterior probability that each label is wrong, given held-out logits.

    A label is taken to come from the model, recalibrated by a scale and a bias for each class, or
    else, at a rate of noise, to be that of a random example. All are fitted to the labels. A hard
    example is explained by the model's doubt, so the rate is near zero on clean data.
    """
    given = labels[:, None] == np.arange(logits.shape[1])
    size, sizes = len(labels), given.sum(0)
    logits = logits - logits.mean(0, dtype=float)
    logits -= logits.mean(1, keepdims=True)
    logits /= logits.std() or 1
    by_chance = sizes[labels] / size

    def fit(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The negative log posterior, its gradient, and the chances."""
        noise, scale, biases = point[0], point[1], point[2:]
        shares = softmax(scale * logits + biases, 1)
        by_model = shares[given]
        likelihoods = (1 - noise) * by_model + noise * by_chance
        loss = -np.log(likelihoods).sum() - _TRUSTED * np.log1p(-noise)
        in_noise = ((by_model - by_chance) / likelihoods).sum() + _TRUSTED / (1 - noise)
        in_logits = ((1 - noise) * by_model / likelihoods)[:, None] * (shares - given)
        gradient = np.r_[in_noise, np.vdot(in_logits, logits), in_logits.sum(0)]
        return loss / size, gradient / size, noise * by_chance * (1 - by_model) / likelihoods

    from scipy.optimize import minimize  # Every config imports this file, and that import is slow.

    start = np.r_[0.1, 1, np.log((sizes + 1) / size)]
    bounds = [(1e-4, 0.99), (0, None)] + [(None, None)] * len(sizes)
    return fit(minimize(lambda point: fit(point)[:2], start, jac=True, bounds=bounds).x)[2]


def standings(wrong: np.ndarray, labels: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A suspect scores minus its chance of being `wrong`, and any other its place in its class.

    Places run up to 1. Suspects take the lowest, so a class that has lost many loses fewer of its
    others. The rest fall at random, since hard examples are as useful as easy ones.
    """
    scores = -wrong
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        members, size = members[wrong[members].argsort()], len(members)
        trusted = max(int((wrong[members] < _SUSPECT).sum()), 1)  # No class is left empty.
        scores[members[:trusted]] = 1 - generator.permutation(trusted) / size
    return scores
