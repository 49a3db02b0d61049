"""The plots that a study describes in `results.json`, by their kind, names and values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lljax.report.text import printable


@dataclass(frozen=True)
class Plot:
    """The data of one plot.

    Attributes:
        kind: "heat_map", "scatter" or "lines".
        title: The plot's title.
        names: The name of each set of points, or of each row and column of a heat map.
        values: For each name, its (x, y) points or its row of the heat map.
        across: The label of the x axis, for "lines".
    """

    kind: str
    title: str
    names: list[str]
    values: Sequence[np.ndarray]
    across: str = ""


def read_plot(entry: Any) -> Plot:
    """Parses one entry of `plots`, and raises a ValueError if it is malformed."""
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
    raise ValueError("one of 'plots' is incomplete")


def of_methods(methods: Sequence[tuple[str, Sequence[list[Plot]]]]) -> list[tuple[str, Plot]]:
    """Chooses the plots of a comparison, from each method's name and the plots of its runs.

    Lines are averaged over a method's runs, and all methods share one plot, whose name is "".
    Other kinds cannot be averaged, so each method shows those of its first run.
    """
    separate = []
    lines: dict[tuple[str, str], dict[str, np.ndarray]] = {}
    for name, runs in methods:
        for plot in runs[0]:
            if plot.kind != "lines":
                separate.append((name, plot))
                continue
            repeats = [each.values[0] for run in runs for each in run if each.title == plot.title]
            same_x = [line for line in repeats if np.array_equal(line[:, 0], repeats[0][:, 0])]
            lines.setdefault((plot.title, plot.across), {})[name] = np.mean(same_x, 0)
    shared = [
        ("", Plot("lines", title, list(by_method), list(by_method.values()), across))
        for (title, across), by_method in lines.items()
    ]
    return shared + separate
