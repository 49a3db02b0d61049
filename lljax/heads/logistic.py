"""Logistic regression that treats all classes alike, calibrated by cross-validation."""

import functools
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from lljax.heads import threads
from lljax.heads.head import Head

MOST_EXAMPLES, MOST_CLASSES = 30_000, 2000

_PENALTIES = (0.05, 0.5, 0.005)  # On features of unit variance in all. The first is the default.
_MARGIN = 4.0  # A class of n examples must win them by this over √n: they understate its spread.
_FEW = 5  # A class of no more examples gets the margin of this many, and yields to larger classes.
_GUARDED, _CLEARANCE = 0.98, 2.5  # A share of a larger class, and its lead in logits.
_FOLDS, _ENOUGH_HELD_OUT, _FEWEST_HELD_OUT = 5, 1000, 5
_LARGE = 200_000  # Examples times classes. Past it, there is one penalty, and fewer iterations.
_BLOCK = 2048  # The most examples that one thread takes at a time.
_SHRINKAGE = 3.0  # Of the classes' covariance, in units of its mean eigenvalue.
_DEVIATIONS = 2.1  # Of remoteness. If it were normal, 98% of a class's inputs would be in scope.


def most_per_class(counts: np.ndarray) -> int:
    """How many examples of each class a fit takes, so that it has `MOST_EXAMPLES` at most."""
    ordered = np.sort(counts)
    room = (MOST_EXAMPLES - (ordered.cumsum() - ordered)) // np.arange(len(ordered), 0, -1)
    return int(next(iter(room[room < ordered]), ordered[-1]))


def fit_head(features: np.ndarray, labels: np.ndarray) -> Head:
    """Fits a head. Every class is taken to be as likely as any other, however many examples it has.

    Args:
        features: [examples, width]. Within a class, their order decides the folds.
        labels: Each one's class, from 0 and with no gap.

    Example:
        >>> import numpy as np
        >>> from lljax.heads import fit_head
        >>> head = fit_head(np.array([[0, 1], [0, 2], [3, 0], [4, 0]]), np.array([0, 0, 1, 1]))
        >>> head.logits(np.array([[5, 0]])).argmax(1).tolist()
        [1]

    Reference:
        Menon et al., Long-tail Learning via Logit Adjustment, 2021. Lee et al., A Simple Unified
        Framework for Detecting Out-of-Distribution Samples and Adversarial Attacks, 2018.
    """
    with threads.instead_of_blas() as pool:
        return _fit(np.asarray(features, np.float32), labels, pool)


def _fit(features: np.ndarray, labels: np.ndarray, pool: Executor) -> Head:
    counts, regression = np.bincount(labels), _Regression.of(features, labels, pool)
    is_large = len(labels) * len(counts) > _LARGE
    order = labels.argsort(kind="stable")
    ranks = (np.arange(len(labels)) - (counts.cumsum() - counts)[labels[order]])[order.argsort()]
    folds = np.where(counts[labels] > 1, ranks % _FOLDS, -1)
    held = [
        folds == n
        for n in range(folds.max() + 1)
        if (folds[folds >= 0] < n).sum() < _ENOUGH_HELD_OUT
    ]
    trials = np.concatenate([np.zeros(0, int), *map(np.flatnonzero, held)])
    spread = _spread(features, labels)
    if len(trials) < _FEWEST_HELD_OUT:
        solution = regression.solve(folds < _FOLDS, _PENALTIES[0], 100)
        return _with_classes(features, labels, *regression.linear(solution), spread)

    # Each class counts as much as any other, unless its few examples would decide alone.
    shares = 1 / np.maximum(np.bincount(labels[trials]), 3)[labels[trials]]
    shares *= shares.sum() / np.square(shares).sum()
    tried, penalties = [], _PENALTIES[: 1 if is_large else None]
    if small := [n for n, count in enumerate(counts) if _outnumbering(counts, count).any()]:
        # A strong penalty cannot fit a few examples amid another class but by taking all of it.
        penalties = tuple(each for each in penalties if each <= _PENALTIES[0])
    for penalty in penalties:
        solutions = [regression.solve(~own, penalty, 15 if is_large else 25) for own in held]
        linear = zip(held, map(regression.linear, solutions), strict=True)
        logits = np.concatenate([features[own] @ weights + bias for own, (weights, bias) in linear])
        loss, sharpness = _calibrated(logits, labels[trials], shares)
        loss -= 2 * (penalty == _PENALTIES[0])
        tried.append((loss, sharpness, penalty, solutions[0], sharpness * logits))
    _, sharpness, penalty, start, logits = min(tried, key=lambda each: each[0])
    solution = regression.solve(folds < _FOLDS, penalty, 12 if is_large else 100, start)
    weights, bias = regression.linear(sharpness * solution)
    handicaps = np.zeros_like(bias)
    for label in small:
        own_logits = features[labels == label] @ weights + bias
        handicaps[label] = _handicap(label, own_logits, logits, labels[trials], counts)
    bias -= handicaps
    remoteness = []
    for own in held:  # A fold may have one example of each class, and so no spread of its own.
        rest = _with_classes(features[~own], labels[~own], weights, bias, spread)
        remoteness.append(rest.remoteness(features[own]))
    limit = _limit(np.concatenate(remoteness), shares)
    return _with_classes(features, labels, weights, bias, spread)._replace(limit=limit)


