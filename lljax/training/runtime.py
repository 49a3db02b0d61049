"""A problem on the devices: all that a trained model needs to answer, with no study or data."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import numpy as np

from lljax.errors import require
from lljax.fingerprint import describe
from lljax.memory import Rows
from lljax.models.trees import Params
from lljax.run_folder import Artifact
from lljax.training.partitioning import Partitioner
from lljax.training.problem import Problem


@dataclass(frozen=True, eq=False)
class Runtime:
    """Runs a problem on the devices, in evaluation mode. A predictor is given one.

    Attributes:
        problem: The model, as it is at the stage in question.
        partitioner: The layout of the devices.
        batch_size: How many rows go through the model at once.
        placed: Holds the pre-trained weights once they are on the devices, for all its copies.
    """

    problem: Any
    partitioner: Partitioner
    batch_size: int
    placed: dict[str, Params] = field(default_factory=dict, repr=False)

    @property
    def fingerprint(self) -> dict[str, Any]:
        return describe(self.problem.lineage(None))

    @property
    def format(self) -> Any:
        """The problem's way of making rows of examples, and answers of logits."""
        return self.problem.format

    @property
    def pretrained(self) -> Params:
        """The weights before any training, on the devices. All adapters share them."""
        if not self.placed:
            self.placed.update(self.place(self.problem.pretrained()))
        return dict(self.placed)

    def with_problem(self, problem: Problem) -> Self:
        """Returns the runtime of another problem that has the same pre-trained weights."""
        return replace(self, problem=problem)

    def place(self, params: Params) -> Params:
        """Returns the parameters on the devices."""
        return self.partitioner.place(params)

    def load_on_host(self, model: Artifact | None) -> Params:
        """Returns a model's parameters as the problem takes them, or with None the pre-trained."""
        stored = model.params() if model else {}
        whole = stored if "body" in stored else self.problem.pretrained() | stored
        # An MLP with no hidden layer has an empty body, which a train step would not pass on.
        whole = {name: part for name, part in whole.items() if jax.tree.leaves(part)}
        return self.problem.grow(whole)

    def load(self, model: Artifact) -> Params:
        """Returns a model's parameters on the devices. One without a body has the pre-trained."""
        stored = model.params()
        whole = stored if "body" in stored else self.pretrained | stored
        return self.place(self.problem.grow(whole))

    def apply(
        self,
        function: Callable[..., Any],
        params: Params,
        rows: Any,
        batch_size: int | None = None,
    ) -> Any:
        """Runs `function(params, batch)` over all `rows`, and returns its results as NumPy."""
        return self.partitioner.apply(function, params, rows, batch_size or self.batch_size)

    def logits(self, params: Params, rows: Rows, batch_size: int | None = None) -> np.ndarray:
        """Returns the model's logits for the rows' `inputs`, and refuses any that is not finite."""
        logits = self.apply(self.problem.logits, params, {"inputs": rows["inputs"]}, batch_size)
        require(
            np.isfinite(logits).all(),
            "The model's scores are not finite. Lower LEARNING_RATE or ADAPTATION_RATE.",
        )
        return logits

    def keys(self, inputs: np.ndarray, params: Params | None = None) -> np.ndarray:
        """Returns the features by which a memory finds each input, by default the pre-trained."""
        distinct, places = np.unique(self.format.key_inputs(inputs), axis=0, return_inverse=True)
        rows = {"inputs": distinct}
        return self.apply(self.problem.features, params or self.pretrained, rows)[places]
