"""The ways of learning from a stream. Each composes with the study's SAM and EWC."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from lljax.continual import AGem, ExperienceReplay, Finetune, MultiTask
from lljax.errors import UserError, require
from lljax.fingerprint import seed_for
from lljax.memory import WriteRate
from lljax.streams.adaptation import LocalAdaptation
from lljax.streams.meta import MetaLoss
from lljax.streams.online import Online
from lljax.streams.predictors import Plain, Predictor
from lljax.streams.runtime import ready
from lljax.streams.selection import Diversity, Selection
from lljax.streams.stream import Stream
from lljax.training import Budget, Fit
from lljax.training.rows import RowBatches

# The number of a stage -> how the model answers once it has learnt that stage
Update = Callable[[int], Predictor]


_COARSE = LocalAdaptation(coarse=True, learning_rate=1e-5)


class Plan(Protocol):
    def prepare(self, stream: Stream) -> Update:
        """Called before any training, so that a mistake shows at once."""
        ...


class StreamMethod(Protocol):
    @property
    def name(self) -> str: ...

    def plan(self) -> Plan: ...


@dataclass(frozen=True)
class Mbpa:
    """Memory-based parameter adaptation (Sprechmann et al. 2018).

    Nothing is replayed. Keys are the model's own, as it was when it wrote them, and each prediction
    adapts the head alone, to neighbours that count by their nearness.
    """

    memory: Selection = field(default_factory=WriteRate)
    adaptation: LocalAdaptation = field(default_factory=LocalAdaptation)
    name = "mbpa"

    def plan(self) -> Online:
        adaptation = replace(self.adaptation, head_only=True, weighted=True)
        return Online(self.memory, own_keys=True, adaptation=adaptation)


@dataclass(frozen=True)
class MbpaPlusPlus:
    """Sparse replay, frozen keys, and adaptation of the whole model (d'Autume et al. 2019)."""

    memory: Selection = field(default_factory=WriteRate)
    adaptation: LocalAdaptation = field(default_factory=LocalAdaptation)
    name = "mbpa_pp"

    def plan(self) -> Online:
        return Online(self.memory, replay=1.0, adaptation=self.adaptation)


@dataclass(frozen=True)
class MetaMbpa:
    """Trains for the adaptation to come (Algorithm 1). A part that is None is left out."""

    memory: Selection = field(default_factory=Diversity)
    meta: MetaLoss | None = field(default_factory=MetaLoss)
    adaptation: LocalAdaptation | None = _COARSE
    name = "meta_mbpa"

    def plan(self) -> Online:
        return Online(self.memory, replay=1.0, meta=self.meta, adaptation=self.adaptation)


class _AllAtOnce:
    """At each stage that is scored, one pass from the first weights over all tasks so far."""

    def prepare(self, stream: Stream) -> Update:
        require(not stream.study.ewc, "multitask trains anew, so EWC has nothing to hold it to.")
        return functools.partial(self._update, stream, {})

    def _update(self, stream: Stream, compiled: dict[Any, Any], stage: int) -> Predictor:
        study = stream.study
        if not study.scores_after(stage, len(stream.tasks)):
            return Predictor()

        def make() -> Fit:
            rows = ready(stream.so_far(stage), stream.runtime.competing)
            return Fit(
                stream.first_params,
                stream.network.objective,
                study.make_optimizer(),
                RowBatches(rows, study.batch_size, seed_for(study.seed, "multitask")),
                finish=functools.partial(stream.stored, stage),
                compiled=compiled,
                if_diverged="Lower LEARNING_RATE.",
                is_extensible=False,
            )

        inputs = stream.lineage(None) | stream.settings()
        inputs["data"] = [*map(stream.data, range(stage + 1))]
        inputs["names"] = [task.name for task in stream.tasks[: stage + 1]]  # They seed the orders.
        budget = Budget(math.ceil(stream.ends[stage] / study.batch_size))
        return Plain(stream.run.fit(stream.tasks[stage].name, "multitask", inputs, budget, make))


def plan_of(method: Any) -> Plan:
    """Four of classification's methods have a form for streams too."""
    match method:
        case Finetune():
            return Online()
        case ExperienceReplay():
            return Online(method.memory, replay=method.weight)  # type: ignore[arg-type]
        case AGem():
            return Online(method.memory, projects=True)  # type: ignore[arg-type]
        case MultiTask():
            return _AllAtOnce()
    if not hasattr(method, "plan"):
        raise UserError(
            f"{method.name} is no method for a stream. Those are finetune, er, agem, multitask, "
            "mbpa, mbpa_pp, meta_mbpa, g2d and generative_replay."
        )
    return method.plan()
