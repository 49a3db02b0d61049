"""Tasks that a run has learnt, and whose files are gone."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from lljax.data.tasks import Benchmark
from lljax.errors import require
from lljax.problems.task_data import GoneTask
from lljax.training import Run

logger = logging.getLogger(__name__)


def load_tasks(source: Any, run: Run, study: str) -> Benchmark[Any]:
    """Returns the tasks that the run has begun, in their order, and then the source's new ones.

    That is for a source of the user's own, which has `load_after`. Any other is taken as it is.
    """
    folder = Run.open(run.folder)
    begun = {entry.stage for entry in folder.phases.values()}
    if not (begun and hasattr(source, "load_after") and folder.manifest.get("study") == study):
        return source.load()
    learnt = {task["name"]: task for task in folder.manifest["tasks"] if task["name"] in begun}
    benchmark = source.load_after(learnt)
    here = {task.name: task for task in benchmark.tasks}
    is_chosen = getattr(source, "names", True) or benchmark.order != folder.manifest["order"]
    if is_chosen and [n for n in here if n in learnt] != [n for n in learnt if n in here]:
        return benchmark  # Another order was asked for, which the run will refuse.
    kind = benchmark.tasks[0].kind
    tasks = {name: GoneTask(entry, kind) for name, entry in learnt.items()} | here
    if gone := [name for name in learnt if name not in here]:
        _refuse_renamed([learnt[name] for name in gone], [here[n] for n in here if n not in learnt])
        require(
            run.accept_missing_data,
            f"{folder.folder} has learnt {', '.join(gone)}, which this data does not have.\n"
            "  For another data set, choose another MODEL_DIR.\n"
            "  To go on training this run's model without that data, add "
            "--gin.Run.accept_missing_data=True, or give Run accept_missing_data=True.",
        )
        line = "Going on from what %s has learnt of %s. Their data is gone, so they are not scored."
        if not (folder.folder / "language_model.json").exists():  # There, it always is.
            logger.warning(line, folder.folder, ", ".join(gone))
    is_named_by_tasks = set(benchmark.name.split(" + ")) == set(here)
    name = " + ".join(tasks) if is_named_by_tasks and [*tasks] != [*here] else benchmark.name
    return dataclasses.replace(benchmark, name=name, tasks=[*tasks.values()])


def _refuse_renamed(gone: Sequence[Mapping[str, Any]], new: Sequence[Any]) -> None:
    names = {entry.get("digests", {}).get("train"): entry["name"] for entry in gone}
    for task in new:
        old = names.get(task.train.fingerprint)
        require(
            not old,
            f"{task.name} has the training data that this run has learnt as {old}. Give it that "
            "name again, or choose another MODEL_DIR.",
        )
