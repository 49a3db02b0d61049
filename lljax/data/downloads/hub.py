"""Reads byte ranges of a data set's files on the Hugging Face hub, at a fixed revision.

The hub's client takes its address from `HF_ENDPOINT`, and the token from `HF_TOKEN` or a login. A
file that is read once from start to end, from any other server, is a `web.Url`.
"""

import io
import os
import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from lljax.errors import TransientError, UserError, reason, require, retry
from lljax.store.hub_faults import is_hub_fault

_T = TypeVar("_T")

_TIMEOUT = 60  # A request fails after this many seconds without data.
_OWN_COPY = "or set DATA_DIR to a copy that you have"


@dataclass(frozen=True)
class HubFile:
    """A file of `size` bytes, at `path` in the commit `revision` of the data set `repository`."""

    repository: str
    revision: str
    path: str
    size: int

    def __str__(self) -> str:
        return f"hf://datasets/{self.repository}@{self.revision}/{self.path}"

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    def open(self, mode: str = "rb") -> io.RawIOBase:
        """Opens the file without a buffer: each read is one request, for those bytes alone."""
        return _RangeReader(self)


def list_files(repository: str, folder: str) -> list[HubFile]:
    """Returns the files in a folder of a data set, all at its newest revision."""
    from huggingface_hub import HfApi
    from huggingface_hub.hf_api import RepoFile

    def ask() -> list[HubFile]:
        api = HfApi()
        revision = api.dataset_info(repository, timeout=_TIMEOUT).sha
        tree = api.list_repo_tree(repository, folder, repo_type="dataset", revision=revision)
        files = (each for each in tree if isinstance(each, RepoFile))
        return [HubFile(repository, revision, file.path, file.size) for file in files]

    return _request(f"list {repository} on the Hugging Face hub", ask)


class _RangeReader(io.RawIOBase):
    """A seekable file that makes one HTTP range request for each read.

    The client's own `HfFileSystem` would call the hub's API again in each process, and the API has
    a far lower rate limit than file downloads have.
    """

    def __init__(self, file: HubFile):
        self._file = file
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._file.size}
        self._position = origins[whence] + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        end = self._file.size if size < 0 else min(start + size, self._file.size)
        if start >= end:
            return b""
        data = _request(f"download {self._file}", lambda: self._fetch(start, end))
        self._position = end
        return data

    def _fetch(self, start: int, end: int) -> bytes:
        from huggingface_hub import hf_hub_url
        from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff

        file = self._file
        headers = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        # The client waits for the end of a rate limit's window. Other faults are left to `retry`.
        response = http_backoff(
            "GET",
            hf_hub_url(file.repository, file.path, repo_type="dataset", revision=file.revision),
            headers=build_hf_headers(headers=headers),
            timeout=_TIMEOUT,
            retry_on_status_codes=429,
            retry_on_exceptions=(),
        )
        hf_raise_for_status(response)
        require(
            len(response.content) == end - start,
            f"Cannot download {file}: the server did not send the range of bytes that was asked "
            f"for. Check HF_ENDPOINT and any proxy, {_OWN_COPY}.",
        )
        return response.content


def _request(what: str, action: Callable[[], _T]) -> _T:
    """Runs `action`, retries transient faults, and turns any other error into a `UserError`."""
    try:
        return retry(what, action, is_hub_fault)
    except (UserError, TransientError):
        raise
    except Exception as error:  # The hub's client raises many kinds, from several libraries.
        raise UserError(
            f"Cannot {what} ({reason(error)})\n"
            f"Check HF_ENDPOINT, HF_TOKEN and HF_HUB_OFFLINE, {_OWN_COPY}."
        ) from None
