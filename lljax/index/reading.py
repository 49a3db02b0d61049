"""Reading those files of a folder that have changed since a sync last read them."""

import os
import stat
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lljax.data.documents import readers
from lljax.errors import UserError
from lljax.index.database import Held
from lljax.index.records import Record, as_document

# The files that gave no document, by path: the stamp, and the refusal or None for an empty file.
Unusable = dict[str, list[str | None]]

_TICK, _COARSE_TICK = 2e7, 2e9  # Of a file system's clock, in nanoseconds.


@dataclass(frozen=True)
class Reading:
    """What files gave, by id. One whose document is up to date is in none of these.

    Attributes:
        records: The documents.
        empty: The files with no text.
        refused: What is wrong with each file that cannot be read.
        unusable: Those of both kinds that need not be opened again until they change.
    """

    records: dict[str, Record] = field(default_factory=dict)
    empty: set[str] = field(default_factory=set)
    refused: dict[str, str] = field(default_factory=dict)
    unusable: Unusable = field(default_factory=dict)


def read_changed(files: Mapping[str, Path], own: Mapping[str, Held], known: Unusable) -> Reading:
    found, began = Reading(), time.time_ns()
    for id_, file in files.items():
        stamp, held, path = _stamp(file, began), own.get(id_), str(file)
        if held and stamp and (held.stamp, held.file) == (stamp, path):
            continue
        (known_stamp, problem), will_last = known.get(path, [None, None]), True
        if not stamp or stamp != known_stamp:
            try:
                if document := readers.read_file(file, id_):
                    found.records[id_] = Record(as_document(document), file=path, stamp=stamp)
                    continue
                problem = None
            except UserError as error:
                problem, will_last = str(error), os.access(file, os.R_OK) and not _may_pass(error)
        if problem:
            found.refused[id_] = problem
        else:
            found.empty.add(id_)
        if stamp and will_last:
            found.unusable[path] = [stamp, problem]
    return found


def is_untouched(held: Held, file: str | None) -> bool:
    """Whether a file is as it was when it was indexed, so that only its reader can have changed."""
    if held.file != file or not (stamp := _stamp(Path(file or ""), time.time_ns())):
        return False
    if held.stamp:
        return held.stamp.split()[:3] == stamp.split()[:3]
    return int(stamp.split()[2]) + _TICK < held.key  # A key is the time at which it was stored.


def _stamp(file: Path, began: int) -> str | None:
    """None while a file is so fresh that another write could leave its times as they are."""
    try:
        status = file.stat()
    except OSError:
        return None
    tick = _TICK if status.st_mtime_ns % 10**9 or status.st_ctime_ns % 10**9 else _COARSE_TICK
    if not stat.S_ISREG(status.st_mode) or abs(began - status.st_ctime_ns) < tick:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {readers.VERSION}"


def _may_pass(error: BaseException | None) -> bool:
    """Whether the system is behind a refusal, and not the file's bytes."""
    if error is None:
        return False
    is_systems = isinstance(error, OSError) and error.errno is not None
    return (
        is_systems
        or isinstance(error, MemoryError | TimeoutError | ImportError)
        or _may_pass(error.__cause__ or error.__context__)
    )
