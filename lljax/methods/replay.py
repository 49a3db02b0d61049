"""Methods that shape each gradient by that of a batch from memory."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from lljax.errors import require, require_not_negative
from lljax.memory import PerClass
from lljax.methods import stream_memory
from lljax.training import Artifact, Fit, Method, Source, Stage
from lljax.training.one_pass import BesideEachStep, OnePass
from lljax.training.stage import checked_policy
from lljax.transforms import agem

_PROJECTION = agem()  # One object, so that its step is compiled once.


@dataclass(frozen=True)
class WithMemory(Method):
    """Keeps some of each stage's examples when the stage ends. Its state is that memory.

    Attributes:
        memory: Chooses which examples are kept: a policy of `lljax.memory`.
    """

    memory: Any = field(default_factory=PerClass)
    needs: ClassVar[Any] = ("rows",)

    def check(self, stage: Stage) -> None:
        checked_policy(self.memory)

    def consolidate(self, stage: Stage, model: Artifact, state: Artifact | None) -> Artifact | None:
        return stage.remember(self.memory, state)


@dataclass(frozen=True)
class Replaying(WithMemory):
    """Draws batches from a memory. In a stream, the one pass itself writes that memory.

    Attributes:
        memory: Chooses which examples are kept: a policy of `lljax.memory` or, in a stream, a
            selection such as `Diversity`.
        online: Whether the memory is written after every step, and drawn from in every step, from
            the first stage on. Otherwise it is written when a stage ends, or as a stream goes by.
    """

    online: bool = field(default=False, kw_only=True, metadata={"earlier": False})

    def check(self, stage: Stage) -> None:
        if self.online or not stage.interval:
            checked_policy(self.memory)

    def recall(self, stage: Stage, fit: Fit, state: Artifact | None) -> tuple[Fit, Source | None]:
        """Returns the fit, writing the memory if it must, and the source of batches from memory."""
        if self.online:
            return fit, stage.online_memory(self.memory, state)
        if isinstance(fit.main, OnePass):
            return stream_memory.writing(stage, fit, self.memory), BesideEachStep()
        return fit, stage.batches(state.load, "replay") if state else None

    def consolidate(self, stage: Stage, model: Artifact, state: Artifact | None) -> Artifact | None:
        if self.online or not stream_memory.is_written(stage):
            return stage.remember(self.memory, state)
        stream_memory.stored(stage)  # It follows from the stream, so the next fit does not name it.
        return None


@dataclass(frozen=True)
class ExperienceReplay(Replaying):
    """Adds the loss on a batch from memory to each step.

    In a stream, replay is sparse unless it is `online`: one step on memory follows each interval.

    Attributes:
        weight: The weight of the replayed loss, where that of the new batch is 1.

    Example:
        >>> from lljax.memory import ClassBalanced
        >>> from lljax.methods import ExperienceReplay
        >>> ExperienceReplay(ClassBalanced(200)).name
        'er'

    Reference:
        Chaudhry et al., On Tiny Episodic Memories in Continual Learning, 2019.
    """

    weight: float = 1.0

    def __post_init__(self) -> None:
        require_not_negative(self, "weight")

    @property
    def name(self) -> str:
        return "online_er" if self.online else "er"

    def configure(self, stage: Stage, fit: Fit, state: Artifact | None) -> Fit:
        fit, memory = self.recall(stage, fit, state)
        if isinstance(memory, BesideEachStep):
            return with_sparse_replay(fit, self.weight)
        return fit.add_replay(memory, self.weight) if memory else fit


@dataclass(frozen=True)
class AGem(Replaying):
    """Takes no step that would raise the loss on a batch from memory.

    `lljax.transforms.agem` has the maths.

    Example:
        >>> from lljax.memory import Reservoir
        >>> from lljax.methods import AGem
        >>> AGem(Reservoir(500)).name
        'agem'

    Reference:
        Chaudhry et al., Efficient Lifelong Learning with A-GEM, 2019.
    """

    @property
    def name(self) -> str:
        return "online_agem" if self.online else "agem"

    def configure(self, stage: Stage, fit: Fit, state: Artifact | None) -> Fit:
        fit, memory = self.recall(stage, fit, state)
        if not memory:
            return fit
        return fit.add_batches("replay", memory).add_transform("replay", _PROJECTION)


def with_sparse_replay(fit: Fit, weight: float, generated: Any = None) -> Fit:
    """Returns a stream's fit with a step on its memory or on `generated` rows in each interval."""
    one_pass = stream_memory.one_pass_of(fit)
    require(
        one_pass.replay_weight is None,
        "A stream replays from one source. Leave out one of the methods.",
    )
    return fit.train_on(replace(one_pass, replay_weight=weight, generated=generated))
