"""The index's folder, and how a change to it is committed.

`index.json` names the parts that make up the index. A part never changes once it is named there.
A writer adds parts, replaces `index.json` in one rename, and then deletes those that are left over.
"""

import contextlib
import errno
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import filelock

from lljax.errors import UserError, require
from lljax.fingerprint import plain
from lljax.models.files import reading

FORMAT_VERSION = 1

Manifest = dict[str, Any]
_T = TypeVar("_T")
_OWN_NAMES = {"index.json", "index.json.partial", "index.lock", "index.parts", "index.work"}


class Store:
    def __init__(self, folder: str | os.PathLike[str]):
        name = os.fspath(folder)
        require(name and "://" not in name, f"An index is a local folder, which {name!r} is not.")
        self.folder = Path(name).expanduser().resolve()
        self._manifest, self._parts = self.folder / "index.json", self.folder / "index.parts"
        self._work = self.folder / "index.work"

    def exists(self) -> bool:
        """A failing disk is an error here. After a "no", a writer would delete every part."""
        try:
            return self._manifest.exists()
        except OSError as error:  # A name that is too long is a query where the index should be.
            require(error.errno == errno.ENAMETOOLONG, f"Cannot read {self._manifest}: {error}")
            return False

    def manifest(self) -> Manifest:
        require(self.exists(), f"{self.folder} is no index. Make one with `lljax index build`.")
        with reading(str(self._manifest)):
            manifest = json.loads(self._manifest.read_bytes())
            require(
                manifest["format_version"] <= FORMAT_VERSION,
                f"{self.folder} has format {manifest['format_version']}, and this lljax reads up "
                f"to {FORMAT_VERSION}. Upgrade lljax.",
            )
            _part_names(manifest)  # Fails if any is not named.
        return manifest

    def read(self, load: Callable[[Manifest], _T]) -> _T:
        """What `load` makes of the latest state. If a writer deletes that, it takes the next."""
        while True:
            manifest = self.manifest()
            try:
                with reading(f"the index {self.folder}", "Restore it, or build it again."):
                    return load(manifest)
            except UserError:
                if self.manifest() == manifest:
                    raise

    def part(self, name: str) -> Path:
        return self._parts / Path(name).name

    def new_part(self, kind: str) -> Path:
        """An empty folder, which is deleted unless the next manifest names it."""
        part = self._parts / f"{kind}-{uuid.uuid4().hex[:12]}"
        part.mkdir(parents=True)
        return part

    def work_folder(self, key: str) -> Path:
        """A folder that lasts until the next commit, so that the work named `key` can resume."""
        for other in self._work.glob("*"):
            if other.name != key:
                shutil.rmtree(other)
        return self._work / key

    @contextlib.contextmanager
    def writing(self, *, new: bool = False) -> Iterator[None]:
        """Holds the lock. Whatever the block does not commit is undone."""
        try:
            if new:
                self.folder.mkdir(parents=True, exist_ok=True)
                require(
                    {path.name for path in self.folder.glob("[!.]*")} <= _OWN_NAMES,
                    f"{self.folder} is not empty. Name a new or empty folder for the index.",
                )
            else:
                self.manifest()
            with filelock.FileLock(self.folder / "index.lock", blocking=False):
                require(
                    not (new and self.exists()),
                    f"{self.folder} is an index already. Use `lljax index add`, or another folder.",
                )
                self._sweep()
                try:
                    yield
                finally:
                    self._sweep()
        except filelock.Timeout:
            raise UserError(
                f"The index {self.folder} is busy: another process is changing it. Try again later."
            ) from None
        except Exception as error:  # Safetensors and Orbax wrap the system's errors in their own.
            if isinstance(error, OSError) or "os error" in str(error).lower().replace("_", " "):
                reason = str(error).splitlines()[0][:300]
                raise UserError(f"Cannot write to {self.folder}: {reason}") from error
            raise

    def commit(self, manifest: Manifest) -> None:
        for name in _part_names(manifest) - self._committed_parts():
            part = self.part(name)
            for path in [*part.rglob("*"), part]:
                if path.is_file():  # Safetensors writes files for their owner alone.
                    path.chmod(part.stat().st_mode & 0o666)
                _sync(path)
        _sync(self._parts)
        partial = self.folder / "index.json.partial"
        versioned = {"format_version": FORMAT_VERSION} | manifest
        partial.write_text(json.dumps(versioned, indent=1, default=plain))
        _sync(partial)
        partial.replace(self._manifest)
        _sync(self.folder)
        shutil.rmtree(self._work, ignore_errors=True)

    def size(self) -> int:
        """The bytes that the committed parts take."""
        files = (path for name in self._committed_parts() for path in self.part(name).rglob("*"))
        return sum(path.stat().st_size for path in files if path.is_file())

    def _committed_parts(self) -> set[str]:
        return _part_names(self.manifest()) if self.exists() else set()

    def _sweep(self) -> None:
        for name in {part.name for part in self._parts.glob("*")} - self._committed_parts():
            shutil.rmtree(self.part(name), ignore_errors=True)


def _part_names(manifest: Manifest) -> set[str]:
    return {manifest["pretrained"], manifest["tuned"], manifest["table"], *manifest["shards"]}


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
