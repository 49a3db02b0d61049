"""A model's scores on the tasks so far, and the examples that are kept for `lljax analyze`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lljax.continual.learner import Learner
from lljax.data import SPLITS
from lljax.fingerprint import seed_for
from lljax.metrics import classification_score, summarize
from lljax.training import Artifact
from lljax.training.rows import count, sample
from lljax.training.trees import Params


def task_scores(
    learner: Learner, params: Params, task: int, split: str, stage: int
) -> dict[str, float]:
    """One task's scores once `stage` has arrived. An empty split has none."""
    rows = learner.rows(task, split)
    if not len(rows["labels"]):
        return {}
    predicted = learner.apply(learner.classifier.predict, params, learner.ready(rows, stage))
    own = learner.outputs.of_task[task]
    metrics = {"accuracy": "accuracy", "task_metric": learner.tasks[task].metric}
    return {k: classification_score(m, rows["labels"], predicted, own) for k, m in metrics.items()}


def score(learner: Learner, stage: int, model: Artifact) -> dict[str, Any]:
    """For `test` and `dev`, each task's scores. Under `model`, the phase that is scored."""

    def compute() -> dict[str, Any]:
        params = learner.run.partitioner.place(learner.load(model))
        scores = {
            split: [task_scores(learner, params, task, split, stage) for task in seen]
            for split in ("test", "dev")
        }
        return scores | {"model": model.folder.name}

    seen = range(stage + 1)
    data = [learner.data(task, split) for task in seen for split in ("test", "dev")]
    inputs = {"model": model, "data": data, "metrics": [learner.tasks[n].metric for n in seen]}
    return learner.run.map(learner.tasks[stage].name, "scores", inputs, compute).load()


def results(learner: Learner, rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The content of `results.json`, from what `score` gave for each stage so far."""
    tasks = learner.tasks[: len(rows)]
    metrics = ["accuracy"] + ["task_metric"] * any(task.metric != "accuracy" for task in tasks)

    def summaries(split: str) -> dict[str, Any]:
        return {
            m: summarize([[cell.get(m) for cell in row[split]] for row in rows]) for m in metrics
        }

    return {
        "scenario": f"{learner.study.scenario}-incremental",
        "stages": [task.name for task in tasks],
        "metrics": summaries("test"),
        "dev": summaries("dev") if any(rows[-1]["dev"]) else {},
    }


def keep_sample(learner: Learner, stage: int, size: int) -> None:
    """Commits up to `size` rows of each split, so that the run folder needs no data beside it."""
    name = learner.tasks[stage].name

    def compute() -> dict[str, Any]:
        generator, kept = np.random.default_rng(seed_for(name, "sample")), {}
        for split in SPLITS:
            if count(rows := sample(learner.rows(stage, split), size, generator)):
                kept[split] = {key: rows[key] for key in ("inputs", "labels")}
        return kept

    inputs = {
        "data": [learner.data(stage, split) for split in SPLITS],
        "input_shape": learner.backbone.input_shape,
        "vocabulary": learner.backbone.vocabulary,
        "size": size,
    }
    learner.run.map(name, "sample", inputs, compute)