def _outnumbering(counts: np.ndarray, count: int) -> np.ndarray:
    """Which classes a class of `count` examples must yield to."""
    return (counts >= max(2 * count, 4)) & (count <= _FEW)


def _handicap(
    label: int, own: np.ndarray, held_out: np.ndarray, truth: np.ndarray, counts: np.ndarray
) -> float:
    """How far to lower a small class's logit, so that it leaves larger classes their answers.

    A few examples say little about where their class ends. If they lie within a larger class, equal
    priors would hand them half of it. The small class is lowered until nearly all of each larger
    class's held-out examples clear it, but not so far that it loses its own examples.

    Args:
        label: The small class.
        own: The logits of its examples.
        held_out, truth: The logits of held-out examples, and their classes.
        counts: Each class's number of examples.
    """

    def lead(logits: np.ndarray) -> np.ndarray:
        return logits[:, label] - np.delete(logits, label, 1).max(1)

    leads = lead(held_out)
    at_risk = np.unique(truth[leads > -_CLEARANCE])
    larger = at_risk[_outnumbering(counts, counts[label])[at_risk]]
    needed = [np.quantile(leads[truth == each], _GUARDED) + _CLEARANCE for each in larger]
    return max(0.0, min(max(needed, default=0.0), lead(own).min() - 0.5))


