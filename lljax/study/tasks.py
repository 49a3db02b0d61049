"""What the studies of tasks and of domains share: their settings, their manifest and scoring."""

import abc
import functools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import optax

from lljax.data import SPLITS
from lljax.data.tasks import Benchmark
from lljax.data.tasks.task import has_pairs
from lljax.errors import (
    UserError,
    require,
    require_choice,
    require_not_negative,
    require_positive,
    warn_of_skipped,
)
from lljax.fingerprint import GONE
from lljax.memory import Rows
from lljax.models.backbone import MLP
from lljax.models.trees import Params
from lljax.problems import Classify, Plain, Predictor, Runtime, stored
from lljax.problems.classify import trim
from lljax.problems.labels import Labels
from lljax.problems.predictors import Choose, choosing_by
from lljax.study.gone import GoneTask
from lljax.study.loop import Study
from lljax.study.optimizers import check_optimizer, is_whole, make_optimizer
from lljax.study.unused import Unused
from lljax.training import Artifact, Run, Stage

logger = logging.getLogger(__name__)

_CLASSES_SHOWN = 12


class TaskStage(Stage):
    """A task of classification or a domain of questions.

    Attributes:
        task: Its examples.
        benchmark: All the tasks.
        runtime: Runs the problem in evaluation mode.
        outputs: How many of the head's outputs the tasks so far have.
        metric: The task's own, if it is to be scored by that too.
    """

    problem: Classify
    splits: Sequence[str] = ("test", "dev")
    metric: str | None = None
    _predictor: Predictor | None = None  # The one that was scored.

    def __init__(
        self, study: Any, run: Run, benchmark: Benchmark[Any], earlier: Any, runtime: Runtime
    ):
        self.task, self.benchmark, self.runtime = benchmark.tasks[len(earlier)], benchmark, runtime
        super().__init__(study, run, self.task.name, earlier, runtime.problem)
        self.labels = runtime.format.outputs if isinstance(runtime.format, Labels) else None
        self.outputs = self.labels.sizes[self.index] if self.labels else runtime.problem.outputs
        self.is_gone = isinstance(self.task, GoneTask)
        self.is_last = self.index == len(benchmark.tasks) - 1
        self.digest = functools.cache(self._digest)
        self._scored_rows = functools.cache(self._encode)

    @classmethod
    def sequence(
        cls, study: Any, run: Run, benchmark: Benchmark[Any], runtime: Runtime
    ) -> list[Any]:
        stages: list[Any] = []
        for _ in benchmark.tasks:
            stages.append(cls(study, run, benchmark, stages, runtime))
        return stages

    @property
    def old_outputs(self) -> np.ndarray:
        if not self.labels:  # Any token may begin or end an answer.
            return np.full(1, bool(self.earlier))
        return np.arange(self.problem.outputs) < (self.earlier[-1].outputs if self.earlier else 0)

    @abc.abstractmethod
    def rows(self) -> Rows:
        """Its training examples, with `inputs` as the backbone reads them, and `labels`."""

    def examples(self, split: str) -> Any:
        if self.is_gone:
            raise UserError(
                f"This needs the {split} data of {self.name}, whose files are gone, and "
                f"{self.run.folder} has stored nothing in their place. Put them back for this run."
            )
        return getattr(self.task, split)

    def size(self, split: str) -> int:
        if self.is_gone:
            return self.task.entry[split]
        return len(self.runtime.format.inputs(self.examples(split)))

    def data(self, split: str) -> Any:
        """What a phase records of a split that it reads."""
        return self.digest(split)

    def lineage(self, model: Artifact | None) -> dict[str, Any]:
        """The inputs of any phase that runs `model`. None is the backbone as it comes."""
        return self.runtime.backbone.lineage(model) | {"seed": self.study.seed}

    def load(self, model: Artifact | None) -> Params:
        stored = model.params() if model else {"body": self.runtime.backbone.params()}
        return self.problem.allocate(stored, self.first_head())

    def first_head(self) -> Params | None:
        """The head's rows before they are trained. None draws them."""
        return None

    def trim(self, params: Params) -> Params:
        """What a fit stores: the head without the rows of tasks to come."""
        return trim(params, self.outputs)

    def score(self, predictor: Predictor) -> dict[str, Any]:
        """The row also has the predictor's `plots`, and under `model` the phase that is scored."""

        def compute() -> dict[str, Any]:
            choose, stages = self._start(predictor), self.so_far
            row: dict[str, Any] = {
                split: [each.scores(choose, split, self.index, predictor) for each in stages]
                for split in self.splits
            }
            if self.index and not any(each.is_gone or not each.size("test") for each in stages):
                tests = {each.name: each._scored_rows("test") for each in stages}
                row["plots"] = predictor.plots(self.runtime, tests)
            del choose
            return row | {"model": self.model and self.model.folder.name}

        self._predictor = predictor
        data = {split: [each.data(split) for each in self.so_far] for split in self.splits}
        inputs = {"predictor": predictor, "data": data} | self._scoring()
        row = self.run.map(self.name, "scores", inputs, compute).load()
        names = [each.name for each in self.so_far]
        self.run.publish(
            "predictor.json", {"stages": names, "predictor": stored.to_json(predictor)}
        )
        return row | self._before_training()

    def scores(self, choose: Any, split: str, stage: int, predictor: Predictor) -> dict[str, float]:
        """This task's, once `stage` has arrived. A split with no data has none."""
        if self.is_gone or not self.size(split):
            return {}
        rows = self._scored_rows(split)
        logits, experts = choose(rows, self.index if predictor.needs_task else None)
        places = self.index, stage, self.metric
        scores = self.runtime.format.scores(self.examples(split), rows, logits, *places)
        if experts is not None and self.interval:
            scores["routing_accuracy"] = 100 * float(np.mean(experts == self.index))
        return scores

    def entry(self) -> dict[str, Any]:
        """What the manifest says of it."""
        if self.is_gone:
            return dict(self.task.entry)
        entry = {"name": self.name, "classes": getattr(self.task, "classes", ())}
        if self.labels:
            entry |= {
                "outputs": self.labels.of_task[self.index].tolist(),
                "metric": self.task.metric,
            }
        sizes = {split: self.size(split) for split in SPLITS}
        digests = {split: self.digest(split) for split in SPLITS}
        return entry | {"pairs": has_pairs(self.task)} | sizes | {"digests": digests}

    def announce(self) -> None:
        line = f"{self.name}: " + ", ".join(f"{self.size(split):,} {split}" for split in SPLITS)
        if self.labels and not self.is_gone:
            counts = np.bincount(self.task.train.labels, minlength=len(self.task.classes))
            classes = [f"{name!r} {n:,}" for name, n in zip(self.task.classes, counts, strict=True)]
            if len(classes) > _CLASSES_SHOWN:
                classes[_CLASSES_SHOWN:] = [f"and {len(classes) - _CLASSES_SHOWN:,} more"]
            line += f" examples. Classes: {', '.join(classes)}"
        logger.info("%s", line)
        if self._is_by_class and self.earlier and self.earlier[-1].outputs == self.outputs:
            line = "%s brings no new class, since earlier tasks have all its labels. If they mean "
            logger.warning(line + "something else here, rename them.", self.name)

    @property
    def _is_by_class(self) -> bool:
        return bool(self.labels) and getattr(self.study, "scenario", "class") == "class"

    @abc.abstractmethod
    def _scoring(self) -> dict[str, Any]:
        """What scores depend on, beside the predictor and the data."""

    def _start(self, predictor: Predictor) -> Choose:
        """Its choices among the outputs that have arrived by this stage."""
        self.runtime.class_mask = np.arange(self.problem.outputs) < self.outputs
        return predictor.start(self.runtime)

    def _before_training(self) -> dict[str, Any]:
        """For forward transfer: its test scores by the last stage's predictor, and by the start.

        There are none where classes arrive with their task, or where it needs its own expert.
        """
        predictor = self.earlier[-1]._predictor if self.earlier else None
        if not predictor or predictor.needs_task or self._is_by_class:
            return {}
        if self.labels and self.labels.apart and not isinstance(predictor, Plain):
            return {}  # It may have no outputs for a task to come.
        first = self.so_far[0].previous

        def compute() -> dict[str, Any]:
            ahead = self.scores(self._start(predictor), "test", self.index, predictor)
            choose = choosing_by(self.runtime, self.run.partitioner.place(self.load(first)))
            return {"ahead": ahead, "initial": self.scores(choose, "test", self.index, predictor)}

        inputs = {"predictor": predictor, "data": self.data("test"), "start": self.lineage(first)}
        return self.run.map(self.name, "transfer", inputs | self._scoring(), compute).load()

    def _digest(self, split: str) -> str:
        return GONE if self.is_gone else self.examples(split).fingerprint

    def _encode(self, split: str) -> Rows:
        return self.runtime.format.rows(self.runtime.format.inputs(self.examples(split)))


