"""A run's files: JSON, and arrays in Orbax's format or in safetensors."""

import json
import os
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import safetensors.numpy
from etils import epath

from lljax.errors import UserError
from lljax.training.hosts import on_writer


def is_local(path: epath.Path) -> bool:
    return "://" not in os.fspath(path)


def resolve(folder: epath.PathLike) -> epath.Path:
    path = epath.Path(folder)
    return path.expanduser().resolve() if is_local(path) else path


@on_writer
def write_text(path: epath.Path, text: str) -> None:
    if not is_local(path):  # An object in a bucket appears whole by itself.
        path.write_text(text)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    partial.write_text(text)
    partial.replace(path)


def write_json(path: epath.Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")


def read_json(path: epath.Path) -> Any:
    try:
        return json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path}: {error}") from None


@on_writer
def remove(folder: epath.Path) -> None:
    if folder.exists():
        folder.rmtree()


@on_writer
def write_tensors(path: epath.Path, tensors: dict[str, np.ndarray]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    contiguous = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    path.write_bytes(safetensors.numpy.save(contiguous))


def read_tensors(path: epath.Path) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load(path.read_bytes())
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(f"Cannot read {path}: {error}") from None


def _checkpointer() -> ocp.Checkpointer:
    # Trained weights hardly compress, and trying costs seconds.
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_compression=False))


def save_arrays(folder: epath.Path, tree: Any) -> None:
    _checkpointer().save(folder, tree)


def load_arrays(folder: epath.Path, shardings: Any = None) -> Any:
    """Reads nested dicts of arrays: as NumPy, or onto devices given a like tree of shardings."""
    checkpointer = _checkpointer()
    try:
        if shardings is None:
            stored = checkpointer.metadata(folder).item_metadata.tree
            how = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), stored)
        else:
            how = jax.tree.map(lambda sharding: ocp.ArrayRestoreArgs(sharding=sharding), shardings)
        return checkpointer.restore(folder, restore_args=how)
    except Exception as error:  # Orbax wraps TensorStore's errors in a bare Exception.
        raise UserError(f"Cannot read the checkpoint {folder}: {str(error)[:300]}") from error
