"""The reports' tables as plain text cells, which the terminal, HTML and LaTeX each lay out."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lljax.report.comparisons import Comparison
from lljax.report.differences import Difference
from lljax.report.runs import Run
from lljax.report.series import SUMMARIES, TRANSFERS, Estimate, Series
from lljax.report.text import MISSING, display_name, format_score


class Best(str):
    """A cell that holds the best score of its column, and is shown in bold."""


class Table(NamedTuple):
    """A table of text cells.

    Attributes:
        title: The table's caption.
        header: The heading of each column.
        sections: Groups of rows, which are drawn with a rule between them.
        labels: The number of columns at the left that name the row, and are aligned left.
    """

    title: str
    header: list[str]
    sections: list[list[list[str]]]
    labels: int = 1


def describe(run: Run) -> str:
    """Returns the heading of a single run's report."""
    name = run.name if _includes_method(run.name, run.method) else f"{run.name} ({run.method})"
    order = "" if run.order is None else f"order {run.order}"
    return ", ".join(filter(None, (run.setting, name, run.model, order, f"seed {run.seed}")))


def final_scores(run: Run) -> Table:
    """Tabulates a run's final scores and summaries, with the baselines beside each metric."""
    columns = []
    for metric, matrix in run.metrics.items():
        columns.append(
            Series(metric, [matrix], forward_transfer=[run.forward_transfer.get(metric)])
        )
        columns += [
            Series(name, [matrices[metric]])
            for name, matrices in run.baselines.items()
            if metric in matrices
        ]
    return _scores("Final scores (%)", run, columns)


def dev_scores(run: Run) -> Table:
    columns = [Series(metric, [matrix]) for metric, matrix in run.dev.items()]
    return _scores("Final scores on dev data (%)", run, columns)


def corpus_sizes(run: Run) -> Table:
    rows = []
    for corpus in run.corpora:
        counts = (corpus.documents, corpus.train, corpus.dev, corpus.test)
        rows.append([corpus.name, *(MISSING if n is None else f"{n:,}" for n in counts)])
    header = ["Corpus", "Documents", "Train queries", "Dev queries", "Test queries"]
    return Table("Corpora", header, [rows])


def method_scores(comparison: Comparison, metric: str) -> Table:
    """Tabulates each method's and baseline's final score on every stage, and its summaries."""
    rows = comparison.metrics[metric]
    summaries = _summaries(comparison.stages, rows)
    columns = [_column(finals) for finals in zip(*(row.finals() for row in rows), strict=True)]
    columns += [_summary_column(rows, which) for which in summaries]
    # A variant's name, such as "new_only", need not say which method it ran.
    shows_methods = not all(_includes_method(row.name, row.method) for row in rows)
    methods: list[list[str]] = []
    baselines: list[list[str]] = []
    for row, *cells in zip(rows, *columns, strict=True):
        labels = [row.name, row.method] if shows_methods else [row.name]
        section = baselines if row.is_baseline else methods
        section.append([*labels, str(len(row.matrices)), *cells])
    labels = ["Variant", "Method"] if shows_methods else ["Method"]
    header = [*labels, "Runs", *comparison.stages, *map(display_name, summaries)]
    sections = [section for section in (methods, baselines) if section]
    return Table(f"{display_name(metric)} (%)", header, sections, len(labels))


def of_metric(comparison: Comparison, metric: str) -> Iterator[Table]:
    """Yields the table of the methods' scores, then those of differences that have an interval."""
    yield method_scores(comparison, metric)
    for which in _compared(comparison):
        found = comparison.differences(metric, which)
        rows = [[" - ".join(k), *_difference(each)] for k, each in found.items() if each.pairs > 1]
        if rows:
            title = f"{display_name(metric)}: differences in {which}, paired by seed and order"
            yield Table(title, ["Methods", "Pairs", "Mean", "SE", "95% interval"], [rows])


