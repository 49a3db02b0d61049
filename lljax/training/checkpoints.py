"""The checkpoints of a fit in progress: the latest, and the best on dev data."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import numpy as np
from etils import epath

from lljax import store
from lljax.models.trees import by_path
from lljax.run_folder import migrations
from lljax.store import arrays
from lljax.training import hosts
from lljax.training.background import in_background
from lljax.training.stepper import Stepper

_ONE_FILE = "arrays.safetensors"


class Progress(NamedTuple):
    step: int = 0
    best_step: int | None = None
    best_score: float | None = None


class Checkpoints(contextlib.AbstractContextManager):
    """Folders named by step. One counts once `progress.json` names it, which is written last.

    A checkpoint is written while training goes on. Leaving the context waits for it.

    Args:
        folder: Where they are.
        before_counting: Waits for whatever else must be stored before a checkpoint counts.
    """

    def __init__(self, folder: epath.Path, before_counting: Callable[[], None] = lambda: None):
        self.folder, self._before_counting = folder, before_counting
        self._pending: tuple[Future[None], Progress] | None = None

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None or jax.process_count() == 1:  # After an error, other hosts may not follow.
            self.commit()

    @property
    def is_writing(self) -> bool:
        return bool(self._pending and not self._pending[0].done())

    def progress(self) -> Progress:
        path = self.folder / "progress.json"
        return Progress(**store.read_json(path)) if path.exists() else Progress()

    def save(self, stepper: Stepper, progress: Progress) -> None:
        """Copies the state to the host, and starts to write it."""
        self.commit()
        if not (is_alone := jax.process_count() == 1):
            self._prune(self.progress())
        write = _writer(self.folder / str(progress.step), by_path(_whole(stepper)))

        def store_all() -> None:
            self._prune(self.progress())
            write()
            self._count(progress)

        # Several hosts meet through their devices, which only the main thread may use.
        self._pending = in_background(store_all if is_alone else write), progress

    def commit(self) -> None:
        """Waits for the checkpoint that is being written, and makes it count."""
        if self._pending:
            (writing, progress), self._pending = self._pending, None
            writing.result()
            if jax.process_count() > 1:
                self._count(progress)

    def restore(self, step: int, stepper: Stepper) -> None:
        whole, folder = _whole(stepper), self.folder / str(step)
        layout = {path: getattr(x, "sharding", None) for path, x in by_path(whole).items()}

        def places(stored: dict[str, Any]) -> dict[str, str]:
            return migrations.stored_paths(layout, stored, stepper.names)

        def shardings(stored: dict[str, Any]) -> dict[str, Any]:
            return dict.fromkeys(stored) | {to: layout[of] for of, to in places(stored).items()}

        if (folder / _ONE_FILE).exists():
            stored: dict[str, Any] = arrays.read_tensors(folder / _ONE_FILE)
            stored |= {p: hosts.put(stored[p], to) for p, to in shardings(stored).items() if to}
        else:
            stored = arrays.load_arrays(folder, shardings)
        found = places(stored)
        restored = jax.tree.unflatten(jax.tree.structure(whole), [stored[found[p]] for p in layout])
        stepper.callbacks = restored.pop("callbacks")
        stepper.state = stepper.state._replace(**restored)

    @hosts.on_writer
    def _count(self, progress: Progress) -> None:
        self._before_counting()
        store.write_json(self.folder / "progress.json", progress._asdict())
        self._prune(progress)

    @hosts.on_writer
    def _prune(self, progress: Progress) -> None:
        for path in self.folder.iterdir() if self.folder.exists() else ():
            if path.is_dir() and path.name not in (str(progress.step), str(progress.best_step)):
                store.remove(path)


def _whole(stepper: Stepper) -> dict[str, Any]:
    return stepper.state._asdict() | {"callbacks": stepper.callbacks}


def _writer(folder: epath.Path, flat: dict[str, Any]) -> Callable[[], None]:
    """Copies the arrays, which the next step overwrites. Returns what writes them."""
    flat = flat | {path: np.array(x) for path, x in flat.items() if not isinstance(x, jax.Array)}
    if jax.process_count() > 1:
        return arrays.start_saving(folder, flat)
    on_cpu = jax.default_backend() == "cpu"  # There, fetching an array does not copy it.
    copies = jax.tree.map(np.array, flat) if on_cpu else jax.device_get(flat)
    if arrays.fit_one_file([*copies.values()]):
        return lambda: arrays.write_tensors(folder / _ONE_FILE, copies)
    return lambda: arrays.save_arrays(folder, copies)
