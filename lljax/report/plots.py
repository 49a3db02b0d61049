"""The plots that a study describes in `results.json`, by their kind, names and values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lljax.report.text import printable


@dataclass(frozen=True)
class Plot:
    """A "heat_map" has a row and a column for each name, and the rest have (x, y) points."""

    kind: str
    title: str
    names: list[str]
    values: Sequence[np.ndarray]
    across: str = ""  # What x is, for "lines".


def read_plot(entry: Any) -> Plot:
    """Raises ValueError if `entry` is not whole."""
    match entry:
        case {
            "kind": "heat_map" | "scatter" | "lines" as kind,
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
                return Plot(
                    kind,
                    printable(title),
                    [*map(printable, names)],
                    values,
                    printable(entry.get("across", "")),
                )
    raise ValueError("one of 'plots' is not whole")


def of_methods(methods: Sequence[tuple[str, Sequence[list[Plot]]]]) -> list[tuple[str, Plot]]:
    """The plots of each method's first run. Lines are means over runs, and share a plot."""
    apart, lines = [], dict[tuple[str, str], dict[str, np.ndarray]]()
    for name, runs in methods:
        for plot in runs[0]:
            if plot.kind != "lines":
                apart.append((name, plot))
                continue
            repeats = [each.values[0] for run in runs for each in run if each.title == plot.title]
            alike = [line for line in repeats if np.array_equal(line[:, 0], repeats[0][:, 0])]
            lines.setdefault((plot.title, plot.across), {})[name] = np.mean(alike, 0)
    joined = (
        Plot("lines", title, [*each], [*each.values()], x) for (title, x), each in lines.items()
    )
    return [*(("", plot) for plot in joined), *apart]
