"""A published file, read as a stream. After a fault it goes on from where it was."""

import io
import posixpath
from dataclasses import dataclass
from typing import Any

from lljax.errors import require, retry

_TIMEOUT = 60  # Seconds of silence that count as a fault.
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
    def __init__(self, address: str):
        self._address, self._position = address, 0
        self._response: Any = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        from urllib3.exceptions import HTTPError

        data = retry(
            f"download {self._address}",
            lambda: self._read(len(buffer)),
            lambda error: isinstance(error, OSError | HTTPError),  # Those of requests are OSErrors.
        )
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _read(self, size: int) -> bytes:
        try:
            if self._response is None:
                self._request()
            return self._response.raw.read(size)
        except Exception:
            self._hang_up()
            raise

    def _request(self) -> None:
        import requests

        headers = {"Accept-Encoding": "identity", "Range": f"bytes={self._position}-"}
        response = requests.get(self._address, headers=headers, stream=True, timeout=_TIMEOUT)
        self._response, status = response, response.status_code
        require(
            status // 100 != 4 or status in (408, 429),
            f"Cannot download {self._address}: the server says {status} {response.reason}. "
            "Get the data set from its publisher, and set DATA_DIR to its folder.",
        )
        response.raise_for_status()
        unwanted = 0 if status == 206 else self._position  # A server may ignore the range.
        while unwanted and (passed := response.raw.read(min(unwanted, _BUFFER_BYTES))):
            unwanted -= len(passed)

    def _hang_up(self) -> None:
        if self._response is not None:
            self._response.close()
        self._response = None
