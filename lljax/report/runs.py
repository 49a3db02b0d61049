"""Reads and checks a run folder's manifest.json, results.json and metrics.jsonl."""

import contextlib
import dataclasses
import json
import math
import re
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Any

from etils import epath

from lljax.errors import UserError
from lljax.report.plots import Plot, read_plot
from lljax.report.text import printable
from lljax.run_folder import FORMAT_VERSION, RunFolder
from lljax.store import buckets
from lljax.store.files import follow_links
from lljax.store.kinds import refuse_another_kind
from lljax.store.sweep_layout import runs_of_sweep, split_arm

Matrix = list[list[float | None]]

_DEFAULT_VARIANT = "base"  # The only variant of a sweep that lists none.


@dataclasses.dataclass(frozen=True)
class Corpus:
    """The size of a corpus, in documents and in queries of each split."""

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
    """How well the first stage's documents were memorised during training.

    Attributes:
        steps: The training steps at which recall was measured.
        indexing_accuracy: The indexing accuracy at each of those steps.
        documents_by_events: Item n is the number of documents that were forgotten n times.
        never_recalled: The number of documents that were not recalled at any step.
    """

    steps: list[int]
    indexing_accuracy: list[float]
    documents_by_events: list[int]
    never_recalled: int

    def percent(self, documents: int) -> float:
        return 100 * documents / (sum(self.documents_by_events) + self.never_recalled)


@dataclasses.dataclass(frozen=True)
class Run:
    """The data that reports show of one run. Its text is safe to print in a terminal.

    Attributes:
        folder: The run's MODEL_DIR.
        study: The kind of study, such as "dsi".
        method: The name of the method that was run.
        model: The name of the model.
        seed: The run's random seed.
        corpora: The size of each corpus of a DSI++ run.
        skipped: How many items were left out of the data, by reason.
        stages: The names of the finished stages, in order.
        metrics: The score matrix of each metric on test data. Row i has the scores after stage i.
        dev: The score matrix of each metric on dev data.
        baselines: The test score matrices of each baseline, such as BM25.
        examples: Some test queries, with the documents that they retrieved.
        memorization: The forgetting events of the first stage, if they were counted.
        setting: The benchmark and scenario of a classification run.
        order: The number of the order in which the benchmark's tasks came.
        plots: The plots that the study described in its results.
        source: The data set that a DSI++ run's corpora came from.
        forward_transfer: The forward transfer of each metric, where it is defined.
        is_finished: Whether the run has scored its last stage.
        place: The position of the run's variant among those of its sweep.
        sweep_runs: The number of runs that the run's sweep was planned to make.
        variant: The name of the run's variant, or "" if the run is not part of a sweep.
        passed_over: Whether another point of the variant's grid did better on dev data.
        grid_point: The run's settings from its variant's grid, such as "EWC_LAMBDA=10".
        sweep: The folder of the run's sweep, or "" if the run is not part of one.
        is_named: Whether the user named the variant, which a sweep over seeds alone does not.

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
    grid_point: str = ""
    sweep: str = ""
    is_named: bool = False

    @property
    def name(self) -> str:
        """The run's label in reports, which is its variant and grid point, or else its method."""
        name = self.variant if self.is_named else self.method
        return f"{name}, {self.grid_point}" if self.grid_point else name

    @property
    def dev_metric(self) -> str | None:
        """The metric by which a sweep chooses settings, or None if there are no dev scores.

        It is the run's first metric other than indexing accuracy. For pruning, it is the accuracy
        at the last ratio.
        """
        if ratios := [metric for metric in self.dev if metric.startswith("accuracy@")]:
            return ratios[-1]
        return next((metric for metric in self.dev if metric != "indexing_accuracy"), None)


# Quantity -> phase -> stage -> step -> value.
Curves = dict[str, dict[str, dict[str, dict[int, float]]]]


