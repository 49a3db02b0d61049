"""Learn from a stream of text in one pass, and score after each of its tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from lljax.data.questions import GeneratedDomains
from lljax.data.tasks import Benchmark, GeneratedTasks
from lljax.errors import require, require_choice, require_positive
from lljax.methods import Finetune
from lljax.models.backbone import backbone_of
from lljax.models.bert.pretrained import load_bert
from lljax.models.checkpoints.published import stand_in
from lljax.problems.scenarios import Outputs
from lljax.problems.stored import runtime_of
from lljax.problems.windows import Windows
from lljax.run_folder import RunFolder
from lljax.run_folder.ledger import read_ledger
from lljax.streams import programs
from lljax.streams.stage import StreamStage
from lljax.study import TaskStudy
from lljax.study.gone import load_tasks
from lljax.study.optimizers import Optimizer
from lljax.study.unused import refuse_unused
from lljax.training import Ewc, Method, Partitioner, Run
from lljax.training.programs import Program, ShapesRun

_CLASSES = 128  # For compiling. Their number is in the data, and hardly bears on the cost.


class Source(Protocol):
    def load(self) -> Benchmark[Any]: ...


@dataclass(frozen=True)
class StreamStudy(TaskStudy):
    """One BERT, and a stream of class-incremental tasks or of domains of questions.

    Attributes:
        tasks: The benchmark: tasks of text, or domains.
        model: A hub name or folder of a BERT, DistilBERT or RoBERTa.
        method: Any that fits a stream: this package's, `lljax.experts`', `Finetune`,
            `ExperienceReplay`, `AGem`, `MultiTask`, or your own.
        windows: For questions, how their contexts are cut.
        optimizer: As for classification. Its state runs on from task to task.
        interval: The rows between steps on memory, and between consolidations of EWC.
        replay_size: The rows in a step on memory.
        shuffle: Whether each task's rows come in random order, or in that of its file.
        steps: The most batches of each task, for a shorter run.
        score_stages: "all", or "last" where predictions are slow.
        score_dev: Whether dev data is scored as well as test data.
        pretrained, learning_rate, batch_size, sam_rho, ewc, seed: As in `ClassificationStudy`.
        dtype, max_length, eval_batch_size, allow_unused: The same.

    Example:
        >>> from lljax.data.tasks import GeneratedTasks
        >>> from lljax.streams import MetaMbpa, StreamStudy
        >>> study = StreamStudy(GeneratedTasks("text"), "random:tiny", MetaMbpa(), interval=32)
    """

    tasks: Source
    model: str = "google-bert/bert-base-uncased"
    method: Method = field(default_factory=Finetune)
    windows: Windows | None = None
    pretrained: bool = True
    optimizer: Optimizer = "adam"
    learning_rate: float = 3e-5
    batch_size: int = 32
    interval: int = 10_000
    replay_size: int = 100
    shuffle: bool = True
    steps: int | None = None
    sam_rho: float | None = None
    ewc: Ewc | None = None
    seed: int = 0
    dtype: str = "float32"
    max_length: int = 128
    score_stages: str = "all"
    score_dev: bool = True
    eval_batch_size: int = 64
    allow_unused: bool = field(default=False, compare=False)
    kind = "stream"

    def __post_init__(self) -> None:
        require_choice(self, "score_stages", "all", "last")
        require_positive(self, "interval", "replay_size")
        require(isinstance(self.model, str), "A stream's model is the name or folder of a BERT.")
        super().__post_init__()

    def stages(self, run: Run) -> list[StreamStage]:
        run.partitioner.check_batch_size(self.batch_size)
        bert = load_bert(self.model)  # Refuses any other model before the data is read.
        folder = Run.open(run.folder)
        benchmark = load_tasks(self.tasks, run, self.kind)
        kind = benchmark.tasks[0].kind
        require(kind in ("text", "questions"), f"A stream is of text or questions, not {kind}.")
        if kind == "text":
            refuse_unused(self, [(self, "windows", "the tasks are not questions")])
        task = Outputs.of("class", benchmark.tasks) if kind == "text" else self._windows(folder)
        runtime = runtime_of(backbone_of(self, ()), task, run.partitioner, self.eval_batch_size)
        stages = StreamStage.sequence(self, run, benchmark, runtime)
        stages[0].last = stages[-1] if stages[1:] else None
        # A run that began with a new head goes on so.
        begun = read_ledger(folder.folder)[:1]
        if (
            kind == "questions"
            and self.pretrained
            and all("reader_head" in e.inputs for e in begun)
        ):
            for stage in stages:
                stage.reader_head = bert.span_head
        return stages

    def manifest(self, stages: Sequence[Any]) -> dict[str, Any]:
        windows = getattr(stages[0].runtime.format, "windows", None)
        about = {"scenario": _scenario(stages), "windows": windows and vars(windows)}
        return super().manifest(stages) | about

    def results(self, stages: Sequence[Any], rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
        results = {"scenario": _scenario(stages)} | super().results(stages, rows)
        return results | {"plots": rows[-1].get("plots", [])}

    def programs(self, partitioner: Partitioner) -> Iterator[Program]:
        tasks = GeneratedDomains() if self.windows else GeneratedTasks("text", 1, _CLASSES, 2)
        study = replace(self, tasks=tasks, model=stand_in(self.model), allow_unused=True)
        stages = study.stages(ShapesRun(partitioner))
        return programs.programs(stages[0], partitioner)

    def _windows(self, folder: RunFolder) -> Windows:
        """A run of format 1 goes on with every window of a question, as it began."""
        windows = self.windows or Windows()
        begun = next(iter(folder.phases.values()), None)
        if begun and begun.format == 1 and (stored := begun.inputs.get("windows")):
            others = windows.without_answer or stored.get("without_answer")
            return replace(windows, with_answer=None, without_answer=others)
        return windows


def _scenario(stages: Sequence[Any]) -> str:
    return f"{'class' if stages[0].labels else 'domain'}-incremental stream"
