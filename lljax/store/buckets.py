"""Paths in a bucket or on a mounted disk, whose operations are retried after a network fault."""

import contextlib
import errno
import functools
import io
import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

from etils import epath
from etils.epath import gpath

from lljax.errors import UserError, reason, retry

_T = TypeVar("_T")

# TensorFlow, which reads TFDS's records, and TensorStore both report Abseil's status codes.
_TRANSIENT_CODES = {
    1: "CANCELLED",
    2: "UNKNOWN",
    4: "DEADLINE_EXCEEDED",
    8: "RESOURCE_EXHAUSTED",
    9: "FAILED_PRECONDITION",  # TensorFlow's code for a host name that does not resolve.
    10: "ABORTED",
    13: "INTERNAL",
    14: "UNAVAILABLE",
}
# TensorStore raises a ValueError whose text starts with the code's name.
_TRANSIENT_TENSORSTORE_MESSAGE = re.compile(
    "|".join(f"{name}: " for code, name in _TRANSIENT_CODES.items() if code != 9)
)
_NOT_FOUND = 5
_DENIED = (7, 16)  # PERMISSION_DENIED and UNAUTHENTICATED.
_PERMANENT_ERRORS = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError)
_MOUNT_ERRNOS = (
    errno.ESTALE,
    errno.ENOTCONN,
    errno.ENETDOWN,
    errno.ENETUNREACH,
    errno.EHOSTUNREACH,
)
# These classes of aiohttp, google-auth and gcsfs are matched by name, to avoid importing them.
_GCSFS_NETWORK_ERRORS = {"ClientError", "TransportError", "ChecksumError"}
_reset_epath_backend = gpath._is_tf_installed.cache_clear


def is_local(path: epath.PathLike) -> bool:
    """Returns whether a path is on this machine's file system, and not in a bucket."""
    return "://" not in os.fspath(path)


def path(name: epath.PathLike) -> epath.Path:
    """Returns a path object, with `~` expanded.

    A path in a bucket retries its operations, and so does every path that is derived from it.
    """
    if is_local(name):
        return epath.Path(name).expanduser()
    _use_gcsfs()
    return _BucketPath(os.fspath(name))


