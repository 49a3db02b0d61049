"""The data of a study that has a single task."""

import logging

from lljax.data.tasks import Task, TaskSource
from lljax.errors import require

logger = logging.getLogger(__name__)


def only_task(source: TaskSource) -> Task:
    benchmark = source.load()
    names = ", ".join(task.name for task in benchmark.tasks)
    require(len(benchmark.tasks) == 1, f"This config takes one task. Set TASK to one of {names}.")
    for what, count in benchmark.skipped.items():
        logger.warning("Left out: %s %s", f"{count:,}", what)
    return benchmark.tasks[0]
