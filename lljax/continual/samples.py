"""The few examples of each task on which the loss landscape is measured."""

import numpy as np

from lljax.fingerprint import seed_for
from lljax.memory.rows import Rows, count, sample


def sample_splits(name: str, splits: dict[str, Rows], size: int) -> dict[str, Rows]:
    """Returns up to `size` rows of each split of the task `name` that has any."""
    generator = np.random.default_rng(seed_for(name, "sample"))
    drawn = {split: sample(rows, size, generator) for split, rows in splits.items()}
    return {split: rows for split, rows in drawn.items() if count(rows)}
