"""The checkpoints of a fit in progress: the latest, and the best on dev data."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
from etils import epath

from lljax.training import hosts, storage
from lljax.training.step import TrainState
from lljax.training.trees import by_path


class Progress(NamedTuple):
    step: int = 0
    best_step: int | None = None
    best_score: float | None = None


@dataclass(frozen=True)
class Checkpoints:
    """Folders named by step. One counts once `progress.json` names it, which is written last."""

    folder: epath.Path

    def progress(self) -> Progress:
        path = self.folder / "progress.json"
        return Progress(**storage.read_json(path)) if path.exists() else Progress()

    def save(self, state: TrainState, progress: Progress) -> None:
        self._prune(self.progress())
        storage.save_arrays(self.folder / str(progress.step), by_path(state))
        storage.write_json(self.folder / "progress.json", progress._asdict())
        self._prune(progress)

    def restore(self, step: int, shardings: TrainState) -> TrainState:
        places = by_path(shardings)
        arrays = storage.load_arrays(self.folder / str(step), places)
        return jax.tree.unflatten(jax.tree.structure(shardings), [arrays[path] for path in places])

    @hosts.on_writer
    def _prune(self, progress: Progress) -> None:
        for path in self.folder.iterdir() if self.folder.exists() else ():
            if path.is_dir() and path.name not in (str(progress.step), str(progress.best_step)):
                storage.remove(path)
