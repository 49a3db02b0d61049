"""The reports' tables as plain text cells, which the terminal, HTML and LaTeX each lay out."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lljax.report.comparisons import Comparison
from lljax.report.differences import Difference
from lljax.report.runs import Run
from lljax.report.series import SUMMARIES, TRANSFERS, Series
from lljax.report.text import MISSING, display_name, format_score


class Table(NamedTuple):
    """A header and sections of rows, with a rule between sections. The first column names rows."""

    title: str
    header: list[str]
    sections: list[list[list[str]]]


def describe(run: Run) -> str:
    order = "" if run.order is None else f"order {run.order}"
    return ", ".join(filter(None, (run.setting, run.method, run.model, order, f"seed {run.seed}")))


def final_scores(run: Run) -> Table:
    """Each corpus's last score and the summaries, with the baselines beside each metric."""
    columns = []
    for metric, matrix in run.metrics.items():
        columns.append(
            Series(metric, [matrix], forward_transfer=[run.forward_transfer.get(metric)])
        )
        columns += [
            Series(name, [of[metric]]) for name, of in run.baselines.items() if metric in of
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
    """A row for each method and baseline, of each corpus's last score and the summaries."""
    methods: list[list[str]] = []
    baselines: list[list[str]] = []
    summaries = _summaries(comparison.stages, comparison.metrics[metric])
    for series in comparison.metrics[metric]:
        estimates = [*series.finals(), *(series.summary(which) for which in summaries)]
        cells = [format_score(estimate.mean, estimate.std) for estimate in estimates]
        section = baselines if series.is_baseline else methods
        section.append([series.name, str(len(series.matrices)), *cells])
    header = ["Method", "Runs", *comparison.stages, *map(display_name, summaries)]
    sections = [section for section in (methods, baselines) if section]
    return Table(f"{display_name(metric)} (%)", header, sections)


def of_metric(comparison: Comparison, metric: str) -> Iterator[Table]:
    """The methods' scores, and those differences that have an interval."""
    yield method_scores(comparison, metric)
    for which in _compared(comparison):
        found = comparison.differences(metric, which)
        rows = [[" - ".join(k), *_difference(each)] for k, each in found.items() if each.pairs > 1]
        if rows:
            title = f"{display_name(metric)}: differences in {which}, paired by seed and order"
            yield Table(title, ["Methods", "Pairs", "Mean", "SE", "95% interval"], [rows])


def choices(comparison: Comparison) -> Iterator[Table]:
    """The dev scores of several methods, with the best, and the choice in each grid."""
    for metric, rows in comparison.dev.items():
        tuned = {series.variant for series in rows if series.passed_over}
        means = {each.name: each.summary("average").mean for each in rows if not each.passed_over}
        best = max((mean for mean in means.values() if mean is not None), default=None)
        if not tuned and (best is None or len(rows) < 2):
            continue
        summaries, cells = _compared(comparison), []
        for series in rows:
            scores = [format_score(*series.summary(which)[:2]) for which in summaries]
            marks = []
            if not series.passed_over:
                marks = ["chosen"] * (series.variant in tuned)
                marks += ["best"] * (means[series.name] == best)
            cells.append([series.name, str(len(series.matrices)), *scores, ", ".join(marks)])
        header = ["Method", "Runs", *map(display_name, summaries), ""]
        yield Table(f"{display_name(metric)} on dev data (%)", header, [cells])


def forgetting_events(comparison: Comparison) -> Table:
    """For each run, the shares of documents that were kept, forgotten and never recalled."""
    rows = []
    for name, curves in comparison.memorization.items():
        kept, *forgotten = curves.documents_by_events
        counts = (kept, sum(forgotten), curves.never_recalled)
        rows.append([name, *(format_score(curves.percent(count)) for count in counts)])
    header = ["Method", "Never forgotten", "Forgotten", "Never recalled"]
    return Table("Documents during memorisation (%)", header, [rows])


def _compared(comparison: Comparison) -> tuple[str, ...]:
    """The summaries by which methods are set against each other."""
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
    """Those of a single stage would only repeat its score."""
    known = (which for which in TRANSFERS if any(each.summary(which).runs for each in rows))
    return (*SUMMARIES, *known) if len(stages) > 1 else ()
