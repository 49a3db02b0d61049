"""A packaged source of tasks as JSON data, so that a run can say where its data lies."""

import dataclasses
import json
import os
from typing import Any

from lljax.data import tasks
from lljax.errors import require
from lljax.fingerprint import plain

_PARTS = ("Benchmark", "Examples", "Task", "TaskSource")
_KINDS: dict[str, Any] = {n: getattr(tasks, n) for n in tasks.__all__ if n not in _PARTS}


def to_json(source: Any) -> dict[str, Any] | None:
    """Describes a packaged source of tasks as JSON data. Any other source gives None."""
    if type(source) not in _KINDS.values():
        return None
    settings = json.loads(json.dumps(dataclasses.asdict(source), default=plain))
    if (folder := settings.get("data_dir")) and "://" not in folder:
        settings["data_dir"] = os.path.abspath(os.path.expanduser(folder))
    return {"kind": type(source).__name__, "settings": settings}


def from_json(stored: dict[str, Any], data_dir: str | None = None) -> Any:
    """Rebuilds a source from `to_json`. It never downloads, even if the run did."""
    require(stored["kind"] in _KINDS, f"{stored['kind']} is not a source of tasks that lljax has.")
    changes = {"download": False} | ({"data_dir": data_dir} if data_dir else {})
    settings = {name: changes.get(name, value) for name, value in stored["settings"].items()}
    return _KINDS[stored["kind"]](**settings)
