"""What run folders of format 1 did differently from format 2.

Format 1 left out every setting that had its default, named a fit's method in each study's own
way, and knew the parts of an optimizer's state by their places.
"""

import functools
import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

# Those that stood in a fit's inputs as "method", with their state as "memory".
_WITH_MEMORY = ("ExperienceReplay", "AGem", "DarkReplay", "McSgd")
_ONLINE = {"memory": None, "replay": None, "projects": False, "meta": None, "own_keys": False}


def with_defaults(stored: Any) -> Any:
    """Returns a description of format 1, with the defaults of its release filled in."""
    if isinstance(stored, list):
        return [*map(with_defaults, stored)]
    if not isinstance(stored, dict):
        return stored
    whole = _defaults().get(stored.get("kind"), {}) | stored
    whole |= {"kind": "Classify"} if whole.get("kind") == "Classifier" else {}
    return {key: with_defaults(item) for key, item in whole.items()}


def as_recorded(phase: str, inputs: dict[str, Any]) -> dict[str, Any]:
    """Returns the inputs of a phase of format 2, under the keys that format 1 gave them."""
    inputs = dict(inputs)
    records = inputs.pop("methods", [])
    if own := [each for each in records if "code" in each["method"]]:
        return inputs | {"methods": own}  # Nothing in format 1 says what such a method did.
    if phase == "train" and isinstance(inputs.get("data"), dict):
        return inputs | {"method": _online([each["method"] for each in records])}
    if phase == "scores" and "metrics" in inputs and inputs["predictor"]["kind"] == "Plain":
        pairs = zip(*inputs["data"].values(), strict=True)
        data = [split for task in pairs for split in task]
        model = inputs.pop("predictor")["model"]
        return inputs | {"model": model, "data": data}
    if "old_documents" in inputs and "ewc" in inputs:
        inputs["ewc"] = dict(zip(("strength", "fisher"), inputs["ewc"], strict=True))
    if phase == "memory":
        inputs.pop("keys", None)
    for each in records:
        if (phase, each["method"]["kind"]) in (("pretrain", "MaskedFirst"), ("train", "Tartan")):
            inputs["method"] = each["method"]
        if each["method"]["kind"] in _WITH_MEMORY:
            inputs |= {"method": each["method"], "memory": each["state"]}
            inputs |= {"tuned": each["made"][0]} if "made" in each else {}
    return inputs


def fault(phase: str, inputs: dict[str, Any]) -> str | None:
    """Returns why no other run may take the phase over, though its inputs are the same."""
    text = json.dumps(inputs)
    faults = {
        "whose Diversity chose almost at random": '"kind": "Diversity"' in text,
        "whose replay moved no running statistics": "memory" in inputs and "ResNetBody" in text,
        "whose logits were in bfloat16": inputs.get("dtype") == "bfloat16",
        "whose BM25 had other terms": phase == "bm25",
    }
    return next((reason for reason, applies in faults.items() if applies), None)


def matched(wanted: Iterable[str], stored: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """Returns, for each path of a state, the stored one with the same field and parameter.

    Args:
        wanted: The paths of the state today, with dots between their parts.
        stored: The paths in the file.
        names: The names of the fit's transforms and callbacks.
    """
    wrappers = {"optimizer", "objective", "callbacks", *names}

    def field(path: str) -> str:
        first, dot, rest = path.partition(".")
        return field(rest) if dot and (first.isdigit() or first in wrappers) else path

    unclaimed = defaultdict(list)
    for path in sorted(stored):
        unclaimed[field(path)].append(path)
    return {p: unclaimed[field(p)].pop(0) for p in sorted(wanted) if unclaimed[field(p)]}


def state_prefix(paths: Collection[str], name: str) -> str:
    """Returns how the paths of a kept state begin. Format 1 had one at most, at the place 0."""
    return "0." if any(path.startswith("0.") for path in paths) else f"{name}."


def with_outputs(manifest: dict[str, Any]) -> dict[str, Any]:
    """Adds each task's outputs to the manifest of a stream, which numbered classes by name."""
    if manifest.get("study") != "stream":
        return manifest
    names = [*dict.fromkeys(name for task in manifest["tasks"] for name in task["classes"])]
    tasks = [{"outputs": [*map(names.index, task["classes"])]} | task for task in manifest["tasks"]]
    return manifest | {"tasks": tasks}


def training_windows(inputs: dict[str, Any], without_answer: int | None) -> dict[str, Any]:
    """Returns the settings of `Windows` under which a stream goes on as format 1 began it."""
    if not (stored := inputs.get("windows")):
        return {}
    return {"with_answer": None, "without_answer": without_answer or stored.get("without_answer")}


def remove_cached_texts(cache: Path) -> None:
    """Deletes the tokenised documents that a DSI++ run left in its cache."""
    for tokens in cache.glob("dsi_*"):
        tokens.unlink(missing_ok=True)


def _online(methods: list[dict[str, Any]]) -> dict[str, Any]:
    """A stream's methods were one record."""
    online: dict[str, Any] = {"kind": "Online", "adaptation": None} | _ONLINE
    for method in methods:
        online |= {"memory": method["memory"]} if "memory" in method else {}
        parts: dict[str, Any] = {
            "ExperienceReplay": {"replay": method.get("weight")},
            "GenerativeReplay": {"replay": 1},
            "AGem": {"projects": True},
            "MetaLoss": {"meta": method},
            "OwnKeys": {"own_keys": True},
        }
        online |= parts.get(method["kind"], {})
    return online


@functools.cache
def _defaults() -> dict[Any, dict[str, Any]]:
    return json.loads(Path(__file__).with_name("format_1_defaults.json").read_bytes())
