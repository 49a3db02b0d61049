"""The plots and summaries of `lljax analyze`, as in Figures 3.5 and 3.6."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from etils import epath
from matplotlib.figure import Figure

from lljax.report.charts import save, styled
from lljax.report.files import csv_text
from lljax.report.runs import sweep_fields
from lljax.report.text import printable
from lljax.store import buckets

Found = Sequence[dict[str, Any]]  # One measurement of each run.


@styled()
def plot(kind: str, found: Found, path: epath.PathLike) -> None:
    """Saves a figure with a panel for each run, all on one scale."""
    columns = min(len(found), 4)
    rows = math.ceil(len(found) / columns)
    figure = Figure(figsize=(4 * columns + 0.5, 3.4 * rows), layout="constrained")
    for index, one in enumerate(found):
        axes = figure.add_subplot(rows, columns, index + 1)
        about = f"{_name(one)}, {one['scenario']}", f"{one['split']} loss of {one['task']}"
        axes.set_title("\n".join(map(printable, about)))
    PLOTS[kind](figure, found)
    save(figure, path)


def to_csv(kind: str, found: Found) -> str:
    """Formats the measurements as CSV, with a row for each point of a plot or each task's value."""
    columns = {
        "contour": ["task", "x", "y", "loss"],
        "interpolate": ["task", "to", "share", "loss"],
    }
    rows = [[printable(one["run"]), *point] for one in found for point in _points(kind, one)]
    return csv_text(["run", *columns.get(kind, ["task", "rank", "value"])], rows)


def _name(one: dict[str, Any]) -> str:
    """Returns the variant and grid point of a sweep's run, and the method of any other run."""
    fields = sweep_fields(buckets.path(one["run"]))
    name = fields["variant"] if fields.get("is_named") else one["method"]
    return ", ".join(filter(None, (name, fields.get("grid_point"))))


def _points(kind: str, one: dict[str, Any]) -> Iterator[tuple[object, ...]]:
    if kind == "contour":
        for (row, column), loss in np.ndenumerate(one["losses"]):
            yield one["task"], one["x"][column], one["y"][row], loss
    elif kind == "interpolate":
        for end, losses in one["losses"].items():
            for n, loss in enumerate(losses):
                yield one["task"], end, n / (len(losses) - 1), loss
    else:
        for task, values in one["tasks"].items():
            yield from ((task, rank, value) for rank, value in enumerate(np.ravel(values), 1))


def summary(kind: str, found: Found) -> str:
    """Formats the measurements as text for the terminal."""
    lines = []
    for one in found:
        lines.append(printable(f"{one['run']}: {one['method']}, {one['scenario']}"))
        if kind == "contour":
            rows = {"least and most loss": [np.min(one["losses"]), np.max(one["losses"])]}
        elif kind == "interpolate":
            rows = {f"loss to {end}": losses for end, losses in one["losses"].items()}
            points = len(next(iter(rows.values())))
            rows = {"share of the way": np.linspace(0, 1, points).round(3).tolist()} | rows
        else:
            rows = {
                f"{name} ({one['splits'][name]})": value for name, value in one["tasks"].items()
            }
            rows["Mean"] = one["mean"]
        width = max(map(len, rows))
        for name, values in rows.items():
            cells = "".join(f"{value:10.4g}" for value in np.ravel(values))
            lines.append(f"  {printable(name):{width}}{cells}")
    return "\n".join(lines)


def _contours(figure: Figure, found: Found) -> None:
    losses = np.concatenate([np.ravel(one["losses"]) for one in found])
    # The levels are logarithmic and stop at the 90th percentile, so that the basins show detail.
    losses = np.maximum(losses[np.isfinite(losses)], 1e-4)
    levels = np.geomspace(losses.min(), 1.01 * np.quantile(losses, 0.9), 16)
    for axes, one in zip(figure.axes, found, strict=True):
        shown = np.clip(one["losses"], levels[0], None)
        filled = axes.contourf(
            one["x"], one["y"], shown, levels, norm="log", extend="max", cmap="viridis_r"
        )
        axes.plot(*np.transpose(list(one["models"].values())), "o--", color="black")
        for name, place in one["models"].items():
            box = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
            axes.annotate(printable(name), place, (5, 5), textcoords="offset points", bbox=box)
        axes.set(xlabel="Distance", ylabel="Distance")
        axes.grid(False)
    figure.colorbar(
        filled, ax=figure.axes, ticks=levels[::3], format="%.2g", label="Loss"
    ).minorticks_off()


def _lines(figure: Figure, found: Found) -> None:
    for axes, one in zip(figure.axes, found, strict=True):
        for end, losses in one["losses"].items():
            axes.plot(np.linspace(0, 1, len(losses)), losses, "o-", label=f"to {printable(end)}")
        axes.set(xlabel="Share of the way", ylabel="Loss")
        axes.legend(frameon=False)
    for axes in figure.axes[1:]:
        axes.sharey(figure.axes[0])
        axes.autoscale()


PLOTS = {"contour": _contours, "interpolate": _lines}
