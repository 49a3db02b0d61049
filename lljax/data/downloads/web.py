"""Streams a file from a web server, and resumes from the same byte after a fault.

This reads a whole file in order. `hub.HubFile` seeks within a file on the Hugging Face hub.
"""

import io
import posixpath
from dataclasses import dataclass
from typing import Any

from lljax.errors import require, retry

_TIMEOUT = 60  # A request fails after this many seconds without data.
_BUFFER_BYTES = 1 << 20


@dataclass(frozen=True)
class Url:
    """The address of a published file."""

    address: str

    def __str__(self) -> str:
        return self.address

    @property
    def name(self) -> str:
        return posixpath.basename(self.address)

    def open(self, mode: str = "rb") -> io.BufferedReader:
        return io.BufferedReader(_Download(self.address), _BUFFER_BYTES)


class _Download(io.RawIOBase):
    """One streamed response, which is requested again from the current byte if it breaks."""

    def __init__(self, address: str):
        self._address = address
        self._position = 0
        self._response: Any = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        from urllib3.exceptions import HTTPError

        data = retry(
            f"download {self._address}",
            lambda: self._read(len(buffer)),
            lambda error: isinstance(error, OSError | HTTPError),  # requests raises OSErrors.
        )
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._close_response()
        super().close()

    def _read(self, size: int) -> bytes:
        try:
            if self._response is None:
                self._request()
            return self._response.raw.read(size)
        except Exception:
            self._close_response()
            raise

    def _request(self) -> None:
        import requests

        headers = {"Accept-Encoding": "identity", "Range": f"bytes={self._position}-"}
        response = requests.get(self._address, headers=headers, stream=True, timeout=_TIMEOUT)
        self._response = response
        status = response.status_code
        require(
            status // 100 != 4 or status in (408, 429),
            f"Cannot download {self._address}: the server says {status} {response.reason}. "
            "Get the data set from its publisher, and set DATA_DIR to its folder.",
        )
        response.raise_for_status()
        # A server that ignores the range sends the whole file, so skip what has been read.
        to_skip = 0 if status == 206 else self._position
        while to_skip and (skipped := response.raw.read(min(to_skip, _BUFFER_BYTES))):
            to_skip -= len(skipped)

    def _close_response(self) -> None:
        if self._response is not None:
            self._response.close()
        self._response = None
