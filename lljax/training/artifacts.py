"""Writing an artifact, on however many hosts."""

import hashlib
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from etils import epath
from flax import traverse_util

from lljax import store
from lljax.run_folder import Artifact
from lljax.run_folder.artifact import FROZEN_FILE, FROZEN_STAGE
from lljax.store import arrays
from lljax.training.hosts import on_writer


@dataclass(frozen=True)
class Unwritten(Artifact):
    """An artifact whose value comes from a function, and not from its folder."""

    compute: Callable[[], Any] = dict

    def load(self) -> Any:
        return self.compute()

    def _read(self) -> Any:
        return self.compute()


def save(folder: epath.Path, value: Any) -> None:
    on_writer(store.remove)(folder)
    if not any(isinstance(leaf, np.ndarray | jax.Array) for leaf in jax.tree.leaves(value)):
        on_writer(store.write_json)(folder / "value.json", value)
    elif tensors := _for_one_file(value := jax.device_get(value)):
        on_writer(arrays.write_tensors)(folder / "arrays.safetensors", tensors)
    else:
        arrays.save_arrays(folder / "arrays", value)


def save_model(
    folder: epath.Path,
    params: dict[str, Any],
    trainable: Callable[[str], bool],
    finished: Collection[Artifact],
) -> None:
    """Saves what a fit trained. The parts that it left frozen are stored once for the whole run.

    Args:
        folder: The fit's folder in `artifacts`.
        params: The fit's parameters, with the states that it keeps.
        trainable: Says, from an array's path, whether the fit could change it.
        finished: The run's finished fits, whose frozen weights are known to be stored whole.
    """
    flat = traverse_util.flatten_dict(params, sep="/")
    trained = {path.partition("/")[0] for path in flat if trainable(path)}
    frozen = {path.partition("/")[0] for path in flat} - trained - {"optimizer"}
    if not frozen or not trained - {"optimizer"}:
        return save(folder, params)
    weights = {name: params[name] for name in frozen}
    shared = folder.parent.parent / FROZEN_STAGE / _digest(weights)
    if not _is_stored(shared, finished):
        save(shared, weights)
    save(folder, {name: part for name, part in params.items() if name not in frozen})
    on_writer(store.write_json)(folder / FROZEN_FILE, {"digest": shared.name})


def take_over(source: epath.Path, target: epath.Path, finished: Collection[Artifact]) -> None:
    """Copies another run's artifact, with the frozen weights that it refers to."""
    if frozen := Artifact(source).frozen():
        shared = target.parent.parent / FROZEN_STAGE / frozen.folder.name
        if not _is_stored(shared, finished):
            copy(frozen.folder, shared)
    copy(source, target)


def _is_stored(frozen: epath.Path, finished: Collection[Artifact]) -> bool:
    return any(fit.frozen() == Artifact(frozen) for fit in finished)


def _digest(tree: dict[str, Any]) -> str:
    state = hashlib.sha256()
    for path, leaf in sorted(traverse_util.flatten_dict(tree, sep="/").items()):
        array = np.ascontiguousarray(leaf)
        state.update(f"{path} {array.dtype} {array.shape}".encode())
        state.update(array.reshape(-1).view(np.uint8).data)
    return state.hexdigest()[:16]


@on_writer
def copy(source: epath.Path, target: epath.Path) -> None:
    """Copies a folder. Local files are linked, which costs no space."""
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
    """Returns the arrays by path, if they are small and the tree can be made again from them."""
    if not isinstance(tree, dict):
        return None
    flat = traverse_util.flatten_dict(tree, keep_empty_nodes=True)
    is_plain = all(isinstance(leaf, np.ndarray) for leaf in flat.values()) and all(
        isinstance(key, str) and "/" not in key for path in flat for key in path
    )
    if not is_plain or not arrays.fit_one_file([*flat.values()]):
        return None
    return {"/".join(path): leaf for path, leaf in flat.items()}
