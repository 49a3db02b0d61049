"""A method's scores over its seeds and orders."""

import dataclasses
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lljax.metrics import backward_transfer, summarize
from lljax.report.runs import Matrix

PLOTTED = ("average", "forgetting", "learning")  # These are also drawn stage by stage.
SUMMARIES = (*PLOTTED, "average_incremental")
TRANSFERS = ("backward_transfer", "forward_transfer")

Repeat = tuple[int, int | None]  # A run's seed and order.


class Estimate(NamedTuple):
    """The mean and sample standard deviation of a score, and the number of runs that have it."""

    mean: float | None
    std: float | None
    runs: int


@dataclasses.dataclass(frozen=True)
class Series:
    """One row of a comparison, which has a score matrix of one metric for each of its runs.

    Attributes:
        name: The row's label in tables and legends.
        matrices: The score matrix of each run.
        is_baseline: Whether the row is a baseline, such as BM25, rather than a trained method.
        repeats: The seed and order of each run, by which two rows' runs are paired.
        forward_transfer: The forward transfer of each run, which its matrix does not give.
        variant: The name of the runs' variant, or "" if they are not part of a sweep.
        passed_over: Whether another point of the variant's grid did better on dev data.
        method: The name of the runs' method.
        grid_point: The runs' settings from their variant's grid.
        sweep: The folder of the first run's sweep.
    """

    name: str
    matrices: list[Matrix]
    is_baseline: bool = False
    repeats: Sequence[Repeat] = ()
    forward_transfer: Sequence[float | None] = ()
    variant: str = ""
    passed_over: bool = False
    method: str = ""
    grid_point: str = ""
    sweep: str = ""

    def finals(self, stages: int | None = None) -> list[Estimate]:
        """Returns the score on each stage after `stages` stages, by default after all of them."""
        last_rows = (matrix[:stages][-1] for matrix in self.matrices)
        return [_estimate(scores) for scores in zip(*last_rows, strict=True)]

    def summary(self, which: str, stages: int | None = None) -> Estimate:
        """Returns one of `SUMMARIES` or `TRANSFERS` after `stages` stages, by default after all."""
        return _estimate(self._per_run(which, stages))

    def by_repeat(self, which: str) -> dict[Repeat, float]:
        """Returns the summary `which` of each run that has it, by the run's seed and order."""
        scores = zip(self.repeats, self._per_run(which, None), strict=False)
        return {repeat: score for repeat, score in scores if score is not None}

    def _per_run(self, which: str, stages: int | None) -> Iterable[float | None]:
        if which == "forward_transfer":
            return self.forward_transfer
        if which == "backward_transfer":
            return (backward_transfer(matrix[:stages]) for matrix in self.matrices)
        return (summarize(matrix[:stages])[which] for matrix in self.matrices)


def _estimate(scores: Iterable[float | None]) -> Estimate:
    known = [score for score in scores if score is not None]
    mean = statistics.fmean(known) if known else None
    return Estimate(mean, statistics.stdev(known) if len(known) > 1 else None, len(known))
