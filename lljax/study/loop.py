"""The one loop of every study: stages in turn, each method's hooks, and the score matrix."""

import abc
from collections.abc import Iterator, Sequence
from typing import Any

from lljax.errors import UserError, require
from lljax.fingerprint import describe, without_code
from lljax.metrics import backward_transfer, forward_transfer, summarize
from lljax.problems import Plain
from lljax.study.unused import refuse_unused
from lljax.training import Artifact, Method, Partitioner, Run, Stage
from lljax.training.ewc import without_fisher
from lljax.training.method import checked, overrides
from lljax.training.programs import Program

_TITLES = {
    "classification": "classification",
    "stream": "streams",
    "dsi": "DSI++",
    "continued pre-training": "continued pre-training",
}

_spent: list[tuple[Method, Any]] = []  # Methods that a run changed, each as it was before.


class Study(abc.ABC):
    """Stages come in turn. After each, the model is scored on all so far.

    A subclass is a frozen dataclass of settings, with `method`, `seed` and `eval_batch_size` among
    them. It says what the stages are, and each stage gives its plain fit and its scores.

    Attributes:
        kind: Its name in `manifest.json` and in `Method.studies`.
    """

    kind: str
    method: Any
    allow_unused: bool = False

    def __post_init__(self) -> None:
        scenario = getattr(self, "scenario", None)
        for method in self.methods:
            homes = " or ".join(_TITLES[kind] for kind in method.studies or ())
            require(
                self.kind in (method.studies or [self.kind]),
                f"{self.method.name} is a method for {homes}, and not for {_TITLES[self.kind]}.",
            )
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
        """All whose hooks run, in order."""
        return [*filter(None, [getattr(self, "ewc", None)]), *checked(self.method).parts()]

    @abc.abstractmethod
    def stages(self, run: Run) -> Sequence[Any]:
        """Reads the data, and checks it against the settings. It runs no phase."""

    @abc.abstractmethod
    def manifest(self, stages: Sequence[Any]) -> dict[str, Any]:
        """What `manifest.json` says of the study. It also logs what is to be learnt."""

    def start(self, stages: Sequence[Any]) -> Artifact | None:
        """The model that the first stage starts from. None is the backbone as it comes."""
        return None

    def results(self, stages: Sequence[Any], rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """The content of `results.json`, from the row of each stage so far."""
        metrics = summaries([row.get("test") for row in rows])
        return {
            "stages": [stage.name for stage in stages],
            "metrics": metrics,
            "transfer": {name: _transfer(name, of["matrix"], rows) for name, of in metrics.items()},
            "dev": summaries([row.get("dev") for row in rows]),
        }

    def run(self, run: Run) -> dict[str, Any]:
        """Runs or resumes every stage. Returns what it wrote to `results.json`."""
        stages, methods = self.check(run), self.methods
        run.publish("manifest.json", {"study": self.kind} | self.manifest(stages))
        as_given = _settings(methods)
        model, states, rows = self.start(stages), [None] * len(methods), []
        for stage in stages:
            stage.previous = model
            stage.model = model = _learn(stage, methods, states)
            predictor = Plain(model)
            # Scores are shown before the work that only the next stage needs.
            late = [n for n, method in enumerate(methods) if not overrides(method, "predictor")]
            for n in (n for n in range(len(methods)) if n not in late):
                states[n] = _consolidate(stage, methods[n], states[n])
                with stage.running(methods[n], states[n]):
                    predictor = methods[n].predictor(stage, predictor, states[n])
            rows.append(stage.score(predictor) if stage.is_scored else {})
            if stage.is_scored:
                run.publish("results.json", results := self.results(stage.so_far, rows))
            for n in late:
                states[n] = _consolidate(stage, methods[n], states[n])
        if _settings(methods) != as_given:
            _spent.append((self.method, as_given))
        return results

    def check(self, run: Run) -> Sequence[Any]:
        """Raises the errors that `run` would before it trains. It runs no phase."""
        require(
            all(_settings(self.methods) == was for method, was in _spent if method is self.method),
            f"An earlier run changed the attributes of {self.method.name}, and this one would "
            "start from them. Make a new one for each run, or keep what changes in `state`.",
        )
        stages = self.stages(run)
        for method in self.methods:
            describe(method)  # Its code is read now, while the file is as it was imported.
            for stage in stages:
                method.check(stage)
        return stages

    def programs(self, partitioner: Partitioner) -> Iterator[Program]:
        """What `run` would compile, for `python -m lljax.compile`."""
        raise UserError(f"A config of {_TITLES[self.kind]} cannot be compiled ahead of time.")

    def rehearse(self, stages: Sequence[Any]) -> None:
        """Goes through the methods' hooks with stages of a `ShapesRun`, which collects the fits."""
        methods, model = [*map(without_fisher, self.methods)], None
        states = [None] * len(methods)
        for stage in stages:
            stage.previous = model
            stage.model = model = _learn(stage, methods, states)
            states = [_consolidate(stage, *each) for each in zip(methods, states, strict=True)]


def summaries(rows: Sequence[Sequence[dict[str, Any]] | None]) -> dict[str, Any]:
    """Each metric's matrix and summary. A row has each stage's scores, or is None if unscored."""
    cells = [row or [{}] * size for size, row in enumerate(rows, 1)]
    metrics = dict.fromkeys(metric for row in cells for cell in row for metric in cell)
    return {m: summarize([[cell.get(m) for cell in row] for row in cells]) for m in metrics}


def _transfer(metric: str, matrix: Any, rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    before = {key: [row.get(key, {}).get(metric) for row in rows] for key in ("ahead", "initial")}
    return {"backward": backward_transfer(matrix), "forward": forward_transfer(**before)} | before


def _settings(methods: Sequence[Method]) -> Any:
    return without_code(describe(methods))


def _learn(stage: Stage, methods: Sequence[Method], states: Sequence[Any]) -> Any:
    fit, trainer = stage.plain_fit(), (Method(), None)
    for method, state in zip(methods, states, strict=True):
        with stage.running(method, state):
            changed = method.configure(stage, fit, state)
            require(changed, f"{type(method).__name__}.configure must return a fit.")
            fit = fit if changed is fit else stage.marked(changed)
        trainer = (method, state) if overrides(method, "train") else trainer
    with stage.running(*trainer, given=fit):
        return trainer[0].train(stage, fit, trainer[1])


def _consolidate(stage: Stage, method: Method, state: Any) -> Any:
    with stage.running(method, state):
        return method.consolidate(stage, stage.model, state)
