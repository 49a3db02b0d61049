"""Tells the Hugging Face hub's temporary faults from its refusals."""

import re

# Errors are matched by class name, since the hub's HTTP library changes with its version.
_TRANSIENT_ERRORS = {
    "ConnectionError",
    "NetworkError",
    "ProxyError",
    "RemoteProtocolError",
    "TimeoutError",
    "TimeoutException",
    "XetDownloadError",
}
# The hub's Xet client and its check of a download's size have no error class of their own.
_TRANSIENT_MESSAGES = re.compile(r"Consistency check failed|CAS (service|Client) [Ee]rror")


def is_hub_fault(error: BaseException) -> bool:
    """Returns whether a request to the hub that failed in this way is worth another attempt."""
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return status in (408, 429) or status >= 500
    if "OfflineModeIsEnabled" in kinds:  # A ConnectionError that the user asked for.
        return False
    if kinds & _TRANSIENT_ERRORS or _TRANSIENT_MESSAGES.search(str(error)):
        return True
    return error.__cause__ is not None and is_hub_fault(error.__cause__)
