"""`lljax predict`: a trained run's answers for new input."""

import argparse
import json

from lljax import process


def add_to(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "predict",
        help="label new examples, or answer new questions, with a trained run",
        description="Prints a line of JSON for each example, from the latest model of a classifier "
        "or a stream. Local adaptation and routing are used where the method has them.",
    )
    parser.add_argument("run_dir", metavar="RUN_DIR", help="a run's MODEL_DIR")
    parser.add_argument(
        "file",
        metavar="FILE",
        help="text as CSV, TSV, JSON Lines or .txt; questions in any layout that training reads; "
        "an image or a folder of them; or a .npy array",
    )
    parser.add_argument("--task", metavar="NAME", help="the examples' task, if the run needs it")
    parser.add_argument("--text-column", default="text", metavar="NAME", help="default: text")
    parser.add_argument("--pair-column", metavar="NAME", help="a second text's, for pairs")
    parser.add_argument("--model", metavar="MODEL", help="the run's MODEL, if it has moved")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    process.set_up()
    from lljax.prediction import TrainedModel

    model = TrainedModel(arguments.run_dir, arguments.model)
    columns = [arguments.text_column, *filter(None, [arguments.pair_column])]
    for answer in model.predict_file(arguments.file, arguments.task, columns):
        print(json.dumps(answer))
