"""What `lljax analyze` measures on a finished run, as JSON data."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lljax import analysis
from lljax.continual.finished_run import FinishedRun
from lljax.errors import require


def contour(
    run: FinishedRun,
    task: str | None = None,
    split: str | None = None,
    models: Sequence[str] | None = None,
    points: int = 15,
) -> dict[str, Any]:
    """One task's loss over the plane through the models after three tasks."""
    task = run.stage(task) if task else run.stages[0]
    models = [*map(run.model, models)] if models else run.stages[run.stages.index(task) :][:3]
    require(
        len(models) == 3,
        f"A plane needs three models, and {run.folder} has {len(models)} from {task} on. "
        "Name three with --models, or use interpolate.",
    )
    require(len(set(models)) == 3, f"A plane needs three different models, not {models}.")
    split, last = run.split(task, split), max({*models} & {*run.stages}, key=run.stages.index)
    loss, params = run.loss(task, split, last), [*map(run.params, models)]
    plane = analysis.loss_plane(loss, params, points, measured=run.problem.is_parameter)
    figures = {name: array.tolist() for name, array in plane._asdict().items()}
    figures["models"] = dict(zip(models, figures["models"], strict=True))
    return _about(run) | {"task": task, "split": split} | figures


def interpolate(
    run: FinishedRun, task: str | None = None, split: str | None = None, points: int = 11
) -> dict[str, Any]:
    """One task's loss on the lines from the model after it to each later one."""
    task = run.stage(task) if task else run.stages[0]
    later = run.stages[run.stages.index(task) + 1 :]
    require(later, f"{run.folder} has no model after that of {task}. Choose an earlier --task.")
    split, start = run.split(task, split), run.params(task)
    lines = {
        end: analysis.loss_line(run.loss(task, split, end), start, run.params(end), points).tolist()
        for end in later
    }
    return _about(run) | {"task": task, "split": split, "losses": lines}


def sharpness(
    run: FinishedRun,
    task: str | None = None,
    split: str | None = None,
    epsilon: float = 5e-4,
    dimensions: int | None = 100,
) -> dict[str, Any]:
    """The sharpness of each task's loss at the model after it, and the mean over tasks."""
    found = _at_minima(
        run, task, split, lambda loss, w: analysis.sharpness(loss, w, epsilon, dimensions)
    )
    return found | {"epsilon": epsilon, "dimensions": dimensions}


def hessian(
    run: FinishedRun, task: str | None = None, split: str | None = None, count: int = 5
) -> dict[str, Any]:
    """The top eigenvalues of each task's Hessian at the model after it, and their means."""
    return _at_minima(
        run, task, split, lambda loss, w: analysis.top_eigenvalues(loss, w, count).tolist()
    )


def _at_minima(
    run: FinishedRun, task: str | None, split: str | None, measure: Callable[..., Any]
) -> dict[str, Any]:
    splits = {name: run.split(name, split) for name in ([run.stage(task)] if task else run.stages)}
    tasks = {name: measure(*run.minimum(name, split)) for name, split in splits.items()}
    mean = np.mean(list(tasks.values()), 0).tolist()
    return _about(run) | {"splits": splits, "tasks": tasks, "mean": mean}


def _about(run: FinishedRun) -> dict[str, Any]:
    return {"run": str(run.folder)} | {key: run.manifest[key] for key in ("method", "scenario")}
