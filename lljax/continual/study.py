"""Learn a sequence of classification tasks, and score after each."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lljax.continual import bodies, fisher, scoring
from lljax.continual.backbone import MLP, load_backbone
from lljax.continual.initialization import Initialization
from lljax.continual.learner import Learner
from lljax.continual.methods import Finetune, Method, Update
from lljax.continual.scenarios import SCENARIOS
from lljax.data import SPLITS
from lljax.data.tasks import Benchmark, TaskSource
from lljax.data.tasks.task import has_pairs
from lljax.errors import (
    UserError,
    require,
    require_choice,
    require_not_negative,
    require_positive,
    warn_of_skipped,
)
from lljax.training import Ewc, Partitioner, Run
from lljax.training.programs import Program

logger = logging.getLogger(__name__)

_CLASSES_SHOWN = 12


@dataclass(frozen=True)
class ClassificationStudy:
    """One classifier, and the tasks that it learns one after another.

    Attributes:
        tasks: The benchmark.
        model: "mlp", or a hub name or folder of a ResNet, BERT, DistilBERT, RoBERTa or T5.
        method: How each task is learnt.
        scenario: "task", "domain" or "class". Only in the first is an example's task known.
        match_domains_by: "name", or "position" if each domain's first class is the same output, and
            so on, whatever its name.
        pretrained: Whether the model starts from its weights, or from random ones.
        initialization: What is done to those weights before the first task.
        optimizer: "sgd" or "adam". Each task starts with a fresh state.
        linear_decay: Whether the learning rate falls linearly to zero within each task.
        epochs: Of each task.
        steps: For each task, in place of `epochs`.
        batch_size: Examples in a step, over all devices. As many again are replayed.
        sam_rho: SAM's radius, or None for the optimizer alone.
        ewc: A penalty that holds each stage near the models before it.
        seed: Of random weights, data order, dropout and what a memory keeps.
        dtype: Of the body's matrix products: "float32" or "bfloat16".
        max_length: The most tokens of a text or a pair.
        image_size: The side at which a ResNet sees images, and the most for an MLP.
        hidden_sizes: An MLP's.
        tokenizer: For a T5X checkpoint that brings none.
        kept_examples: Of each split of each task, kept in the run folder for `lljax analyze`.
    """

    tasks: TaskSource
    model: str = MLP
    method: Method = field(default_factory=Finetune)
    scenario: str = "task"
    match_domains_by: str = "name"
    pretrained: bool = True
    initialization: Initialization | None = None
    optimizer: str = "sgd"
    learning_rate: float = 0.01
    linear_decay: bool = False
    epochs: float = 1
    steps: int | None = None
    batch_size: int = 32
    sam_rho: float | None = None
    ewc: Ewc | None = None
    seed: int = 0
    dtype: str = "float32"
    max_length: int = 128
    image_size: int = 224
    hidden_sizes: Sequence[int] = (256, 256)
    tokenizer: str | None = None
    eval_batch_size: int = 128
    kept_examples: int = 256

    def __post_init__(self) -> None:
        require_choice(self, "scenario", *SCENARIOS)
        require_choice(self, "match_domains_by", "name", "position")
        require_choice(self, "optimizer", "sgd", "adam")
        require_choice(self, "dtype", "float32", "bfloat16")
        require_positive(self, "learning_rate", "epochs", "steps", "batch_size", "image_size")
        require_positive(self, "eval_batch_size")
        require_not_negative(self, "sam_rho", "kept_examples")
        require(
            all(type(size) is int and size > 0 for size in self.hidden_sizes),
            f"hidden_sizes is a list of whole numbers above zero, not {self.hidden_sizes}.",
        )
        home = "streams" if hasattr(self.method, "plan") else "DSI++"
        require(
            hasattr(self.method, "scenarios"),
            f"{self.method.name} is a method for {home}, and not for classification.",
        )
        require(
            self.scenario in self.method.scenarios,
            f"{self.method.name} does not fit the {self.scenario}-incremental scenario. "
            f"Set SCENARIO to {' or '.join(self.method.scenarios)}, or choose another method.",
        )

    def run(self, run: Run) -> dict[str, Any]:
        """Runs or resumes every stage. Returns what it wrote to `results.json`."""
        benchmark, learner, update = self._prepare(run)
        manifest = self._manifest(benchmark, learner)
        _announce(learner, benchmark.skipped)
        run.publish("manifest.json", manifest)

        learner.initial = self.initialization.make(learner) if self.initialization else None
        model, rows = learner.initial, []
        for stage in range(len(learner.tasks)):
            if self.ewc and stage and model:
                learner.penalty = fisher.consolidate(self.ewc, learner, stage - 1, model)
            model = update(stage, model)
            rows.append(scoring.score(learner, stage, model))
            if self.kept_examples:
                scoring.keep_sample(learner, stage, self.kept_examples)
            run.publish("results.json", results := scoring.results(learner, rows))
        return results

    def check(self, run: Run) -> None:
        """Raises the errors that `run` would before it trains. It runs no phase."""
        self._prepare(run)

    def programs(self, partitioner: Partitioner) -> Iterator[Program]:
        raise UserError("A config of continual classification cannot be compiled ahead of time.")

    def _prepare(self, run: Run) -> tuple[Benchmark, Learner, Update]:
        run.partitioner.check_batch_size(self.batch_size)
        benchmark = self.tasks.load()
        learner = Learner(self, run, benchmark.tasks, load_backbone(self, benchmark.tasks))
        if self.initialization:
            self.initialization.check(learner)
        return benchmark, learner, self.method.prepare(learner)

    def _label(self, learner: Learner) -> str:
        """The row of a table that this run belongs to."""
        label = method_label(self.method, self.ewc, self.sam_rho)
        if self.initialization:
            return f"{label}, {self.initialization.name}"
        return label if learner.backbone.load_weights or self.model == MLP else f"{label}, random"

    def _manifest(self, benchmark: Benchmark, learner: Learner) -> dict[str, Any]:
        tasks = [
            {"name": task.name, "classes": task.classes, "outputs": outputs.tolist()}
            | {"pairs": has_pairs(task)}
            | {split: len(getattr(task, split).labels) for split in SPLITS}
            for task, outputs in zip(learner.tasks, learner.outputs.of_task, strict=True)
        ]
        return {
            "study": "classification",
            "benchmark": benchmark.name,
            "scenario": f"{self.scenario}-incremental",
            "order": benchmark.order,
            "method": self._label(learner),
            "seed": self.seed,
            "model": self.model,
            "tokenizer": self.tokenizer,
            "body": bodies.to_json(learner.backbone.body),
            "tasks": tasks,
            "skipped": dict(benchmark.skipped),
        }


def method_label(method: Any, ewc: Ewc | None, sam_rho: float | None) -> str:
    parts = [method.name]
    if ewc:
        name = "ewc" if ewc.decay is None else "online_ewc"
        parts = [name] if isinstance(method, Finetune) else [*parts, name]
    return "+".join(parts + ["sam"] * bool(sam_rho))


def _announce(learner: Learner, skipped: Mapping[str, int]) -> None:
    sizes = learner.outputs.sizes
    for stage, task in enumerate(learner.tasks):
        counts = np.bincount(task.train.labels, minlength=len(task.classes))
        classes = [f"{name!r} {count:,}" for name, count in zip(task.classes, counts, strict=True)]
        if len(classes) > _CLASSES_SHOWN:
            classes[_CLASSES_SHOWN:] = [f"and {len(classes) - _CLASSES_SHOWN:,} more"]
        splits = ", ".join(f"{len(getattr(task, split).labels):,} {split}" for split in SPLITS)
        logger.info("%s: %s examples. Classes: %s", task.name, splits, ", ".join(classes))
        if learner.study.scenario == "class" and stage and sizes[stage] == sizes[stage - 1]:
            logger.warning(
                "%s brings no new class, since earlier tasks have all its labels. If they mean "
                "something else here, rename them or set SCENARIO to task.",
                task.name,
            )
    warn_of_skipped(skipped)
