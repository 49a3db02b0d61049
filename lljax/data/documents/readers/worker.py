"""A second process, which parses a file within limits on memory and processor time.

A small file can make a parser take all memory, and PDFium then aborts its process. The worker
starts with the first file that needs it, serves every later one, and ends with its parent.
"""

import atexit
import contextlib
import logging.handlers
import os
import pickle
import queue
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from lljax.errors import TransientError, UserError

_T = TypeVar("_T")

_COMMAND = f"import {__name__} as worker; worker.serve()"

_lock = threading.Lock()
_workers: dict[int, subprocess.Popen[bytes]] = {}  # By the parent's pid: a fork starts its own.


class Limits(NamedTuple):
    seconds: float  # This is CPU time, so a busy machine refuses no more files than an idle one.
    mebibytes: float


def run(parse: Callable[[bytes, Path], _T], data: bytes, path: Path, limits: Limits) -> _T:
    """Calls `parse(data, path)` in the worker, and passes on its warnings and its error."""
    with _lock:
        try:
            process = _ensure_worker()
            try:
                assert process.stdin and process.stdout
                pickle.dump((parse, data, path, limits), process.stdin)
                process.stdin.flush()
                result, records = pickle.load(process.stdout)
            except (BrokenPipeError, EOFError, pickle.UnpicklingError):
                if process.wait() == -signal.SIGPROF:
                    problem = f"it takes more than {limits.seconds:.0f} seconds to parse"
                else:
                    problem = "it unpacks to more than the parser has memory for, or is damaged"
                raise UserError(
                    f"Cannot read {path}: {problem}. Split it into parts, or save it again."
                ) from None
        except BaseException:  # After Ctrl-C, the next file would get this one's answer.
            _stop()
            raise
    for record in records:
        if (logger := logging.getLogger(record.name)).isEnabledFor(record.levelno):
            logger.handle(record)
    if isinstance(result, Exception):
        raise result
    return result


def _ensure_worker() -> subprocess.Popen[bytes]:
    """Returns this process's worker, and starts one if none is running."""
    process = _workers.get(os.getpid())
    if process and process.poll() is None:
        return process
    _stop()
    # NumPy is imported on the way, and each of its threads would reserve memory.
    settings = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    process = _workers[os.getpid()] = subprocess.Popen(
        [sys.executable, "-P", "-c", _COMMAND],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | settings,
    )
    assert process.stdout
    if b"ready\n" not in process.stdout:  # This reads lines until that one, or to the end.
        raise TransientError(
            f"The process that parses documents could not start (status {process.wait()}). "
            "Free some memory, and run the same command again."
        )
    return process


@atexit.register
def _stop() -> None:
    if process := _workers.pop(os.getpid(), None):
        with contextlib.suppress(BrokenPipeError), process:
            process.kill()
        process.wait()


def serve() -> None:
    """Runs the worker's loop. Running out of time or memory ends the process."""
    for number in (signal.SIGINT, signal.SIGTERM):  # The parent decides what these end.
        signal.signal(number, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints goes to stderr, so that it is not taken for an answer.
    log = queue.SimpleQueue[logging.LogRecord]()
    logging.getLogger("lljax").addHandler(logging.handlers.QueueHandler(log))
    answer = b"ready\n"
    while True:
        answers.write(answer)
        answers.flush()
        result = _parse_within_limits(*pickle.load(sys.stdin.buffer))
        answer = pickle.dumps((result, [log.get() for _ in range(log.qsize())]))


def _parse_within_limits(
    parse: Callable[[bytes, Path], Any], data: bytes, path: Path, limits: Limits
) -> Any:
    import psutil

    previous_limits = resource.getrlimit(resource.RLIMIT_AS)
    size = psutil.Process().memory_info().vms + int(limits.mebibytes * 2**20)
    with contextlib.suppress(ValueError):  # The user's own limit is lower.
        resource.setrlimit(resource.RLIMIT_AS, (size, previous_limits[1]))
    signal.setitimer(signal.ITIMER_PROF, limits.seconds)
    try:
        return parse(data, path)
    except (UserError, ImportError) as error:
        return error
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, previous_limits)