class TaskStudy(Study):
    """A study of one backbone with a linear head."""

    tasks: Any
    model: Any
    optimizer: Any
    learning_rate: float
    batch_size: int
    pretrained: bool
    sam_rho: float | None
    seed: int

    def __post_init__(self) -> None:
        require(
            not isinstance(self.tasks, list | tuple | str),
            "A study's tasks come from a source. Give Benchmark(name, tasks) for a list of tasks, "
            "or OwnTasks(folder) for a folder.",
        )
        check_optimizer(self.optimizer)
        require_choice(self, "dtype", "float32", "bfloat16")
        require_positive(self, "learning_rate", "batch_size", "steps", "eval_batch_size")
        require_not_negative(self, "sam_rho")
        super().__post_init__()

    @functools.cached_property
    def tx(self) -> optax.GradientTransformation:
        """The optimizer as a transform."""
        return make_optimizer(self.optimizer, self.learning_rate)

    @property
    def training(self) -> dict[str, Any]:
        """The settings of any fit with this optimizer."""
        rate = None if is_whole(self.optimizer) else self.learning_rate
        optimizer = self.optimizer if isinstance(self.optimizer, str) else self.tx
        return {"optimizer": optimizer, "learning_rate": rate, "batch_size": self.batch_size}

    def manifest(self, stages: Sequence[Any]) -> dict[str, Any]:
        benchmark, backbone = stages[0].benchmark, stages[0].runtime.backbone
        for stage in stages:
            stage.announce()
        warn_of_skipped(benchmark.skipped)
        names = [self.method.name, *(ewc.name for ewc in [getattr(self, "ewc", None)] if ewc)]
        names = [name for name in names if name != "finetune"] or names
        is_random = not backbone.load_weights and self.model != MLP
        return {
            "benchmark": benchmark.name,
            "order": benchmark.order,
            "method": "+".join(names + ["sam"] * bool(self.sam_rho)) + self._start_name(is_random),
            "seed": self.seed,
            "model": backbone.name,
            "pretrained": self.pretrained,
            "backbone": [backbone.fingerprint, backbone.vocabulary],
            "body": backbone.body.to_json(),
            "input_shape": backbone.input_shape,
            "tasks": [stage.entry() for stage in stages],
            "skipped": dict(benchmark.skipped),
        }

    def _unused(self, study: Any) -> Iterator[Unused]:
        if is_whole(self.optimizer):
            yield self, "learning_rate", "the optimizer has its own learning rate"

    def _start_name(self, is_random: bool) -> str:
        return ", random" * (not self.pretrained)
