"""Reports for the terminal."""

from collections.abc import Iterable

import rich.table
from etils import epath
from rich import box
from rich.console import Console, JustifyMethod, OverflowMethod
from rich.text import Text

from lljax.report import tables
from lljax.report.comparisons import Comparison, compare
from lljax.report.runs import Example, load_run

_GAP = 2  # The spaces between a table's columns.


class _Stdout(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with status 1, which a script takes for a failure.


def print_run(run_dir: epath.PathLike, console: Console | None = None) -> None:
    """Prints a run's final scores beside those of its baselines, and then its example queries.

    Args:
        run_dir: The run's MODEL_DIR.
        console: The rich `Console` to print to. None prints to standard output.

    Example:
        >>> from lljax.report import print_run
        >>> print_run("runs/example")  # doctest: +ELLIPSIS
        generated images...Final scores (%)...
    """
    run = load_run(run_dir)
    console = console or _Stdout()
    console.print(_text(console, tables.describe(run), "bold"))
    if run.skipped:
        counts = ", ".join(f"{what} ({count:,})" for what, count in run.skipped.items())
        console.print(_text(console, f"Skipped: {counts}"))
    _print_table(console, tables.final_scores(run))
    if run.memorization:
        _print_table(console, tables.forgetting_events(compare([run])[0]))
    if run.examples:
        console.line()
        console.print(_text(console, "Example queries (* marks a relevant document)", "bold"))
    for example in run.examples:
        _print_example(console, example)


def print_comparisons(comparisons: Iterable[Comparison], console: Console | None = None) -> None:
    """Prints a table of methods for each metric, with the best score of each column in bold.

    Args:
        comparisons: The comparisons that `compare` returned.
        console: The rich `Console` to print to. None prints to standard output.

    Example:
        >>> from lljax.report import compare, load_run, print_comparisons
        >>> print_comparisons(compare([load_run("runs/example")]))  # doctest: +ELLIPSIS
        generated images...Accuracy (%)...
    """
    console = console or _Stdout()
    for index, comparison in enumerate(comparisons):
        if index:
            console.line()
        console.print(_text(console, comparison.title, "bold"))
        for note in comparison.notes:
            console.print(_text(console, note))
        scores = (
            each for name in comparison.metrics for each in tables.of_metric(comparison, name)
        )
        for table in (*tables.choices(comparison), *scores):
            _print_table(console, table)
        if comparison.memorization:
            _print_table(console, tables.forgetting_events(comparison))


def _text(console: Console, text: str, style: str = "") -> Text:
    """Wraps text so that rich reads no markup in it, and the output's encoding can hold it."""
    if console.options.ascii_only:
        text = text.replace("±", "+-").encode(console.encoding, "replace").decode(console.encoding)
    return Text(text, style=style)


def _cell(console: Console, cell: str) -> Text:
    return _text(console, cell, "bold" if isinstance(cell, tables.Best) else "")


def _print_table(console: Console, table: tables.Table) -> None:
    """Prints a table, in several parts if it is too wide, so that no score is cut short."""
    rows = [table.header, *(row for section in table.sections for row in section)]
    columns = zip(*rows, strict=True)
    widths = [max(_text(console, cell).cell_len for cell in column) for column in columns]
    widths = [min(width, max(console.width // 2 - _GAP, 1)) for width in widths]
    parts = [[0]]  # The columns of each part. Every part repeats the first, which names the rows.
    for column in range(1, len(widths)):
        used = sum(widths[shown] + _GAP for shown in parts[-1])
        if len(parts[-1]) > 1 and used + widths[column] > console.width:
            parts.append([0])
        parts[-1].append(column)

    console.line()
    console.print(_text(console, table.title, "bold"))
    for part in parts:
        if part is not parts[0]:
            console.line()
        grid = rich.table.Table(box=box.HORIZONTALS, show_edge=False, padding=(0, 0, 0, _GAP - 1))
        grid.pad_edge = False
        for column in part:
            heading = _text(console, table.header[column])
            justify: JustifyMethod = "left" if column < table.labels else "right"
            grid.add_column(heading, justify=justify, width=widths[column], overflow="fold")
        for section in table.sections:
            for row in section:
                grid.add_row(*(_cell(console, row[column]) for column in part))
            grid.add_section()
        console.print(grid)


def _print_example(console: Console, example: Example) -> None:
    console.line()
    console.print(_text(console, f"{example.stage}: {example.query}"))
    for rank, hit in enumerate(example.retrieved, 1):
        name = hit.id if hit.title in ("", hit.id) else f"{hit.id}  {hit.title}"
        line = f"  {'*' if hit.relevant else ' '}{rank:>2}. {name}"
        text = _text(console, line, "green" if hit.relevant else "")
        overflow: OverflowMethod = "crop" if console.options.ascii_only else "ellipsis"
        console.print(text, no_wrap=True, overflow=overflow)
    if example.relevant and not any(hit.relevant for hit in example.retrieved):
        console.print(_text(console, f"    missed: {', '.join(example.relevant)}", "dim"))
