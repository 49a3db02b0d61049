"""The plots that a study describes in `results.json`, by their kind, names and values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lljax.report.text import printable


@dataclass(frozen=True)
class Plot:
    """A "heat_map" has a row and a column for each name, and a "scatter" has (x, y) points."""

    kind: str
    title: str
    names: list[str]
    values: Sequence[np.ndarray]


def read_plot(entry: Any) -> Plot:
    """Raises ValueError if `entry` is not whole."""
    match entry:
        case {
            "kind": "heat_map" | "scatter" as kind,
            "title": title,
            "names": [*names],
            "values": [*rows],
        }:
            try:
                values = [np.array(row, float) for row in rows]
            except TypeError as error:
                raise ValueError(error) from None
            shapes = [(len(names),) if kind == "heat_map" else (v.size // 2, 2) for v in values]
            if 0 < len(values) == len(names) and shapes == [each.shape for each in values]:
                return Plot(kind, printable(title), [*map(printable, names)], values)
    raise ValueError("one of 'plots' is not whole")