@dataclass(frozen=True)
class _Regression:
    """A solution is in the coordinates of `conditioner`, in which few iterations are needed."""

    x: np.ndarray
    labels: np.ndarray
    mean: np.ndarray
    scale: float
    conditioner: np.ndarray
    pool: Executor

    @classmethod
    def of(cls, features: np.ndarray, labels: np.ndarray, pool: Executor) -> "_Regression":
        x = features - (mean := features.mean(0))
        x /= (scale := float(np.sqrt(np.square(x).sum(1).mean())) or 1.0)
        return cls(x, labels, mean, scale, _inverse_root(x.T @ x / len(x), 0.5 / x.shape[1]), pool)

    def solve(
        self, rows: np.ndarray, penalty: float, iterations: int, start: np.ndarray | None = None
    ) -> np.ndarray:
        x, labels = self.x[rows], self.labels[rows]
        counts = np.bincount(labels)
        offsets = (np.log(counts) - _MARGIN / np.sqrt(counts.clip(_FEW))).astype(np.float32)
        # The blocks depend on the examples alone, so the number of threads changes no bit.
        count = -(-len(labels) // _BLOCK)
        blocks = np.array_split(x, count), np.array_split(labels, count)
        each_block = self.pool.map if count > 1 else map

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            solution = flat.reshape(-1, len(counts)).astype(np.float32)
            weights = self.conditioner @ solution[:-1]
            of_block = functools.partial(_cross_entropy, weights, solution[-1] + offsets)
            value, of_weights, of_bias = map(sum, zip(*each_block(of_block, *blocks), strict=True))
            value += penalty / 2 * np.square(weights).sum()
            gradient = self.conditioner.T @ (of_weights + penalty * weights)
            return value, np.vstack([gradient, of_bias], dtype=float).ravel()

        first = np.zeros((x.shape[1] + 1, len(counts))) if start is None else start
        return _minimize(loss, first.ravel(), iterations).reshape(first.shape)

    def linear(self, solution: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the bias, for features as they came."""
        weights = self.conditioner @ solution[:-1] / self.scale
        return weights.astype(np.float32), (solution[-1] - self.mean @ weights).astype(np.float32)


def _cross_entropy(
    weights: np.ndarray, bias: np.ndarray, x: np.ndarray, labels: np.ndarray
) -> tuple[Any, np.ndarray, np.ndarray]:
    """The summed loss, and its gradients for the weights and the bias."""
    logits, own = x @ weights, (np.arange(len(labels)), labels)
    logits += bias
    logits -= logits.max(1, keepdims=True)
    right, shares = logits[own], np.exp(logits, out=logits)
    shares /= (totals := shares.sum(1))[:, None]
    shares[own] -= 1
    return (np.log(totals) - right).sum(dtype=float), x.T @ shares, shares.sum(0)


def _minimize(loss: Callable[[np.ndarray], Any], start: np.ndarray, iterations: int) -> np.ndarray:
    import scipy.optimize

    options = {"maxiter": iterations, "maxcor": 6, "ftol": 1e-6}
    return scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x


def _calibrated(logits: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    """The least cross-entropy under a factor on the logits, and that factor, which is near 1."""
    import scipy.optimize

    logits = logits - logits.max(1, keepdims=True)
    right = logits[np.arange(len(labels)), labels]

    def loss(log_factor: float) -> float:
        factor = float(np.exp(log_factor))
        losses = np.log(np.exp(factor * logits).sum(1)) - factor * right
        return shares @ losses + 2 * log_factor**2

    found = scipy.optimize.minimize_scalar(loss, bounds=(-4, 2), options={"xatol": 0.01})
    return found.fun, float(np.exp(found.x))


def _with_classes(
    features: np.ndarray, labels: np.ndarray, weights: np.ndarray, bias: np.ndarray, spread: float
) -> Head:
    """A head for which nothing is out of scope."""
    counts, means = np.bincount(labels), _means(features, labels)
    around = features - means[labels]
    covariance = around.T @ around / max(len(labels) - len(counts), 1)
    whitening = _inverse_root(covariance, _SHRINKAGE * spread)
    return Head(weights, bias, whitening, means @ whitening, counts, np.array([np.inf, 1.0]))


def _means(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    counts, order = np.bincount(labels), labels.argsort(kind="stable")
    return np.add.reduceat(features[order], counts.cumsum() - counts) / counts[:, None].astype("f")


def _spread(features: np.ndarray, labels: np.ndarray) -> float:
    """The mean variance of a feature within a class."""
    squares = np.square(features - _means(features, labels)[labels]).mean(1).sum()
    return float(squares) / max(len(labels) - labels.max() - 1, 1) or 1.0


def _limit(remoteness: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Some deviations past the mean of held-out examples."""
    mean = np.average(remoteness, weights=shares)
    # Only the far side counts, since copies of one example stretch the near side.
    far = np.average(np.square((remoteness - mean).clip(0)), weights=shares)
    deviation = max(np.sqrt(2 * far), 0.02)
    return np.array([mean + _DEVIATIONS * deviation, deviation / 8])


def _inverse_root(matrix: np.ndarray, added: float) -> np.ndarray:
    import scipy.linalg

    lower = np.linalg.cholesky(matrix.astype(float) + added * np.eye(len(matrix)))
    inverse, _ = scipy.linalg.lapack.dtrtri(lower, lower=True)
    return np.ascontiguousarray(inverse.T, np.float32)
