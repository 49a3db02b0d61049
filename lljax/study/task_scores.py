"""The scores of a task of classification or of a domain of questions, by any predictor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lljax.problems import Plain, Predictor, stored
from lljax.problems.predictors import Choose, choosing_by
from lljax.problems.task_data import TaskData
from lljax.training import Stage


def task_scores(stage: Stage, data: TaskData, split: str, choose: Choose) -> dict[str, float]:
    """Returns a task's scores once `stage` has arrived. A split with no data has none."""
    if data.is_gone or not data.size(split):
        return {}
    rows = data.rows_to_predict(split)
    needs_task = stage.predictor and stage.predictor.needs_task
    logits, experts = choose(rows, data.index if needs_task else None)
    metric = None if stage.interval else data.task.metric  # A stream reports accuracy alone.
    scores = stage.problem.format.scores(data.examples(split), rows, logits, data.index, metric)
    if experts is not None and stage.interval:
        scores["routing_accuracy"] = 100 * float(np.mean(experts == data.index))
    return scores


def scored_row(stage: Stage, splits: Sequence[str], settings: dict[str, Any]) -> dict[str, Any]:
    """Scores the stage's predictor on all tasks so far, and publishes it for `lljax predict`.

    Args:
        stage: The stage that has just been learnt.
        splits: The splits to score.
        settings: What the scores depend on, beside the predictor and the data.

    Returns:
        Each split's scores, the predictor's `plots`, and under `model` the phase that is scored.
    """
    predictor: Predictor = stage.predictor
    tasks: list[TaskData] = [each.data for each in stage.so_far]

    def compute() -> dict[str, Any]:
        choose = predictor.start(stage.runtime)
        row: dict[str, Any] = {
            split: [task_scores(stage, data, split, choose) for data in tasks] for split in splits
        }
        del choose  # It holds a model on the devices, and the plots may load another.
        if stage.index and not any(data.is_gone or not data.size("test") for data in tasks):
            tests = {data.name: data.rows_to_predict("test") for data in tasks}
            row["plots"] = predictor.plots(stage.runtime, tests)
        return row | {"model": stage.model and stage.model.folder.name}

    digests = {split: [data.digest(split) for data in tasks] for split in splits}
    inputs = {"predictor": predictor, "data": digests} | settings
    row = stage.run.score(stage.name, "scores", inputs, compute)
    latest = {"stages": [data.name for data in tasks], "predictor": stored.to_json(predictor)}
    stage.run.publish("predictor.json", latest)
    return row


def scores_before_training(stage: Stage, settings: dict[str, Any]) -> dict[str, Any]:
    """Returns the test scores from which the stage's forward transfer is taken, if it has any.

    Those are `ahead`, by the last stage's predictor, and `initial`, by the model before any task.
    """
    predictor = stage.earlier[-1].predictor if stage.earlier else None
    if not predictor or predictor.needs_task:
        return {}
    has_own_outputs = stage.problem.has("classes") and stage.problem.format.outputs.apart
    if has_own_outputs and not isinstance(predictor, Plain):
        return {}  # It may have no outputs for a task to come.
    runtime, start = stage.runtime, stage.so_far[0].previous

    def compute() -> dict[str, Any]:
        ahead = task_scores(stage, stage.data, "test", predictor.start(runtime))
        untrained = choosing_by(runtime, runtime.place(stage.load(start)))
        return {"ahead": ahead, "initial": task_scores(stage, stage.data, "test", untrained)}

    inputs = {"predictor": predictor, "data": stage.data.digest("test")}
    inputs["start"] = stage.problem.lineage(start)
    return stage.run.score(stage.name, "transfer", inputs | settings, compute)
