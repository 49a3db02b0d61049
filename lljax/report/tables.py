"""The reports' tables as plain text cells, which the terminal, HTML and LaTeX each lay out."""

from typing import NamedTuple

from lljax.metrics import summarize
from lljax.report.comparisons import SUMMARIES, Comparison
from lljax.report.runs import Matrix, Run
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
        columns.append((metric, matrix))
        columns += [(name, of[metric]) for name, of in run.baselines.items() if metric in of]
    return _scores("Final scores (%)", run, columns)


def dev_scores(run: Run) -> Table:
    return _scores("Final scores on dev data (%)", run, list(run.dev.items()))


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
    summaries = _summaries(comparison.stages)
    for series in comparison.metrics[metric]:
        estimates = [*series.finals(), *(series.summary(which) for which in summaries)]
        cells = [format_score(estimate.mean, estimate.std) for estimate in estimates]
        section = baselines if series.is_baseline else methods
        section.append([series.name, str(len(series.matrices)), *cells])
    header = ["Method", "Runs", *comparison.stages, *map(display_name, summaries)]
    sections = [section for section in (methods, baselines) if section]
    return Table(f"{display_name(metric)} (%)", header, sections)


def forgetting_events(comparison: Comparison) -> Table:
    """For each run, the shares of documents that were kept, forgotten and never recalled."""
    rows = []
    for name, curves in comparison.memorization.items():
        kept, *forgotten = curves.documents_by_events
        counts = (kept, sum(forgotten), curves.never_recalled)
        rows.append([name, *(format_score(curves.percent(count)) for count in counts)])
    header = ["Method", "Never forgotten", "Forgotten", "Never recalled"]
    return Table("Documents during memorisation (%)", header, [rows])


def _scores(title: str, run: Run, columns: list[tuple[str, Matrix]]) -> Table:
    summaries = [summarize(matrix) for _, matrix in columns]
    finals = [
        [stage, *(format_score(matrix[-1][index]) for _, matrix in columns)]
        for index, stage in enumerate(run.stages)
    ]
    overall = [
        [display_name(which), *(format_score(summary[which]) for summary in summaries)]
        for which in _summaries(run.stages)
    ]
    header = ["Corpus" if run.corpora else "Stage", *(display_name(name) for name, _ in columns)]
    return Table(title, header, [finals, overall] if overall else [finals])


def _summaries(stages: list[str]) -> tuple[str, ...]:
    """Those of a single stage would only repeat its score."""
    return SUMMARIES if len(stages) > 1 else ()
