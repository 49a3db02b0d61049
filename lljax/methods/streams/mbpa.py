"""Methods that adapt the model to its memory before it answers. Each is a chain of parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lljax.memory import MemoryPolicy, WriteRate
from lljax.memory.selection import Diversity, Selection
from lljax.methods import stream_memory
from lljax.methods.replay import ExperienceReplay
from lljax.methods.streams.meta_loss import MetaLoss
from lljax.problems import Predictor
from lljax.problems.adaptation import LocalAdaptation, table_size
from lljax.problems.adapting import Adapting
from lljax.training import Fit, Method, Stage
from lljax.training.programs import FitPrograms, Program, first

_COARSE = LocalAdaptation(coarse=True, learning_rate=1e-5)


@dataclass(frozen=True)
class OwnKeys(Method):
    """Writes to memory, with keys by the model as it then is. Nothing is replayed."""

    memory: Any

    def configure(self, stage: Stage, fit: Fit, state: None) -> Fit:
        return stream_memory.writing(stage, fit, self.memory, own_keys=True)


@dataclass(frozen=True)
class Adapt(Method):
    """Adapts the model to the stream's memory before it answers.

    It leaves training as it is, so that runs which differ in adaptation alone share that.
    """

    adaptation: LocalAdaptation

    def configure(self, stage: Stage, fit: Fit, state: None) -> Fit:
        if not fit.main.memory.own_keys:
            stream_memory.store_keys(stage)
        return fit

    def predictor(self, stage: Stage, predictor: Predictor, state: None) -> Predictor:
        assert stage.model and stage.configured_fit
        own_keys = stage.configured_fit.main.memory.own_keys
        return Adapting(stage.model, stream_memory.stored(stage), self.adaptation, own_keys)

    def _programs(self, stage: Stage, shapes: FitPrograms) -> Iterator[Program]:
        settings, partitioner = self.adaptation, stage.run.partitioner
        row = first(shapes.fit.main.rows_of(range(1))) | {"weights": np.float32(1)}
        neighbours = settings.neighbours + -settings.neighbours % partitioner.shards
        leading = (settings.steps if settings.coarse else 1, neighbours)
        batches = shapes.stacked(row, leading, None, "data")
        tokens = np.zeros(table_size(stage.problem, batches["inputs"].size), np.int32)
        jitted = settings.jit(stage.problem, partitioner.mesh)
        yield Program("Local adaptation", jitted, (shapes.params, batches, tokens))


@dataclass(frozen=True)
class Mbpa(Method):
    """Memory-based parameter adaptation.

    Nothing is replayed. Keys are the model's own, as it was when it wrote them, and each prediction
    adapts the head alone, to neighbours that count by their nearness.

    Attributes:
        memory: Chooses which examples are written to the memory.
        adaptation: The steps on memory that are taken before each prediction.

    Example:
        >>> from lljax.streams import LocalAdaptation, Mbpa
        >>> Mbpa(adaptation=LocalAdaptation(steps=10)).name
        'mbpa'

    Reference:
        Sprechmann et al., Memory-based Parameter Adaptation, 2018.
    """

    memory: Selection | MemoryPolicy = field(default_factory=WriteRate)
    adaptation: LocalAdaptation = field(default_factory=LocalAdaptation)
    needs = ("one_pass", "bert")

    def parts(self) -> Sequence[Method]:
        adaptation = replace(self.adaptation, head_only=True, weighted=True)
        return OwnKeys(self.memory), Adapt(adaptation), self


@dataclass(frozen=True)
class MbpaPlusPlus(Method):
    """Replays sparsely, and adapts the whole model to neighbours that are found by frozen keys.

    Attributes:
        memory: Chooses which examples are written to the memory.
        adaptation: The steps on memory that are taken before each prediction.

    Example:
        >>> from lljax.memory import WriteRate
        >>> from lljax.streams import MbpaPlusPlus
        >>> MbpaPlusPlus(WriteRate(0.1)).name
        'mbpa_pp'

    Reference:
        d'Autume et al., Episodic Memory in Lifelong Language Learning, 2019.
    """

    memory: Selection | MemoryPolicy = field(default_factory=WriteRate)
    adaptation: LocalAdaptation = field(default_factory=LocalAdaptation)
    name = "mbpa_pp"
    needs = ("one_pass", "bert")

    def parts(self) -> Sequence[Method]:
        return ExperienceReplay(self.memory), Adapt(self.adaptation), self


@dataclass(frozen=True)
class MetaMbpa(Method):
    """Trains for the adaptation to come (Algorithm 1). A part that is None is left out.

    Attributes:
        memory: Chooses what is written, and so replayed.
        meta: The loss of every step.
        adaptation: The steps before the model answers.

    Example:
        >>> from lljax.streams import MetaLoss, MetaMbpa
        >>> MetaMbpa(meta=MetaLoss(group=32)).name
        'meta_mbpa'

    Reference:
        Wang et al., Efficient Meta Lifelong-Learning with Limited Memory, 2020.
    """

    memory: Selection | MemoryPolicy = field(default_factory=Diversity)
    meta: MetaLoss | None = field(default_factory=MetaLoss)
    adaptation: LocalAdaptation | None = _COARSE
    needs = ("one_pass", "bert")

    def parts(self) -> Sequence[Method]:
        adapt = Adapt(self.adaptation) if self.adaptation else None
        return [*filter(None, [ExperienceReplay(self.memory), self.meta, adapt]), self]
