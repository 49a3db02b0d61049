"""Saves the reports' plots as files, each beside a CSV of its points."""

import collections
import re
from collections.abc import Iterator, Sequence
from typing import Any

from etils import epath

from lljax.report.comparisons import compare
from lljax.report.files import write_text
from lljax.report.runs import Run, load_curves
from lljax.store import buckets

_LONGEST_NAME = 60


def save_plots(runs: Sequence[Run], folder: epath.PathLike, kind: str = "pdf") -> list[epath.Path]:
    """Writes each plot of a report to a file, and beside it a CSV of the plot's points.

    Args:
        runs: A single run, or several runs to compare.
        folder: The folder to write into, which is made if needed.
        kind: The file format, which is "pdf", "svg" or "png".

    Returns:
        The paths of the plots.

    Example:
        >>> from lljax.report import load_runs, save_plots
        >>> [each.name for each in save_plots(load_runs("runs/example"), "plots", "svg")]
        ['stages.svg', 'training.svg', 'summary_accuracy.svg']
    """
    from lljax.report.charts import save  # Matplotlib takes most of a second to load.

    paths, counts = [], collections.Counter[str]()
    for title, chart in _charts(runs):
        name = "_".join(re.findall(r"[^\W_]+", title.lower()))[:_LONGEST_NAME]
        counts[name] += 1
        if counts[name] > 1:
            name += f"-{counts[name]}"
        paths.append(buckets.path(folder) / f"{name}.{kind}")
        save(chart.figure, paths[-1])
        write_text(paths[-1].with_suffix(".csv"), chart.csv())
    return paths


def _charts(runs: Sequence[Run]) -> Iterator[tuple[str, Any]]:
    """Yields each chart with the words of its file name."""
    from lljax.report import figures

    if len(runs) == 1:
        # These legends name the stages, so a heading has to say which variant they are of.
        (run,) = runs
        heading = run.name if run.variant else ""
        yield "stages", figures.stage_curves(run.stages, run.metrics).headed(heading)
        if curves := load_curves(run.folder):
            yield "training", figures.training_curves(run.stages, curves).headed(heading)
    for comparison in compare(runs):
        for metric, rows in comparison.metrics.items():
            yield f"summary {metric}", figures.summary_curves(comparison.stages, rows)
            if len(runs) > 1:
                yield f"stages {metric}", figures.method_curves(comparison.stages, metric, rows)
        if comparison.memorization:
            yield "memorisation", figures.memorization_curves(comparison.memorization)
        for name, plot in comparison.plots:
            yield f"{name} {plot.title}", figures.described(plot).headed(name)
