"""Differences between methods, paired by seed and order."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lljax.errors import require
from lljax.report.series import Series


class Difference(NamedTuple):
    """One method's score less another's, over the seeds and orders that both have.

    Attributes:
        mean: Of the differences. None with no pair.
        error: Its standard error. None with fewer than two pairs, as are the next two.
        low, high: Its 95% interval, by Student's t.
        pairs: How many there are.

    Example:
        >>> from lljax.report import Difference
        >>> round(Difference.of([1.0, 2.0, 3.0]).high, 2)
        4.48
    """

    mean: float | None
    error: float | None
    low: float | None
    high: float | None
    pairs: int

    @classmethod
    def of(cls, differences: Sequence[float]) -> "Difference":
        """From each pair's."""
        from scipy.special import stdtrit

        if (pairs := len(differences)) < 2:
            return cls(next(iter(differences), None), None, None, None, pairs)
        mean = statistics.fmean(differences)
        error = statistics.stdev(differences) / math.sqrt(pairs)
        reach = error * float(stdtrit(pairs - 1, 0.975))
        return cls(mean, error, mean - reach, mean + reach, pairs)


def paired(series: Series, other: Series, which: str) -> Difference:
    ours, theirs = series.by_repeat(which), other.by_repeat(which)
    return Difference.of([score - theirs[key] for key, score in ours.items() if key in theirs])


def rivals(rows: Sequence[Series], against: str | None) -> Iterator[tuple[Series, Series]]:
    """Each method, with the one named `against`, or else `a` for `a+b`, or else the first."""
    methods = [series for series in rows if not series.is_baseline]
    named = {name: each for each in methods[::-1] for name in (each.variant, each.name) if name}
    for series in methods:
        without = (series.variant or series.name).rpartition("+")[0]
        other = named.get(against) if against else named.get(without, methods[0])
        if other and other is not series:
            yield series, other


def require_known(against: str | None, rows: Sequence[Series]) -> None:
    names = dict.fromkeys(each.variant or each.name for each in rows if not each.is_baseline)
    require(
        against is None or against in {*names, *(each.name for each in rows)},
        f"No method is called {against!r}. Compare against one of: {'; '.join(names)}.",
    )
