"""Keeping an index in step with its folders. It looks again and again, which works on any disk."""

import logging
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from lljax.errors import UserError, reason, require
from lljax.index import Index, syncing

logger = logging.getLogger(__name__)

_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0  # In seconds.


def folders_of(index: Index, watch: str | bool) -> list[str]:
    known: Any = index.info().get("folders")
    require(known is not None, "A run folder cannot be changed, and so follows no folder.")
    if isinstance(watch, str):
        return [str(syncing.whole_paths(watch, None)[0])]
    require(known, "This index was never synced with a folder. Name one: --watch FOLDER.")
    return list(known)


def watch(index: Index, folders: Sequence[str]) -> None:
    said: set[str] = set()

    def is_news(record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in said
        said.add(record.getMessage())
        return is_new

    for name in ("lljax", "lljax.index.records"):  # They tell of files that were not read.
        logging.getLogger(name).addFilter(is_news)
    faults: dict[str, str] = {}
    # Looking may take about a tenth of a core. Processor time leaves out any wait for the lock, and
    # the least of the last few rounds leaves out those that loaded a model or read a large file.
    costs = deque([0.0], maxlen=5)
    while True:
        start = time.thread_time()
        for folder in folders:
            try:
                done = index.sync(folder)
            except Exception as error:  # The folder may come back, or the disk recover.
                fault = str(error) if isinstance(error, UserError) else reason(error)
                if faults.get(folder) != fault:
                    logger.warning("%s is not in step: %s", folder, fault)
                faults[folder] = fault
                continue
            faults.pop(folder, None)
            if done.added or done.changed or done.renamed or done.deleted:
                logger.info("%s: %s.", folder, done.summary())
        costs.append(time.thread_time() - start)
        time.sleep(min(max(10 * min(costs), _SHORTEST_PAUSE), _LONGEST_PAUSE))
