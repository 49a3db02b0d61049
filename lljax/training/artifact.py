"""What a phase leaves behind."""

import os
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from etils import epath
from flax import traverse_util

from lljax.training import hosts, storage

# Orbax takes some 50 ms however little it writes, and a single file is put together in memory.
_ONE_FILE_BYTES = 2**26


@dataclass(frozen=True)
class Artifact:
    """An immutable result: nested dicts of arrays, or JSON data.

    Put it among a later phase's inputs, and that phase is tied to all that this one came from.
    """

    folder: epath.Path
    fingerprint: str

    def load(self) -> Any:
        if (self.folder / "arrays").exists():
            return storage.load_arrays(self.folder / "arrays")
        if (self.folder / "arrays.safetensors").exists():
            tensors = storage.read_tensors(self.folder / "arrays.safetensors")
            return traverse_util.unflatten_dict(tensors, "/")
        return storage.read_json(self.folder / "value.json")

    def save(self, value: Any) -> None:
        storage.remove(self.folder)
        if not any(isinstance(leaf, np.ndarray | jax.Array) for leaf in jax.tree.leaves(value)):
            storage.write_json(self.folder / "value.json", value)
        elif tensors := _for_one_file(value := jax.device_get(value)):
            storage.write_tensors(self.folder / "arrays.safetensors", tensors)
        else:
            storage.save_arrays(self.folder / "arrays", value)

    @hosts.on_writer
    def copy_from(self, source: epath.Path) -> None:
        """Takes over another run's artifact. Local files are linked, which costs no space."""
        storage.remove(self.folder)
        _copy_folder(source, self.folder)


def _for_one_file(tree: Any) -> dict[str, np.ndarray] | None:
    """The arrays by path, if they are small and the tree can be made again from them."""
    if not isinstance(tree, dict):
        return None
    flat = traverse_util.flatten_dict(tree, keep_empty_nodes=True)
    if not (
        all(isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf" for leaf in flat.values())
        and all(isinstance(key, str) and "/" not in key for path in flat for key in path)
    ):
        return None
    sizes = [leaf.nbytes for leaf in flat.values()]
    if sum(sizes) > _ONE_FILE_BYTES and all(sizes):  # Orbax refuses an empty array.
        return None
    return {"/".join(path): leaf for path, leaf in flat.items()}


def _copy_folder(source: epath.Path, target: epath.Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        if path.is_dir():
            _copy_folder(path, target / path.name)
            continue
        try:
            os.link(path, target / path.name)
        except OSError:  # Another file system, or a bucket.
            path.copy(target / path.name)
