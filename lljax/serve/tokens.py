"""The bearer token that every request needs, and how the server's owner gets it."""

import os
import secrets
import shlex
import stat
import sys
from dataclasses import dataclass
from pathlib import Path

from lljax.errors import UserError, require
from lljax.store import files

VARIABLE = "LLJAX_TOKEN"
_MIN_LENGTH = 16


@dataclass(frozen=True, repr=False)
class Token:
    """A server's token, which is either the user's own or a random one for this start.

    The user's own token is never printed or stored.
    """

    value: str
    is_random: bool

    @classmethod
    def own_or_random(cls) -> "Token":
        """Returns the token in LLJAX_TOKEN, or a random one if that is not set."""
        own = os.environ.get(VARIABLE)
        if own is None:
            return cls(secrets.token_urlsafe(), is_random=True)
        require(
            len(own) >= _MIN_LENGTH and own.isascii() and own.isprintable() and " " not in own,
            f"{VARIABLE} needs {_MIN_LENGTH} or more ASCII characters, and no space. "
            "Unset it, and the server makes a random token.",
        )
        return cls(own, is_random=False)

    def publish(self, url: str, port: int) -> str:
        """Stores a random token for curl, and returns the address and the advice to print."""
        if not self.is_random:
            return f"{url}\nRequests need the token in {VARIABLE}."
        # A browser never sends the fragment, so it reaches no proxy's log.
        address = f"{url}/#token={self.value}"
        file = Path.home() / ".lljax" / f"{port}.curl"
        try:
            files.make_private(file.parent)
            with files.replacing(file) as partial:
                partial.touch(0o600)  # The file is private before the token is written to it.
                partial.write_text(f'# {address}\nheader = "Authorization: Bearer {self.value}"\n')
        except OSError as error:
            raise UserError(
                f"Cannot keep the server's token in {file}: {error.strerror}. "
                f"Set {VARIABLE} to a token of your own, which needs no file."
            ) from None
        curl = f"From a shell: curl -K {shlex.quote(str(file))} {url}/info"
        if _output_is_a_log():
            advice = f"The token is not printed to a log. Open the address in {file}, which has it."
            return f"{url}\n{advice}\n{curl}"
        return f"{address}\n{curl}"


def _output_is_a_log() -> bool:
    """Returns whether standard output is a file, or a socket such as the system's journal."""
    try:
        mode = os.fstat(sys.stdout.fileno()).st_mode
    except (AttributeError, OSError):  # It is closed, or a Python object has taken its place.
        return False
    return stat.S_ISREG(mode) or stat.S_ISSOCK(mode)
