"""Learn a sequence of classification tasks, and score after each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from flax import nnx

from lljax.continual import programs
from lljax.continual.stage import ClassificationStage
from lljax.continual.supervised_init import SupervisedInit
from lljax.data.tasks import TaskSource, sources
from lljax.data.tasks.task import input_shape
from lljax.errors import require, require_choice, require_not_negative, require_positive
from lljax.methods import Finetune, LogisticHead, MetaInit
from lljax.metrics import summarize
from lljax.models.backbone import MLP, Backbone, backbone_of, data_kind
from lljax.problems.scenarios import SCENARIOS, Outputs
from lljax.problems.stored import runtime_of
from lljax.study import TaskStudy
from lljax.study.gone import GoneTask, load_tasks
from lljax.study.optimizers import Optimizer
from lljax.study.unused import Unused, refuse_unused, unused_by_model
from lljax.training import Artifact, Ewc, Partitioner, Run
from lljax.training.programs import Program


@dataclass(frozen=True)
class ClassificationStudy(TaskStudy):
    """One classifier, and the tasks that it learns one after another.

    Attributes:
        tasks: The benchmark.
        model: A name that `lljax.models.load_backbone` takes, or your own by `from_nnx`.
        method: How each task is learnt. None is `LogisticHead`, or `Finetune` if `ewc` or `sam_rho`
            asks for training.
        scenario: "task", "domain" or "class". Only in the first is an example's task known.
        match_domains_by: "name", or "position" if each domain's first class is the same output, and
            so on, whatever its name.
        pretrained: Whether the model starts from its weights, or from random ones.
        initialization: What is done to those weights before the first task.
        optimizer: The name of one of optax's, or a function of the learning rate such as
            `optax.adamw`, or any optax optimizer. Each task starts with a fresh state.
        learning_rate: For a name or a function. A whole optimizer has its own.
        linear_decay: Whether the learning rate falls linearly to zero within each task.
        epochs: Of each task.
        steps: For each task, in place of `epochs`.
        batch_size: Examples in a step, over all devices. As many again are replayed.
        sam_rho: SAM's radius, or None for the optimizer alone.
        ewc: A penalty that holds each stage near the models before it.
        seed: Of random weights, data order, dropout and what a memory keeps.
        dtype: Of the body's matrix products: "float32" or "bfloat16".
        max_length: The most tokens of a text or a pair.
        image_size: The side at which a ResNet or a ViT sees images, and the most for an MLP.
        hidden_sizes: An MLP's.
        tokenizer: For a T5X checkpoint that brings none.
        eval_batch_size: Examples that are scored at once.
        kept_examples: Of each split of each task, to copy into the run folder. `lljax analyze` then
            needs no data beside it.
        allow_unused: Whether to accept a setting, of the study or of its method, that has no
            effect with the others. It lets one set of settings serve several models.

    Example:
        >>> import tempfile
        >>> from lljax import Run
        >>> from lljax.continual import ClassificationStudy, ExperienceReplay
        >>> from lljax.data.tasks import GeneratedTasks
        >>> study = ClassificationStudy(GeneratedTasks(), "mlp", ExperienceReplay(), steps=20)
        >>> with tempfile.TemporaryDirectory() as folder, Run(folder) as run:
        ...     study.run(run)["stages"]
        ['task1', 'task2', 'task3']
    """

    tasks: TaskSource
    model: str | Backbone | nnx.Module = MLP
    method: Any = field(default_factory=Finetune)
    scenario: str = "task"
    match_domains_by: str = "name"
    pretrained: bool = True
    initialization: MetaInit | SupervisedInit | None = None
    optimizer: Optimizer = "sgd"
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
    kept_examples: int = 0
    allow_unused: bool = field(default=False, compare=False)
    kind = "classification"

    def __post_init__(self) -> None:
        if self.method is None:
            method = Finetune() if self.ewc or self.sam_rho else LogisticHead()
            object.__setattr__(self, "method", method)
        require_choice(self, "scenario", *SCENARIOS)
        require_choice(self, "match_domains_by", "name", "position")
        require_positive(self, "epochs", "image_size")
        require_not_negative(self, "kept_examples")
        require(
            all(type(size) is int and size > 0 for size in self.hidden_sizes),
            f"hidden_sizes is a list of whole numbers above zero, not {self.hidden_sizes}.",
        )
        super().__post_init__()

    def stages(self, run: Run) -> list[ClassificationStage]:
        run.partitioner.check_batch_size(self.batch_size)
        data_kind(self.model)  # Refuses an unknown model before any data is read.
        benchmark = load_tasks(self.tasks, run, self.kind)
        backbone = backbone_of(self, _shape(benchmark.tasks))
        refuse_unused(self, unused_by_model(self, backbone, benchmark.tasks[0].kind))
        outputs = Outputs.of(self.scenario, benchmark.tasks, self.match_domains_by)
        runtime = runtime_of(backbone, outputs, run.partitioner, self.eval_batch_size)
        stages = ClassificationStage.sequence(self, run, benchmark, runtime)
        if self.initialization:
            self.initialization.check(stages[0])
        return stages

    def start(self, stages: Sequence[Any]) -> Artifact | None:
        return self.initialization.make(stages[0]) if self.initialization else None

    def manifest(self, stages: Sequence[Any]) -> dict[str, Any]:
        return super().manifest(stages) | {
            "scenario": f"{self.scenario}-incremental",
            "tokenizer": self.tokenizer,
            "raw_shape": _shape(stages[0].benchmark.tasks),
            "image_size": self.image_size,
            "tasks_from": sources.to_json(self.tasks),
        }

    def results(self, stages: Sequence[Any], rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
        results = super().results(stages, rows)
        if all(stage.metric == "accuracy" for stage in stages):
            for split in ("metrics", "dev", "transfer"):
                results[split].pop("task_metric", None)
        if not results["metrics"]:  # No task has test data, which is no fault of the run's.
            results["metrics"] = {"accuracy": summarize([[None] * len(s.so_far) for s in stages])}
        return {"scenario": f"{self.scenario}-incremental"} | results

    def programs(self, partitioner: Partitioner) -> Iterator[Program]:
        return programs.programs(self, partitioner)

    def _unused(self, study: Any) -> Iterator[Unused]:
        yield from super()._unused(study)
        if self.steps:
            yield self, "epochs", "steps is set in its place"
        if self.scenario != "domain":
            yield self, "match_domains_by", f"the scenario is {self.scenario!r}, and not 'domain'"

    def _start_name(self, is_random: bool) -> str:
        return f", {self.initialization.name}" if self.initialization else ", random" * is_random


def _shape(tasks: Sequence[Any]) -> tuple[int, ...]:
    return input_shape([task for task in tasks if not isinstance(task, GoneTask)])
