"""The cache of prepared data. Each entry is a folder that is written once and then only read."""

import contextlib
import json
import logging
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from etils import epath
from filelock import FileLock

from lljax.errors import UserError, reason, require
from lljax.fingerprint import digest
from lljax.store import buckets, replacing, write_text
from lljax.store.files import make_private

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1  # Raise it when a stored file, or what a reader makes of its input, changes.
_MANIFEST = "manifest.json"


def stamps(paths: Sequence[Any]) -> list[Any]:
    """Returns the path, size and modification time of each file, which show if it has changed.

    Anything that is not a path is a published file. That never changes, so its address is enough.
    """

    def stamp(path: epath.Path) -> list[Any]:
        stat = buckets.attempt("look for", path, path.stat)
        return [str(path.absolute()), stat.length, stat.mtime]

    return [stamp(path) if isinstance(path, os.PathLike) else str(path) for path in paths]


class Cache:
    """A cache of prepared data on local disk, which other users cannot read.

    Args:
        root: The folder of the cache. None means a folder under the user's cache folder.
        setting: The name of the setting that gave `root`, for error messages.
        shared: A folder, usually in a bucket, that gets a copy of each entry. Other machines fetch
            that copy instead of preparing the entry again.
    """

    def __init__(self, root: str | None, setting: str, shared: epath.Path | None = None):
        require("://" not in (root or ""), f"{setting} is {root}. Set it to a local folder.")
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._root = Path(root).expanduser() if root else home / "lljax" / "data"
        self._is_default = not root
        self._setting = setting
        self._shared = shared

    def has(self, kind: str, inputs: Any, only_shared: bool = False) -> bool:
        """Returns whether an entry exists, here or in the shared folder, or only in the latter."""
        name = _entry_name(kind, inputs)
        is_here = not only_shared and os.path.exists(self._root / name)
        return is_here or bool(self._shared and (self._shared / name / _MANIFEST).exists())

    def copies(self, folder: Path) -> list[epath.PathLike]:
        """Returns every place where the entry in `folder` is kept."""
        return [folder, self._shared / folder.name] if self._shared else [folder]

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yields an empty folder on the cache's disk, and deletes it afterwards.

        If the process is killed, the next call deletes what was left.
        """
        folder = self._root / "scratch"
        with FileLock(self._root / "scratch.lock"):
            shutil.rmtree(folder, ignore_errors=True)
            make_private(folder)
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def entry(
        self, kind: str, inputs: Any, write: Callable[[Path], dict[str, Any]]
    ) -> tuple[Path, dict[str, Any]]:
        """Finds the entry for `inputs`, and fetches or writes it if it is missing.

        Args:
            kind: The start of the entry's name.
            inputs: JSON data that covers everything the entry depends on.
            write: A function that fills the folder it is given, and returns JSON data about it.

        Returns:
            The entry's folder, and the data that `write` returned when the entry was made.
        """
        folder = self._root / _entry_name(kind, inputs)
        copy = self._shared and self._shared / folder.name
        is_shared = self.has(kind, inputs, only_shared=True)

        def fill() -> None:
            nonlocal is_shared
            if not self._root.exists():
                make_private(self._root)
            with FileLock(self._root / f"{folder.name}.lock"):
                if copy and is_shared and not folder.exists():
                    is_shared = _fetch(copy, folder)
                if not folder.exists():
                    _write_entry(folder, inputs, write)

        try:
            if not folder.exists():
                buckets.attempt("prepare", folder, fill)
        except OSError as error:
            raise UserError(
                f"Cannot write prepared data to {self._root}: {error.strerror or error}. "
                f"Make room there, or set {self._setting} to another folder."
            ) from None
        # An earlier release left the root and its entries readable by others. A root that the user
        # named may hold other things, so its permissions are left alone.
        own_folders = [self._root, folder] if self._is_default else [folder]
        for own_folder in own_folders:
            with contextlib.suppress(OSError):  # A cache may be on a read-only disk.
                make_private(own_folder)
        manifest = _checked_manifest(folder)
        if copy and not is_shared:
            _upload(folder, manifest, copy)
        return folder, manifest["facts"]


def _entry_name(kind: str, inputs: Any) -> str:
    return f"{kind}-{digest([FORMAT_VERSION, inputs])}"


def _upload(folder: Path, manifest: dict[str, Any], copy: epath.Path) -> None:
    """Copies an entry to the shared folder.

    A bucket cannot rename a folder, so the manifest is written last and marks the copy as complete.
    """
    try:
        copy.mkdir(parents=True, exist_ok=True)
        for name in manifest["files"]:
            _copy(folder / name, copy / name)
        write_text(copy / _MANIFEST, json.dumps(manifest))
    except OSError as error:
        raise UserError(
            f"Cannot keep prepared data in {copy.parent}: {error.strerror or error}. "
            "Check the room and the permissions there."
        ) from None


def _fetch(copy: epath.Path, folder: Path) -> bool:
    """Copies a shared entry to `folder`. Returns False if it is damaged and must be rewritten."""
    try:
        with replacing(folder, durable=True, locked=True) as partial:
            make_private(partial)
            _copy(copy / _MANIFEST, partial / _MANIFEST)
            lengths = json.loads((partial / _MANIFEST).read_text())["files"]
            for name in lengths:
                _copy(copy / name, partial / Path(name).name)
            if not lengths.items() <= _file_sizes(partial).items():
                raise ValueError("a file has another length")
    except (FileNotFoundError, ValueError) as error:
        logger.warning("%s is damaged (%s), and is prepared again.", copy, reason(error))
        return False
    return True


def _copy(source: epath.PathLike, target: epath.PathLike) -> None:
    place = target if buckets.is_local(source) else source
    buckets.attempt("copy", place, lambda: epath.Path(str(source)).copy(str(target), True))


def _write_entry(folder: Path, inputs: Any, write: Callable[[Path], dict[str, Any]]) -> None:
    """Writes an entry and its manifest, so that the folder appears complete or not at all."""
    with replacing(folder, durable=True, locked=True) as partial:
        make_private(partial)
        manifest = {"format_version": FORMAT_VERSION, "inputs": inputs, "facts": write(partial)}
        (partial / _MANIFEST).write_text(json.dumps(manifest | {"files": _file_sizes(partial)}))


def _checked_manifest(folder: Path) -> dict[str, Any]:
    """Reads an entry's manifest, and checks that its files have the recorded sizes."""
    damaged = f"The prepared data in {folder} is damaged. Delete that folder, and run again."
    try:
        manifest = json.loads(buckets.attempt("read", folder, (folder / _MANIFEST).read_text))
    except (FileNotFoundError, ValueError):
        raise UserError(damaged) from None
    except OSError as error:
        raise UserError(f"Cannot read the prepared data in {folder}: {error}.") from None
    require(manifest["files"].items() <= _file_sizes(folder).items(), damaged)
    return manifest


def _file_sizes(folder: Path) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in folder.iterdir()}
