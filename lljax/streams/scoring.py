"""A predictor's scores on the tasks so far."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lljax.memory import Rows
from lljax.metrics import summarize
from lljax.streams.predictors import Choose, Predictor
from lljax.streams.stream import Stream


class Scorer:
    def __init__(self, stream: Stream):
        self._stream = stream
        self._splits = ("test", "dev") if stream.study.score_dev else ("test",)
        self._rows = functools.cache(self._encode)
        self._data = functools.cache(lambda task, split: getattr(task, split).fingerprint)

    def score(self, stage: int, predictor: Predictor) -> dict[str, Any]:
        """For each split, each task's scores. Under `plots`, what the predictor shows of itself."""
        stream, tasks = self._stream, self._stream.tasks[: stage + 1]

        def compute() -> dict[str, Any]:
            choose = predictor.start(stream.runtime)
            scores = {
                split: [self._of(choose, predictor.needs_task, n, split) for n in range(len(tasks))]
                for split in self._splits
            }
            tests = {task.name: self._rows(task, "test") for task in tasks}
            return scores | {"plots": predictor.plots(stream.runtime, tests) if stage else []}

        data = {split: [self._data(task, split) for task in tasks] for split in self._splits}
        windows = getattr(stream.problem, "windows", None)
        inputs = {
            "predictor": predictor,
            "data": data,
            "answer_length": windows and windows.answer_length,
        }
        return stream.run.map(tasks[-1].name, "scores", inputs, compute).load()

    def _of(self, choose: Choose, is_told: bool, stage: int, split: str) -> dict[str, float]:
        problem, task = self._stream.problem, self._stream.tasks[stage]
        if not len(examples := problem.examples(task, split)):
            return {}
        rows = self._rows(task, split)
        logits, experts = choose(rows, stage if is_told else None)
        scores = problem.scores(task, split, problem.answers(examples, rows, logits))
        if experts is not None:
            scores["routing_accuracy"] = 100 * float(np.mean(experts == stage))
        return scores

    def _encode(self, task: Any, split: str) -> Rows:
        return self._stream.problem.rows(self._stream.problem.examples(task, split))


def results(names: Sequence[str], rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Most of `results.json`, from what `Scorer.score` gave, or {} for a stage with no scores."""

    def summaries(split: str) -> dict[str, Any]:
        cells = [row.get(split, [{}] * size) for size, row in enumerate(rows, 1)]
        metrics = dict.fromkeys(metric for cell in cells[-1] for metric in cell)
        return {m: summarize([[cell.get(m) for cell in row] for row in cells]) for m in metrics}

    return {
        "stages": names[: len(rows)],
        "metrics": summaries("test"),
        "dev": summaries("dev"),
        "plots": rows[-1]["plots"],
    }
