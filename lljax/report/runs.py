"""Reads and checks a run folder's manifest.json, results.json and metrics.jsonl."""

import contextlib
import dataclasses
import json
import math
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Any

from etils import epath

from lljax.errors import UserError
from lljax.report.files import read_text
from lljax.report.plots import Plot, read_plot
from lljax.report.text import printable
from lljax.run_folder import FORMAT_VERSION, RunFolder
from lljax.store import buckets
from lljax.store.kinds import refuse_another_kind

Matrix = list[list[float | None]]


@dataclasses.dataclass(frozen=True)
class Corpus:
    """A corpus's numbers of documents and of queries in each split."""

    name: str
    documents: int
    train: int | None
    dev: int | None
    test: int | None


@dataclasses.dataclass(frozen=True)
class Retrieved:
    id: str
    title: str
    relevant: bool


@dataclasses.dataclass(frozen=True)
class Example:
    """A query, the ids of its relevant documents, and what the model retrieved."""

    stage: str
    query: str
    relevant: list[str]
    retrieved: list[Retrieved]


@dataclasses.dataclass(frozen=True)
class Memorization:
    """The first stage's indexing accuracy by step, and its documents by forgetting events."""

    steps: list[int]
    indexing_accuracy: list[float]
    documents_by_events: list[int]
    never_recalled: int

    def percent(self, documents: int) -> float:
        return 100 * documents / (sum(self.documents_by_events) + self.never_recalled)


@dataclasses.dataclass(frozen=True)
class Run:
    """What the reports show of one run. All of its text has been through `printable`.

    Attributes:
        folder: Its MODEL_DIR.
        study, method, model, seed: What was run.
        corpora: The sizes of a DSI++ run's corpora.
        skipped: Counts of what was left out of the data.
        stages: Their names, in order.
        metrics, dev: Score matrices by metric, on test and on dev data. Row i is after stage i.
        baselines: The same for each baseline, such as BM25.
        examples: Some queries, with what they retrieved.
        memorization: The forgetting events of the first stage, if they were counted.
        setting: A classification run's benchmark and scenario.
        order: Of that benchmark's tasks.
        plots: Those that the study described.
        source: Of a DSI++ run's corpora.
        forward_transfer: By metric, where it is defined.
        is_finished: Whether it has scored its last stage.
        place: Of its variant, in a sweep.
        sweep_runs: How many runs that sweep was to make.
        variant: The name of that, once `by_variant` has given it.
        passed_over: Whether other settings of its variant did better on dev data.

    Example:
        >>> from lljax.report import load_run
        >>> [len(row) for row in load_run("runs/example").metrics["accuracy"]]
        [1, 2, 3]
    """

    folder: epath.Path
    study: str
    method: str
    model: str
    seed: int
    corpora: list[Corpus]
    skipped: dict[str, int]
    stages: list[str]
    metrics: dict[str, Matrix]
    dev: dict[str, Matrix]
    baselines: dict[str, dict[str, Matrix]]
    examples: list[Example]
    memorization: Memorization | None = None
    setting: str = ""
    order: int | None = None
    plots: list[Plot] = dataclasses.field(default_factory=list)
    source: str = ""
    forward_transfer: dict[str, float | None] = dataclasses.field(default_factory=dict)
    is_finished: bool = True
    place: int = 0
    sweep_runs: int = 0
    variant: str = ""
    passed_over: bool = False

    @property
    def dev_metric(self) -> str | None:
        """The one that a sweep chooses by. For pruning it is the accuracy at the last ratio."""
        ratios = [metric for metric in self.dev if metric.startswith("accuracy@")]
        return next((m for m in ratios[::-1] or self.dev if m != "indexing_accuracy"), None)


# Quantity -> phase -> stage -> step -> value.
Curves = dict[str, dict[str, dict[str, dict[int, float]]]]


def load_run(run_dir: epath.PathLike) -> Run:
    """Reads the manifest and results in `run_dir`. A missing or bad file is a `UserError`.

    Example:
        >>> from lljax.report import load_run
        >>> load_run("runs/example").stages
        ['task1', 'task2', 'task3']
    """
    folder = buckets.path(run_dir)
    if not folder.is_dir():
        raise UserError(printable(f"{folder} is not a folder. Give a MODEL_DIR."))
    if not (folder / "manifest.json").exists():
        refuse_another_kind(folder, "run")
    with _document(folder / "manifest.json", "Give a run's or a sweep's MODEL_DIR.") as manifest:
        described: dict[str, Any] = {
            "study": _text(manifest, "study"),
            "method": _text(manifest, "method"),
            "model": _text(manifest, "model", required=False),
            "seed": _field(manifest, "seed", int),
            "corpora": [_corpus(entry) for entry in _optional(manifest, "corpora", list)],
            "skipped": _counts(_optional(manifest, "skipped", dict)),
            "setting": ", ".join(
                _text(manifest, k) for k in ("benchmark", "scenario") if k in manifest
            ),
            "source": _text(manifest, "source", required=False),
            "order": _field(manifest, "order", int | NoneType),
        }
        planned = len(_optional(manifest, "tasks", list) or described["corpora"])
    if (folder / "sweep.json").exists():
        with _document(folder / "sweep.json", "") as sweep:
            described["place"] = _field(sweep, "place", int)
            described["sweep_runs"] = _optional(sweep, "runs", int)
    with _document(
        folder / "results.json", "Run the training command again to make it."
    ) as results:
        stages = [printable(stage) for stage in _field(results, "stages", list)]
        metrics = _matrices(_field(results, "metrics", dict), len(stages))
        if not stages or not metrics:
            raise ValueError("it holds no scores")
        baselines = _optional(results, "baselines", dict)
        return Run(
            folder=folder,
            **described,
            stages=stages,
            metrics=metrics,
            dev=_matrices(_optional(results, "dev", dict), len(stages)),
            baselines={
                printable(name): _matrices(_field(baselines, name, dict), len(stages))
                for name in baselines
            },
            examples=[_example(entry) for entry in _optional(results, "examples", list)],
            memorization=_memorization(_optional(results, "memorization", dict)),
            plots=[read_plot(entry) for entry in _optional(results, "plots", list)],
            forward_transfer={
                printable(metric): _field(entry, "forward", int | float | NoneType)
                for metric, entry in _optional(results, "transfer", dict).items()
            },
            is_finished=len(stages) >= planned,
        )


