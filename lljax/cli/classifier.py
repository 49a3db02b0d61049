"""`lljax classifier`: teaching, asking and scoring a live classifier."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from typing import Any

import lljax
from lljax.cli import commands
from lljax.cli.commands import one_line
from lljax.packaged import IMAGE_ENCODER, SENTENCE_ENCODER

_LABELLED = "a table or JSON Lines of text and label, or a folder with a folder of images per class"
_NAMED, _WEAKEST = 10, 20


def add_to(subparsers: argparse._SubParsersAction) -> None:
    add = commands.group(subparsers, "classifier", "keep a classifier of text or images current")

    def command(name: str, action: Callable[[Any], None], about: str) -> argparse.ArgumentParser:
        own = add(name, action, about)
        own.add_argument("folder", metavar="FOLDER", help="the classifier's folder")
        if name in ("learn", "eval"):
            own.add_argument("file", metavar="FILE", help=_LABELLED)
            own.add_argument(
                "--label-column", default="label", metavar="NAME", help="default: label"
            )
        if name in ("learn", "eval", "predict"):
            own.add_argument("--text-column", default="text", metavar="NAME", help="default: text")
        if name in ("learn", "eval", "info"):
            own.add_argument("--json", action="store_true", help="print JSON")
        return own

    own = command("learn", _learn, "take in examples, and make the classifier if there is none")
    about = f"of a new classifier (default: {SENTENCE_ENCODER}, or {IMAGE_ENCODER} for images)"
    own.add_argument("--model", metavar="NAME", help=about)
    about = "take the file's labels even where they undo a correction or a rename"
    own.add_argument("--overwrite", action="store_true", help=about)
    own = command("predict", _predict, "print a line of JSON with the labels of each example")
    about = "a table, JSON Lines or .txt of texts; or an image, or a folder of them"
    own.add_argument("file", metavar="FILE", help=about)
    own.add_argument("--k", type=int, default=3, help="labels under top (default: 3)")
    command("eval", _evaluate, "score it in all and by class, with the commonest confusions")
    command("forget", _forget, "delete classes").add_argument("labels", nargs="+", metavar="LABEL")
    own = command("rename", _rename, "give a class another label, or merge it into another class")
    own.add_argument("old", metavar="OLD")
    own.add_argument("new", metavar="NEW")
    command("info", _info, "show its model and its classes")
    own = command("export", _export, "write a folder that predicts without JAX")
    own.add_argument("out", metavar="OUT", help="a new or empty folder")


def _columns(arguments: argparse.Namespace) -> dict[str, str]:
    return {"text_column": arguments.text_column, "label_column": arguments.label_column}


def _learn(arguments: argparse.Namespace) -> None:
    classifier = lljax.Classifier(arguments.folder, arguments.model)
    learnt = classifier.learn(arguments.file, overwrite=arguments.overwrite, **_columns(arguments))
    if arguments.json:
        print(json.dumps(vars(learnt)))
    counts = {
        "added": learnt.added,
        "relabelled": learnt.relabelled,
        "kept as corrected": learnt.kept,
        "known already": learnt.known,
    }
    done = ", ".join(f"{n:,} {what}" for what, n in counts.items() if n or what == "added")
    _say(f"Examples: {done}. New classes: {_some(learnt.new_classes) or 'none'}", classifier)


def _predict(arguments: argparse.Namespace) -> None:
    classifier = lljax.Classifier(arguments.folder)
    for answer in classifier.classify_file(arguments.file, arguments.k, arguments.text_column):
        print(json.dumps(answer))


def _evaluate(arguments: argparse.Namespace) -> None:
    scores = lljax.Classifier(arguments.folder).evaluate(arguments.file, **_columns(arguments))
    if unknown := scores["unknown_labels"]:
        print(f"Labels that it lacks, which count as misses: {_some(unknown)}.", file=sys.stderr)
    if arguments.json:
        print(json.dumps(scores))
        return
    rows = sorted(scores["classes"], key=lambda row: row["f1"])
    which = f" (the weakest {_WEAKEST}; --json has all {len(rows):,})" * (len(rows) > _WEAKEST)
    print(f"Examples  Precision  Recall     F1  Class{which}")
    for row in rows[:_WEAKEST]:
        figures = "{examples:8,}  {precision:9.1f}  {recall:6.1f}  {f1:5.1f} ".format(**row)
        print(figures, one_line(row["label"]))
    if scores["confusions"]:
        print("\nThe commonest confusions:")
    for each in scores["confusions"]:
        print(
            f"{each['count']:8,}  {one_line(each['label'])} taken for {one_line(each['predicted'])}"
        )
    print(
        "\nAccuracy {accuracy:.1f} on {examples:,} examples. Macro F1 {macro_f1:.1f}, calibration "
        'error {calibration_error:.1f}, "none of these" for {none_of_these:.1f}%.'.format(**scores)
    )


def _forget(arguments: argparse.Namespace) -> None:
    (classifier := lljax.Classifier(arguments.folder)).forget(*arguments.labels)
    _say(f"Forgot {_some(arguments.labels)}", classifier)


def _rename(arguments: argparse.Namespace) -> None:
    merged = (classifier := lljax.Classifier(arguments.folder)).rename(arguments.old, arguments.new)
    done = "Merged {} into {}" if merged else "Renamed {} to {}"
    _say(done.format(arguments.old, arguments.new), classifier)


def _info(arguments: argparse.Namespace) -> None:
    info = lljax.Classifier(arguments.folder).info()
    if arguments.json:
        print(json.dumps(info))
        return
    classes = info.pop("classes")
    for key, value in (info | {"classes": len(classes)}).items():
        print(f"{key}: {json.dumps(value)}")
    for label, count in classes.items():
        print(f"{count:8,}  {one_line(label)}")


def _export(arguments: argparse.Namespace) -> None:
    lljax.Classifier(arguments.folder).export(arguments.out)
    print(one_line(f"Wrote {arguments.out}. Its predict.py says how to use it."), file=sys.stderr)


def _some(labels: Sequence[Any]) -> str:
    more = f" and {len(labels) - _NAMED:,} more" * (len(labels) > _NAMED)
    return ", ".join(map(one_line, labels[:_NAMED])) + more


def _say(done: str, classifier: Any) -> None:
    info = classifier.info()
    counts = f"Classes: {len(info['classes']):,}, with {info['examples']:,} examples"
    print(one_line(f"{done}. {counts}."), file=sys.stderr)
