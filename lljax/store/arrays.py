"""Stores nested dicts of arrays, either in one safetensors file or in Orbax's format."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors.numpy
from etils import epath

from lljax.errors import TransientError, UserError
from lljax.store import buckets, files

# Orbax takes a second to import and some 50 ms to write anything, so small trees go into one
# safetensors file. That file is built in memory, which is why its size is limited.
_ONE_FILE_BYTES = 2**26


def fit_one_file(arrays: list[Any]) -> bool:
    """Returns whether the arrays should go into one safetensors file, and not to Orbax."""
    sizes = [array.nbytes for array in arrays]
    is_small = sum(sizes) <= _ONE_FILE_BYTES or not all(sizes)  # Orbax refuses an empty array.
    has_plain_dtypes = all(array.dtype.kind in "biuf" for array in arrays)
    return is_small and has_plain_dtypes


def write_tensors(path: epath.Path, tensors: dict[str, np.ndarray]) -> None:
    """Writes a flat dict of arrays to a safetensors file, atomically."""
    contiguous = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    files.write_bytes(path, safetensors.numpy.save(contiguous))


def read_tensors(path: epath.Path) -> dict[str, np.ndarray]:
    """Reads a safetensors file into a flat dict of arrays."""
    try:
        return safetensors.numpy.load(buckets.attempt("read", path, path.read_bytes))
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(f"Cannot read {path}: {error}") from None


def start_saving(folder: epath.Path, tree: Any) -> Callable[[], None]:
    """Copies the arrays to the host, and has Orbax write them in the background.

    Returns:
        A function that waits until the writing has finished.
    """
    import orbax.checkpoint as ocp

    checkpointer = ocp.AsyncCheckpointer(_handler())
    # A failed attempt may have left a partial checkpoint, which `force` replaces.
    _with_orbax("write", folder, lambda at: checkpointer.save(at, tree, force=True))
    return lambda: buckets.attempt("write", folder, checkpointer.close, once=True)


def save_arrays(folder: epath.Path, tree: Any) -> None:
    """Writes a tree of arrays in Orbax's format, and waits until that is done."""
    _with_orbax("write", folder, lambda at: _checkpointer().save(at, tree, force=True))


def load_arrays(folder: epath.Path, shardings: Callable[[Any], Any] | None = None) -> Any:
    """Reads a tree of arrays in Orbax's format.

    Args:
        folder: The checkpoint's folder.
        shardings: A function from the tree of the stored arrays' metadata to a tree of their
            shardings. An array with no sharding is read as a NumPy array, as all are by default.

    Returns:
        The tree of arrays.
    """
    import jax
    import orbax.checkpoint as ocp

    def restore_args_for(_: Any, sharding: Any = None) -> Any:
        if sharding is None:
            return ocp.RestoreArgs(restore_type=np.ndarray)
        return ocp.ArrayRestoreArgs(sharding=sharding)

    def restore(at: epath.Path) -> Any:
        checkpointer = _checkpointer()
        stored = checkpointer.metadata(at).item_metadata.tree
        if shardings:
            restore_args = jax.tree.map(restore_args_for, stored, shardings(stored))
        else:
            restore_args = jax.tree.map(restore_args_for, stored)
        return checkpointer.restore(at, restore_args=restore_args)

    try:
        return _with_orbax("read", folder, restore)
    except (TransientError, UserError):
        raise
    except Exception as error:  # Orbax wraps TensorStore's errors in a bare Exception.
        raise UserError(f"Cannot read the checkpoint {folder}: {str(error)[:300]}") from error


def _handler() -> Any:
    import orbax.checkpoint as ocp

    return ocp.PyTreeCheckpointHandler(use_compression=False)  # Trained weights hardly compress.


def _checkpointer() -> Any:
    import orbax.checkpoint as ocp

    return ocp.Checkpointer(_handler())


def _with_orbax(verb: str, folder: epath.Path, action: Callable[[epath.Path], Any]) -> Any:
    """Calls an Orbax `action` on the folder, and retries it as a whole after a network fault."""
    import jax

    plain = epath.Path(os.fspath(folder))  # Unlike `buckets.path`, this does not retry by itself.
    # Hosts wait for each other inside Orbax, so one of them cannot begin again alone.
    return buckets.attempt(verb, folder, lambda: action(plain), once=jax.process_count() > 1)
