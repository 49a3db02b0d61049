"""The reports' plots."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lljax.report.charts import Chart, label, look_of, styled
from lljax.report.plots import Plot
from lljax.report.runs import Curves, Matrix, Memorization
from lljax.report.series import PLOTTED, Series
from lljax.report.text import display_name


@styled()
def stage_curves(stages: Sequence[str], metrics: dict[str, Matrix]) -> Chart:
    """Plots each stage's score as later stages arrive, with a panel for each metric."""
    chart = Chart(len(metrics))
    for axes, (metric, matrix) in zip(chart.panels, metrics.items(), strict=True):
        axes.set(title=f"{display_name(metric)} (%)", ylim=(-3, 103))
        _label_stages(axes, stages)
        for index, stage in enumerate(stages):
            scores = np.array([row[index] for row in matrix[index:]], dtype=float)
            chart.line(axes, stage, range(index, len(stages)), scores, look_of(index), stages)
    return chart.finished()


@styled()
def summary_curves(stages: Sequence[str], rows: Sequence[Series]) -> Chart:
    """Plots average, forgetting and learning by stage, with a band of one standard deviation."""
    chart, steps = Chart(len(PLOTTED)), range(len(stages))
    for axes, which in zip(chart.panels, PLOTTED, strict=True):
        better = "lower" if which == "forgetting" else "higher"
        axes.set_title(f"{display_name(which)} (%), {better} is better")
        _label_stages(axes, stages)
        for index, series in enumerate(rows):
            estimates = [series.summary(which, stages=step + 1) for step in steps]
            mean, std, _ = np.array(estimates, dtype=float).T
            chart.line(axes, series.name, steps, mean, _look(index, series), stages, std)
    return chart.finished()


@styled()
def method_curves(stages: Sequence[str], metric: str, rows: Sequence[Series]) -> Chart:
    """Plots each method's score on a stage from then on, in a panel for each (Figure 7.3)."""
    chart = Chart(len(stages))
    for place, axes in enumerate(chart.panels):
        axes.set_title(f"{display_name(metric)} on {label(stages[place], 20)} (%)")
        _label_stages(axes, stages)
        steps = range(place, len(stages))
        for index, series in enumerate(rows):
            mean, std, _ = np.array([series.finals(n + 1)[place] for n in steps], dtype=float).T
            chart.line(axes, series.name, steps, mean, _look(index, series), stages, std)
    return chart.finished()


@styled()
def training_curves(stages: Sequence[str], curves: Curves) -> Chart:
    """Plots the log, with a panel for each quantity and phase and a line for each stage."""
    logged = [(quantity, phase) for quantity, phases in curves.items() for phase in phases]
    chart, order = Chart(len(logged)), {stage: index for index, stage in enumerate(stages)}
    for axes, (quantity, phase) in zip(chart.panels, logged, strict=True):
        title = f"{display_name(quantity)}: {label(phase)}" if phase else display_name(quantity)
        axes.set(title=title, xlabel="Step")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        for stage, values in curves[quantity][phase].items():
            look, steps = look_of(order.setdefault(stage, len(order))), sorted(values)
            chart.curve(axes, stage, steps, [values[step] for step in steps], look)
    return chart.finished()


@styled()
def memorization_curves(runs: dict[str, Memorization]) -> Chart:
    """Plots indexing accuracy by step, and the cumulative histogram of forgetting events."""
    chart = Chart(2)
    accuracy, events = chart.panels
    accuracy.set(title="Indexing accuracy (%)", xlabel="Step", ylim=(-3, 103))
    events.set(title="Documents recalled (%)", xlabel="Forgetting events, at most", ylim=(-3, 103))
    events.xaxis.set_major_locator(MaxNLocator(integer=True))
    for index, (name, curves) in enumerate(runs.items()):
        chart.curve(accuracy, name, curves.steps, curves.indexing_accuracy, look_of(index))
        shares = [*map(curves.percent, np.cumsum(curves.documents_by_events).tolist())]
        chart.line(events, name, range(len(shares)), shares, look_of(index))
    return chart.finished()


@styled()
def described(plot: Plot) -> Chart:
    """Draws a plot that a study described in its results."""
    chart = Chart(1, height=1.5)
    (axes,) = chart.panels
    axes.set_title(plot.title)
    if plot.kind == "heat_map":
        _heat_map(chart, axes, plot)
        return chart.finished()
    for index, (name, points) in enumerate(zip(plot.names, plot.values, strict=True)):
        x, y, look = points[:, 0], points[:, 1], look_of(index)
        if plot.kind == "lines":
            chart.curve(axes, name, x, y, look)
        else:
            chart.line(axes, name, x, y, look | {"linestyle": "", "alpha": 0.6})
    if plot.kind == "lines":
        axes.set(xlabel=plot.across)
    else:
        axes.set(xticks=[], yticks=[])
    return chart.finished()


def _heat_map(chart: Chart, axes: Axes, plot: Plot) -> None:
    cells, labels = np.array(plot.values), [label(name, 16) for name in plot.names]
    places = range(len(cells))
    axes.grid(False)
    axes.pcolormesh(places, places, cells, cmap="Blues", vmin=0, vmax=100)
    for (row, column), cell in np.ndenumerate(cells):
        colour = "white" if cell > 60 else "black"
        axes.text(column, row, f"{cell:.0f}", ha="center", va="center", color=colour)
        chart.points.append((plot.title, plot.names[row], plot.names[column], float(cell), None))
    axes.set_xticks(places, labels, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(places, labels)
    axes.invert_yaxis()


def _look(index: int, series: Series) -> dict[str, Any]:
    return look_of(index) | ({"color": "0.35", "linestyle": "--"} if series.is_baseline else {})


def _label_stages(axes: Axes, stages: Sequence[str]) -> None:
    ticks = range(0, len(stages), math.ceil(len(stages) / 10))
    labels = [label(stages[tick], 16) for tick in ticks]
    crowded = len(labels) * max(map(len, labels)) > 24
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(ticks, labels, **(slant if crowded else {}))
    axes.set(xlabel="After training on", xlim=(-0.3, len(stages) - 0.7))
