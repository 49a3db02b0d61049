from dataclasses import dataclass

import numpy as np
import optax
import pytest

from lljax.training import Batches, Budget, Execution, Fit, MixtureSampler, Problem, Sums

_GENERATOR = np.random.default_rng(0)


@dataclass
class Rows(Batches):
    """Batches of a weighted regression. Weights are uneven, as padding makes them."""

    seed: int = 0
    batch_size: int = 8
    poisoned_step: int | None = None

    x = _GENERATOR.normal(size=(50, 3)).astype("f4")
    y = (x @ [1.0, -2.0, 0.5] + _GENERATOR.normal(size=50)).astype("f4")
    weights = _GENERATOR.integers(0, 4, 50).astype("f4")

    def at(self, step):
        (rows,) = MixtureSampler([50], [1], self.batch_size, self.seed)(step)
        scale = np.nan if step == self.poisoned_step else 1
        return self.x[rows], self.y[rows] * np.float32(scale), self.weights[rows]

    def batch(self, step, splits, own):
        return tuple(np.stack(np.split(array, splits))[own] for array in self.at(step))


@dataclass(frozen=True)
class Regression(Problem):
    def loss(self, params, batch):
        x, y, weights = batch
        errors = weights * (x @ params["w"] + params["b"] - y) ** 2
        return Sums({"error": errors.sum()}, weights.sum())


ADAM = optax.adam(0.1)


@pytest.fixture
def rows():
    return Rows


@pytest.fixture
def make_fit():
    def make(budget=6, batches=None, **changes):
        settings = {
            "params": lambda: {"w": np.zeros(3, "f4"), "b": np.ones(1, "f4")},
            "problem": Regression(),
            "optimizer": ADAM,
            "batches": {"main": batches or Rows()},
            "budget": budget if isinstance(budget, Budget) else Budget(budget),
            "execution": Execution(is_extensible=True),
        }
        return Fit(**settings | changes)

    return make
