"""Pruning by the weight that SAMA learns for each example."""

import functools
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lljax.errors import require_choice, require_positive
from lljax.fingerprint import seed_for
from lljax.memory.rows import Rows
from lljax.methods.pruning.trainer import BaseClassifier, Trainer, commit_scores
from lljax.methods.reweighting import Reweighting, anchor, entropy, weigh
from lljax.models.trees import BATCH_AXIS, Params
from lljax.problems.classify import label_losses
from lljax.training import Artifact, Budget, Callback, Epochs, Fit, Sums, Table


@dataclass(frozen=True)
class SamaPruning:
    """Scores an example by its learnt weight, as the mean over the ends of the last epochs.

    Attributes:
        reweighting: The network that gives the weights.
        epochs: How long the weights are learnt.
        last_epochs: How many of the last epochs count towards the score.
        meta_split: What the meta loss is on: "train" as in the thesis, or "dev" if that is clean.
            With "dev", a batch's weights are divided by their mean (Shu et al. 2019). Otherwise
            a model that is still learning raises them all, and those of high losses the most.
        temperature: Divides the logit of each weight. The published code has a Gumbel-softmax of
            keeping against dropping with its noise at the median, and that is a sigmoid.
        decay: Whether the model's learning rate falls to zero in the search, or is constant.

    Example:
        >>> from lljax.pretraining import SamaPruning
        >>> SamaPruning(meta_split="dev").name
        'sama, clean meta set'

    Reference:
        Choe et al., Making Scalable Meta Learning Practical, 2023.
    """

    reweighting: Reweighting = field(default_factory=Reweighting)
    epochs: int = 50
    last_epochs: int = 5
    meta_split: str = "train"
    temperature: float = field(default=1.0, metadata={"earlier": 1.0})
    decay: bool = field(default=True, metadata={"earlier": True})

    def __post_init__(self) -> None:
        require_positive(self, "epochs", "last_epochs", "temperature")
        require_choice(self, "meta_split", "train", "dev")

    @property
    def name(self) -> str:
        return "sama" if self.meta_split == "train" else "sama, clean meta set"

    def scores(self, trainer: Trainer) -> Artifact:
        ends = set(trainer.epoch_ends(self.epochs)[-self.last_epochs :])
        fit = self.search(trainer, max(ends))
        problem: Any = fit.problem

        def add(_: int, params: Params, state: Rows) -> Rows:
            weights = trainer.apply(problem.weights, params)
            return {"weights": state["weights"] + weights / len(ends)}

        mean = Callback(ends, add, lambda: {"weights": np.zeros(trainer.size, np.float32)})
        fit = fit.add_callback("search", mean, keep=True)
        model = trainer.stage.fit("search", fit)
        return commit_scores(trainer, self, [model], lambda: model.kept("search")["weights"])

    def search(self, trainer: Trainer, steps: int) -> Fit:
        """Returns the fit in which the weights are learnt."""
        study, normalize = trainer.study, self.meta_split == "dev"

        problem = _Weighted(trainer.stage.problem.classifier, normalize, self.temperature)
        fit = trainer.plain_fit(steps, trainer.batches("search")).replace(
            problem=problem,
            # SAMA looks a step ahead, so the schedule is within the optimizer.
            optimizer=study.make_optimizer(steps if self.decay else None),
            budget=Budget(steps),
        )
        rows = Table("meta", {"train": functools.partial(trainer.stage.data.rows, self.meta_split)})
        meta = Epochs([rows], study.batch_size, seed=seed_for(study.seed, "meta"))
        fit = self.reweighting.add_to(fit, study.seed, meta, BaseClassifier.loss)
        in_float32: Any = fit.problem
        meta_data = getattr(trainer.task, self.meta_split)
        return fit.record(pruner=self, meta_data=meta_data, body=in_float32.classifier.body)


@dataclass(frozen=True)
class _Weighted(BaseClassifier):
    """Each example's loss is multiplied by the weight that the parameters under "meta" give it."""

    normalize: bool
    temperature: float

    def loss(self, params: Params, rows: Any) -> Sums:
        logits, moved = self.classifier.scores(params["base"], rows)
        seen = self.classifier.logits(still, rows) if (still := anchor(params)) else logits
        weights = weigh(params["meta"], label_losses(seen, rows), entropy(seen), self.temperature)
        weights /= jax.lax.pmean(weights.mean(), BATCH_AXIS) if self.normalize else 1
        total = (label_losses(logits, rows) * weights).sum()
        return Sums({"label": total}, jnp.float32(len(logits)), moved and {"base": moved})

    def weights(self, params: Params, rows: Any) -> jax.Array:
        logits = self.logits(params, rows)
        return weigh(params["meta"], label_losses(logits, rows), entropy(logits), self.temperature)
