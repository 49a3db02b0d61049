"""Classification on the host: from examples to rows, and from logits to labels and scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lljax.memory import Rows
from lljax.memory.rows import count
from lljax.metrics import classification_score
from lljax.models.backbone import Backbone
from lljax.problems.scenarios import Outputs


@dataclass(frozen=True)
class Labels:
    """The format of classification, in which an example is one row.

    Attributes:
        backbone: Encodes the inputs.
        outputs: Numbers the classes of all tasks.
        stage: The place of the latest task that has arrived. By default all have.
    """

    backbone: Backbone
    outputs: Outputs
    stage: int = -1

    @property
    def arrived(self) -> int:
        """How many of the head's outputs the tasks so far have."""
        return self.outputs.sizes[self.stage]

    @property
    def arrived_before(self) -> int:
        """How many of the head's outputs the tasks before the latest have."""
        return self.outputs.sizes[self.stage - 1] if self.stage else 0

    def labelled(self, examples: Any, task: int) -> Rows:
        """Returns the training rows for some examples of the task at this place."""
        inputs, labels = examples
        return {
            "inputs": self.backbone.encode(inputs),
            "labels": self.outputs.of_task[task][labels],
        }

    def class_masks(self, rows: Rows) -> Rows:
        """Returns the column `class_mask`. Rows with no column `tasks` count as the latest's."""
        tasks = rows.get("tasks", np.full(count(rows), self.stage))
        return {"class_mask": self.outputs.class_masks(self.stage)[tasks]}

    def inputs(self, examples: Any) -> Any:
        """Returns a split without its labels, as `rows` takes it."""
        return examples.inputs

    def rows(self, inputs: Any) -> Rows:
        """Returns the rows for predicting, whose column `examples` numbers the inputs."""
        encoded = self.backbone.body.without_padding(self.backbone.encode(inputs))
        return {"inputs": encoded, "examples": np.arange(len(inputs))}

    def key_inputs(self, inputs: np.ndarray) -> np.ndarray:
        """Returns what a memory's key network reads of these inputs, which is all of each."""
        return inputs

    def answers(
        self, inputs: Any, rows: Rows, logits: np.ndarray, task: int = 0
    ) -> list[dict[str, Any]]:
        logits = self._masked(logits, task)
        chances = 1 / np.exp(logits - logits.max(-1, keepdims=True)).sum(-1)
        best = zip(logits.argmax(-1).tolist(), chances.tolist(), strict=True)
        return [{"label": self.outputs.names[n], "probability": chance} for n, chance in best]

    def scores(
        self, examples: Any, rows: Rows, logits: np.ndarray, task: int, metric: str | None
    ) -> dict[str, float]:
        own, chosen = self.outputs.of_task[task], self._masked(logits, task).argmax(-1)
        metrics = {"accuracy": "accuracy"} | ({"task_metric": metric} if metric else {})
        right = own[examples.labels]
        return {name: classification_score(m, right, chosen, own) for name, m in metrics.items()}

    def _masked(self, logits: np.ndarray, task: int) -> np.ndarray:
        return np.where(self.outputs.class_masks(self.stage)[task], logits, -np.inf)