def load_curves(run_dir: epath.PathLike) -> Curves:
    """Reads the `loss` and `dev_score` of each logged step, if the run has a log."""
    path = buckets.path(run_dir) / "metrics.jsonl"
    curves: Curves = {}
    for number, row in RunFolder(path.parent).log():
        with _malformed(f"{path}, line {number},"):
            for quantity in ("loss", "dev_score"):
                value = _field(row, quantity, int | float | NoneType)
                if value is not None and math.isfinite(value):
                    phases = curves.setdefault(quantity, {})
                    stages = phases.setdefault(_text(row, "phase", required=False), {})
                    # A resumed run logs some steps again, and the later row counts.
                    stages.setdefault(_text(row, "stage"), {})[_field(row, "step", int)] = value
    return curves


@contextlib.contextmanager
def _malformed(place: object) -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError, RecursionError) as error:
        message = f"{place} is malformed: {error}. Restore the file, or train again."
        raise UserError(printable(message)) from error


@contextlib.contextmanager
def _document(path: epath.Path, if_missing: str) -> Iterator[dict[str, Any]]:
    """Yields a versioned JSON file's content, and blames the file for faults met in parsing it."""
    if not path.exists():
        raise UserError(printable(f"{path} does not exist. {if_missing}"))
    with _malformed(path):
        content = json.loads(read_text(path))
        if (version := _field(content, "format_version", int)) > FORMAT_VERSION:
            raise UserError(
                f"{printable(path)} has format_version {version}, and this lljax reads up to "
                f"{FORMAT_VERSION}. Upgrade lljax."
            )
        yield content


def _field(entry: Any, key: str, kind: type | UnionType) -> Any:
    if not isinstance(entry, dict):
        raise ValueError(f"expected an object with {key!r}, found {entry!r:.40}")
    value = entry.get(key)
    if not isinstance(value, kind):
        raise ValueError(f"{key!r} cannot be {value!r:.40}" if key in entry else f"no {key!r}")
    return value


def _optional(entry: Any, key: str, kind: type) -> Any:
    return _field(entry, key, kind | NoneType) or kind()


def _text(entry: Any, key: str, required: bool = True) -> str:
    return printable((_field if required else _optional)(entry, key, str))


def _counts(entry: dict[str, Any]) -> dict[str, int]:
    return {printable(what): count for what in entry if (count := _field(entry, what, int))}


def _corpus(entry: Any) -> Corpus:
    queries = [_field(entry, split, int | NoneType) for split in ("train", "dev", "test")]
    return Corpus(_text(entry, "name"), _field(entry, "documents", int), *queries)


def _matrices(summaries: dict[str, Any], stages: int) -> dict[str, Matrix]:
    matrices = {}
    for metric, summary in summaries.items():
        matrix = _field(summary, "matrix", list)
        lengths = [len(row) if isinstance(row, list) else None for row in matrix]
        if lengths != list(range(1, stages + 1)):
            raise ValueError(f"the matrix of {metric!r} is not a triangle of {stages} rows")
        for cell in (cell for row in matrix for cell in row if cell is not None):
            if not isinstance(cell, int | float) or not math.isfinite(cell):
                raise ValueError(f"the matrix of {metric!r} holds {cell!r:.40}")
        matrices[printable(metric)] = matrix
    return matrices


def _memorization(entry: dict[str, Any]) -> Memorization | None:
    if not entry:
        return None
    keys = ("steps", "indexing_accuracy", "documents_by_events")
    steps, accuracy, counts = (_field(entry, key, list) for key in keys)
    never = _field(entry, "never_recalled", int)
    numbers = all(isinstance(value, int | float) for value in steps + accuracy + counts)
    if not (numbers and counts and sum(counts) + never > 0 and len(steps) == len(accuracy) > 0):
        raise ValueError("the curves of 'memorization' are not whole")
    return Memorization(steps, accuracy, counts, never)


def _example(entry: Any) -> Example:
    return Example(
        stage=_text(entry, "stage"),
        query=_text(entry, "query"),
        relevant=[printable(docid) for docid in _field(entry, "relevant", list)],
        retrieved=[
            Retrieved(
                _text(hit, "id"), _text(hit, "title", required=False), _field(hit, "relevant", bool)
            )
            for hit in _field(entry, "retrieved", list)
        ],
    )
