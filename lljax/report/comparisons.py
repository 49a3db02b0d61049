"""Groups runs into comparisons of methods, and averages each method over its seeds and orders."""

import collections
import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence

from lljax.report.differences import Difference, paired, require_known, with_references
from lljax.report.plots import Plot, of_methods
from lljax.report.runs import Matrix, Memorization, Run
from lljax.report.series import Series
from lljax.report.text import display_name, printable
from lljax.store.files import follow_links, resolve

Row = tuple[str, list[Run]]  # A label, and the runs that are averaged under it.


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Methods that were run with one model on the same corpora, or benchmark and scenario.

    Attributes:
        study: The benchmark and scenario that the runs share, or the kind of study and its data.
        model: The model that the runs share.
        stages: The names of the stages, or T1, T2 and so on if the runs' task orders differ.
        documents: The number of documents in each corpus of a DSI++ run.
        metrics: For each metric, a row of test scores for each method or variant and each baseline.
        notes: Sentences that a reader of the tables needs, such as why some runs are listed apart.
        memorization: The forgetting events of each run that counted them.
        plots: Pairs of a row's name and a plot. The name is "" if the plot shows all the rows.
        dev: The rows of dev scores, for the metric that a sweep chooses by. Unlike `metrics`, it
            includes the points of a grid that were not chosen.
        against: The method or variant that differences are measured from. With None, `a+b` is
            compared with `a`, and any other with the first.

    Example:
        >>> from lljax.report import compare, load_run
        >>> (comparison,) = compare([load_run("runs/example")])
        >>> comparison.metrics["accuracy"][0].summary("average").runs
        1
    """

    study: str
    model: str
    stages: list[str]
    documents: list[int]
    metrics: dict[str, list[Series]]
    notes: list[str]
    memorization: dict[str, Memorization] = dataclasses.field(default_factory=dict)
    plots: list[tuple[str, Plot]] = dataclasses.field(default_factory=list)
    dev: dict[str, list[Series]] = dataclasses.field(default_factory=dict)
    against: str | None = None

    @property
    def title(self) -> str:
        """The heading of the comparison's tables, which names what the runs share."""
        parts = [self.study, self.model]
        if self.documents:
            parts.append(" + ".join(f"{count:,}" for count in self.documents) + " documents")
        return ", ".join(part for part in parts if part)

    def differences(self, metric: str, which: str = "average") -> dict[tuple[str, str], Difference]:
        """Computes the differences between methods, paired by seed and order.

        Args:
            metric: The metric to compare by, such as "accuracy".
            which: The summary to compare by, such as "average" or "forgetting".

        Returns:
            A `Difference` for each pair of row names, which is the first's score minus the
            second's.
        """
        return {
            (series.name, other.name): paired(series, other, which)
            for series, other in with_references(self.metrics[metric], self.against)
        }


def compare(runs: Iterable[Run], against: str | None = None) -> list[Comparison]:
    """Groups runs into comparisons, each of which averages its methods over seeds and orders.

    Args:
        runs: Runs from `load_run` or `load_runs`. A folder that is given twice counts once.
        against: The method or variant that the others' differences are measured from.

    Returns:
        A `Comparison` for each model and benchmark, in the order of the runs.

    Example:
        >>> from lljax.report import compare, load_runs
        >>> [comparison.title for comparison in compare(load_runs("runs/example"))]
        ['generated images, task-incremental, mlp']
    """
    if against:  # The folder of a grid point has no space after a comma, and its label has one.
        against = re.sub(r",\s*", ", ", against)
    settings: dict[tuple[object, ...], list[Run]] = {}
    for run in _distinct(runs):
        # The numbers of queries are left out, since they vary with the seed that splits a corpus.
        sizes = tuple(corpus.documents for corpus in run.corpora)
        stages = len(run.stages) if run.setting else tuple(run.stages)
        key = (run.study, run.setting, run.source, run.model, stages, sizes)
        settings.setdefault(key, []).append(run)
    comparisons = [_comparison(alike, against) for alike in settings.values()]
    rows = [series for each in comparisons for of in each.metrics.values() for series in of]
    require_known(against, rows)
    return comparisons


def _distinct(runs: Iterable[Run]) -> Iterator[Run]:
    """Yields one run for each folder, even if it was given twice or through a link."""
    copies: dict[object, list[Run]] = {}
    for run in runs:
        copies.setdefault(follow_links(run.folder), []).append(run)
    for folder, same in copies.items():
        # The copy that came with its sweep knows the grid's choice. A real path beats a link.
        yield max(
            same,
            key=lambda run: (run.passed_over, bool(run.variant), resolve(run.folder) == folder),
        )


