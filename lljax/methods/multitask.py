"""The bounds that train from the first weights: on all tasks at once, or on each alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from lljax.errors import require
from lljax.fingerprint import seed_for
from lljax.methods.ewc import Ewc
from lljax.training import Artifact, Dataset, Fit, Method, Stage
from lljax.training.dataset import Sampled
from lljax.training.method import require_first


@dataclass(frozen=True)
class MultiTask(Method):
    """At each stage that is scored, trains the first weights on all tasks so far, shuffled.

    Attributes:
        share: In a stream, how much of each task's rows it is given, drawn at random.

    Example:
        >>> from lljax.methods import MultiTask
        >>> MultiTask().name
        'multitask'
    """

    share: float = field(default=1.0, metadata={"earlier": 1.0})
    name = "multitask"
    needs = ("passes",)

    def __post_init__(self) -> None:
        require(0 < self.share <= 1, f"MultiTask.share is above 0 and at most 1, not {self.share}.")

    def check(self, stage: Stage) -> None:
        require(
            self.share == 1 or stage.interval,
            "MultiTask.share is for streams. For fewer examples here, set TRAIN_SIZE.",
        )
        _check_restart(self, stage)

    def configure(self, stage: Stage, fit: Fit, state: None) -> Fit:
        if self.share == 1:
            return _from_the_start(stage, fit, [each.data for each in stage.so_far])
        parts = []
        for each in stage.so_far:
            count = max(1, round(self.share * each.data.row_count))
            parts.append(Sampled(each.data, count, seed_for(stage.study.seed, "share", each.name)))
        return _from_the_start(stage, fit, parts).record(share=self.share)

    def train(self, stage: Stage, fit: Fit, state: None) -> Artifact | None:
        phase = "multitask" if stage.interval else "train"
        return stage.fit(phase, fit) if stage.is_scored else None


@dataclass(frozen=True)
class SingleTask(Method):
    """Trains the first weights on each task alone. Its result is the learning score.

    Example:
        >>> from lljax.methods import SingleTask
        >>> SingleTask().name
        'single_task'
    """

    needs = ("passes",)

    def check(self, stage: Stage) -> None:
        _check_restart(self, stage)

    def configure(self, stage: Stage, fit: Fit, state: None) -> Fit:
        return _from_the_start(stage, fit, [stage.data])


def _from_the_start(stage: Stage, fit: Fit, datasets: Sequence[Dataset]) -> Fit:
    """Returns `fit` from the study's first weights, on these datasets shuffled together."""
    source = fit.main.over(datasets)
    if not stage.index and source == fit.main:  # It is the plain fit, which other runs share.
        return fit
    fit = stage.starting_from(fit, stage.so_far[0].previous).train_on(source)
    # In a stream, each task's name seeds the order of its rows.
    return fit.record(names=[data.name for data in datasets]) if stage.interval else fit


def _check_restart(method: Method, stage: Stage) -> None:
    holds = any(isinstance(each, Ewc) for each in stage.study.methods)
    require(not holds, f"{method.name} trains from the start, so EWC has nothing to hold it to.")
    require_first(method, stage)
