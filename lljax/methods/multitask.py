"""The bounds that train anew: on all tasks at once, or on each alone."""

from dataclasses import dataclass, field
from typing import Any

from lljax.errors import require
from lljax.training import Artifact, Ewc, Fit, Method
from lljax.training.method import require_first


@dataclass(frozen=True)
class MultiTask(Method):
    """At each stage that is scored, trains the first weights on all tasks so far, shuffled.

    Attributes:
        share: On a stream, how much of each task's rows it is given, drawn at random.

    Example:
        >>> from lljax.methods import MultiTask
        >>> MultiTask().name
        'multitask'
    """

    share: float = field(default=1.0, metadata={"earlier": 1.0})
    name = "multitask"
    studies = ("classification", "stream")

    def __post_init__(self) -> None:
        require(0 < self.share <= 1, f"MultiTask.share is above 0 and at most 1, not {self.share}.")

    def check(self, stage: Any) -> None:
        require(
            self.share == 1 or stage.interval,
            "MultiTask.share is for streams. For fewer examples here, set TRAIN_SIZE.",
        )
        _check_anew(self, stage)

    def configure(self, stage: Any, fit: Fit, state: None) -> Fit:
        if stage.interval:
            return stage.jointly(fit, self.share)
        return stage.jointly(fit) if stage.index else fit

    def train(self, stage: Any, fit: Fit, state: None) -> Artifact | None:
        phase = "multitask" if stage.interval else "train"
        return stage.fit(phase, fit) if stage.is_scored else None


@dataclass(frozen=True)
class SingleTask(Method):
    """Trains the first weights on each task of a stream alone. Its result is the learning score.

    Example:
        >>> from lljax.methods import SingleTask
        >>> SingleTask().name
        'single_task'
    """

    studies = ("stream",)

    def check(self, stage: Any) -> None:
        _check_anew(self, stage)

    def configure(self, stage: Any, fit: Fit, state: None) -> Fit:
        return stage.anew(fit, [stage])


def _check_anew(method: Method, stage: Any) -> None:
    holds = any(isinstance(each, Ewc) for each in stage.study.methods)
    require(not holds, f"{method.name} trains anew, so EWC has nothing to hold it to.")
    require_first(method, stage)
