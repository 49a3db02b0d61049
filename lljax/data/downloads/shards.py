"""Reads a data set's shards in parallel, and caches the rows that are extracted from each."""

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

# A function from a shard's path to rows of JSON data. It must be picklable.
Extract = Callable[[Any], Iterable[Any]]

_ROWS = "rows.jsonl.gz"
_IDLE_SECONDS = 60  # An idle worker then exits, so that none outlives a parent that was killed.


def extracted(
    shards: Sequence[Any],
    extract: Extract,
    cache: Cache,
    kind: str,
    settings: Any,
    max_processes: int | None = None,
) -> list[Iterator[Any]]:
    """Runs `extract` on each shard that is not cached yet, with one process for each core.

    A kill loses only the shards that were being read. After an error no new shard is started, and
    those in progress are finished and kept.

    Args:
        shards: The files to read, as paths or `HubFile`s.
        extract: The function that turns one shard into rows.
        cache: The cache that keeps each shard's rows.
        kind: The start of the names of the cache's entries.
        settings: JSON data that covers everything `extract` depends on.
        max_processes: An upper limit on the number of processes.

    Returns:
        For each shard, an iterator over its rows.
    """
    import loky  # Its processes neither fork JAX nor run the user's script again.

    jobs = min(loky.cpu_count(), len(shards), max_processes or len(shards))
    finished = itertools.count(1)
    failed = False

    def write(shard: Any, folder: Path) -> dict[str, Any]:
        source = shard if isinstance(shard, HubFile) else str(shard)
        if jobs == 1:
            return _write(extract, source, folder / _ROWS)
        try:
            return processes.submit(_write, extract, source, folder / _ROWS).result()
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
        if jobs == 1:
            return [entry(shard) for shard in shards]
        return list(threads.map(entry, shards))


def _write(extract: Extract, shard: HubFile | str, target: Path) -> dict[str, Any]:
    count = 0
    # With no timestamp in the file, two hosts write the same bytes.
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
