"""A run folder, and the two kinds of phase that fill it."""

import contextlib
import dataclasses
import json
import logging
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import filelock
from etils import epath

from lljax import store
from lljax.errors import UserError, require
from lljax.fingerprint import describe, digest, plain
from lljax.run_folder import FORMAT_VERSION, Artifact, Entry, RunFolder
from lljax.run_folder.ledger import write_ledger
from lljax.run_folder.migrations import format_1
from lljax.store import buckets
from lljax.store.files import is_for_all_users, make_private
from lljax.training import artifacts, assembly, devices, hosts
from lljax.training.checkpoints import Checkpoints
from lljax.training.fit import Fit
from lljax.training.logs import PhaseLog, progress_bar, read_rows
from lljax.training.loop import run_fit
from lljax.training.mesh import MeshPartitioner
from lljax.training.partitioning import Partitioner
from lljax.training.problem import Problem
from lljax.training.runtime import Runtime
from lljax.training.termination import deferred_sigterm

logger = logging.getLogger(__name__)


class Run(contextlib.AbstractContextManager):
    """Runs phases, and remembers them in a folder.

    A study calls `fit` and `map` in a fixed order, within `with Run(folder) as run`. To resume, it
    simply does so again: finished phases return their artifacts at once, and an unfinished fit goes
    on from its checkpoint. A phase that differs from the one on record is refused. With several
    hosts, each runs the whole study, and all must see the same folder.

    Args:
        model_dir: The run folder. A local one is closed to other users, since it may hold text.
        reuse: Other run folders. A phase that one of them finished from the same inputs is taken
            over, which is how several methods start from one trained first stage.
        partitioner: The layout of the devices.
        log_every: Steps between rows of `metrics.jsonl`. By default a fit has 25 rows or more.
        checkpoint_seconds: Time between checkpoints.
        explain_reuse: Whether to say why a first stage is not taken over from `reuse`.
        accept_changed_code: Whether this folder's finished phases stand although the code of your
            own method, model or optimizer has been edited since.
        profile: Whether to record a profiler's trace of a few steps of each fit, in `tensorboard/`.
        accept_missing_data: Whether to go on from tasks that this folder has learnt and that the
            study's data no longer has.

    Example:
        >>> import tempfile
        >>> from lljax.training import Run
        >>> with tempfile.TemporaryDirectory() as folder, Run(folder) as run:
        ...     run.map("first", "squares", {"n": 3}, lambda: [0, 1, 4]).load()
        [0, 1, 4]
    """

    open = RunFolder
    fingerprint = "the run"

    def __init__(
        self,
        model_dir: epath.PathLike,
        reuse: epath.PathLike | Sequence[epath.PathLike] | None = None,
        partitioner: Partitioner | None = None,
        log_every: int | None = None,
        checkpoint_seconds: float = 300,
        explain_reuse: bool = True,
        accept_changed_code: bool = False,
        profile: bool = False,
        accept_missing_data: bool = False,
    ):
        require(model_dir, "MODEL_DIR is empty. Name a folder for the run.")
        require(
            log_every is None or log_every > 0,
            f"Run.log_every must be above zero, not {log_every}.",
        )
        self.folder, self.profile = store.resolve(model_dir), profile
        self.accept_missing_data = accept_missing_data
        self.partitioner = partitioner or MeshPartitioner()
        others = [reuse] if isinstance(reuse, str | os.PathLike) else reuse or []
        self.reuse = [store.resolve(other) for other in others]
        self.committed: list[Artifact] = []  # Those that the study has gone through, in order.
        self._intervals = log_every, checkpoint_seconds
        self._explain_reuse, self._any_code = explain_reuse, accept_changed_code
        self._ledger: list[Entry] = []
        self._cursor = 0  # The place after the furthest phase that the study has gone through.
        self._unrecorded: list[Artifact] = []  # New ones, made while later phases are unchecked.
        self._unwritten: dict[str, str] = {}
        self._rescored: dict[str, tuple[Entry, Any]] = {}  # By name. They wait as those files do.

    def __enter__(self) -> "Run":
        self._others = {other: RunFolder(other).entries for other in self.reuse}
        for other, entries in self._others.items():
            require(entries, f"{other} is to be reused, but is not a run folder.")
        self.claim()
        try:
            buckets.attempt("make", self.cache, lambda: make_private(self.cache))
            self._lock = filelock.FileLock(self.cache / "lock")
            if hosts.is_writer():
                self._lock.acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(f"Another process is using {self.folder}.") from None
        except OSError as error:
            place = "MODEL_DIR" if store.is_local(self.folder) else "TMPDIR"
            raise UserError(f"Cannot write to {place}: {error}") from None
        self._ledger = RunFolder(self.folder).entries
        self._cursor, self.committed = 0, []
        format_1.remove_cached_texts(self.cache)
        self._rescored = {}
        devices.warn_of_unused_gpu()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                if left := [entry.name for entry in self._ledger[self._cursor :] if entry.done]:
                    self._refuse([f"these phases would be dropped: {', '.join(left)}"])
                self._write_waiting()
        finally:
            self._lock.release()

    def claim(self) -> None:
        """Makes the folder and closes it to other users, unless a run would overwrite its files."""
        RunFolder(self.folder).require_own()
        require(
            not is_for_all_users(self.folder) or (self.folder / "phases.json").exists(),
            f"All users share {self.folder}. Set MODEL_DIR to a new folder within it.",
        )
        try:
            buckets.attempt("make", self.folder, lambda: make_private(self.folder))
        except OSError as error:
            raise UserError(f"Cannot write to MODEL_DIR: {error}") from None

    @property
    def cache(self) -> Path:
        """A local folder for files that can be made again."""
        if store.is_local(self.folder):
            return Path(self.folder) / "cache"
        return Path(tempfile.gettempdir()) / f"lljax-{digest([os.fspath(self.folder)])}"

    def publish(self, name: str, content: str | Mapping[str, Any]) -> None:
        """Writes a file of text or JSON, once the study has been seen to match the folder."""
        if not isinstance(content, str):
            versioned = {"format_version": FORMAT_VERSION, **content}
            content = json.dumps(versioned, indent=1, default=plain) + "\n"
        self._unwritten[name] = content
        if self._ledger and self._cursor == len(self._ledger):
            self._write_waiting()

    def runtime(self, problem: Problem, batch_size: int) -> Runtime:
        """Returns what runs a problem on this run's devices, in evaluation mode."""
        return Runtime(problem, self.partitioner, batch_size)

    def map(
        self, stage: str, phase: str, inputs: Mapping[str, Any], compute: Callable[[], Any]
    ) -> Artifact:
        """Stores what `compute` returns. `inputs` must name all that the result depends on."""
        new = Entry(stage, phase, describe(inputs))
        return self._phase(new, lambda _, folder: artifacts.save(folder, compute()))

    def score(
        self, stage: str, phase: str, inputs: Mapping[str, Any], compute: Callable[[], Any]
    ) -> Any:
        """Stores and returns scores, as `map` does with JSON data.

        No other phase rests on scores, so they are taken again once data that was gone is back.
        """
        artifact, new = (
            self.map(stage, phase, inputs, compute),
            Entry(stage, phase, describe(inputs)),
        )
        old = next(entry for entry in self._ledger if entry.name == new.name)
        if not new.missing_data < old.missing_data:
            return artifact.load()
        scores = json.loads(json.dumps(compute(), default=plain))
        self._rescored[new.name] = dataclasses.replace(new, done=True), scores
        return scores

    def fit(self, stage: str, phase: str, fit: Fit) -> Artifact:
        """Trains and stores a model, unless that has been done. `fit.settings` are its inputs."""
        fit = assembly.laid_out(fit, self.partitioner)

        def train(entry: Entry, folder: epath.Path) -> None:
            # Only the latest fit keeps its checkpoints, so that it can be given more steps.
            for earlier in self._ledger[:-1]:
                if earlier.budget:
                    hosts.on_writer(store.remove)(self._checkpoints(earlier).folder)
            step = self._checkpoints(entry).progress().step
            with (
                deferred_sigterm() as stop,
                PhaseLog(self.folder, self.cache, stage, phase, step, self.profile) as log,
                progress_bar(entry.name, fit.budget.steps, "step", step) as bar,
                Checkpoints(self._checkpoints(entry).folder, log.wait) as checkpoints,
            ):
                model = run_fit(
                    fit, self.partitioner, checkpoints, log, bar, stop, *self._intervals
                )
            artifacts.save_model(folder, model, fit.trainable, self._finished_fits())

        return self._phase(Entry(stage, phase, fit.fingerprint, describe(fit.budget)), train)

    def recorded(self, stage: str, phase: str) -> Artifact | None:
        """Returns a finished phase whatever it was made from, and keeps it in the run."""
        place = self._place(f"{stage}/{phase}")
        return self._pass(place) if place is not None and self._ledger[place].done else None

    def is_finished(self, stage: str, phase: str) -> bool:
        """Returns whether the run folder has finished this phase."""
        return any(entry.done and entry.name == f"{stage}/{phase}" for entry in self._ledger)

    def _finished_fits(self) -> list[Artifact]:
        fits = (entry for entry in self._ledger if entry.done and entry.budget)
        return [Artifact(self.folder / "artifacts" / entry.name) for entry in fits]

    def _phase(self, new: Entry, make: Callable[[Entry, epath.Path], None]) -> Artifact:
        place = self._reconcile(new)
        entry = self._ledger[place]
        if not entry.done:
            is_last, folder = entry is self._ledger[-1], self.folder / "artifacts" / entry.name
            if is_last:
                self._write_ledger()
                require(
                    not hosts.on_any(not (self.folder / "phases.json").exists())[0],
                    f"Not every host sees {self.folder}. Put MODEL_DIR in a bucket or shared disk.",
                )
                self._write_published()
            if not (taken := self._take_over(new, folder)):
                make(entry, folder)
            self._ledger[place] = dataclasses.replace(taken or entry, done=True)
            if is_last:
                self._write_ledger()
            else:
                self._unrecorded.append(Artifact(folder))
        return self._pass(place)

    def _pass(self, place: int) -> Artifact:
        entry, self._cursor = self._ledger[place], max(self._cursor, place + 1)
        self.committed.append(Artifact(self.folder / "artifacts" / entry.name, entry.fingerprint))
        return self.committed[-1]

    def _place(self, name: str) -> int | None:
        return next((n for n, entry in enumerate(self._ledger) if entry.name == name), None)

    def _reconcile(self, new: Entry) -> int:
        """Returns the place in the ledger of the entry to go on with."""
        if (place := self._place(new.name)) is None:
            return self._insert(new)
        old = self._ledger[place]
        if not (changes := old.changes(new, own=True, any_code=self._any_code)):
            return place
        step = self._checkpoints(old).progress().step
        if place < self._cursor:
            self._refuse([f"{old.name} is run twice, and differs: {changes[0]}. Rename one."])
        is_last_stage = all(e.stage == old.stage for e in self._ledger[place:] if e.done)
        if step and is_last_stage and old.can_go_on_as(new, changes):
            new.outgrown = [*old.outgrown, {"budget": old.budget, "step": step}]
            del self._ledger[place + 1 :]  # They are made again from the longer fit.
        elif old.done or step:
            self._refuse([f"{old.name}: {change}" for change in changes])
        self._ledger[place] = new
        return place

    def _insert(self, new: Entry) -> int:
        """A new map may come between recorded phases. If it alters one, that is refused in turn."""
        later = self._ledger[self._cursor :]
        later = [entry for entry in later if entry.done or self._checkpoints(entry).progress().step]
        if later and new.stage not in {entry.stage for entry in self._ledger}:
            self._refuse(
                [f"{new.stage} is new, so it must come after the finished {later[0].stage}"]
            )
        if later and new.budget:
            self._refuse([f"the phase at this point was {later[0].name}, and is now {new.name}"])
        self._ledger[self._cursor :] = [new, *later]
        return self._cursor

    def _refuse(self, reasons: list[str]) -> NoReturn:
        for artifact in self._unrecorded:
            hosts.on_writer(store.remove)(artifact.folder)
        raise UserError(
            f"{self.folder} holds work that this config or data would alter:\n"
            + "".join(f"  {reason}\n" for reason in reasons)
            + "Undo the change, or choose another MODEL_DIR. Set REUSE_DIR to this folder there, "
            "and the phases that are the same are not run again."
        )

    def _take_over(self, new: Entry, folder: epath.Path) -> Entry | None:
        theirs = [
            (other, match)
            for other, entries in self._others.items()
            for match in entries
            if match.name == new.name
        ]
        for other, match in theirs:
            if match.done and not match.changes(new):
                logger.info("%s: taken from %s", new.name, other)
                artifacts.take_over(other / "artifacts" / new.name, folder, self._finished_fits())
                if new.budget:
                    with PhaseLog(self.folder, self.cache, new.stage, new.phase, 0) as log:
                        for row in filter(log.owns, read_rows(other)):
                            log.write(**row)
                return match
        if theirs and new.stage == self._ledger[0].stage and self._explain_reuse:
            self._explain_reuse = False  # The phases that follow from this one differ too.
            other, match = theirs[0]
            reasons = "; ".join(match.changes(new)) or "it is not finished there"
            logger.warning("%s is not taken from %s: %s", new.name, other, reasons)
        return None

    def _checkpoints(self, entry: Entry) -> Checkpoints:
        return Checkpoints(self.folder / "checkpoints" / entry.name)

    def _write_waiting(self) -> None:
        if self._unrecorded or self._rescored:
            self._write_ledger()
        self._write_published()

    def _write_ledger(self) -> None:
        for place, old in enumerate(self._ledger):
            if old.name in self._rescored:
                self._ledger[place], scores = self._rescored.pop(old.name)
                path = self.folder / "artifacts" / old.name / "value.json"
                hosts.on_writer(store.write_json)(path, scores)
        hosts.on_writer(write_ledger)(self.folder, self._ledger)
        self._unrecorded = []

    def _write_published(self) -> None:
        while self._unwritten:
            name, content = self._unwritten.popitem()
            hosts.on_writer(store.write_text)(self.folder / name, content)
