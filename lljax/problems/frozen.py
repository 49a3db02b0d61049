"""Answering by a head on the features of a body that no longer changes."""

import weakref
from dataclasses import dataclass

import numpy as np

from lljax.memory import Rows
from lljax.models.trees import Params
from lljax.problems.predictors import Choices, Choose, Predictor
from lljax.training import Artifact
from lljax.training.runtime import Runtime

_LENGTH_STEP = 16
_known: dict[tuple[int, str], np.ndarray] = {}  # So each task's test rows are read once in a run.


@dataclass(frozen=True)
class Frozen(Predictor):
    """The `head` has `weights` and `bias`, and perhaps a `projection` that comes first."""

    model: Artifact
    head: Artifact
    pools_tokens: bool

    def start(self, runtime: Runtime) -> Choose:
        params, head = runtime.load(self.model), self.head.load()
        to_come = [(0, 0), (0, runtime.problem.outputs - len(head["bias"]))]

        def choose(rows: Rows, _: int | None) -> Choices:
            if (key := (id(rows["inputs"]), str(self.model.folder))) not in _known:
                _known[key] = features(runtime, params, rows["inputs"], self.pools_tokens)
                weakref.finalize(rows["inputs"], _known.pop, key)
            x = projected(_known[key], head["projection"]) if "projection" in head else _known[key]
            return Choices(np.pad(x @ head["weights"] + head["bias"], to_come))

        return choose


def features(
    runtime: Runtime, params: Params, inputs: np.ndarray, pools_tokens: bool
) -> np.ndarray:
    """Returns features of unit length: the body's own, or the mean of a BERT's tokens."""
    problem, found = runtime.problem, np.zeros((len(inputs), runtime.problem.body.width), "f")
    function = problem.mean_state if pools_tokens else problem.features
    if hasattr(problem.body.config, "pad"):  # Texts of about one length go together.
        lengths = (inputs != problem.body.config.pad).sum(1)
        lengths += -lengths % _LENGTH_STEP
        for length in np.unique(lengths):
            own = lengths == length
            found[own] = runtime.apply(function, params, {"inputs": inputs[own, :length]})
    else:
        found[:] = runtime.apply(function, params, {"inputs": inputs})
    return found / np.linalg.norm(found, axis=1, keepdims=True).clip(1e-12)


def projected(features: np.ndarray, projection: np.ndarray) -> np.ndarray:
    return np.maximum(features @ projection, 0)
