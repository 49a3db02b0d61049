"""The reports' plots as files, each beside its numbers."""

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
    """Writes each plot of the report of `runs`, and a CSV of its points. Returns the plots' paths.

    Args:
        runs: One, or several to compare.
        folder: Where the files go.
        kind: "pdf", "svg" or "png".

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
        name += f"-{counts[name]}" * (counts[name] > 1)
        paths.append(buckets.path(folder) / f"{name}.{kind}")
        save(chart.figure, paths[-1])
        write_text(paths[-1].with_suffix(".csv"), chart.csv())
    return paths


def _charts(runs: Sequence[Run]) -> Iterator[tuple[str, Any]]:
    from lljax.report import figures

    if len(runs) == 1:
        yield "stages", figures.stage_curves(runs[0].stages, runs[0].metrics)
        if curves := load_curves(runs[0].folder):
            yield "training", figures.training_curves(runs[0].stages, curves)
    for comparison in compare(runs):
        for metric, rows in comparison.metrics.items():
            yield f"summary {metric}", figures.summary_curves(comparison.stages, rows)
            if len(runs) > 1:
                yield f"stages {metric}", figures.method_curves(comparison.stages, metric, rows)
        if comparison.memorization:
            yield "memorisation", figures.memorization_curves(comparison.memorization)
        for method, plot in comparison.plots:
            yield f"{method} {plot.title}", figures.described(plot)
