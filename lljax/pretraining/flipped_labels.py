"""The data of a pruning study: one task, with some of its training labels made wrong."""

import numpy as np

from lljax.data.tasks import Task
from lljax.fingerprint import seed_for
from lljax.memory import Rows
from lljax.models.backbone import Backbone
from lljax.training import Dataset


class FlippedLabels(Dataset):
    """A task whose rows have `inputs`, as the backbone reads them, and `labels`.

    Attributes:
        labels: The training labels, as they are trained on.
        flipped: A mask of those that were made wrong.
    """

    def __init__(self, task: Task, backbone: Backbone, share: float, seed: int):
        self.name, self.task, self._backbone = task.name, task, backbone
        size, classes = len(task.train.labels), len(task.classes)
        generator = np.random.default_rng(seed_for(seed, "flips"))
        self.flipped = generator.permutation(size) < round(share * size)
        shifts = self.flipped * generator.integers(1, classes, size)
        self.labels = ((task.train.labels + shifts) % classes).astype(np.int32)
        self._rows: dict[str, Rows] = {}

    def rows(self, split: str = "train") -> Rows:
        if split not in self._rows:
            inputs, labels = getattr(self.task, split)
            labels = self.labels if split == "train" else labels
            self._rows[split] = {"inputs": self._backbone.encode(inputs), "labels": labels}
        return self._rows[split]

    def size(self, split: str = "train") -> int:
        return len(getattr(self.task, split).labels)

    def digest(self, split: str) -> str:
        """Returns that of the task's own examples. A fit records the share and the seed itself."""
        return getattr(self.task, split).fingerprint
