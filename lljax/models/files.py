"""A model's files, from a local folder, a bucket or the Hugging Face hub."""

import atexit
import contextlib
import functools
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from etils import epath

from lljax.errors import UserError, require


def as_path(name: epath.PathLike) -> epath.Path:
    """A bucket's path as it is, or a local one made absolute."""
    name = os.fspath(name)
    return epath.Path(name if "://" in name else os.path.abspath(os.path.expanduser(name)))


@contextlib.contextmanager
def reading(what: str, mend: str = "") -> Iterator[None]:
    """Reports any failure to read `what` as the user's to mend."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # The libraries below raise many kinds, and some a bare Exception.
        raise UserError(f"Cannot read {what}: {_reason(error)}\n{mend}".strip()) from error


def fetch(name: str, patterns: Sequence[str], setting: str = "MODEL") -> Path:
    """A local folder with those files of the folder or hub model `name` that match `patterns`."""
    if "://" in (name := os.fspath(name)):
        with reading(name):
            require(as_path(name).is_dir(), f"{name} is no folder. Check {setting}.")
            return copy_here(as_path(name), patterns)
    if as_path(name).is_dir():
        return Path(as_path(name))
    return _download(name, tuple(patterns), setting)


@functools.cache  # So a sweep asks the hub once, and all its runs have one revision.
def _download(name: str, patterns: tuple[str, ...], setting: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=list(patterns)))
    except Exception as error:  # The hub's client raises many kinds, from several libraries.
        raise UserError(
            f"Cannot load the {setting.lower()} {name!r}: it is no folder here, and the Hugging "
            f"Face hub did not supply it ({_reason(error)})\n"
            f"Check {setting} and the network, or set {setting} to a folder."
        ) from None


def copy_here(folder: epath.Path, patterns: Sequence[str]) -> Path:
    """Copies the matching files to a local folder, which lasts as long as this process."""
    local = Path(tempfile.mkdtemp(prefix="lljax-model-"))
    atexit.register(shutil.rmtree, local, ignore_errors=True)
    for pattern in patterns:
        for file in folder.glob(pattern):
            file.copy(local / file.name)
    return local


def _reason(error: BaseException) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[0].split(" [")[0][:300]  # TensorStore appends its spec and stack in brackets.
