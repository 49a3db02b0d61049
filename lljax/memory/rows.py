"""Rows of examples: a dict of arrays that have one length."""

from collections.abc import Sequence

import numpy as np

Rows = dict[str, np.ndarray]


def count(rows: Rows) -> int:
    return len(next(iter(rows.values()))) if rows else 0


def take(rows: Rows, chosen: np.ndarray | slice | int) -> Rows:
    return {key: array[chosen] for key, array in rows.items()}


def join(parts: Sequence[Rows]) -> Rows:
    """Returns the parts one after another. A single part is not copied.

    Where a column's rows are shorter in one part, as packed texts can be, zeros pad them.
    """
    if len(parts) == 1:
        return dict(parts[0])
    return {key: _concatenated([part[key] for part in parts]) for key in parts[0]}


def sample(rows: Rows, size: int, generator: np.random.Generator) -> Rows:
    """Returns up to `size` of the rows, drawn without replacement."""
    return take(rows, generator.permutation(count(rows))[:size])


def _concatenated(columns: Sequence[np.ndarray]) -> np.ndarray:
    shape = np.max([column.shape[1:] for column in columns], axis=0).astype(int)

    def padded(column: np.ndarray) -> np.ndarray:
        missing = shape - column.shape[1:]
        return np.pad(column, [(0, 0), *((0, n) for n in missing)]) if missing.any() else column

    return np.concatenate([*map(padded, columns)])
