"""A run's runtime and latest predictor, made again from its folder. A folder supplies no code."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from lljax.errors import require
from lljax.fingerprint import describe, stored_name, without_code
from lljax.models import bodies
from lljax.models.backbone import Backbone, load_backbone, of_arrays
from lljax.models.bert.pretrained import load_bert
from lljax.problems.adaptation import LocalAdaptation
from lljax.problems.adapting import Adapting
from lljax.problems.classify import Classify, Spans
from lljax.problems.frozen import Frozen
from lljax.problems.labels import Labels
from lljax.problems.predictors import Encoded, Plain, Predictor
from lljax.problems.routing import ByClusters, ByDiscriminator, Routed
from lljax.problems.scenarios import Outputs
from lljax.problems.windows import Answers, Windows
from lljax.run_folder import Artifact, RunFolder
from lljax.training import MeshPartitioner
from lljax.training.runtime import Runtime

_KINDS = (Plain, Encoded, Frozen, Adapting, LocalAdaptation, Routed, ByDiscriminator, ByClusters)
_BATCH_SIZE = 32


def problem_of(backbone: Backbone, task: Outputs | Windows, **settings: Any) -> Classify:
    """Returns the problem of choosing among `Outputs`, or of choosing spans in `Windows`."""
    if isinstance(task, Outputs):
        labels = Labels(backbone, task)
        return Classify(backbone.body, task.sizes[-1], backbone.seed, format=labels, **settings)
    answers = Answers(load_bert(backbone.name).tokenizer, backbone, task)
    return Spans(backbone.body, seed=backbone.seed, format=answers, **settings)


def to_json(value: Any) -> Any:
    """Returns a predictor as JSON data, in which an artifact is its place in the run folder."""
    if isinstance(value, Artifact):
        return {"artifact": value.folder.parts[-2:]}
    if dataclasses.is_dataclass(value):
        fields = {f.name: to_json(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {"kind": stored_name(type(value))} | fields
    if isinstance(value, tuple | list):
        return [*map(to_json, value)]
    is_plain = value is None or isinstance(value, str | int | float)
    return value if is_plain else {"kind": type(value).__name__}


def load_predictor(run: RunFolder, own: Iterable[type]) -> tuple[list[str], Predictor]:
    """Returns the stages that have been learnt, and the latest predictor.

    Args:
        run: The run's folder.
        own: The user's classes that the predictor may be made of, beside lljax's.
    """
    latest = run.predictor()
    kinds = {stored_name(kind): kind for kind in (*_KINDS, *own)}
    return latest["stages"], _from_json(latest["predictor"], run, kinds)


def load_runtime(run: RunFolder, model: Any, any_code: bool, stages: int | None = None) -> Runtime:
    """Returns the run's problem on the devices.

    Args:
        run: The run's folder.
        model: The study's own model, or where its MODEL is now, or None for where it was.
        any_code: Whether the code of the study's own model may have been edited since.
        stages: How many tasks the head has outputs for. None stands for all.
    """
    manifest = run.manifest
    tasks = manifest["tasks"][:stages]
    if manifest.get("windows"):
        task: Outputs | Windows = Windows(**manifest["windows"])
    else:
        apart = manifest["scenario"] == "task-incremental"
        numbers = [np.array(each["outputs"]) for each in tasks]
        task = Outputs(numbers, [each["classes"] for each in tasks], apart)
    problem = problem_of(_backbone(run, model, any_code), task)
    return Runtime(problem, MeshPartitioner(), _BATCH_SIZE)


def raw_shape(run: RunFolder) -> tuple[int, ...]:
    """Returns the shape of one input: () for text, (size,), or (height, width, channels)."""
    trained = _trained(run)
    return tuple(
        run.manifest.get("raw_shape", () if "vocabulary" in trained else trained["input_shape"])
    )


def _trained(run: RunFolder) -> dict[str, Any]:
    """Returns what the first phase that ran the model recorded of it."""
    records = (entry.inputs.get("runtime", entry.inputs) for entry in run.phases.values())
    return next(record for record in records if "body" in record)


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
