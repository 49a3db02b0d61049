"""Reading JSON, and writing so that a reader finds the old content or the new, never a part."""

import contextlib
import glob
import json
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from etils import epath

from lljax.errors import TransientError, UserError, reason
from lljax.store import buckets


def resolve(folder: epath.PathLike) -> epath.Path:
    path = buckets.path(folder)
    return path.resolve() if buckets.is_local(path) else path


def follow_links(name: epath.PathLike) -> epath.Path:
    """`resolve` does not, so by it one file may have two paths."""
    path = buckets.path(name)
    return epath.Path(os.path.realpath(path)) if buckets.is_local(path) else path


@contextlib.contextmanager
def replacing(
    target: epath.PathLike, durable: bool = False, locked: bool = False
) -> Iterator[Path]:
    """Yields a local path at which to make a file or a folder. It becomes `target` in one rename.

    If the block fails, it vanishes. Its name is hidden and random, so it is nobody else's file.

    Args:
        target: A local path.
        durable: Whether the result must outlast a loss of power too.
        locked: Whether a lock keeps other writers out. What killed ones left is then deleted.
    """
    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{target.name}.lljax-"
    for left in target.parent.glob(glob.escape(prefix) + "[0-9a-f]" * 32) if locked else ():
        _discard(left)
    partial = target.with_name(prefix + uuid.uuid4().hex)
    try:
        yield partial
        if durable:
            sync(partial)
        partial.replace(target)
        if durable:
            _sync(target.parent)
    finally:
        _discard(partial)


def make_private(folder: epath.PathLike) -> None:
    """Makes a local folder if it is missing, and closes it to other users.

    A folder that is already closed to the world is left alone, so its owner can open it to a group.
    So is one that is meant for all users. In a bucket, the bucket's own policy decides.
    """
    if not buckets.is_local(folder):
        return
    path = Path(folder)
    if not path.exists():
        path.mkdir(0o700, parents=True, exist_ok=True)
    status = path.stat()
    if status.st_mode & stat.S_IRWXO and not is_for_all_users(path):
        # Only its owner may change it, and some file systems have no permissions.
        with contextlib.suppress(PermissionError):
            path.chmod(stat.S_IMODE(status.st_mode) & ~(stat.S_IRWXG | stat.S_IRWXO))


def is_for_all_users(folder: epath.PathLike) -> bool:
    """Whether it is a local folder with the sticky bit, as the system's temporary folder is."""
    is_there = buckets.is_local(folder) and os.path.isdir(folder)
    return is_there and bool(os.stat(folder).st_mode & stat.S_ISVTX)


def share(folder: Path) -> None:
    """Gives files their folder's permissions, since safetensors writes for the owner alone."""
    for path in filter(Path.is_file, folder.rglob("*")):
        path.chmod(folder.stat().st_mode & 0o666)


def sync(path: Path) -> None:
    """Forces a file, or a folder and all in it, onto the disk, and its name too."""
    for each in [*path.rglob("*"), path, path.parent]:
        _sync(each)


def write_bytes(path: epath.Path, content: bytes) -> None:
    def write() -> None:
        with replacing(path) as partial:
            partial.write_bytes(content)

    if buckets.is_local(path):
        buckets.attempt("write", path, write)
    else:  # An object in a bucket appears whole by itself.
        buckets.path(path).write_bytes(content)


def write_text(path: epath.Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: epath.Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")


def read_json(path: epath.Path) -> Any:
    try:
        return json.loads(buckets.attempt("read", path, path.read_bytes))
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path}: {error}") from None


@contextlib.contextmanager
def reading(what: str, fix: str = "") -> Iterator[None]:
    """Reports any failure to read `what` as the user's to fix, unless the network is at fault."""
    try:
        yield
    except (UserError, TransientError):
        raise
    except Exception as error:  # The libraries below raise many kinds, and some a bare Exception.
        if buckets.is_fault(error, remote=False):
            raise TransientError(f"Could not read {what} ({reason(error)}). Try again.") from error
        raise UserError(f"Cannot read {what}: {reason(error)}\n{fix}".strip()) from error


def remove(folder: epath.Path) -> None:
    if folder.exists():
        folder.rmtree()


def _discard(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
