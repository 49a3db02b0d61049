"""The one loop of every study: stages in turn, each method's hooks, and the score matrix."""

import abc
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar

from lljax.errors import require
from lljax.fingerprint import describe, without_code
from lljax.metrics import backward_transfer, forward_transfer, summarize
from lljax.problems import Plain
from lljax.study.unused import refuse_unused
from lljax.training import (
    Artifact,
    Dataset,
    Epochs,
    Method,
    Partitioner,
    Problem,
    Run,
    Runtime,
    Source,
    Stage,
)
from lljax.training.dataset import Split
from lljax.training.method import checked, missing_need, overrides
from lljax.training.programs import FitPrograms, Program, ShapesRun, first
from lljax.training.stage import StagePlan

# The methods whose attributes a run has changed, each with its settings from before that run.
_changed_by_a_run: list[tuple[Method, Any]] = []


class Study(StagePlan):
    """Learns stages in turn, and after each one scores the model on all so far.

    A subclass is a frozen dataclass of settings, with `method` among them. It defines `stages` and
    `plain_fit`. Every method that its source and its problem can serve then runs on it, with
    resuming, reuse and the report. docs/extending.md has an example.

    Attributes:
        kind: The name of this kind of study in `manifest.json`.
        source_type: The class of the plain fit's main source.
        problem_types: The classes that its problem may have. With them, a method that cannot run
            is refused before any data is read.
        seed: Decides the order of the data, dropout and what a memory keeps.
        eval_batch_size: How many examples are scored at once.
    """

    kind: ClassVar[str] = "own"
    source_type: ClassVar[type[Source]] = Epochs
    problem_types: ClassVar[Sequence[type[Problem]]] = ()
    method: Any
    seed: int = 0
    eval_batch_size: int = 64
    allow_unused: bool = False

    def __post_init__(self) -> None:
        if self.problem_types:
            self._require_needs(
                lambda need: any(need in each.offers for each in self.problem_types)
            )
        scenario = getattr(self, "scenario", None)
        for method in self.methods:
            require(
                not scenario or scenario in (method.scenarios or [scenario]),
                f"{method.name} does not fit the {scenario}-incremental scenario. Set SCENARIO to "
                f"{' or '.join(method.scenarios or ())}, or choose another method.",
            )
        trainers = [method.name for method in self.methods if overrides(method, "train")]
        require(len(trainers) < 2, f"{' and '.join(trainers)} each train their own way. Keep one.")
        refuse_unused(self)

    @property
    def methods(self) -> list[Method]:
        """All the methods whose hooks run, in order. A study's `ewc` comes first."""
        ewc = getattr(self, "ewc", None)
        return [*([ewc] if ewc else []), *checked(self.method).parts()]

    @abc.abstractmethod
    def stages(self, run: Run) -> Sequence[Stage]:
        """Reads the data and returns the stages, as `stages_of` makes them. It runs no phase."""

    def stages_of(self, run: Run, parts: Iterable[tuple[Dataset, Problem]]) -> list[Stage]:
        """Returns a stage for each pair of a dataset and the problem as it is once that arrives."""
        stages: list[Stage] = []
        for data, problem in parts:
            stages.append(Stage(self, run, data, problem, stages))
        return stages

    def manifest(self, stages: Sequence[Stage]) -> dict[str, Any]:
        """Returns what `manifest.json` says of the study. Reports group runs by its `benchmark`."""
        return {
            "benchmark": type(self).__name__,
            "method": self.method.name,
            "seed": self.seed,
            "tasks": [{"name": stage.name} for stage in stages],
        }

    def start(self, stages: Sequence[Stage]) -> Artifact | None:
        """Returns the model that the first stage starts from, or None for the pre-trained one."""
        return None

    def score(self, stage: Stage) -> dict[str, Any]:
        """Returns a row of the score matrix: for "test" and "dev", each stage's scores so far."""
        splits = {
            split: [Split(each.data, split) for each in stage.so_far] for split in ("test", "dev")
        }
        return stage.map("scores", _scores, stage.runtime, stage.model, splits).load()

    def results(self, stages: Sequence[Stage], rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """Returns the content of `results.json`, from the row of each stage so far."""
        metrics = summaries([row.get("test") for row in rows])
        return {
            "stages": [stage.name for stage in stages],
            "metrics": metrics,
            "transfer": {name: _transfer(name, of["matrix"], rows) for name, of in metrics.items()},
            "dev": summaries([row.get("dev") for row in rows]),
        }

    def run(self, run: Run) -> dict[str, Any]:
        """Runs or resumes every stage, and returns what it wrote to `results.json`."""
        stages, methods = self.check(run), self.methods
        run.publish("manifest.json", {"study": self.kind} | self.manifest(stages))
        as_given = _settings(methods)
        model, rows = self.start(stages), []
        states: list[Any] = [None] * len(methods)
        # Scores are shown before the work that only the next stage needs.
        before = [n for n, method in enumerate(methods) if overrides(method, "predictor")]
        after = [n for n in range(len(methods)) if n not in before]
        for stage in stages:
            stage.previous = model
            stage.model = model = _learn(stage, methods, states)
            predictor = Plain(model)
            for n in before:
                states[n] = _consolidate(stage, methods[n], states[n])
                with stage.running(methods[n], states[n]):
                    predictor = methods[n].predictor(stage, predictor, states[n])
            if stage.is_scored:
                stage.predictor = predictor
                rows.append(self.score(stage))
                run.publish("results.json", results := self.results(stage.so_far, rows))
            else:
                rows.append({})
            for n in after:
                states[n] = _consolidate(stage, methods[n], states[n])
            stage.configured_fit = None  # Its sources may hold large arrays.
        if _settings(methods) != as_given:
            _changed_by_a_run.append((self.method, as_given))
        return results

    def check(self, run: Run) -> Sequence[Stage]:
        """Raises the errors that `run` would before it trains, and returns the stages."""
        settings = _settings(self.methods)  # Their code is read now, as it was imported.
        require(
            all(settings == was for method, was in _changed_by_a_run if method is self.method),
            f"An earlier run changed the attributes of {self.method.name}, and this one would "
            "start from them. Make a new one for each run, or keep what changes in `state`.",
        )
        stages = self.stages(run)
        self._check_methods(self.methods, stages)
        return stages

    def programs(self, partitioner: Partitioner) -> Iterator[Program]:
        """Yields what `run` would compile, for `python -m lljax.compile`.

        It goes through the methods' hooks in a run that trains nothing and only collects the fits.
        """
        run = ShapesRun(partitioner)
        stages = self._stand_in_stages(run)
        given = stages[0].study.methods
        methods, model = [method._stand_in() for method in given], None
        self._check_methods(methods, stages)
        states: list[Any] = [None] * len(methods)
        for stage in stages:
            stage.previous = model
            stage.model = model = _learn(stage, methods, states)
            states = [_consolidate(stage, *each) for each in zip(methods, states, strict=True)]

        for name, fit in run.fits.items():
            yield from FitPrograms(fit, partitioner).training(name.removesuffix("/train"))
        assert stage.configured_fit
        shapes = FitPrograms(stage.configured_fit, partitioner)
        for method in methods:
            yield from method._programs(stage, shapes)
        for program in self._other_programs(stage, shapes):
            # Where nothing is trained, the devices hold no optimizer's state meanwhile.
            yield program if run.fits else program._replace(bytes_beside=0)

    def _stand_in_stages(self, run: ShapesRun) -> Sequence[Stage]:
        """Returns stages whose programs are those of the real ones, with no data if it can."""
        return self.stages(run)

    def _other_programs(self, stage: Stage, shapes: FitPrograms) -> Iterator[Program]:
        row = {"inputs": first(stage.problem.collate(stage.rows()))["inputs"]}
        yield shapes.mapping("Evaluation", stage.problem.logits, row, self.eval_batch_size)

    def _check_methods(self, methods: Sequence[Method], stages: Sequence[Stage]) -> None:
        require(stages, f"{type(self).__name__} has no stages.")
        self._require_needs(stages[0].problem.has)
        for method in methods:
            for stage in stages:
                method.check(stage)

    def _require_needs(self, problem_has: Callable[[str], bool]) -> None:
        for method in self.methods:
            missing = missing_need(method, lambda n: n in self.source_type.offers or problem_has(n))
            name = method.name if method is getattr(self, "ewc", None) else self.method.name
            require(
                not missing,
                f"{name} needs {missing}, which this {type(self).__name__} does not have. Choose "
                "another method or another study.",
            )


def summaries(rows: Sequence[Sequence[dict[str, Any]] | None]) -> dict[str, Any]:
    """Returns each metric's matrix and summary. A row is None if its stage was not scored."""
    cells = [row or [{}] * size for size, row in enumerate(rows, 1)]
    metrics = dict.fromkeys(metric for row in cells for cell in row for metric in cell)
    return {m: summarize([[cell.get(m) for cell in row] for row in cells]) for m in metrics}


def _scores(runtime: Runtime, model: Artifact, splits: dict[str, list[Split]]) -> dict[str, Any]:
    problem, params = runtime.problem, runtime.load(model)

    def of(split: Split) -> dict[str, float]:
        if not split.data.size(split.name):
            return {}
        scores = problem.score(runtime.apply, params, problem.collate(split.data.rows(split.name)))
        require(
            isinstance(scores, dict) and all(map(math.isfinite, scores.values())),
            f"{type(problem).__name__}.score gave {scores} on {split.data.name}. It must return a "
            "dict of finite numbers.",
        )
        return {name: float(score) for name, score in scores.items()}

    return {name: [*map(of, each)] for name, each in splits.items()}


def _transfer(metric: str, matrix: Any, rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    before = {key: [row.get(key, {}).get(metric) for row in rows] for key in ("ahead", "initial")}
    return {"backward": backward_transfer(matrix), "forward": forward_transfer(**before)} | before


def _settings(methods: Sequence[Method]) -> Any:
    return without_code(describe(methods))


def _learn(stage: Stage, methods: Sequence[Method], states: Sequence[Any]) -> Any:
    """Has each method configure the stage's fit, and one of them train it. Returns the model."""
    fit = stage.plain_fit()
    trainer, trainers_state = Method(), None
    for method, state in zip(methods, states, strict=True):
        with stage.running(method, state):
            changed = method.configure(stage, fit, state)
            require(changed, f"{type(method).__name__}.configure must return a fit.")
            if changed is not fit:
                fit = stage.with_method_recorded(changed)
        if overrides(method, "train"):
            trainer, trainers_state = method, state
    stage.configured_fit = fit
    with stage.running(trainer, trainers_state, given=fit):
        return trainer.train(stage, fit, trainers_state)


def _consolidate(stage: Stage, method: Method, state: Any) -> Any:
    had_memory = stage.remembered
    with stage.running(method, state):
        state = method.consolidate(stage, stage.model, state)
    require(
        state is not None or stage.remembered == had_memory,
        f"{type(method).__name__}.consolidate writes a memory and returns None, so the next stage "
        "would not get it. Return what stage.remember returns.",
    )
    return state
