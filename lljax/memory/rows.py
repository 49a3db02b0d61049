"""Rows of examples: a dict of arrays that have one length."""

from collections.abc import Sequence

import numpy as np

Rows = dict[str, np.ndarray]


def count(rows: Rows) -> int:
    return len(next(iter(rows.values()))) if rows else 0


def take(rows: Rows, chosen: np.ndarray | slice | int) -> Rows:
    return {key: array[chosen] for key, array in rows.items()}


def join(parts: Sequence[Rows]) -> Rows:
    """Returns the parts one after another. A single part is not copied."""
    if len(parts) == 1:
        return dict(parts[0])
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def sample(rows: Rows, size: int, generator: np.random.Generator) -> Rows:
    """Returns up to `size` of the rows, drawn without replacement."""
    return take(rows, generator.permutation(count(rows))[:size])