def _rows(runs: Sequence[Run]) -> tuple[list[Row], list[str]]:
    """Groups the runs that are repeats of one another. Returns the rows, and notes on them."""
    swept = {run.name for run in runs if run.variant}
    groups: dict[tuple[str, str], list[Run]] = {}
    for run in runs:
        # A run from outside a sweep may have any settings, so it never joins a variant's mean.
        is_outside = run.name in swept and not run.variant
        name = f"{run.name} ({printable(run.folder)})" if is_outside else run.name
        groups.setdefault((name, run.method), []).append(run)

    methods_with_name = collections.Counter(name for name, _ in groups)
    rows, notes = [], []
    for (name, method), repeats in groups.items():
        if methods_with_name[name] > 1:  # Two sweeps use one name for different methods.
            name = f"{name} ({method})"
        if _are_repeats(repeats):
            rows.append((name, repeats))
            continue
        # The same seed twice means that some setting differs, which a mean would hide.
        notes.append(f"Runs of {name} share a seed, so they are listed apart, not averaged.")
        sweeps: dict[str, list[Run]] = {}
        for run in repeats:
            sweeps.setdefault(run.sweep, []).append(run)
        if all(map(_are_repeats, sweeps.values())):
            labels = _short_paths([*sweeps])
            rows += [(f"{name} ({labels[sweep]})", own) for sweep, own in sweeps.items()]
        else:
            rows += [(f"{name} ({printable(run.folder)})", [run]) for run in repeats]
    return rows, notes


def _are_repeats(runs: Sequence[Run]) -> bool:
    """Tells whether no two of the runs have the same seed and order."""
    return len({(run.seed, run.order) for run in runs}) == len(runs)


def _short_paths(paths: Sequence[str]) -> dict[str, str]:
    """Maps each path to its last part, or to itself if the last parts are not all different."""
    names = {path: path.rpartition("/")[2] for path in paths}
    return names if len(set(names.values())) == len(paths) else {path: path for path in paths}


def _comparison(runs: Sequence[Run], against: str | None) -> Comparison:
    rows, notes = _rows(runs)
    dev_metric = next((run.dev_metric for run in runs if run.dev_metric), None)
    dev = {dev_metric: _series(rows, dev_metric, "dev")} if dev_metric else {}
    # Test scores are shown only for the chosen point of each grid.
    rows = [(name, repeats) for name, repeats in rows if not any(r.passed_over for r in repeats)]
    names = dict.fromkeys(name for _, repeats in rows for run in repeats for name in run.metrics)
    metrics = {name: _series(rows, name, "metrics") + _baselines(runs, name) for name in names}
    first = runs[0]
    documents = [corpus.documents for corpus in first.corpora]
    curves = {
        f"{name}, seed {run.seed}" if len(repeats) > 1 else name: run.memorization
        for name, repeats in rows
        for run in repeats
        if run.memorization
    }
    stages = first.stages
    if any(run.stages != stages for run in runs):
        stages = [f"T{place + 1}" for place in range(len(stages))]
        notes.append("The runs have their tasks in different orders. T1 is each one's first.")
    study = first.setting or ", ".join(filter(None, (first.study, first.source)))
    plots = of_methods([(name, [run.plots for run in repeats]) for name, repeats in rows])
    return Comparison(
        study, first.model, stages, documents, metrics, notes, curves, plots, dev, against
    )


def _series(rows: Sequence[Row], metric: str, split: str) -> list[Series]:
    """Makes a `Series` of each row that has `metric`. `split` is the field "metrics" or "dev"."""
    series = []
    for name, repeats in rows:
        if not (runs := [run for run in repeats if metric in getattr(run, split)]):
            continue
        forward = [] if split == "dev" else [run.forward_transfer.get(metric) for run in runs]
        series.append(
            Series(
                name,
                [getattr(run, split)[metric] for run in runs],
                repeats=[(run.seed, run.order) for run in runs],
                forward_transfer=forward,
                variant=runs[0].variant,
                passed_over=any(run.passed_over for run in runs),
                method=runs[0].method,
                grid_point=runs[0].grid_point,
                sweep=runs[0].sweep,
            )
        )
    return series


def _baselines(runs: Sequence[Run], metric: str) -> list[Series]:
    """Makes a `Series` of each baseline. A seed counts once, however many methods had it."""
    by_seed: dict[str, dict[int, Matrix]] = {}
    for run in runs:
        for name, matrices in run.baselines.items():
            if metric in matrices:
                by_seed.setdefault(name, {}).setdefault(run.seed, matrices[metric])
    return [
        Series(display_name(name), list(matrices.values()), is_baseline=True)
        for name, matrices in by_seed.items()
    ]
