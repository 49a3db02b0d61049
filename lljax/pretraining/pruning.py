"""Score a task's examples, and train again on the best of them at each pruning ratio."""

import csv
import functools
import io
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lljax.data.formats import no_formula
from lljax.data.tasks import Benchmark, Task, TaskSource
from lljax.data.tasks.task import input_shape
from lljax.errors import UserError, require, require_choice, require_not_negative, require_positive
from lljax.metrics import summarize
from lljax.models.backbone import MLP, backbone_of, data_kind
from lljax.models.checkpoints.published import TINY, stand_in
from lljax.pretraining.held_out import HeldOutPruning
from lljax.pretraining.one_task import only_task
from lljax.pretraining.pruners import DynaMs, Pruner, SamaPruning, highest
from lljax.pretraining.pruning_trainer import Trainer
from lljax.study.unused import Unused, refuse_unused, unused_by_model
from lljax.training import Artifact, Partitioner, Run
from lljax.training.programs import FitPrograms, Program, ShapesRun, first

logger = logging.getLogger(__name__)

_CLASSES = 1000


@dataclass(frozen=True)
class PruningStudy:
    """One task, and the classifiers that are trained on what a pruner keeps of it.

    Attributes:
        tasks: A source of that one task.
        pruner: Scores the examples. Yours needs a `name` and `scores(trainer)`.
        ratios: The shares of the examples to prune.
        epochs: Of each model, over the examples that it keeps.
        steps: In place of `epochs` over all examples.
        optimizer: "sgd" or "adam". Its rate falls linearly to zero.
        shift: The most pixels by which training images are moved. Above 0, half are mirrored too.
        least_area: Of an image, in the random crop that is trained on. None crops nothing.
        flipped_share: Of the training labels, which are made wrong, to test a pruner on noise.
        momentum, weight_decay: Of the optimizer.
        model, pretrained, learning_rate, batch_size, seed, dtype: As in `ClassificationStudy`.
        max_length, image_size, hidden_sizes, tokenizer, eval_batch_size, allow_unused: The same.

    Example:
        >>> from lljax.data.tasks import GeneratedTasks
        >>> from lljax.pretraining import EarlyScores, PruningStudy
        >>> study = PruningStudy(GeneratedTasks(tasks=1), "mlp", EarlyScores(), ratios=[0, 0.3])
    """

    tasks: TaskSource
    model: str = MLP
    pruner: Pruner | DynaMs = field(default_factory=HeldOutPruning)
    ratios: Sequence[float] = (0, 0.1, 0.2, 0.3, 0.4, 0.5)
    pretrained: bool = False
    epochs: float = 200
    steps: int | None = None
    optimizer: str = "sgd"
    learning_rate: float = 0.1
    momentum: float = 0.9
    weight_decay: float = 5e-4
    batch_size: int = 128
    shift: int = 0
    least_area: float | None = None
    flipped_share: float = 0.0
    seed: int = 0
    dtype: str = "float32"
    max_length: int = 128
    image_size: int = 32
    hidden_sizes: Sequence[int] = (256, 256)
    tokenizer: str | None = None
    eval_batch_size: int = 256
    allow_unused: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        require_choice(self, "optimizer", "sgd", "adam")
        require_choice(self, "dtype", "float32", "bfloat16")
        require_positive(self, "epochs", "steps", "learning_rate", "batch_size", "eval_batch_size")
        require(0 <= self.flipped_share < 1, "PruningStudy.flipped_share is from 0 to below 1.")
        require(0 <= (self.least_area or 0) <= 1, "PruningStudy.least_area is from 0 to 1.")
        require_not_negative(self, "shift")
        require(
            isinstance(self.ratios, list | tuple)
            and self.ratios
            and all(type(r) in (int, float) and 0 <= r < 1 for r in self.ratios),
            f"The pruning ratios must be a list of shares from 0 to below 1, not {self.ratios}.",
        )
        require(
            hasattr(self.pruner, "scores") or isinstance(self.pruner, DynaMs),
            f"{self.pruner.name} is not a way of pruning. Those are in methods/prune_*.gin.",
        )
        refuse_unused(self)

    def run(self, run: Run) -> dict[str, Any]:
        """Runs or resumes it. Returns what it wrote to `results.json`."""
        trainer = self._prepare(run)
        name, flipped = trainer.task.name, trainer.flipped
        noise = f", {self.flipped_share:.0%} of labels flipped" * bool(flipped.any())
        about = {"study": "pruning", "benchmark": name + noise, "method": self.pruner.name}
        run.publish("manifest.json", about | {"seed": self.seed, "model": self.model})

        found: dict[str, dict[str, float]] = {"test": {}, "dev": {}}
        scores = None if isinstance(self.pruner, DynaMs) else self.pruner.scores(trainer)
        if scores:
            values = scores.load()["scores"]
            run.publish("scores.csv", _table(trainer, range(trainer.size), values))
            if 0 < flipped.sum() < trainer.size:
                from sklearn.metrics import roc_auc_score

                found["test"]["clean_auc"] = 100 * float(roc_auc_score(~flipped, values))
        for ratio in dict.fromkeys(self.ratios):
            model = self._retrain(trainer, ratio, scores)
            for split, accuracy in _accuracies(trainer, model).items():
                found[split][f"accuracy@{_percent(ratio)}%"] = accuracy

        curve = sorted((100 * r, found["test"][f"accuracy@{_percent(r)}%"]) for r in {*self.ratios})
        plot = {"kind": "lines", "title": "Test accuracy (%)", "across": "Examples pruned (%)"}
        metrics, dev = ({k: summarize([[v]]) for k, v in each.items()} for each in found.values())
        plots = [plot | {"names": [self.pruner.name], "values": [curve]}]
        run.publish(
            "results.json",
            results := {"stages": [name], "metrics": metrics, "dev": dev, "plots": plots},
        )
        return results

    def check(self, run: Run) -> None:
        """Raises the errors that `run` would before it trains. It runs no phase."""
        self._prepare(run)

    def programs(self, partitioner: Partitioner) -> Iterator[Program]:
        """Those of a task with 1,000 classes, whose inputs have the greatest size."""
        labels, side, model = np.arange(_CLASSES), self.image_size, stand_in(self.model)
        reads_text = data_kind(model) == "text"
        inputs = ["a"] * _CLASSES if reads_text else np.zeros((_CLASSES, side, side, 3), np.uint8)
        task = Task.of("task", (inputs, labels), (inputs[:1], [0]), (inputs[:1], [0]))
        study = replace(
            self, tasks=Benchmark("", [task]), model=model, ratios=[0], allow_unused=True
        )
        trainer = study._prepare(ShapesRun(partitioner))
        fits: dict[str, Any] = {}
        if isinstance(self.pruner, SamaPruning):
            fits["Search"] = self.pruner.search(trainer, 1)
        fits["Training"] = trainer.plain_fit(1, trainer.batches(""))
        row = first(trainer.rows("train"))
        for name, fit in fits.items():
            shapes = FitPrograms(fit, partitioner)
            yield from shapes.training(name)
            scoring = fit.problem.weights if name == "Search" else trainer.is_right
            yield shapes.mapping(f"{name}: scoring", scoring, row, self.eval_batch_size)

    def _prepare(self, run: Run) -> Trainer:
        run.partitioner.check_batch_size(self.batch_size)
        reads_text = data_kind(self.model) == "text"  # Refuses an unknown model before any data.
        task = only_task(self.tasks)
        asked = {_percent(ratio) for ratio in self.ratios}
        for entry in Run.open(run.folder).phases.values():
            scored = re.fullmatch(r"pruned_(.+)_accuracy", entry.phase)
            if scored and scored[1] not in asked:
                raise UserError(
                    f"{run.folder} has scores for pruning {scored[1]}%, which would be dropped. "
                    "Keep that ratio in RATIOS, or choose another MODEL_DIR."
                )
        require(
            task.kind == "images" or not (self.shift or self.least_area),
            "Only images can have a PruningStudy.shift or least_area.",
        )
        require(
            len(task.dev.labels) or getattr(self.pruner, "meta_split", "") != "dev",
            f"{task.name} has no dev data for SAMA's meta loss. Add some, or raise its dev_share.",
        )
        for id_, times in Counter(() if task.ids is None else task.ids.tolist()).most_common(1):
            require(
                times == 1,
                f"In {task.name}, {times} examples have the id {id_!r}. Make them differ.",
            )
        size, classes = _kept(len(task.train.labels), max(self.ratios)), len(task.classes)
        require(
            size >= classes,
            f"Pruning {max(self.ratios):.0%} leaves {size} examples for {classes} classes.",
        )
        require(
            task.kind != "text" or reads_text or self.model == TINY,
            f"{task.name} has text. Give --gin_file=own_text_pruning.gin, or set MODEL to a BERT.",
        )
        backbone = backbone_of(self, input_shape([task]))
        refuse_unused(self, unused_by_model(self, backbone, task.kind))
        return Trainer(self, run, task, backbone)

    def _unused(self, study: Any) -> Iterator[Unused]:
        if self.optimizer != "sgd":
            yield self, "momentum", "the optimizer is not sgd"

    def _retrain(self, trainer: Trainer, ratio: float, scores: Artifact | None) -> Artifact:
        phase, size, model = f"pruned_{_percent(ratio)}", _kept(trainer.size, ratio), None
        if not ratio:
            batches = functools.partial(trainer.batches, phase)
            return trainer.fit(phase, {}, trainer.steps(self.epochs), batches)
        if isinstance(self.pruner, DynaMs):
            model, scores = self.pruner.train(trainer, phase, size)
        assert scores
        values = scores.load()["scores"]
        kept = highest(values, size)
        for label in np.setdiff1d(trainer.labels, trainer.labels[kept]):
            lost = (
                f"Pruning {_percent(ratio)}% by {self.pruner.name} leaves no example of the class "
                f"{trainer.task.classes[label]!r}."
            )
            # DynaMS has trained its model by now, and a finished phase cannot be taken back.
            require(model, f"{lost} Take that ratio out of RATIOS. The work so far is kept.")
            logger.warning(lost)
        trainer.run.publish(f"kept_{_percent(ratio)}.csv", _table(trainer, kept, values))
        if model:
            return model
        inputs, steps = {"scores": scores, "size": size}, trainer.steps(self.epochs, size)
        return trainer.fit(phase, inputs, steps, functools.partial(trainer.batches, phase, kept))


def _accuracies(trainer: Trainer, model: Artifact) -> dict[str, float]:
    task = trainer.task
    splits = {
        split: getattr(task, split) for split in ("test", "dev") if len(getattr(task, split).labels)
    }

    def compute() -> dict[str, float]:
        params = {"base": model.load()["base"]}
        return {s: 100 * float(trainer.apply(trainer.is_right, params, s).mean()) for s in splits}

    phase = f"{model.folder.name}_accuracy"
    return trainer.run.map(task.name, phase, {"model": model} | splits, compute).load()


def _table(trainer: Trainer, places: Iterable[int], scores: np.ndarray) -> str:
    output, task = io.StringIO(), trainer.task
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(["id", "label", "score"])
    for place in places:
        names = place if task.ids is None else task.ids[place], task.classes[trainer.labels[place]]
        writer.writerow([*(no_formula(str(name)) for name in names), scores[place]])
    return output.getvalue()


def _kept(size: int, ratio: float) -> int:
    return round(size * (1 - ratio))


def _percent(ratio: float) -> str:
    return f"{100 * ratio:g}"
