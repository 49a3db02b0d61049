"""What run folders of format 2 did differently from format 3.

Today a map records the values that its function is given. Format 2 recorded a list that was
written for each phase, which held parts of those values. Fits are recorded alike in both.
"""

from typing import Any


def as_recorded(phase: str, inputs: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """Returns a phase's inputs under the keys that format 2 gave the `stored` one."""
    inputs = _without_dev_data(inputs)
    if inputs["budget"]:
        return inputs
    inputs = dict(inputs)
    # Format 2 left out what the phase's other inputs imply, such as the body of a trained model.
    runtime = inputs.pop("runtime", {})
    inputs = {key: value for key, value in runtime.items() if key in stored} | inputs
    inputs.pop("rng_seed", None)
    inputs.pop("fit", None)
    inputs |= inputs.pop("annotation", {})
    inputs |= inputs.pop("writer", {})

    if phase == "fisher" and "indexer" in stored and isinstance(inputs["data"], dict):
        data = inputs.pop("data")
        inputs |= {"indexer": inputs.pop("model"), "ratio": data["ratio"]}
        if "queries" in stored:
            inputs["queries"] = data["queries"]
    if phase == "clusters" and "router" in inputs:
        inputs["data"] = inputs["data"]["train"]
    if phase == "memory" and "selection" in inputs:
        inputs["keys"] = bool(inputs["keys"])
    return inputs


def _without_dev_data(value: Any) -> Any:
    """Format 2 did not count a stage's dev data among what a user's method may have read."""
    if isinstance(value, list):
        return [*map(_without_dev_data, value)]
    if not isinstance(value, dict):
        return value
    if "method" in value and isinstance(value.get("stage"), dict):
        return value | {"stage": {k: item for k, item in value["stage"].items() if k != "dev"}}
    return {key: _without_dev_data(item) for key, item in value.items()}
