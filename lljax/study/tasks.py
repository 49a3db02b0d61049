"""What the studies of tasks and of domains share: their settings, their manifest and scoring."""

import abc
import functools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import optax

from lljax.data import SPLITS
from lljax.data.tasks import Task
from lljax.data.tasks.task import has_pairs, input_shape
from lljax.errors import (
    require,
    require_choice,
    require_not_negative,
    require_positive,
    warn_of_skipped,
)
from lljax.models.backbone import MLP
from lljax.problems.task_data import GoneTask, TaskData
from lljax.study.loop import Study
from lljax.study.optimizers import check_optimizer, is_whole, make_optimizer
from lljax.study.task_scores import scored_row, scores_before_training
from lljax.study.unused import Unused
from lljax.training import Budget, Fit, Stage

logger = logging.getLogger(__name__)

_CLASSES_SHOWN = 12


class TaskStudy(Study):
    """A study of one backbone with a linear head."""

    tasks: Any
    model: Any
    optimizer: Any
    learning_rate: float
    batch_size: int
    pretrained: bool
    sam_rho: float | None
    image_size: int
    hidden_sizes: Sequence[int]

    def __post_init__(self) -> None:
        require(
            not isinstance(self.tasks, list | tuple | str),
            "A study's tasks come from a source. Give Benchmark(name, tasks) for a list of tasks, "
            "or OwnTasks(folder) for a folder.",
        )
        check_optimizer(self.optimizer)
        require_choice(self, "dtype", "float32", "bfloat16")
        require_positive(self, "learning_rate", "batch_size", "steps", "eval_batch_size")
        require_positive(self, "image_size")
        require_not_negative(self, "sam_rho")
        require(
            all(type(size) is int and size > 0 for size in self.hidden_sizes),
            f"hidden_sizes is a list of whole numbers above zero, not {self.hidden_sizes}.",
        )
        super().__post_init__()

    @functools.cached_property
    def tx(self) -> optax.GradientTransformation:
        """The study's optimizer, as an optax transform."""
        return make_optimizer(self.optimizer, self.learning_rate)

    @property
    def training(self) -> dict[str, Any]:
        """What any fit with this optimizer records of the study."""
        rate = None if is_whole(self.optimizer) else self.learning_rate
        optimizer = self.optimizer if isinstance(self.optimizer, str) else self.tx
        return {"optimizer": optimizer, "learning_rate": rate, "batch_size": self.batch_size}

    def score(self, stage: Stage) -> dict[str, Any]:
        settings = self._scoring_settings(stage)
        row = scored_row(stage, self._scored_splits, settings)
        if self._is_by_class(stage):  # A class that has not arrived cannot be chosen.
            return row
        return row | scores_before_training(stage, settings)

    def manifest(self, stages: Sequence[Stage]) -> dict[str, Any]:
        benchmark, backbone = stages[0].data.benchmark, stages[0].problem.format.backbone
        for stage in stages:
            self._announce(stage)
        warn_of_skipped(benchmark.skipped)
        is_random = not backbone.load_weights and self.model != MLP
        return {
            "benchmark": benchmark.name,
            "order": benchmark.order,
            "method": ", ".join(filter(None, [self._method_name, self._start_name(is_random)])),
            "seed": self.seed,
            "model": backbone.name,
            "pretrained": self.pretrained,
            "backbone": [backbone.fingerprint, backbone.vocabulary],
            "body": backbone.body.to_json(),
            "input_shape": backbone.input_shape,
            "raw_shape": raw_shape(benchmark.tasks),
            "image_size": self.image_size,
            "tasks": [self._entry(stage.data) for stage in stages],
            "skipped": dict(benchmark.skipped),
        }

    def _fit_without_data(self, stage: Stage, budget: Budget) -> Fit:
        """Returns the stage's plain fit, which has yet to be given its main source."""
        return Fit(
            stage.problem,
            functools.partial(stage.load, stage.previous),
            {},
            self.tx,
            budget,
            stage.problem.lineage(stage.previous) | self.training,
            sam_rho=self.sam_rho,
            finish=stage.problem.trim,
        )

    @abc.abstractmethod
    def _scoring_settings(self, stage: Stage) -> dict[str, Any]:
        """Returns what scores depend on, beside the predictor and the data."""

    @property
    def _scored_splits(self) -> Sequence[str]:
        return "test", "dev"

    @property
    def _method_name(self) -> str:
        ewc = getattr(self, "ewc", None)
        names = [self.method.name, *([ewc.name] if ewc else [])]
        names = [name for name in names if name != "finetune"] or names
        return "+".join([*names, "sam"] if self.sam_rho else names)

    def _start_name(self, is_random: bool) -> str | None:
        return None if self.pretrained else "random"

    def _is_by_class(self, stage: Stage) -> bool:
        return stage.problem.has("classes") and getattr(self, "scenario", "class") == "class"

    def _entry(self, data: TaskData) -> dict[str, Any]:
        """Returns what the manifest says of a task."""
        if data.is_gone:
            return dict(data.task.entry)
        entry = {"name": data.name, "classes": getattr(data.task, "classes", ())}
        if data.outputs is not None:
            entry |= {"outputs": data.outputs.tolist(), "metric": data.task.metric}
        sizes = {split: data.size(split) for split in SPLITS}
        digests = {split: data.content(split) for split in SPLITS}
        return entry | {"pairs": has_pairs(data.task)} | sizes | {"digests": digests}

    def _announce(self, stage: Stage) -> None:
        data, task = stage.data, stage.data.task
        line = f"{data.name}: " + ", ".join(f"{data.size(split):,} {split}" for split in SPLITS)
        if isinstance(task, Task):
            counts = np.bincount(task.train.labels, minlength=len(task.classes))
            classes = [f"{name!r} {n:,}" for name, n in zip(task.classes, counts, strict=True)]
            if len(classes) > _CLASSES_SHOWN:
                classes[_CLASSES_SHOWN:] = [f"and {len(classes) - _CLASSES_SHOWN:,} more"]
            line += f" examples. Classes: {', '.join(classes)}"
        logger.info("%s", line)
        labels = stage.problem.format
        if self._is_by_class(stage) and labels.arrived_before == labels.arrived:
            line = "%s brings no new class, since earlier tasks have all its labels. If they mean "
            logger.warning(line + "something else here, rename them.", data.name)

    def _unused(self, study: Any) -> Iterator[Unused]:
        if is_whole(self.optimizer):
            yield self, "learning_rate", "the optimizer has its own learning rate"


def raw_shape(tasks: Sequence[Any]) -> tuple[int, ...]:
    """Returns the shape of one input: () for text and questions, or that of a vector or image."""
    if tasks[0].kind == "questions":
        return ()
    return input_shape([task for task in tasks if not isinstance(task, GoneTask)])


def made_up_task(
    study: Any, name: str, classes: int, examples: int = 0, shape: tuple[int, ...] | None = None
) -> Task:
    """Returns a task whose inputs are as large as those of the study's can be, for compiling."""
    if shape is None:
        shape = getattr(study.tasks, "planned_shape", None)
    if shape is None:
        shape = raw_shape(study.tasks.load().tasks)
    size = max(classes, examples)
    if shape:
        inputs = np.zeros((size, *shape), np.uint8 if len(shape) == 3 else np.float32)
    else:
        inputs = np.array(["a " * study.max_length] * size, object)
    split = inputs, [f"{name} {row % classes}" for row in range(size)]
    return Task.of(name, split, split, split)
