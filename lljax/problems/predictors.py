"""How a trained model answers. Scoring and `lljax predict` go through the same objects."""

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lljax.memory import Rows
from lljax.memory.rows import take
from lljax.models.trees import Params
from lljax.training import Artifact
from lljax.training.runtime import Runtime


class Choices(NamedTuple):
    """What a predictor makes of some rows.

    Attributes:
        logits: The scores of all outputs for each row.
        experts: The stage of the expert that answered each example, if it has experts.
    """

    logits: np.ndarray
    experts: np.ndarray | None = None


# (rows, and their stage if the predictor `needs_task`) -> what it chooses
Choose = Callable[[Rows, int | None], Choices]


class Predictor(abc.ABC):
    """Says how a trained model answers.

    A subclass is a dataclass of artifacts and settings, so that it can be stored as JSON.
    """

    @property
    def needs_task(self) -> bool:
        return False

    @abc.abstractmethod
    def start(self, runtime: Runtime) -> Choose:
        """Loads what it needs, and returns a function from (rows, their task) to `Choices`."""

    def plots(self, runtime: Runtime, tests: dict[str, Rows]) -> Sequence[dict[str, Any]]:
        """Returns what the report draws of it, given each task's test rows."""
        return []


@dataclass(frozen=True)
class Plain(Predictor):
    """Answers with the `model` as it is."""

    model: Artifact

    def start(self, runtime: Runtime) -> Choose:
        return choosing_by(runtime, runtime.load(self.model))


@dataclass(frozen=True)
class Encoded(Predictor):
    """Answers with a model that was trained under `Classify.with_encoder`.

    Attributes:
        model: The trained model.
        encoder: The dataclass whose `features` the head reads.
    """

    model: Artifact
    encoder: Any

    def start(self, runtime: Runtime) -> Choose:
        encoded = runtime.with_problem(runtime.problem.with_encoder(self.encoder))
        return choosing_by(encoded, runtime.load(self.model))


def choosing_by(runtime: Runtime, params: Params) -> Choose:
    return lambda rows, _: Choices(runtime.logits(params, rows))


def first_rows(rows: Rows) -> Rows:
    """Returns the first row of each example."""
    return take(rows, np.unique(rows["examples"], return_index=True)[1])
