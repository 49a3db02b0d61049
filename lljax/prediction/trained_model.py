"""The latest model of a run of classification or of a stream."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np
from etils import epath

from lljax.data import unlabelled
from lljax.data.questions import Question
from lljax.data.tasks import images
from lljax.data.tasks.task import as_inputs, kind_of
from lljax.errors import require
from lljax.problems import stored
from lljax.run_folder import RunFolder

_READS = {0: "text", 1: "vectors", 3: "images"}


class TrainedModel:
    """Predicts as the run was scored: with local adaptation or routing, where its method has it.

    Args:
        run_dir: The run folder, of which only JSON and arrays are read.
        model: Where the run's MODEL is now, if it has moved: its tokenizer is needed, and for a
            stream its weights. For a run of your own module, that module or its backbone.
        classes: Your own classes that its predictor is made of.
        accept_changed_code: Whether your module may have been edited since.

    Attributes:
        reads: "text", "questions", "images" or "vectors".
        shape: The shape of one input, as the run read it.

    Example:
        >>> import tempfile
        >>> from lljax import Run
        >>> from lljax.continual import ClassificationStudy
        >>> from lljax.data.tasks import GeneratedTasks
        >>> from lljax.prediction import TrainedModel
        >>> tasks = GeneratedTasks(tasks=1)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     with Run(folder) as run:
        ...         _ = ClassificationStudy(tasks, steps=50, learning_rate=0.1).run(run)
        ...     TrainedModel(folder).predict(tasks.load().tasks[0].test.inputs[:1])[0]["label"]
        'task1 class 0'
    """

    def __init__(
        self,
        run_dir: epath.PathLike,
        model: Any = None,
        classes: Sequence[type] = (),
        accept_changed_code: bool = False,
    ):
        run = RunFolder(run_dir, "classification", "stream")
        self._tasks, self.shape = run.manifest["tasks"], stored.raw_shape(run)
        self._stages, self._predictor = stored.load_predictor(run, classes)
        self._runtime = stored.load_runtime(run, model, accept_changed_code, len(self._stages))
        self._needs_task = self._predictor.needs_task or run.manifest["scenario"].startswith("task")
        self._choose = self._predictor.start(self._runtime)
        self.reads = "questions" if run.manifest.get("windows") else _READS[len(self.shape)]

    def predict(self, examples: Sequence[Any], task: str | None = None) -> list[dict[str, Any]]:
        """Answers each example.

        Args:
            examples: Inputs in a form that `Task.of` takes, or `Question`s.
            task: The examples' task, for a run that has to be told. Any other run does without it.

        Returns:
            For each example, a `label` and its `probability`, or an `answer` and its
            `answer_start`.
        """
        names = self._stages
        if not self._needs_task:
            require(task in (None, *names), f"This run has no task {task}. It needs no --task.")
            task = None
        elif task is None and len(names) == 1:
            task = names[0]
        else:
            require(
                task in names, f"This run needs --task or `task`, as one of {', '.join(names)}."
            )
        require(
            isinstance(examples, Sized) and not isinstance(examples, str | Mapping),
            "Give a list of examples, even of one.",
        )
        if not len(examples):
            return []
        given, form = self._checked(examples, [task] if task else names), self._runtime.format
        rows, place = form.rows(given), names.index(task) if task else 0
        logits, experts = self._choose(rows, place if self._predictor.needs_task else None)
        answers = form.answers(given, rows, logits, place)
        if experts is None:
            return answers
        return [each | {"expert": names[n]} for each, n in zip(answers, experts, strict=True)]

    def predict_file(
        self, path: epath.PathLike, task: str | None = None, columns: Sequence[str] = ("text",)
    ) -> list[dict[str, Any]]:
        """Answers a file's examples, each with the `id`, `line`, `row` or `file` that it has."""
        columns = [columns] if isinstance(columns, str) else columns
        tags, examples = unlabelled.read(epath.Path(path).expanduser(), self.reads, columns)
        if "file" in tags[0]:
            examples = [images.read_image(file, max(self.shape[:2])) for file in examples]
        return [tag | each for tag, each in zip(tags, self.predict(examples, task), strict=True)]

    def _checked(self, examples: Any, names: Sequence[str]) -> Any:
        if self.reads == "questions":
            require(all(isinstance(x, Question) for x in examples), "This run reads Questions.")
            return examples
        if self.reads == "images" and np.ndim(examples[0]) == 2:
            require(
                len(examples[0][0]) not in {1, 3, 4} - {self.shape[1]},
                "The input looks like one colour image. Give images as [n, height, width, 3].",
            )
        given = as_inputs(examples, "The input")
        require(kind_of(given) == self.reads, f"This run reads {self.reads}, not {kind_of(given)}.")
        if self.reads == "vectors":
            size = self.shape[0]
            require(given.shape[1] == size, f"This run reads vectors of {size} numbers.")
        if self.reads == "text":
            pairs = given.ndim == 2
            learnt = {each.get("pairs", pairs) for each in self._tasks if each["name"] in names}
            fix = (
                "single texts. Leave out --pair-column." if pairs else "pairs. Give --pair-column."
            )
            require(pairs in learnt, f"This run learnt from {fix}")
        return given.view()  # A predictor may know an array by its id, and the caller refill it.
