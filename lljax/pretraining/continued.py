"""Continued pre-training for one task of text (section 8.4.3)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lljax.data.tasks import GeneratedTasks, TaskSource
from lljax.errors import require, require_choice, require_positive
from lljax.methods import Finetune
from lljax.models.bert.pretrained import load_bert
from lljax.models.checkpoints.published import stand_in
from lljax.pretraining.one_task import only_task
from lljax.pretraining.text_methods import MaskedFirst, Tartan
from lljax.pretraining.text_stage import TextStage
from lljax.study import Study
from lljax.study.unused import Unused
from lljax.training import Method, Partitioner, Run
from lljax.training.method import overrides
from lljax.training.programs import FitPrograms, Program, ShapesRun, first


@dataclass(frozen=True)
class ContinuedPretraining(Study):
    """Trains a BERT on one task with AdamW, and keeps the epoch that is best on dev data.

    Attributes:
        tasks: A source of that one task.
        method: `Finetune`, `MaskedFirst`, `Tartan`, one of your own, or a chain.
        metric: "macro_f1" or "micro_f1", by which that epoch is chosen.
        steps: In place of `epochs`.
        mask_rate: The share of a text's tokens that masked language modelling hides.
        model, learning_rate, batch_size, seed: As in `ClassificationStudy`.
        dtype, max_length, eval_batch_size, allow_unused: The same.

    Example:
        >>> from lljax.data.tasks import GeneratedTasks
        >>> from lljax.pretraining import ContinuedPretraining, Tartan
        >>> study = ContinuedPretraining(GeneratedTasks("text", tasks=1), method=Tartan())
    """

    tasks: TaskSource
    model: str = "FacebookAI/roberta-base"
    method: Method = field(default_factory=Finetune)
    metric: str = "macro_f1"
    epochs: float = 10
    steps: int | None = None
    learning_rate: float = 2e-5
    batch_size: int = 16
    mask_rate: float = 0.15
    seed: int = 0
    dtype: str = "float32"
    max_length: int = 256
    eval_batch_size: int = 128
    allow_unused: bool = field(default=False, compare=False)
    kind = "continued pre-training"

    def __post_init__(self) -> None:
        require_choice(self, "metric", "macro_f1", "micro_f1")
        require_choice(self, "dtype", "float32", "bfloat16")
        require_positive(self, "epochs", "steps", "learning_rate", "batch_size", "eval_batch_size")
        require(0 < self.mask_rate < 1, "ContinuedPretraining.mask_rate is between 0 and 1.")
        super().__post_init__()
        for method in self.methods:
            require(
                not overrides(method, "predictor"),
                f"{method.name} predicts in its own way, and continued pre-training scores the "
                "model as it is. Use finetune, dapt, tapt, tartan or tartan_sama.",
            )

    def stages(self, run: Run) -> list[TextStage]:
        run.partitioner.check_batch_size(self.batch_size)
        bert = load_bert(self.model, self.dtype)  # Refuses an unknown model before any data.
        task = only_task(self.tasks)
        require(task.kind == "text", f"{task.name} has {task.kind}, and a BERT reads text.")
        require(len(task.dev.labels), f"{task.name} needs dev data, by which an epoch is chosen.")
        return [TextStage(self, run, task, bert)]

    def manifest(self, stages: Sequence[Any]) -> dict[str, Any]:
        about = {"benchmark": stages[0].name, "model": self.model}
        return about | {"method": self.method.name, "seed": self.seed}

    def programs(self, partitioner: Partitioner) -> Iterator[Program]:
        """Those of made-up text, in rows of `max_length`."""
        study = replace(self, tasks=GeneratedTasks("text", tasks=1), model=stand_in(self.model))
        [stage] = study.stages(ShapesRun(partitioner))
        fit = stage.plain_fit()
        for method in self.methods:
            if isinstance(method, MaskedFirst | Tartan):
                method = replace(method, corpus=None)
            if isinstance(method, MaskedFirst):
                masked = method.masked_fit(stage)
                yield from FitPrograms(masked, partitioner).training("Pre-training")
                fit = stage.with_token_head(fit)
            else:
                fit = method.configure(stage, fit, None)
        shapes, row = FitPrograms(fit, partitioner), first({"task": stage.rows("dev")})
        yield from shapes.training("Training")
        yield shapes.mapping("Training: scoring", stage.problem.predict, row, self.eval_batch_size)

    def _unused(self, study: Any) -> Iterator[Unused]:
        if self.steps:
            yield self, "epochs", "steps is set in its place"
