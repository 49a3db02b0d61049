"""The latest model of a run of classification or of a stream."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np
from etils import epath

from lljax.data.tasks.task import as_inputs
from lljax.errors import require
from lljax.prediction import inputs
from lljax.prediction.classifiers import ClassifierRun
from lljax.prediction.streams import StreamRun
from lljax.training import storage
from lljax.training.ledger import open_run

_STUDIES: dict[str, Any] = {"classification": ClassifierRun, "stream": StreamRun}


class TrainedModel:
    """Predicts as the run was scored: with local adaptation or routing, where its method has it.

    Args:
        run_dir: The run folder, of which only JSON and arrays are read.
        model: Where the run's MODEL is now, if it has moved. Its tokenizer is needed, and for a
            stream its weights.
    """

    def __init__(self, run_dir: epath.PathLike, model: str | None = None):
        folder = storage.resolve(run_dir)
        _, manifest = open_run(folder, *_STUDIES)
        self._tasks = manifest["tasks"]
        self._run = _STUDIES[manifest["study"]](folder, manifest, model or manifest["model"])

    def predict(self, examples: Sequence[Any], task: str | None = None) -> list[dict[str, Any]]:
        """A `label` and its `probability`, or an `answer` and its `answer_start`, for each example.

        Args:
            examples: As `Task.of` takes inputs, or `Question`s.
            task: The examples' task, for a run that has to be told.
        """
        names = self._run.stages
        if not self._run.needs_task:
            require(task is None, "This run is never told an example's task. Leave out --task.")
        elif task is None and len(names) == 1:
            task = names[0]
        else:
            require(task in names, f"This run needs --task, as one of {', '.join(names)}.")
        require(
            isinstance(examples, Sized) and not isinstance(examples, str | Mapping),
            "Give a list of examples, even of one.",
        )
        if not len(examples):
            return []
        if self._run.reads == "text":
            pairs = as_inputs(examples, "The input").ndim == 2
            self._check_pairs(pairs, [task] if task else names)
        elif self._run.reads == "images" and np.ndim(examples[0]) == 2:
            require(
                len(examples[0][0]) not in {1, 3, 4} - {self._run.shape[1]},
                "The input looks like one colour image. Give images as [n, height, width, 3].",
            )
        return self._run.predict(examples, task)

    def _check_pairs(self, given: bool, names: Sequence[str]) -> None:
        learnt = {each.get("pairs", given) for each in self._tasks if each["name"] in names}
        mend = "single texts. Leave out --pair-column." if given else "pairs. Give --pair-column."
        require(given in learnt, f"This run learnt from {mend}")

    def predict_file(
        self, path: epath.PathLike, task: str | None = None, columns: Sequence[str] = ("text",)
    ) -> list[dict[str, Any]]:
        """As `predict`, after what tells each example: its `id`, `line`, `row` or `file`."""
        columns = [columns] if isinstance(columns, str) else columns
        tags, examples = inputs.read(epath.Path(path).expanduser(), self._run, columns)
        require(tags, f"{path} has no examples.")
        return [
            tag | answer for tag, answer in zip(tags, self.predict(examples, task), strict=True)
        ]
