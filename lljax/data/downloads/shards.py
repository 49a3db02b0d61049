"""Reads a data set's shards in parallel. What is kept of each is an entry of the cache."""

import gzip
import itertools
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from lljax.data.downloads.cache import Cache, stamps
from lljax.data.downloads.hub import HubFile
from lljax.errors import TransientError, require
from lljax.store import buckets, reading

logger = logging.getLogger(__name__)

# Takes a shard's path, and gives rows of JSON data. It is pickled.
Extract = Callable[[Any], Iterable[Any]]

_ROWS = "rows.jsonl.gz"
_IDLE_SECONDS = 60  # Then a process ends, so that none stays behind a parent that was killed.


def extracted(
    shards: Sequence[Any],
    extract: Extract,
    cache: Cache,
    kind: str,
    settings: Any,
    max_processes: int | None = None,
) -> list[Iterator[Any]]:
    """The rows of each shard. `settings` is JSON data: all that `extract` depends on.

    There is a process for each core, up to `max_processes`. A kill loses the shard that each was
    reading, and no other. After an error no shard is begun, and those that are under way are
    finished and kept.
    """
    import loky  # Its processes neither fork JAX nor run the user's script again.

    jobs = min(loky.cpu_count(), len(shards), max_processes or len(shards))
    finished, failed = itertools.count(1), False

    def write(shard: Any, folder: Path) -> dict[str, Any]:
        task = extract, shard if isinstance(shard, HubFile) else str(shard), folder / _ROWS
        try:
            return processes.submit(_write, *task).result() if jobs > 1 else _write(*task)
        except BrokenExecutor:
            raise TransientError(
                f"A process was killed while {shard} was read. Run the same command again. If "
                "memory ran out, set LOKY_MAX_CPU_COUNT to fewer processes."
            ) from None

    def entry(shard: Any) -> Iterator[Any]:
        nonlocal failed
        if failed:
            return iter(())
        try:
            inputs = {"files": stamps([shard]), "reading": settings}
            folder, _ = cache.entry(kind, inputs, lambda folder: write(shard, folder))
        except BaseException:
            failed = True
            raise
        logger.info("%s is read: %d of %d.", shard.name, next(finished), len(shards))
        return _rows(folder)

    # The threads hold the locks and reach the bucket, so that the processes only parse.
    with (
        loky.ProcessPoolExecutor(jobs, timeout=_IDLE_SECONDS) as processes,
        ThreadPoolExecutor(jobs) as threads,
    ):
        return list((threads.map if jobs > 1 else map)(entry, shards))


def _write(extract: Extract, shard: HubFile | str, target: Path) -> dict[str, Any]:
    count = 0
    # With no time in the file, two hosts write the same bytes.
    with gzip.GzipFile(target, "wb", compresslevel=1, mtime=0) as file:
        for row in extract(shard if isinstance(shard, HubFile) else buckets.path(shard)):
            file.write(f"{json.dumps(row)}\n".encode())
            count += 1
    require(count, f"{shard} is empty. Download it again.")
    return {"rows": count}


def _rows(folder: Path) -> Iterator[Any]:
    with (
        reading(f"the prepared data in {folder}", "Delete that folder, and run again."),
        gzip.open(folder / _ROWS) as file,
    ):
        yield from map(json.loads, file)
