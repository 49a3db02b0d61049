"""A predictor as JSON data, in which an artifact is its place in the run folder."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from etils import epath

from lljax.errors import require
from lljax.training import Artifact


def to_json(value: Any) -> Any:
    if isinstance(value, Artifact):
        return {"artifact": value.folder.parts[-2:]}
    if dataclasses.is_dataclass(value):
        fields = {f.name: to_json(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {"kind": type(value).__name__} | fields
    return [*map(to_json, value)] if isinstance(value, tuple) else value


def from_json(stored: Any, folder: epath.Path, kinds: Iterable[type]) -> Any:
    """Makes objects of the `kinds` alone, so a run folder cannot name any other code."""
    if isinstance(stored, list):
        return tuple(from_json(each, folder, kinds) for each in stored)
    if not isinstance(stored, dict):
        return stored
    if "artifact" in stored:
        return Artifact(folder.joinpath("artifacts", *stored["artifact"]), "")
    named = {kind.__name__: kind for kind in kinds}
    require(
        stored["kind"] in named, f"{folder} predicts with {stored['kind']}, which is not lljax's."
    )
    fields = {key: from_json(each, folder, kinds) for key, each in stored.items() if key != "kind"}
    return named[stored["kind"]](**fields)