def choices(comparison: Comparison) -> Iterator[Table]:
    """Yields the table of dev scores, which marks the best row and each grid's chosen point."""
    for metric, rows in comparison.dev.items():
        tuned = {row.variant for row in rows if row.passed_over}
        means = {row.name: row.summary("average").mean for row in rows if not row.passed_over}
        best = max((mean for mean in means.values() if mean is not None), default=None)
        if not tuned and (best is None or len(rows) < 2):
            continue
        summaries, lines = _compared(comparison), []
        columns = [_summary_column(rows, which) for which in summaries]
        for row, *cells in zip(rows, *columns, strict=True):
            marks = []
            if not row.passed_over and row.variant in tuned:
                marks.append("chosen")
            if not row.passed_over and means[row.name] == best:
                marks.append("best")
            lines.append([row.name, str(len(row.matrices)), *cells, ", ".join(marks)])
        header = ["Method", "Runs", *map(display_name, summaries), ""]
        yield Table(f"{display_name(metric)} on dev data (%)", header, [lines])


def forgetting_events(comparison: Comparison) -> Table:
    """Tabulates the shares of documents that each run kept, forgot and never recalled."""
    kept, forgotten, never = [], [], []
    for curves in comparison.memorization.values():
        kept.append(Estimate(curves.percent(curves.documents_by_events[0]), None, 1))
        forgotten.append(Estimate(curves.percent(sum(curves.documents_by_events[1:])), None, 1))
        never.append(Estimate(curves.percent(curves.never_recalled), None, 1))
    columns = [_column(kept), *(_column(each, lower_is_better=True) for each in (forgotten, never))]
    rows = [list(row) for row in zip(comparison.memorization, *columns, strict=True)]
    header = ["Method", "Never forgotten", "Forgotten", "Never recalled"]
    return Table("Documents during memorisation (%)", header, [rows])


def _column(scores: Sequence[Estimate], lower_is_better: bool = False) -> list[str]:
    """Formats a column of scores, and marks the best if there are several to compare."""
    cells = [format_score(score.mean, score.std) for score in scores]
    # Means are compared as they are printed, so that two which look equal are both bold.
    shown = {
        row: float(format_score(score.mean))
        for row, score in enumerate(scores)
        if score.mean is not None
    }
    if len(shown) < 2:
        return cells
    best = min(shown.values()) if lower_is_better else max(shown.values())
    return [Best(cell) if shown.get(row) == best else cell for row, cell in enumerate(cells)]


def _summary_column(rows: Sequence[Series], which: str) -> list[str]:
    return _column([row.summary(which) for row in rows], lower_is_better=which == "forgetting")


def _includes_method(name: str, method: str) -> bool:
    """Tells whether a label spells out its method, as "er_200" does "er" and "larger" does not."""
    return not method or bool(re.search(rf"(?<![^\W_]){re.escape(method)}(?![^\W_])", name))


def _compared(comparison: Comparison) -> tuple[str, ...]:
    """Returns the summaries that the tables of differences and of dev scores show."""
    return ("average", "forgetting") if len(comparison.stages) > 1 else ("average",)


def _difference(difference: Difference) -> list[str]:
    mean, error, low, high, pairs = difference
    return [str(pairs), f"{mean:+z.1f}", format_score(error), f"{low:+z.1f} to {high:+z.1f}"]


def _scores(title: str, run: Run, columns: Sequence[Series]) -> Table:
    finals = [
        [stage, *(format_score(each.matrices[0][-1][index]) for each in columns)]
        for index, stage in enumerate(run.stages)
    ]
    overall = [
        [display_name(which), *(format_score(each.summary(which).mean) for each in columns)]
        for which in _summaries(run.stages, columns)
    ]
    header = ["Corpus" if run.corpora else "Stage", *(display_name(each.name) for each in columns)]
    return Table(title, header, [finals, overall] if overall else [finals])


def _summaries(stages: list[str], rows: Sequence[Series]) -> tuple[str, ...]:
    """Returns the summaries to show. With a single stage, they would only repeat its score."""
    if len(stages) == 1:
        return ()
    transfers = (which for which in TRANSFERS if any(row.summary(which).runs for row in rows))
    return (*SUMMARIES, *transfers)
