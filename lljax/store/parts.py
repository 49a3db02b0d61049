"""A folder of parts, and how a change to it is committed.

`KIND.json` names the parts that count. A writer adds parts, replaces `KIND.json` in one rename, and
then deletes those that are left over. Once named, a part changes only by SQLite's transactions.

Parts with no `KIND.json` are either what a first write left when it was killed, or all that remains
of the user's data. So a first write marks its parts as unfinished, and only those are deleted.
"""

import abc
import contextlib
import errno
import json
import logging
import os
import shutil
import sqlite3
import stat
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import filelock

from lljax.errors import UserError, reason, require
from lljax.fingerprint import plain
from lljax.store import files, is_local, reading
from lljax.store.kinds import refuse_another_kind

logger = logging.getLogger(__name__)

Manifest = dict[str, Any]
_T = TypeVar("_T")
_UNFINISHED = "unfinished"
_RESTORE = (
    "It may be damaged, as a copy is that was cut short or made while something wrote to the "
    "original. Restore it, or build it again."
)


class PartStore(abc.ABC):
    """Any number of readers, and one writer at a time. A subclass sets the attributes.

    Attributes:
        kind: What the folder is, such as "index". Its files are named after this.
        format_version: What is written, and the newest that is read.
        make_command, change_command: What messages tell the user to run.
    """

    kind: str
    format_version: int
    make_command: str
    change_command: str

    def __init__(self, folder: str | os.PathLike[str]):
        name = os.fspath(folder)
        self._a_kind = f"{'an' if self.kind[0] in 'aeiou' else 'a'} {self.kind}"
        require(
            name and is_local(name),
            f"{self._a_kind.capitalize()} is a local folder, which {name!r} is not.",
        )
        self.folder = Path(name).expanduser().resolve()
        self._manifest, self._parts, self._work, self._lock = (
            self.folder / f"{self.kind}.{suffix}" for suffix in ("json", "parts", "work", "lock")
        )

    @abc.abstractmethod
    def part_names(self, manifest: Manifest) -> set[str]:
        """The parts that `manifest` names. All others are deleted."""

    def exists(self) -> bool:
        """A failing disk is an error here. After a "no", a writer would delete every part."""
        try:
            return self._manifest.exists()
        except OSError as error:  # A name that is too long is a query where the folder should be.
            require(error.errno == errno.ENAMETOOLONG, f"Cannot read {self._manifest}: {error}")
            return False

    def manifest(self) -> Manifest:
        if not self.exists():
            refuse_another_kind(self.folder, self.kind)
            self._refuse_lost_manifest()
            raise UserError(
                f"{self.folder} is not {self._a_kind}. Make one with `{self.make_command}`."
            )
        with reading(str(self._manifest)):
            manifest = json.loads(self._manifest.read_bytes())
            require(
                manifest["format_version"] <= self.format_version,
                f"{self.folder} has format {manifest['format_version']}, and this lljax reads up "
                f"to {self.format_version}. Upgrade lljax.",
            )
            self.part_names(manifest)  # Fails if any is not named.
        return manifest

    def read(self, load: Callable[[Manifest], _T]) -> _T:
        """What `load` makes of the latest state. If a writer deletes that, it takes the next."""
        while True:
            manifest = self.manifest()
            try:
                with reading(f"the {self.kind} {self.folder}", _RESTORE):
                    return load(manifest)
            except UserError:
                if self.manifest() == manifest:
                    raise

    def part(self, name: str) -> Path:
        return self._parts / Path(name).name

    def new_part(self, kind: str) -> Path:
        """An empty folder, which is deleted unless the next manifest names it."""
        part = self._parts / f"{kind}-{uuid.uuid4().hex[:12]}"
        part.mkdir(stat.S_IMODE(self.folder.stat().st_mode), parents=True)
        return part

    def work_folder(self, key: str) -> Path:
        """A folder that lasts until the next commit, so that the work named `key` can resume."""
        for other in self._work.glob("*"):
            if other.name != key:
                shutil.rmtree(other)
        return self._work / key

    @contextlib.contextmanager
    def writing(self, *, new: bool | None = False) -> Iterator[None]:
        """Waits for the lock, and holds it. Whatever the block does not commit is undone.

        Args:
            new: Whether the folder is to be made. With None, it may be there or not.
        """
        try:
            if new or (new is None and not self.exists()):
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                left = self._manifest.with_suffix(".json.partial")  # Older writers' partial file.
                own = {self._manifest, self._parts, self._work, self._lock, left}
                require(
                    {*self.folder.glob("[!.]*")} <= own,
                    f"{self.folder} is not empty. Name a new or empty folder for the {self.kind}.",
                )
            else:
                self.manifest()
            with self._locked():
                require(
                    not (new and self.exists()),
                    f"{self.folder} is {self._a_kind} already. "
                    f"Use `{self.change_command}`, or another folder.",
                )
                self._sweep()
                files.make_private(self.folder)
                try:
                    if not self.exists():
                        self.part(_UNFINISHED).mkdir(parents=True, exist_ok=True)
                        files.sync(self._parts)
                    yield
                finally:
                    self._sweep()
        except Exception as error:  # Safetensors and Orbax wrap the system's errors in their own.
            is_disk = isinstance(error, OSError | sqlite3.DatabaseError)
            if is_disk or "os error" in str(error).lower().replace("_", " "):
                fix = f"\n{_RESTORE}" if type(error) is sqlite3.DatabaseError else ""
                raise UserError(f"Cannot write to {self.folder}: {reason(error)}{fix}") from error
            raise

    def commit(self, manifest: Manifest) -> None:
        for name in self.part_names(manifest) - self._committed_parts():
            files.share(self.part(name))
            files.sync(self.part(name))
        versioned = {"format_version": self.format_version} | manifest
        with files.replacing(self._manifest, durable=True, locked=True) as partial:
            partial.write_text(json.dumps(versioned, indent=1, default=plain))
            partial.chmod(self.folder.stat().st_mode & 0o666)
        self.clear_work()

    def clear_work(self) -> None:
        shutil.rmtree(self._work, ignore_errors=True)

    def size(self) -> int:
        """The bytes that the committed parts take."""
        paths = (path for name in self._committed_parts() for path in self.part(name).rglob("*"))
        return sum(path.stat().st_size for path in paths if path.is_file())

    def _locked(self) -> contextlib.AbstractContextManager[Any]:
        lock = filelock.FileLock(self._lock)
        try:
            return lock.acquire(blocking=False)
        except filelock.Timeout:
            logger.info("Waiting for another process, which is changing %s.", self.folder)
        return lock.acquire()

    def _committed_parts(self) -> set[str]:
        return self.part_names(self.manifest()) if self.exists() else set()

    def _present_parts(self) -> set[str]:
        names = os.listdir(self._parts) if os.path.isdir(self._parts) else []
        return {name for name in names if not name.startswith(".")}

    def _refuse_lost_manifest(self) -> None:
        # The parts are listed first, since a writer commits before it removes its mark.
        present = self._present_parts()
        require(
            not present or _UNFINISHED in present or self.exists(),
            f"{self._manifest} is missing, but {self._parts} still holds the {self.kind}'s data, "
            f"so nothing was changed. Restore {self._manifest.name} from a copy of the folder. To "
            f"start afresh, delete {self._parts.name}.",
        )

    def _sweep(self) -> None:
        """Deletes the parts that do not count. The mark goes last, in case this is cut short."""
        self._refuse_lost_manifest()
        present, committed = self._present_parts(), self._committed_parts()
        left, lost = present - committed, committed - present
        require(  # A manifest from another time names other parts than those that hold the data.
            not (left and lost),
            f"{self._manifest} names {' and '.join(sorted(lost))}, which {self._parts} lacks, so "
            "nothing was changed. Restore the whole folder from one copy.",
        )
        for name in sorted(left, key=lambda name: name == _UNFINISHED):
            shutil.rmtree(self.part(name), ignore_errors=True)
