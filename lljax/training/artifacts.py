"""Writing an artifact, on however many hosts."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from etils import epath
from flax import traverse_util

from lljax import store
from lljax.run_folder import Artifact
from lljax.store import arrays
from lljax.training.hosts import on_writer


@dataclass(frozen=True)
class Unwritten(Artifact):
    """One whose value comes from a function, and not from its folder."""

    compute: Callable[[], Any] = dict

    def load(self) -> Any:
        return self.compute()


def save(folder: epath.Path, value: Any) -> None:
    on_writer(store.remove)(folder)
    if not any(isinstance(leaf, np.ndarray | jax.Array) for leaf in jax.tree.leaves(value)):
        on_writer(store.write_json)(folder / "value.json", value)
    elif tensors := _for_one_file(value := jax.device_get(value)):
        on_writer(arrays.write_tensors)(folder / "arrays.safetensors", tensors)
    else:
        arrays.save_arrays(folder / "arrays", value)


@on_writer
def copy(source: epath.Path, target: epath.Path) -> None:
    """Takes over another run's artifact. Local files are linked, which costs no space."""
    store.remove(target)
    target.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        if path.is_dir():
            copy(path, target / path.name)
            continue
        try:
            os.link(path, target / path.name)
        except OSError:  # Another file system, or a bucket.
            path.copy(target / path.name)


def _for_one_file(tree: Any) -> dict[str, np.ndarray] | None:
    """The arrays by path, if they are small and the tree can be made again from them."""
    if not isinstance(tree, dict):
        return None
    flat = traverse_util.flatten_dict(tree, keep_empty_nodes=True)
    is_plain = all(isinstance(leaf, np.ndarray) for leaf in flat.values()) and all(
        isinstance(key, str) and "/" not in key for path in flat for key in path
    )
    if not is_plain or not arrays.fit_one_file([*flat.values()]):
        return None
    return {"/".join(path): leaf for path, leaf in flat.items()}
