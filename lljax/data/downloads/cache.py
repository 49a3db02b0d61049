"""Folders of prepared data, each written once and then only read, and their copies in a bucket."""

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
    """Tells whether input files have changed, without reading them.

    What is not a path is a published file, which never changes.
    """

    def stamp(path: epath.Path) -> list[Any]:
        stat = buckets.attempt("look for", path, path.stat)
        return [str(path.absolute()), stat.length, stat.mtime]

    return [stamp(path) if isinstance(path, os.PathLike) else str(path) for path in paths]


class Cache:
    """The cache in `root`, or under the user's cache folder.

    `setting` is what names `root`, for errors. Each entry is also copied to `shared`, from where
    other machines fetch it in place of writing it. Entries are closed to other users.
    """

    def __init__(self, root: str | None, setting: str, shared: epath.Path | None = None):
        require("://" not in (root or ""), f"{setting} is {root}. Set it to a local folder.")
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._root = Path(root).expanduser() if root else home / "lljax" / "data"
        self._setting, self._shared, self._is_default = setting, shared, not root

    def has(self, kind: str, inputs: Any, only_shared: bool = False) -> bool:
        name = _name(kind, inputs)
        is_here = not only_shared and os.path.exists(self._root / name)
        return is_here or bool(self._shared and (self._shared / name / _MANIFEST).exists())

    def copies(self, folder: Path) -> list[epath.PathLike]:
        """Every place where the entry in `folder` is kept."""
        return [folder, self._shared / folder.name] if self._shared else [folder]

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder on the cache's disk. It is deleted, after a kill by the next call."""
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
        """The folder that `write` filled for these inputs, and the JSON data that it returned."""
        folder = self._root / _name(kind, inputs)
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
                    _commit(folder, inputs, write)

        try:
            if not folder.exists():
                buckets.attempt("prepare", folder, fill)
        except OSError as error:
            raise UserError(
                f"Cannot write prepared data to {self._root}: {error.strerror or error}. "
                f"Make room there, or set {self._setting} to another folder."
            ) from None
        # An earlier release left both open. A root that the user named may hold other things.
        for ours in (self._root, folder) if self._is_default else (folder,):
            with contextlib.suppress(OSError):  # A cache may be on a read-only disk.
                make_private(ours)
        manifest = _checked_manifest(folder)
        if copy and not is_shared:
            _share(folder, manifest, copy)
        return folder, manifest["facts"]


def _name(kind: str, inputs: Any) -> str:
    return f"{kind}-{digest([FORMAT_VERSION, inputs])}"


def _share(folder: Path, manifest: dict[str, Any], copy: epath.Path) -> None:
    """A bucket cannot rename a folder, so the manifest goes last and says that all is there."""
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
    """Whether the copy was whole. If it was not, it has to be written again."""
    try:
        with replacing(folder, durable=True, locked=True) as partial:
            make_private(partial)
            _copy(copy / _MANIFEST, partial / _MANIFEST)
            lengths = json.loads((partial / _MANIFEST).read_text())["files"]
            for name in lengths:
                _copy(copy / name, partial / Path(name).name)
            if not lengths.items() <= _lengths(partial).items():
                raise ValueError("a file has another length")
    except (FileNotFoundError, ValueError) as error:
        logger.warning("%s is damaged (%s), and is prepared again.", copy, reason(error))
        return False
    return True


def _copy(source: epath.PathLike, target: epath.PathLike) -> None:
    place = target if buckets.is_local(source) else source
    buckets.attempt("copy", place, lambda: epath.Path(str(source)).copy(str(target), True))


def _commit(folder: Path, inputs: Any, write: Callable[[Path], dict[str, Any]]) -> None:
    with replacing(folder, durable=True, locked=True) as partial:
        make_private(partial)
        manifest = {"format_version": FORMAT_VERSION, "inputs": inputs, "facts": write(partial)}
        (partial / _MANIFEST).write_text(json.dumps(manifest | {"files": _lengths(partial)}))


def _checked_manifest(folder: Path) -> dict[str, Any]:
    damaged = f"The prepared data in {folder} is damaged. Delete that folder, and run again."
    try:
        manifest = json.loads(buckets.attempt("read", folder, (folder / _MANIFEST).read_text))
    except (FileNotFoundError, ValueError):
        raise UserError(damaged) from None
    except OSError as error:
        raise UserError(f"Cannot read the prepared data in {folder}: {error}.") from None
    require(manifest["files"].items() <= _lengths(folder).items(), damaged)
    return manifest


def _lengths(folder: Path) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in folder.iterdir()}