@functools.cache
def _use_gcsfs() -> None:
    """Makes epath reach buckets through gcsfs, unless the user has chosen its backend.

    This holds for Orbax and JAX too. epath's other backend loads TensorFlow, and cannot be pointed
    at a fake server for testing.
    """
    import fsspec.config

    os.environ.setdefault("EPATH_USE_TF", "0")
    os.environ.setdefault("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    os.environ.setdefault("GCSFS_NO_TELEMETRY", "1")
    _reset_epath_backend()
    # A cached listing would hide what TensorStore or another host has written since.
    fsspec.config.conf.setdefault("gcs", {})["use_listings_cache"] = False


def is_fault(error: BaseException | None, remote: bool = True) -> bool:
    """Returns whether the network caused an error, so that another attempt may succeed.

    Args:
        error: The error. Its causes count too, since Orbax and TFDS wrap errors in their own.
        remote: Whether the error came from a path in a bucket. Fewer errors count for a local path.
    """
    if error is None or _is_denied(error):
        return False
    if isinstance(error, ConnectionError | TimeoutError):
        return True
    if isinstance(error, OSError) and error.errno in _MOUNT_ERRNOS:
        return True
    if remote and _is_bucket_fault(error):
        return True
    status = _http_status(error)
    if status in (408, 429) or status >= 500:
        return True
    return is_fault(error.__cause__, remote)


def _is_bucket_fault(error: BaseException) -> bool:
    """Returns whether an error is one by which a bucket's client reports a network fault."""
    if any(kind.__name__ in _GCSFS_NETWORK_ERRORS for kind in type(error).__mro__):
        return True
    if isinstance(error, OSError):
        if error.errno is None:  # The network errors of epath and of requests have no errno.
            return not isinstance(error, (*_PERMANENT_ERRORS, PermissionError))
        return error.errno == errno.EIO
    if isinstance(error, ValueError):
        return bool(_TRANSIENT_TENSORSTORE_MESSAGE.match(str(error)))
    return getattr(error, "error_code", None) in _TRANSIENT_CODES


def _http_status(error: BaseException) -> int:
    """Returns the HTTP status behind an error of gcsfs, or 0 for any other error."""
    if isinstance(error, OSError) and str(error).startswith("Forbidden: "):
        return 403
    if type(error).__name__ == "HttpError":
        return int(getattr(error, "code", 0) or 0)
    return 0


def _is_denied(error: BaseException) -> bool:
    """Returns whether an error means that the credentials have expired or lack a permission."""
    is_expired = type(error).__name__ == "RefreshError" and not getattr(error, "retryable", False)
    code = getattr(error, "error_code", None)
    return is_expired or code in _DENIED or _http_status(error) in (401, 403)


def attempt(verb: str, place: epath.PathLike, action: Callable[[], _T], once: bool = False) -> _T:
    """Calls `action`, and retries it after a fault of a bucket or of a mounted disk.

    Args:
        verb: What the action does, such as "read" or "write". It is used in messages.
        place: The file or the folder that the action works on.
        action: The function to call, which takes no arguments.
        once: Whether to make only one attempt.

    Returns:
        The result of `action`.
    """
    try:
        return retry(f"{verb} {place}", action, lambda e: is_fault(e, not is_local(place)), once)
    except Exception as error:
        if getattr(error, "error_code", None) == _NOT_FOUND:  # epath translates it only at times.
            raise FileNotFoundError(reason(error)) from error
        if _is_denied(error):
            raise UserError(
                f"Cannot {verb} {place} ({reason(error)}). Check your credentials and the "
                "permissions."
            ) from error
        if isinstance(error, FileNotFoundError) and verb == "write" and not is_local(place):
            raise UserError(f"Cannot write {place}: there is no such bucket.") from error
        raise


def _retried(verb: str, method: Callable[..., Any]) -> Any:
    """Wraps a method of a path in `attempt`."""
    return lambda self, *args, **kwargs: attempt(verb, self, lambda: method(self, *args, **kwargs))


def _without_retries(place: epath.PathLike) -> epath.Path:
    return epath.Path(os.fspath(place))


class _BucketPath(gpath.PosixGPath):
    """A path in a bucket, whose operations are retried after a network fault."""

    exists = _retried("look for", gpath.PosixGPath.exists)
    is_dir = _retried("look for", gpath.PosixGPath.is_dir)
    stat = _retried("look for", gpath.PosixGPath.stat)
    # A listing is read to its end within the attempt, so that a fault halfway is retried too.
    iterdir = _retried("list", lambda self: iter([*gpath.PosixGPath.iterdir(self)]))
    glob = _retried("list", lambda self, pattern: iter([*gpath.PosixGPath.glob(self, pattern)]))
    read_bytes = _retried("read", lambda self: _without_retries(self).read_bytes())
    read_text = _retried("read", gpath.PosixGPath.read_text)
    write_bytes = _retried("write", gpath.PosixGPath.write_bytes)
    write_text = _retried("write", gpath.PosixGPath.write_text)
    mkdir = _retried("make", gpath.PosixGPath.mkdir)
    rmtree = _retried("remove", gpath.PosixGPath.rmtree)
    copy = _retried("copy", gpath.PosixGPath.copy)

    def open(self, mode: str = "r", **options: Any) -> Any:
        if mode == "rb":
            return io.BufferedReader(_Download(self), 1 << 20)
        return super().open(mode, **options)


class _Download(io.RawIOBase):
    """A reader of a file in a bucket. After a fault it reopens the file and continues in place."""

    def __init__(self, place: epath.Path):
        self._place = _without_retries(place)
        self._position = 0
        self._file: Any = None
        self._opened = contextlib.ExitStack()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            offset += path(self._place).stat().length
        elif whence == os.SEEK_CUR:
            offset += self._position
        self._position = offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = attempt("read", self._place, lambda: self._read(len(buffer)))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _read(self, size: int) -> bytes:
        # The open file is kept only if the read succeeds, so the next attempt opens a new one.
        file = self._file
        self._file = None
        if file is None:
            file = self._opened.enter_context(self._place.open("rb"))
        if file.tell() != self._position:
            file.seek(self._position)
        data = file.read(size)
        self._file = file
        return data

    def close(self) -> None:
        self._opened.close()
        super().close()
