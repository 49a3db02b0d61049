"""Differences between methods, paired by seed and order."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lljax.errors import require
from lljax.report.series import Series


class Difference(NamedTuple):
    """One method's score minus another's, over the seeds and orders that both were run with.

    Attributes:
        mean: The mean of the paired differences, or None if there is no pair.
        error: The standard error of the mean, or None with fewer than two pairs.
        low: The lower end of Student's 95% interval, or None with fewer than two pairs.
        high: The upper end of Student's 95% interval, or None with fewer than two pairs.
        pairs: The number of pairs of runs.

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
        """Computes the mean and its interval.

        Args:
            differences: The difference in score within each pair of runs.

        Returns:
            The `Difference` over those pairs.
        """
        from scipy.special import stdtrit

        if (pairs := len(differences)) < 2:
            return cls(next(iter(differences), None), None, None, None, pairs)
        mean = statistics.fmean(differences)
        error = statistics.stdev(differences) / math.sqrt(pairs)
        margin = error * float(stdtrit(pairs - 1, 0.975))
        return cls(mean, error, mean - margin, mean + margin, pairs)


def paired(series: Series, other: Series, which: str) -> Difference:
    ours, theirs = series.by_repeat(which), other.by_repeat(which)
    return Difference.of([score - theirs[key] for key, score in ours.items() if key in theirs])


def with_references(rows: Sequence[Series], against: str | None) -> Iterator[tuple[Series, Series]]:
    """Pairs each method with the one that its difference is measured from.

    That is the one named `against`. With None, it is `a` for `a+b`, and otherwise the first.
    """
    methods = [series for series in rows if not series.is_baseline]
    for series in methods:
        # Where several sweeps have a variant of the wanted name, the row's own sweep comes first.
        candidates = sorted(methods, key=lambda each: each.sweep != series.sweep)
        if against:
            reference = _find(against, candidates)
        else:
            base = (series.variant or series.name).rpartition("+")[0]
            reference = _find(base, candidates) or methods[0]
        if reference and reference is not series:
            yield series, reference


def require_known(against: str | None, rows: Sequence[Series]) -> None:
    """Refuses an `against` that names none of the rows."""
    names = dict.fromkeys(each.variant or each.name for each in rows if not each.is_baseline)
    require(
        against is None or _find(against, rows),
        f"No method is called {against!r}. Compare against one of: {'; '.join(names)}.",
    )


def _find(name: str, rows: Sequence[Series]) -> Series | None:
    """Finds the first row with this label or variant, or failing that with this method."""
    if not name:
        return None
    for row in rows:
        if name in (row.name, row.variant):
            return row
    for row in rows:
        # The method may be followed by the variant, the grid point or both, to tell rows apart.
        for suffix in ((), (row.variant,), (row.grid_point,), (row.variant, row.grid_point)):
            if name == ", ".join([row.method, *suffix]):
                return row
    return None
