"""`lljax analyze`: the loss landscape of classification runs."""

import argparse
import json
import math
import sys
from collections.abc import Callable
from typing import Any

from lljax import process


def add_to(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "analyze",
        help="measure the loss landscape of classification runs",
        description="Measures the loss around a run's models, on a sample of its data, which is "
        "read where the run read it. A TASK is a name, or a place in the run's order from 1.",
    )
    kinds = parser.add_subparsers(title="measures", dest="kind", metavar="MEASURE", required=True)

    def add(name: str, about: str, task: str) -> argparse.ArgumentParser:
        kind = kinds.add_parser(name, help=about, description=about.capitalize() + ".")
        kind.add_argument("run_dirs", nargs="+", metavar="RUN_DIR", help="a run's MODEL_DIR")
        kind.add_argument("--task", metavar="TASK", help=f"whose loss (default: {task})")
        kind.add_argument(
            "--split", choices=("train", "dev", "test"), help="default: dev, or test if none"
        )
        kind.add_argument(
            "--data-dir", metavar="FOLDER", help="the run's DATA_DIR, if it has moved"
        )
        kind.add_argument("--model", metavar="MODEL", help="the run's MODEL, if it has moved")
        kind.add_argument("--json", action="store_true", help="print the figures as JSON")
        kind.add_argument("--csv", metavar="FILE", help="write the figures, one to a row")
        kind.set_defaults(run=run)
        return kind

    contour = add("contour", "a task's loss over the plane through three models", "the first")
    contour.add_argument(
        "--models", nargs=3, metavar="TASK", help="or initial (default: the task and the next two)"
    )
    line = add("interpolate", "a task's loss on the way to each later model", "the first")
    for kind, points in ((contour, 15), (line, 11)):
        kind.add_argument("--points", type=_above(1), default=points, help="along an axis")
        kind.add_argument(
            "--out", metavar="FILE", help="a PNG, SVG or PDF (default: a PNG in the first run)"
        )
    sharpness = add("sharpness", "how far the loss rises near each task's model", "each")
    sharpness.add_argument("--epsilon", type=_above(0, float), default=5e-4, help="the box's size")
    space = sharpness.add_mutually_exclusive_group()
    space.add_argument("--dimensions", type=_above(0), default=100, help="of a random subspace")
    space.add_argument("--full", action="store_true", help="search over all parameters")
    hessian = add("hessian", "the largest curvatures at each task's model", "each")
    hessian.add_argument("--count", type=_above(0), default=5, help="how many eigenvalues")


def run(arguments: argparse.Namespace) -> None:
    process.set_up()
    from lljax.continual import FinishedRun, measures
    from lljax.report import charts, files, landscape

    kind, places = arguments.kind, (arguments.data_dir, arguments.model)
    runs = [FinishedRun(folder, *places) for folder in arguments.run_dirs]
    out = getattr(arguments, "out", None) or runs[0].folder / f"{kind}.png"
    charts.check_format(out)
    settings = {
        "contour": lambda: (arguments.models, arguments.points),
        "interpolate": lambda: (arguments.points,),
        "sharpness": lambda: (arguments.epsilon, None if arguments.full else arguments.dimensions),
        "hessian": lambda: (arguments.count,),
    }[kind]()
    found = [
        getattr(measures, kind)(run, arguments.task, arguments.split, *settings) for run in runs
    ]
    try:
        if arguments.csv:
            files.write_text(arguments.csv, landscape.to_csv(kind, found))
        if kind in landscape.PLOTS:
            landscape.plot(kind, found, out)
            print(f"Wrote {out}", file=sys.stderr)
    finally:  # The figures took long, so they are shown even if the plot cannot be written.
        print(json.dumps(found) if arguments.json else landscape.summary(kind, found))


def _above(least: int, kind: type = int) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not least < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"must be above {least}")
        return kind(text)

    return number
