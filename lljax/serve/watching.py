"""Keeps an index in step with its folders by polling, which works on any file system."""

import logging
import time
from collections import deque
from collections.abc import Sequence

from lljax.errors import UserError, reason, require
from lljax.index import Index, syncing

logger = logging.getLogger(__name__)

# The pause between two polls, in seconds.
_MIN_PAUSE = 1.0
_MAX_PAUSE = 30.0


def folders_of(index: Index, watch: str | bool) -> list[str]:
    """Returns the folder `watch`, or with True the folders that the index was synced with."""
    followed = index.info().get("folders")
    if followed is None:
        raise UserError("A run folder cannot be changed, and so follows no folder.")
    if isinstance(watch, str):
        folder, _ = syncing.absolute_paths(watch, None)
        return [str(folder)]
    require(followed, "This index was never synced with a folder. Name one: --watch FOLDER.")
    return list(followed)


def watch(index: Index, folders: Sequence[str]) -> None:
    """Syncs the index with the folders again and again, and logs each change or fault once."""
    logged: set[str] = set()

    def is_first_time(record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in logged
        logged.add(record.getMessage())
        return is_new

    # These loggers would repeat their warnings about unread files at every poll.
    for name in ("lljax", "lljax.index.records"):
        logging.getLogger(name).addFilter(is_first_time)
    faults: dict[str, str] = {}
    # The pause is ten times the cost of a poll, so polling takes about a tenth of a core. The cost
    # is processor time, which leaves out any wait for the lock. It is the least of the last few
    # polls, which leaves out those that loaded a model or read a large file.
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
        time.sleep(min(max(10 * min(costs), _MIN_PAUSE), _MAX_PAUSE))
