"""Comparisons as CSV and as LaTeX."""

from collections.abc import Iterable, Sequence

from lljax.report import tables
from lljax.report.comparisons import Comparison
from lljax.report.differences import Difference
from lljax.report.files import csv_text
from lljax.report.series import SUMMARIES, TRANSFERS

_SETTING = ("study", "model", "documents")
_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    # At the start of a row, these would be read as arguments of the line break or rule before it.
    | {character: "{" + character + "}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "\ufffd": "?",
    }
)


def to_csv(comparisons: Iterable[Comparison]) -> str:
    """Formats the scores as CSV, with a row for each method, metric and score.

    Args:
        comparisons: The comparisons that `compare` returned.

    Returns:
        The CSV text. Numbers are not rounded, and a cell is empty where a score is undefined.

    Example:
        >>> from lljax.report import compare, load_run, to_csv
        >>> to_csv(compare([load_run("runs/example")])).splitlines()[0]
        'study,model,documents,method,metric,score,stage,mean,std,runs'
    """
    lines: list[Sequence[object]] = []
    for comparison in comparisons:
        for metric, rows in comparison.metrics.items():
            for series in rows:
                finals = zip(comparison.stages, series.finals(), strict=True)
                scores = [("final", stage, estimate) for stage, estimate in finals]
                scores += [(which, "", series.summary(which)) for which in SUMMARIES + TRANSFERS]
                names = [*_setting(comparison), series.name, metric]
                lines += [[*names, score, stage, *estimate] for score, stage, estimate in scores]
    return csv_text([*_SETTING, "method", "metric", "score", "stage", "mean", "std", "runs"], lines)


def differences_csv(comparisons: Iterable[Comparison]) -> str:
    """Formats the paired differences as CSV, with a row for each pair, metric and summary.

    Args:
        comparisons: The comparisons that `compare` returned.

    Returns:
        The CSV text, which gives each difference with its standard error and 95% interval.

    Example:
        >>> from lljax.report import compare, differences_csv, load_run
        >>> differences_csv(compare([load_run("runs/example")]))
        'study,model,documents,method,against,metric,score,mean,error,low,high,pairs\\n'
    """
    lines = [
        [*_setting(comparison), *names, metric, which, *difference]
        for comparison in comparisons
        for metric in comparison.metrics
        for which in SUMMARIES + TRANSFERS
        for names, difference in comparison.differences(metric, which).items()
    ]
    return csv_text([*_SETTING, "method", "against", "metric", "score", *Difference._fields], lines)


def to_latex(comparisons: Iterable[Comparison]) -> str:
    r"""Formats the tables as LaTeX, with the best score of each column in bold.

    Args:
        comparisons: The comparisons that `compare` returned.

    Returns:
        The `table` environments of each metric, for a document that uses the booktabs package.

    Example:
        >>> from lljax.report import compare, load_run, to_latex
        >>> print(to_latex(compare([load_run("runs/example")])).splitlines()[2])
        \caption{Accuracy (\%): generated images, task-incremental, mlp}
    """
    return "\n".join(
        _latex_table(table, comparison.title)
        for comparison in comparisons
        for metric in comparison.metrics
        for table in tables.of_metric(comparison, metric)
    )


def _setting(comparison: Comparison) -> list[str]:
    return [comparison.study, comparison.model, "+".join(map(str, comparison.documents))]


def _latex_cell(cell: str) -> str:
    escaped = cell.translate(_LATEX_ESCAPES)
    return rf"\textbf{{{escaped}}}" if isinstance(cell, tables.Best) else escaped


def _latex_table(table: tables.Table, setting: str) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(map(_latex_cell, cells)) + r" \\"

    caption = f"{table.title}: {setting}".translate(_LATEX_ESCAPES)
    alignment = "l" * table.labels + "r" * (len(table.header) - table.labels)
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        line(table.header),
    ]
    for section in table.sections:
        lines += [r"\midrule", *map(line, section)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])
