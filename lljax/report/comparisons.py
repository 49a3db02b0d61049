"""Groups runs into comparisons of methods, and averages each method over its seeds and orders."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence

from lljax.report.differences import Difference, paired, require_known, rivals
from lljax.report.plots import Plot, of_methods
from lljax.report.runs import Matrix, Memorization, Run
from lljax.report.series import Series
from lljax.report.text import display_name, printable
from lljax.store.files import follow_links, resolve


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Methods that were run with one model on the same corpora, or benchmark and scenario.

    Attributes:
        study, model: What the runs share.
        stages: Their names, or T1, T2 and so on where the runs' orders differ.
        documents: In each corpus of DSI++.
        metrics: For each, a series of score matrices for each method and baseline.
        notes: What a reader of the tables should know.
        memorization: The forgetting events of each run that counted them.
        plots: Each with its method's name, or "" if it shows them all.
        dev: For the metric that a sweep chooses by, each method's series on dev data. Only here
            are the settings that were passed over.
        against: The method that the others are set against. With None, `a+b` is set against `a`,
            and any other against the first.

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
        sizes = " + ".join(f"{count:,}" for count in self.documents)
        parts = (self.study, self.model, sizes and f"{sizes} documents")
        return ", ".join(part for part in parts if part)

    def differences(self, metric: str, which: str = "average") -> dict[tuple[str, str], Difference]:
        """By the two methods' names, the paired difference in a summary such as "forgetting"."""
        return {
            (series.name, other.name): paired(series, other, which)
            for series, other in rivals(self.metrics[metric], self.against)
        }


def compare(runs: Iterable[Run], against: str | None = None) -> list[Comparison]:
    """Sorts `runs` into comparisons, in the order given. A folder given twice counts once.

    Args:
        runs: From `load_run` or `load_runs`.
        against: The method or variant that the others' differences are from.

    Example:
        >>> from lljax.report import compare, load_run
        >>> len(compare(map(load_run, ["runs/example", "runs/example"])))
        1
    """
    against = against and re.sub(r",\s*", ", ", against)  # A grid's folder has no spaces.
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
    """A run that comes twice is taken as its sweep has it, and by its own path before a link's."""
    copies: dict[object, list[Run]] = {}
    for run in runs:
        copies.setdefault(follow_links(run.folder), []).append(run)
    for folder, same in copies.items():
        yield max(same, key=lambda run: (bool(run.variant), resolve(run.folder) == folder))


def _comparison(runs: Sequence[Run], against: str | None) -> Comparison:
    methods: dict[str, list[Run]] = {}
    swept = {run.method for run in runs if run.variant}
    for run in runs:
        is_outside = run.method in swept and not run.variant
        name = f"{run.method} ({printable(run.folder)})" if is_outside else run.method
        methods.setdefault(name, []).append(run)
    rows: list[tuple[str, list[Run]]] = []
    notes = []
    for method, repeats in methods.items():
        if len({(run.seed, run.order) for run in repeats}) == len(repeats):
            rows.append((method, repeats))
        else:
            # The same seed twice means that some setting differs, which a mean would hide.
            rows += [(f"{method} ({printable(run.folder)})", [run]) for run in repeats]
            notes.append(f"Runs of {method} share a seed, so they are listed apart, not averaged.")

    chosen_by = [run.dev_metric for run in runs if run.dev_metric][:1]
    dev = {metric: _series(rows, metric, "dev") for metric in chosen_by}
    rows = [(name, repeats) for name, repeats in rows if not repeats[0].passed_over]
    metrics = {
        metric: _series(rows, metric, "metrics") + _baselines(runs, metric)
        for metric in dict.fromkeys(
            metric for _, of in rows for run in of for metric in run.metrics
        )
    }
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


def _series(rows: Sequence[tuple[str, list[Run]]], metric: str, split: str) -> list[Series]:
    scored = ((name, [run for run in of if metric in getattr(run, split)]) for name, of in rows)
    return [
        Series(
            name,
            [getattr(run, split)[metric] for run in runs],
            repeats=[(run.seed, run.order) for run in runs],
            forward_transfer=[run.forward_transfer.get(metric) for run in runs if split != "dev"],
            variant=runs[0].variant,
            passed_over=runs[0].passed_over,
        )
        for name, runs in scored
        if runs
    ]


def _baselines(runs: Sequence[Run], metric: str) -> list[Series]:
    """Each baseline with one matrix for each seed, however many methods were run with that seed."""
    by_seed: dict[str, dict[int, Matrix]] = {}
    for run in runs:
        for name, matrices in run.baselines.items():
            if metric in matrices:
                by_seed.setdefault(name, {}).setdefault(run.seed, matrices[metric])
    return [
        Series(display_name(name), list(matrices.values()), is_baseline=True)
        for name, matrices in by_seed.items()
    ]
