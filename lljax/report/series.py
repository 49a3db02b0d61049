"""A method's scores over its seeds and orders."""

import dataclasses
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lljax.metrics import backward_transfer, summarize
from lljax.report.runs import Matrix

SUMMARIES = ("average", "forgetting", "learning")
TRANSFERS = ("backward_transfer", "forward_transfer")

Repeat = tuple[int, int | None]  # A run's seed and order.


class Estimate(NamedTuple):
    """The mean and sample standard deviation of a score, and the number of runs that have it."""

    mean: float | None
    std: float | None
    runs: int


@dataclasses.dataclass(frozen=True)
class Series:
    """A method's or a baseline's score matrices for one metric, one for each run."""

    name: str
    matrices: list[Matrix]
    is_baseline: bool = False
    repeats: Sequence[Repeat] = ()
    forward_transfer: Sequence[float | None] = ()
    variant: str = ""
    passed_over: bool = False

    def finals(self, stages: int | None = None) -> list[Estimate]:
        """The score on each stage after that many, by default at the end of the run."""
        last_rows = (matrix[:stages][-1] for matrix in self.matrices)
        return [_estimate(scores) for scores in zip(*last_rows, strict=True)]

    def summary(self, which: str, stages: int | None = None) -> Estimate:
        """One of `SUMMARIES` or `TRANSFERS` after that many stages, by default all."""
        return _estimate(self._each(which, stages))

    def by_repeat(self, which: str) -> dict[Repeat, float]:
        each = zip(self.repeats, self._each(which, None), strict=False)
        return {repeat: score for repeat, score in each if score is not None}

    def _each(self, which: str, stages: int | None) -> Iterable[float | None]:
        if which == "forward_transfer":
            return self.forward_transfer
        if which == "backward_transfer":
            return (backward_transfer(matrix[:stages]) for matrix in self.matrices)
        return (summarize(matrix[:stages])[which] for matrix in self.matrices)


def _estimate(scores: Iterable[float | None]) -> Estimate:
    known = [score for score in scores if score is not None]
    mean = statistics.fmean(known) if known else None
    return Estimate(mean, statistics.stdev(known) if len(known) > 1 else None, len(known))
