"""A small network that weights each example, and learns to do so by SAMA (section 8.4.1)."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lljax.errors import require_positive
from lljax.models import trees
from lljax.models.trees import Params
from lljax.training import Fit
from lljax.training.fit import AnyBatches
from lljax.transforms import sama


@dataclass(frozen=True)
class Reweighting:
    """A small network that weights an example by its loss and its predictive entropy.

    The model's parameters are under "base", and this network's under "meta".

    Attributes:
        hidden: The number of units in its one hidden layer.
        learning_rate: The rate of the Adam that trains it.
        every: It takes one step in so many of the model's.
        alpha: The length of SAMA's finite difference. `lljax.transforms.sama` has the maths.

    Example:
        >>> from lljax.pretraining import Reweighting, Tartan
        >>> Tartan(reweighting=Reweighting(every=10)).name
        'tartan_sama'

    Reference:
        Choe et al., Making Scalable Meta Learning Practical, 2023.
    """

    hidden: int = 100
    learning_rate: float = 1e-3
    every: int = 5
    alpha: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self, "hidden", "learning_rate", "every", "alpha")

    def init(self, seed: int) -> Params:
        """Returns its first parameters, under which every weight is a half."""
        inner = (
            np.random.default_rng(seed % 2**64).uniform(-1, 1, (3, self.hidden)).astype(np.float32)
        )
        return {"inner": inner * 2**-0.5, "outer": np.zeros(self.hidden + 1, np.float32)}

    def add_to(
        self,
        fit: Fit,
        seed: int,
        meta_batches: AnyBatches,
        meta_loss: Callable[..., Any] | None = None,
    ) -> Fit:
        """Returns `fit` with this network, which learns to lower the loss on `meta_batches`.

        Its problem's `classifier` then runs in float32. SAMA takes the difference of two losses at
        nearly the same weights, and bfloat16 would round those to the very same.
        """
        problem: Any = fit.problem
        if config := (body := problem.classifier.body).config:
            body = replace(body, config=replace(config, dtype="float32"))
            problem = replace(problem, classifier=replace(problem.classifier, body=body))
        fit = fit.replace(problem=problem, optimizer=_bilevel(self, fit.optimizer))
        fit = fit.add_params("meta", lambda _: self.init(seed))
        return fit.add_batches("meta", meta_batches, meta_loss, held_out=True)


def weigh(
    meta: Params, losses: jax.Array, entropies: jax.Array, temperature: float = 1
) -> jax.Array:
    """Returns each example's weight, from 0 to 1. No gradient passes to the inputs."""
    inputs = jax.lax.stop_gradient(jnp.stack([losses, entropies], -1))
    hidden = jax.nn.relu(inputs @ meta["inner"][:2] + meta["inner"][2])
    return jax.nn.sigmoid((hidden @ meta["outer"][1:] + meta["outer"][0]) / temperature)


def entropy(logits: jax.Array) -> jax.Array:
    return -(jax.nn.softmax(logits) * jax.nn.log_softmax(logits)).sum(-1)


def anchor(params: Params) -> Params | None:
    """Returns the model as it was before SAMA perturbed it, or None if it is not perturbed."""
    return trees.merge(params["base"], params["anchor"]) if "anchor" in params else None


@functools.lru_cache(maxsize=8)  # One object, so that its step is compiled once.
def _bilevel(
    settings: Reweighting, base: optax.GradientTransformation
) -> optax.GradientTransformation:
    return sama(base, optax.adam(settings.learning_rate), settings.every, settings.alpha)
