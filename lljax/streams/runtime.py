"""A network on the devices: all that a trained model needs to answer, with no study or data."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lljax.continual.backbone import Backbone
from lljax.memory import Rows
from lljax.streams.problem import Problem
from lljax.training import Artifact, Partitioner
from lljax.training.trees import Params


class Runtime:
    """Runs the problem's network in evaluation mode.

    Attributes:
        competing: A mask of the outputs that have arrived.
    """

    def __init__(
        self, problem: Problem, backbone: Backbone, partitioner: Partitioner, batch_size: int
    ):
        self.problem, self.network, self.backbone = problem, problem.network, backbone
        self.partitioner, self.batch_size = partitioner, batch_size
        self.competing = np.ones(self.network.outputs, bool)

    @functools.cached_property
    def pretrained(self) -> Params:
        """The backbone's weights on the devices. The key network and all adapters share them."""
        return self.partitioner.place({"body": self.backbone.params()})

    def load(self, model: Artifact) -> Params:
        """A model's parameters on the devices."""
        stored = {name: part for name, part in model.load().items() if name != "optimizer"}
        placed = self.partitioner.place(self.network.allocate(stored))
        return placed if "body" in placed else self.pretrained | placed

    def apply(
        self,
        function: Callable[..., Any],
        params: Params,
        rows: Rows,
        batch_size: int | None = None,
    ) -> Any:
        """`function` of the parameters and some rows, over all `rows`."""
        taken = ready(rows, self.competing)
        return self.partitioner.apply(function, params, taken, batch_size or self.batch_size)

    def keys(self, inputs: np.ndarray, params: Params | None = None) -> np.ndarray:
        """The state of each input's first token, by default under the frozen key network."""
        read, places = np.unique(self.problem.key_inputs(inputs), axis=0, return_inverse=True)
        return self.apply(self.network.first_state, params or self.pretrained, {"inputs": read})[
            places
        ]


def ready(rows: Rows, competing: np.ndarray) -> Rows:
    """The columns that a network takes. The rows may have several leading axes."""
    shape = rows["inputs"].shape[:-1]
    mask = np.broadcast_to(competing, (*shape, len(competing)))
    taken = {key: rows[key] for key in ("inputs", "labels", "weights", "competing") if key in rows}
    return {"competing": mask, "weights": np.ones(shape, np.float32)} | taken
