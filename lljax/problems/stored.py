"""A run's runtime and latest predictor, made again from its folder. A folder supplies no code."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from lljax.errors import require
from lljax.fingerprint import describe, without_code
from lljax.models import bodies
from lljax.models.backbone import Backbone, load_backbone, of_arrays
from lljax.models.bert.pretrained import load_bert
from lljax.problems.adaptation import LocalAdaptation
from lljax.problems.adapting import Adapting
from lljax.problems.classify import Classify, Spans
from lljax.problems.frozen import Frozen
from lljax.problems.labels import Labels
from lljax.problems.predictors import Plain, Predictor
from lljax.problems.routing import ByClusters, ByDiscriminator, Routed
from lljax.problems.runtime import Runtime
from lljax.problems.scenarios import Outputs
from lljax.problems.windows import Answers, Windows
from lljax.run_folder import Artifact, RunFolder
from lljax.training import MeshPartitioner, Partitioner

_KINDS = {
    kind.__name__: kind
    for kind in (Plain, Frozen, Adapting, LocalAdaptation, Routed, ByDiscriminator, ByClusters)
}
_BATCH_SIZE = 32


def runtime_of(
    backbone: Backbone, task: Outputs | Windows, partitioner: Partitioner, batch_size: int
) -> Runtime:
    """For a choice among `Outputs`, or of spans in `Windows`."""
    if isinstance(task, Outputs):
        problem = Classify(backbone.body, task.sizes[-1], backbone.seed)
        return Runtime(problem, Labels(backbone, task), backbone, partitioner, batch_size)
    spans, (length,) = Spans(backbone.body, seed=backbone.seed), backbone.input_shape
    answers = Answers(load_bert(backbone.name).tokenizer, spans, length, task)
    return Runtime(spans, answers, backbone, partitioner, batch_size)


def to_json(value: Any) -> Any:
    """A predictor, in which an artifact is its place in the run folder."""
    if isinstance(value, Artifact):
        return {"artifact": value.folder.parts[-2:]}
    if dataclasses.is_dataclass(value):
        fields = {f.name: to_json(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {"kind": type(value).__name__} | fields
    if isinstance(value, tuple | list):
        return [*map(to_json, value)]
    is_plain = value is None or isinstance(value, str | int | float)
    return value if is_plain else {"kind": type(value).__name__}


def scored_stages(run: RunFolder) -> list[str]:
    """The tasks up to the last that was scored."""
    names = [task["name"] for task in run.manifest["tasks"]]
    scored = [place for place, name in enumerate(names) if f"{name}/scores" in run.phases]
    require(scored, f"{run.folder} has not finished a task yet.")
    return names[: scored[-1] + 1]


def scored_model(run: RunFolder, stage: str) -> Artifact:
    return run.artifact(stage, run.artifact(stage, "scores").load()["model"])


def load_predictor(run: RunFolder, own: Iterable[type]) -> tuple[list[str], Predictor]:
    """The stages that have been learnt, and the latest predictor, of our classes or the `own`."""
    if not (run.folder / "predictor.json").exists():  # As in a classification run of format 1.
        stages = scored_stages(run)
        return stages, Plain(scored_model(run, stages[-1]))
    latest = run.read("predictor.json")
    kinds = _KINDS | {kind.__name__: kind for kind in own}
    return latest["stages"], _from_json(latest["predictor"], run, kinds)


def load_runtime(run: RunFolder, model: Any, any_code: bool, stages: int | None = None) -> Runtime:
    """For the first `stages` tasks. `model` is the study's own, or where its MODEL is now."""
    manifest = run.manifest
    tasks, backbone = manifest["tasks"][:stages], _backbone(run, model, any_code)
    if manifest.get("windows"):
        return runtime_of(backbone, Windows(**manifest["windows"]), MeshPartitioner(), _BATCH_SIZE)
    # A stream of format 1 numbers its classes by their names.
    names = [*dict.fromkeys(name for task in tasks for name in task["classes"])]
    numbers = [np.array(t.get("outputs") or [*map(names.index, t["classes"])]) for t in tasks]
    apart = manifest["scenario"] == "task-incremental"
    outputs = Outputs(numbers, [task["classes"] for task in tasks], apart)
    return runtime_of(backbone, outputs, MeshPartitioner(), _BATCH_SIZE)


def raw_shape(run: RunFolder) -> tuple[int, ...]:
    """Of one input: () for text, (size,) for a vector, or (height, width, channels)."""
    trained = _trained(run)
    return tuple(
        run.manifest.get("raw_shape", () if "vocabulary" in trained else trained["input_shape"])
    )


def _trained(run: RunFolder) -> dict[str, Any]:
    return next(entry.inputs for entry in run.phases.values() if "body" in entry.inputs)


def _backbone(run: RunFolder, model: Any, any_code: bool) -> Backbone:
    manifest, trained, shape = run.manifest, _trained(run), raw_shape(run)
    stored, name = manifest["body"], model or manifest["model"]
    if stored["kind"] == "nnx":
        require(
            not isinstance(name, str),
            f"{run.folder} is of your own {stored['name']}, whose code a run folder does not hold. "
            "In Python, give it as `model` to TrainedModel or FinishedRun.",
        )
        backbone = load_backbone(name, shape, image_size=manifest["image_size"])
        was = {key: trained.get(key) for key in ("body", "vocabulary")}
        now = {"body": describe(backbone.body), "vocabulary": backbone.vocabulary}
        require(
            without_code(was["body"]) == without_code(now["body"]),
            f"{backbone.name} is not built as the run's {stored['name']} was.",
        )
        require(
            without_code(was) == without_code(now),
            "The run had another `encode`. Give the backbone as from_nnx(module, encode) made it.",
        )
        require(
            any_code or was == now,
            f"The code of {backbone.name} or of its `encode`, or a global that they read, is not "
            "what the run had. If that changes no result, give accept_changed_code=True.",
        )
        return dataclasses.replace(backbone, seed=manifest["seed"])
    body = bodies.from_json(stored)
    if shape:
        backbone = of_arrays(body, tuple(trained["input_shape"]))
        return dataclasses.replace(backbone, seed=manifest["seed"])
    backbone = load_backbone(
        name,
        (),
        pretrained=manifest.get("pretrained", True),
        seed=manifest["seed"],
        max_length=trained["input_shape"][0],
        tokenizer=manifest.get("tokenizer"),
    )
    require(
        backbone.vocabulary == trained["vocabulary"],
        f"{backbone.name} has another tokenizer than the run had. Give the right one as --model.",
    )
    require(  # Its keys and its adapters rest on the first weights.
        manifest["study"] != "stream" or backbone.fingerprint == manifest["backbone"][0],
        f"{backbone.name} is not the model that the run started from. Give that one as --model.",
    )
    return dataclasses.replace(backbone, body=body)


def _from_json(stored: Any, run: RunFolder, kinds: dict[str, type]) -> Any:
    if isinstance(stored, list):
        return tuple(_from_json(each, run, kinds) for each in stored)
    if not isinstance(stored, dict):
        return stored
    if "artifact" in stored:
        return run.artifact(*stored["artifact"])
    require(
        stored["kind"] in kinds,
        f"{run.folder} predicts with {stored['kind']}, whose code a run folder does not hold. "
        "If it is a dataclass of artifacts and settings, give it among TrainedModel's `classes`.",
    )
    fields = {key: _from_json(each, run, kinds) for key, each in stored.items() if key != "kind"}
    return kinds[stored["kind"]](**fields)
