"""`lljax report`: tables and plots from run folders."""

import argparse
import sys

from lljax import process
from lljax.errors import require


def add_to(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "report",
        help="show a run's scores, or compare runs",
        description="Shows one run's scores, or compares the methods of a sweep or of several "
        "runs: their means over seeds and orders, and their paired differences. Runs of different "
        "models, corpus sizes, benchmarks or scenarios get separate tables.",
    )
    parser.add_argument(
        "run_dirs", nargs="+", metavar="RUN_DIR", help="the MODEL_DIR of a run or a sweep"
    )
    parser.add_argument(
        "--against",
        metavar="METHOD",
        help="the baseline of the differences (default: A for A+B, and otherwise the first)",
    )
    parser.add_argument("--html", metavar="FILE", help="write a page of tables and plots")
    parser.add_argument("--csv", metavar="FILE", help="write the scores, one to a row")
    parser.add_argument("--latex", metavar="FILE", help="write the tables, for booktabs")
    parser.add_argument("--differences", metavar="FILE", help="write the differences, as CSV")
    parser.add_argument("--plots", metavar="FOLDER", help="write each plot, and its numbers as CSV")
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=("pdf", "svg", "png"),
        help="the plots' format (default: pdf)",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    process.use_cpu_only()
    from lljax import report
    from lljax.report.files import identity, write_text

    runs = report.load_runs(*arguments.run_dirs)
    comparisons = report.compare(runs, arguments.against)
    is_single_run = len(runs) == 1
    outputs = [
        (arguments.csv, lambda: report.to_csv(comparisons)),
        (arguments.differences, lambda: report.differences_csv(comparisons)),
        (arguments.latex, lambda: report.to_latex(comparisons)),
        (
            arguments.html,
            lambda: (
                report.run_page(runs[0]) if is_single_run else report.comparison_page(comparisons)
            ),
        ),
    ]
    named = [identity(path) for path, _ in outputs if path is not None]
    require(
        len(set(named)) == len(named), "Give --csv, --differences, --latex and --html a file each."
    )
    require(
        arguments.plots or not arguments.format,
        "--format applies only to plots. Give --plots FOLDER too.",
    )
    # Files come first, so that they are written even if a pipe's reader stops early.
    for path, render in outputs:
        if path is not None:
            write_text(path, render())
            print(f"Wrote {path}", file=sys.stderr)
    if arguments.plots:
        saved = report.save_plots(runs, arguments.plots, arguments.format or "pdf")
        print(f"Wrote {len(saved)} plots and their numbers in {arguments.plots}", file=sys.stderr)
    if is_single_run:
        report.print_run(runs[0].folder)
    else:
        report.print_comparisons(comparisons)
