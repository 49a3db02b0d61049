"""Elastic weight consolidation."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
import optax
from flax import traverse_util

from lljax.errors import require, require_choice, require_not_negative, require_positive
from lljax.fingerprint import seed_for
from lljax.memory.rows import Rows, sample
from lljax.models import trees
from lljax.models.trees import Params, like
from lljax.training import Artifact, Dataset, Fit, Method, Runtime, Stage, diagonal_fisher
from lljax.training.programs import FitPrograms, Program, first
from lljax.transforms import EwcState, ewc_consolidate, ewc_penalty, ewc_resize

_AT_ONCE = 32  # Examples for each device in one call of the Fisher's program.


@dataclass(frozen=True)
class Ewc(Method):
    """Holds each stage near the models before it, where their Fisher information is high.

    The loss gains λ Σ F (w - w*)². F is taken on a stage's training examples when it ends or, in a
    stream, on each interval's. A head's new rows are free, and a body that is frozen under adapters
    or prompts is left out.

    Attributes:
        strength: λ, the weight of the penalty.
        examples: How many examples each Fisher is the mean over.
        labels: "data" takes the examples' own labels, and "model" draws them from the model.
        decay: None keeps one penalty for each stage. A number is γ, for online EWC.

    Example:
        >>> from lljax.methods import Ewc
        >>> Ewc(100.0, decay=0.9).name
        'online_ewc'

    Reference:
        Kirkpatrick et al., Overcoming Catastrophic Forgetting in Neural Networks, 2017.
    """

    strength: float = field(compare=False)  # Not an input of the Fisher, which can so be reused.
    examples: int = 1024
    labels: str = "data"
    decay: float | None = None
    needs = ("rows",)

    def __post_init__(self) -> None:
        require_not_negative(self, "strength")
        require(0 <= (self.decay or 0) <= 1, f"Ewc.decay must be from 0 to 1, not {self.decay}.")
        require_positive(self, "examples")
        require_choice(self, "labels", "data", "model")

    @property
    def name(self) -> str:
        return "ewc" if self.decay is None else "online_ewc"

    def configure(self, stage: Stage, fit: Fit, state: Artifact | None) -> Fit:
        transform, penalty = _penalty(self.strength)
        if stage.interval:
            # A stream has no ends of tasks, so the penalty's state is updated within the fit.
            update = functools.partial(self._after_interval, stage, fit.main)
            fit = fit.add_transform("ewc", transform, keep=True, penalty=penalty)
            return stage.after_intervals(fit, "ewc", update).record(ewc=[self.strength, self])
        if not state:
            return fit

        def init(params: Params) -> EwcState:
            return ewc_resize(_at_paths_of(params, state.load()), params)

        fit = fit.add_transform("ewc", transform._replace(init=init), penalty=penalty)
        return fit.record(ewc=[self.strength, state])

    def consolidate(self, stage: Stage, model: Artifact, state: Artifact | None) -> Artifact | None:
        if stage.interval:
            return None
        return stage.map(
            "fisher",
            _consolidated,
            ewc=self,
            runtime=stage.trained_runtime,
            fit=stage.configured_fit,
            model=model,
            data=stage.data,
            past=state,
            rng_seed=stage.seed_for("fisher"),
        )

    def _fisher(
        self,
        runtime: Runtime,
        params: Params,
        rows: Rows,
        is_measured: Callable[[str], bool],
        generator: np.random.Generator,
    ) -> Params:
        problem = runtime.problem
        if self.labels == "model":
            rows = problem.draw_labels(runtime.apply, params, rows, generator)
        loss, partitioner = problem.example_loss, runtime.partitioner
        return diagonal_fisher(loss, params, rows, partitioner, is_measured, _AT_ONCE)

    def _after_interval(
        self, stage: Stage, one_pass: Any, interval: range, params: Params, past: EwcState
    ) -> EwcState:
        seed = seed_for(stage.study.seed, "fisher", interval.stop)
        generator = _OutputByOutput(np.random.PCG64(seed))
        rows = sample(one_pass.rows_of(interval), self.examples, generator)
        is_measured = _paths(past.fisher).__contains__
        fisher = self._fisher(stage.trained_runtime, params, rows, is_measured, generator)
        return ewc_consolidate(past, like(past.fisher, params), fisher, self.decay)

    def _stand_in(self) -> Method:
        return _PenaltyAlone(self.strength)


def _consolidated(
    ewc: Ewc,
    runtime: Runtime,
    fit: Fit,
    model: Artifact,
    data: Dataset,
    past: Artifact | None,
    rng_seed: int,
) -> Params:
    """Returns the penalty's `fisher` and `anchor`, once `model` has learnt `data` by `fit`."""
    problem, params = runtime.problem, runtime.load_on_host(model)
    stored = past.load() if past else {"fisher": {}}
    held = _paths(stored["fisher"])
    # A later stage may train a classifier's frozen body, as after a linear probe.
    holds_all = problem.has("classes") and params.keys() <= {"body", "head"}

    def is_measured(path: str) -> bool:
        is_wanted = holds_all or path in held or fit.trainable(path)
        return is_wanted and not problem.is_statistic(path)

    def as_stored(tree: Params) -> Params:
        """A head is stored without the rows of the classes or documents to come."""
        return trees.split(problem.trim(trees.merge(params, tree)), is_measured)[0]

    generator = np.random.default_rng(rng_seed)
    rows = problem.collate(data.sample(ewc.examples, generator))
    fisher = ewc._fisher(runtime, params, rows, is_measured, generator)
    anchor = as_stored(params)
    earlier = _at_paths_of(anchor, stored) if past else None
    return ewc_consolidate(earlier, anchor, as_stored(fisher), ewc.decay)._asdict()


class _OutputByOutput(np.random.Generator):
    """Draws the noise on logits one output after another, so a class to come shifts no other's."""

    def gumbel(self, size: tuple[int, ...]) -> np.ndarray:  # type: ignore[override]
        return super().gumbel(size=size[::-1]).T


@dataclass(frozen=True)
class _PenaltyAlone(Method):
    """Has the programs of EWC, but takes and loads no Fisher."""

    strength: float

    def configure(self, stage: Stage, fit: Fit, state: None) -> Fit:
        is_held = stage.index or stage.interval
        return fit.add_transform("ewc", ewc_penalty(self.strength)) if is_held else fit

    def _programs(self, stage: Stage, shapes: FitPrograms) -> Iterator[Program]:
        rows = stage.data.sample(1, np.random.default_rng(0))
        yield shapes.fisher("Fisher", first(stage.problem.collate(rows)))


@functools.lru_cache(maxsize=8)  # One object for each strength, so that its step is compiled once.
def _penalty(strength: float) -> tuple[optax.GradientTransformation, Any]:
    """Returns the transform, and the term whose gradient it adds."""

    def term(state: EwcState, params: Params) -> jax.Array:
        each = jax.tree.map(lambda f, a, w: f * (w - a) ** 2, state.fisher, state.anchor, params)
        return strength * optax.tree.sum(each)

    return ewc_penalty(strength), term


def _at_paths_of(params: Params, stored: Params) -> EwcState:
    return EwcState(like(params, stored["fisher"]), like(params, stored["anchor"]))


def _paths(tree: Any) -> set[str]:
    return set(traverse_util.flatten_dict(tree, sep="/"))