def load_run(run_dir: epath.PathLike) -> Run:
    """Reads the manifest and results of one run. A missing or malformed file is a `UserError`.

    Args:
        run_dir: The run's MODEL_DIR, which may be one of a sweep's run folders.

    Returns:
        A `Run` with the scores of the stages that have finished.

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
    with _document(folder, "manifest.json", "Give a run's or a sweep's MODEL_DIR.") as manifest:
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
        with _document(folder, "sweep.json", "") as sweep:
            described["place"] = _field(sweep, "place", int)
            described["sweep_runs"] = _optional(sweep, "runs", int)
    with _document(folder, "results.json", "Run the training command again to make it.") as results:
        stages = [printable(stage) for stage in _field(results, "stages", list)]
        metrics = _matrices(_field(results, "metrics", dict), len(stages))
        if not stages or not metrics:
            raise ValueError("it holds no scores")
        baselines = _optional(results, "baselines", dict)
        return Run(
            folder=folder,
            **described,
            **sweep_fields(folder),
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


def sweep_fields(run_dir: epath.Path) -> dict[str, Any]:
    """Returns the fields that place a `Run` in its sweep, or none if no sweep made the folder."""
    folder = follow_links(run_dir)
    # A run that was copied out of its sweep keeps sweep.json, but its parent is not a variant.
    is_in_place = re.fullmatch(r"(order_-?\d+_)?seed_-?\d+", folder.name)
    return variant_fields(folder) if is_in_place and (folder / "sweep.json").exists() else {}


def variant_fields(folder: epath.Path) -> dict[str, Any]:
    """Returns the fields of a `Run` that follow from its path, SWEEP/VARIANT[,POINT]/seed_N."""
    sweep = folder.parent.parent
    variant, grid_point = split_arm(printable(folder.parent.name))
    # A user may well call one of several variants "base", and that name is kept.
    is_named = variant != _DEFAULT_VARIANT or any(
        split_arm(other.parent.name)[0] != variant
        for other in runs_of_sweep(sweep, "manifest.json")
    )
    return {
        "variant": variant,
        "grid_point": grid_point.replace(",", ", "),
        "sweep": printable(sweep),
        "is_named": is_named,
    }


def load_curves(run_dir: epath.PathLike) -> Curves:
    """Reads the `loss` and `dev_score` of each logged step, if the run has a log."""
    path = buckets.path(run_dir) / "metrics.jsonl"
    curves: Curves = {}
    for number, row in RunFolder(run_dir).log():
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
    """Turns an error in parsing into a `UserError` that names `place`."""
    try:
        yield
    except (ValueError, OverflowError, RecursionError) as error:
        message = f"{place} is malformed: {error}. Restore the file, or train again."
        raise UserError(printable(message)) from error


@contextlib.contextmanager
def _document(folder: epath.Path, name: str, if_missing: str) -> Iterator[dict[str, Any]]:
    """Yields one of a run's JSON files, and reports errors in the block as faults of that file."""
    path = folder / name
    if not path.exists():
        raise UserError(printable(f"{path} does not exist. {if_missing}"))
    with _malformed(path):
        content = _read(RunFolder(folder), name)
        if (version := _field(content, "format_version", int)) > FORMAT_VERSION:
            raise UserError(
                f"{printable(path)} has format_version {version}, and this lljax reads up to "
                f"{FORMAT_VERSION}. Upgrade lljax."
            )
        yield content


def _read(run: RunFolder, name: str) -> Any:
    try:
        return run.manifest if name == "manifest.json" else run.read(name)
    except UserError as error:
        # The reader says "Cannot read" for any failure. Broken JSON has a fix that we can name.
        if isinstance(error.__context__, json.JSONDecodeError):
            raise ValueError(error.__context__) from None
        raise UserError(printable(error)) from None


def _field(entry: Any, key: str, kind: type | UnionType) -> Any:
    """Returns `entry[key]`, or raises a ValueError if it is not of the type `kind`."""
    if not isinstance(entry, dict):
        raise ValueError(f"expected an object with {key!r}, found {entry!r:.40}")
    value = entry.get(key)
    if not isinstance(value, kind):
        raise ValueError(f"{key!r} cannot be {value!r:.40}" if key in entry else f"no {key!r}")
    return value


def _optional(entry: Any, key: str, kind: type) -> Any:
    """Returns `entry[key]`, or an empty value of the type `kind` if it is absent or null."""
    return _field(entry, key, kind | NoneType) or kind()


def _text(entry: Any, key: str, required: bool = True) -> str:
    return printable(_field(entry, key, str) if required else _optional(entry, key, str))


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
    are_numbers = all(isinstance(value, int | float) for value in steps + accuracy + counts)
    has_documents = are_numbers and counts and sum(counts) + never > 0
    if not (has_documents and len(steps) == len(accuracy) > 0):
        raise ValueError("the curves of 'memorization' are incomplete")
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
