"""How lljax reports a mistake that its user can fix, and a fault that may pass by itself."""

import contextlib
import difflib
import errno
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NoReturn, TypeVar

_T = TypeVar("_T")

RETRY_PAUSES: tuple[float, ...] = (1, 4, 15)  # In seconds.

# Control characters, overrides of the writing direction, and what UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


class UserError(Exception):
    """A fault in the user's files, flags or settings. The message names it and the fix."""


class Diverged(UserError):
    """A fit's loss or parameters are no longer finite."""


class TransientError(Exception):
    """A fault of the network or of a bucket. The same command may well work later."""


def retry(
    what: str,
    action: Callable[[], _T],
    is_transient: Callable[[Exception], bool],
    once: bool = False,
) -> _T:
    """Calls `action` until it returns, and raises a `TransientError` if it never does.

    `what` completes "Could not", as in "download t5-small". Other errors pass through at once.
    `once` is for an action that cannot be repeated within this process.
    """
    pauses = iter(() if once else RETRY_PAUSES)
    while True:
        try:
            return action()
        except (UserError, TransientError):
            raise
        except Exception as error:
            if not is_transient(error):
                raise
            fault = f"Could not {what} ({reason(error)})."
            if (pause := next(pauses, None)) is None:
                raise TransientError(
                    f"{fault} The network or the server is at fault. Run the same command again."
                ) from error
        logging.getLogger("lljax").warning("%s Trying again in %g s.", fault, pause)
        time.sleep(pause)


def reason(error: BaseException) -> str:
    """The gist of a library's error."""
    if type(error) is KeyError and error.args:  # Its text is only the key.
        return f"{error.args[0]!r} is missing"[:300]
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return re.split(r" \[(?!Errno)", lines[0])[0][:300]  # TensorStore appends its spec in brackets.


@contextlib.contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Ends a command with status 2 and the error's message, in place of a traceback.

    So does a full disk. A `TransientError` ends it with 75, sysexits.h's status for "try again
    later". Ctrl-C, and a reader of the output that has gone, end it quietly with the shell's
    statuses.
    """
    try:
        yield
        print(end="", flush=True)  # sys.stdout is None if it was closed.
    except KeyboardInterrupt:
        _end(130, "\nInterrupted. The same command resumes any training.")
    except BrokenPipeError:
        _end(141)
    except UserError as error:
        _end(2, _message(error))
    except TransientError as error:
        _end(75, _message(error))
    except Exception as error:
        # TensorStore and safetensors give the system's words in errors of their own kinds.
        if not any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
            raise
        remedy = "Make room, and run the same command again."
        _end(2, _message(UserError(f"The disk is full ({reason(error)}). {remedy}")))


def _end(status: int, message: str = "") -> NoReturn:
    """The status holds even if the output is closed, or goes to a full disk."""
    if message:
        with contextlib.suppress(OSError):
            print(message, file=sys.stderr)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python flushes again at exit, and changes the status if that fails.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    raise SystemExit(status) from None


def show(error: UserError | TransientError) -> None:
    print(_message(error), file=sys.stderr)


def _message(error: UserError | TransientError) -> str:
    return harmless(f"error: {error}")


def harmless(text: str) -> str:
    """With a replacement mark for each character that a terminal acts on, but tabs and newlines."""
    return _UNPRINTABLE.sub("\ufffd", text)


def hint(name: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that names the closest of `choices`, if any is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=cutoff)
    return f" Did you mean {by_lower[close[0]]}?" if close else ""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def require_positive(settings: object, *names: str) -> None:
    """Checks that the named attributes are above zero, where they are set."""
    for name in names:
        value = getattr(settings, name)
        owner = type(settings).__name__
        require(value is None or value > 0, f"{owner}.{name} must be above zero, not {value}.")


def require_not_negative(settings: object, *names: str) -> None:
    for name in names:
        value, owner = getattr(settings, name), type(settings).__name__
        require(value is None or value >= 0, f"{owner}.{name} cannot be negative, but is {value}.")


def require_choice(settings: object, name: str, *choices: str) -> None:
    value, owner = getattr(settings, name), type(settings).__name__
    require(value in choices, f"{owner}.{name} is {value!r}. Choose from {', '.join(choices)}.")


def warn_of_skipped(counts: Mapping[str, int]) -> None:
    """Says how many of each kind of thing were left out of the user's data."""
    for what, count in counts.items():
        if count:
            logging.getLogger("lljax").warning("Left out: %s %s", f"{count:,}", what)
