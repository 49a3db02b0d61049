"""Logistic regression with equal class priors, calibrated by cross-validation."""

import functools
import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lljax.heads import threads
from lljax.heads.head import Head

MAX_EXAMPLES = 30_000
MAX_CLASSES = 2000

# The L2 penalties that cross-validation chooses from, for features whose total variance is 1.
_DEFAULT_PENALTY = 0.05
_PENALTIES = (_DEFAULT_PENALTY, 0.5, 0.005)
_DEFAULT_ADVANTAGE = 2  # Another penalty is chosen only if its validation loss is this much lower.
# A few examples understate their class's spread, so a class of n examples is trained to win them by
# a margin of this over √n.
_MARGIN = 4.0
# A class of at most this many examples is small. It gets the margin of a class of this size, and
# its bias is lowered so that it does not take the inputs of larger classes.
_SMALL_CLASS = 5
# This share of a larger class's held-out examples must beat a small class by this many logits.
_PROTECTED_SHARE = 0.98
_CLEARANCE = 2.5
_FOLDS = 5
_ENOUGH_HELD_OUT = 1000  # No further fold is used once this many examples have been held out.
_MIN_HELD_OUT = 5
_LARGE = 200_000  # Above this many examples times classes, a fit tries less and iterates less.
_BLOCK_SIZE = 2048  # The most examples that one thread takes at a time.
_SHRINKAGE = 3.0  # This multiple of the covariance's mean eigenvalue is added to its diagonal.
# The out-of-scope threshold lies this many standard deviations above the mean log distance. If log
# distances were normal, 98% of a class's inputs would then be in scope.
_THRESHOLD_DEVIATIONS = 2.1


def most_per_class(counts: np.ndarray) -> int:
    """Returns the largest cap on each class's examples that keeps a fit within `MAX_EXAMPLES`.

    Args:
        counts: The number of examples of each class.
    """
    ordered = np.sort(counts)
    # If the classes before position i keep all their examples, the others share the rest equally.
    taken_by_smaller = ordered.cumsum() - ordered
    classes_left = np.arange(len(ordered), 0, -1)
    caps = (MAX_EXAMPLES - taken_by_smaller) // classes_left
    binding_caps = caps[caps < ordered]
    return int(binding_caps[0] if len(binding_caps) else ordered[-1])


def fit_head(features: np.ndarray, labels: np.ndarray) -> Head:
    """Fits a logistic regression and an out-of-scope detector to labelled features.

    Every class gets the same prior, however many examples it has. Cross-validation chooses the L2
    penalty, the temperature and the out-of-scope threshold.

    Args:
        features: The examples' features, of shape [examples, width]. The order of the examples
            within a class decides which fold each is in.
        labels: The class of each example. Classes are numbered from 0, with no gaps.

    Returns:
        The fitted `Head`.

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


class _Validation(NamedTuple):
    """The result of cross-validating one penalty."""

    loss: float
    penalty: float
    inverse_temperature: float
    first_solution: np.ndarray  # The first fold's solution, from which the final fit starts.
    logits: np.ndarray  # The calibrated logits of the held-out examples.


def _fit(features: np.ndarray, labels: np.ndarray, pool: Executor) -> Head:
    counts = np.bincount(labels)
    regression = _Regression.of(features, labels, pool)
    variance = _within_class_variance(features, labels)
    all_rows = np.ones(len(labels), bool)
    folds = _validation_folds(labels)
    if sum(fold.sum() for fold in folds) < _MIN_HELD_OUT:
        # There is too little to validate on, so the head is not calibrated and never abstains.
        weights, bias = regression.linear(regression.solve(all_rows, _DEFAULT_PENALTY, 100))
        return _head_without_threshold(features, labels, weights, bias, variance)

    # Each class has the same total weight in validation, except that a class with fewer than three
    # held-out examples has less, so that they cannot decide alone. The weights are scaled to sum to
    # the effective sample size.
    held_out_labels = np.concatenate([labels[fold] for fold in folds])
    example_weights = 1 / np.maximum(np.bincount(held_out_labels), 3)[held_out_labels]
    example_weights *= example_weights.sum() / np.square(example_weights).sum()

    is_large = len(labels) * len(counts) > _LARGE
    small_classes = [
        n for n, count in enumerate(counts) if _larger_classes(counts, int(count)).any()
    ]
    penalties = [_DEFAULT_PENALTY] if is_large else list(_PENALTIES)
    if small_classes:
        # Under a strong penalty, a few examples that lie inside another class can be fitted only by
        # taking over that whole class.
        penalties = [penalty for penalty in penalties if penalty <= _DEFAULT_PENALTY]

    def validate(penalty: float) -> _Validation:
        solutions = [regression.solve(~fold, penalty, 15 if is_large else 25) for fold in folds]
        fold_logits = []
        for fold, solution in zip(folds, solutions, strict=True):
            weights, bias = regression.linear(solution)
            fold_logits.append(features[fold] @ weights + bias)
        logits = np.concatenate(fold_logits)
        loss, factor = _temperature_scaling(logits, held_out_labels, example_weights)
        if penalty == _DEFAULT_PENALTY:
            loss -= _DEFAULT_ADVANTAGE
        return _Validation(loss, penalty, factor, solutions[0], factor * logits)

    best = min(map(validate, penalties), key=lambda validation: validation.loss)
    iterations = 12 if is_large else 100
    solution = regression.solve(all_rows, best.penalty, iterations, best.first_solution)
    weights, bias = regression.linear(best.inverse_temperature * solution)

    reductions = np.zeros_like(bias)
    for label in small_classes:
        own_logits = features[labels == label] @ weights + bias
        reductions[label] = _bias_reduction(label, own_logits, best.logits, held_out_labels, counts)
    bias -= reductions

    # The threshold comes from the distances of held-out examples to the classes of the others. The
    # variance is that of all examples, since the others may be only one for each class.
    log_distances = []
    for fold in folds:
        head = _head_without_threshold(features[~fold], labels[~fold], weights, bias, variance)
        log_distances.append(head.remoteness(features[fold]))
    limit = _threshold_and_scale(np.concatenate(log_distances), example_weights)
    return _head_without_threshold(features, labels, weights, bias, variance)._replace(limit=limit)


def _validation_folds(labels: np.ndarray) -> list[np.ndarray]:
    """Returns stratified folds, each as a mask of the examples that it holds out.

    The examples of each class are dealt to the folds in turn. The only example of a class is never
    held out.
    """
    counts = np.bincount(labels)
    order = labels.argsort(kind="stable")
    class_starts = counts.cumsum() - counts
    rank_in_class = (np.arange(len(labels)) - class_starts[labels[order]])[order.argsort()]
    fold_numbers = np.where(counts[labels] > 1, rank_in_class % _FOLDS, -1)
    folds: list[np.ndarray] = []
    for number in range(fold_numbers.max() + 1):
        if sum(fold.sum() for fold in folds) >= _ENOUGH_HELD_OUT:
            break
        folds.append(fold_numbers == number)
    return folds


def _larger_classes(counts: np.ndarray, count: int) -> np.ndarray:
    """Returns a mask of the classes that are protected from a class of `count` examples.

    It is all False unless that class is small.
    """
    return (counts >= max(2 * count, 4)) & (count <= _SMALL_CLASS)


def _bias_reduction(
    label: int,
    own_logits: np.ndarray,
    held_out_logits: np.ndarray,
    held_out_labels: np.ndarray,
    counts: np.ndarray,
) -> float:
    """Returns how far to lower a small class's bias, so that larger classes keep their inputs.

    A few examples say little about where their class ends. If they lie within a larger class, equal
    priors would hand them half of it. So the small class is lowered until nearly all held-out
    examples of each larger class beat it, but not so far that it loses its own examples.

    Args:
        label: The small class.
        own_logits: The logits of the small class's examples.
        held_out_logits: The logits of the held-out examples of all classes.
        held_out_labels: The true class of each held-out example.
        counts: The number of examples of each class.
    """

    def margin(logits: np.ndarray) -> np.ndarray:
        """Returns how far the small class's logit is above the best other logit."""
        return logits[:, label] - np.delete(logits, label, 1).max(1)

    margins = margin(held_out_logits)
    at_risk = np.unique(held_out_labels[margins > -_CLEARANCE])
    protected = at_risk[_larger_classes(counts, counts[label])[at_risk]]
    needed = [
        np.quantile(margins[held_out_labels == other], _PROTECTED_SHARE) + _CLEARANCE
        for other in protected
    ]
    affordable = margin(own_logits).min() - 0.5
    return max(0.0, min(max(needed, default=0.0), affordable))


@dataclass(frozen=True)
class _Regression:
    """Multinomial logistic regression on centred and scaled features `x`.

    A solution is an array of shape [width + 1, classes], whose last row is the bias. The weights
    are `preconditioner @ solution[:-1]`. That roughly whitens the features, so L-BFGS needs few
    iterations.
    """

    x: np.ndarray
    labels: np.ndarray
    mean: np.ndarray
    scale: float
    preconditioner: np.ndarray
    pool: Executor

    @classmethod
    def of(cls, features: np.ndarray, labels: np.ndarray, pool: Executor) -> "_Regression":
        mean = features.mean(0)
        x = features - mean
        scale = float(np.sqrt(np.square(x).sum(1).mean())) or 1.0
        x /= scale
        preconditioner = _inverse_root(x.T @ x / len(x), ridge=0.5 / x.shape[1])
        return cls(x, labels, mean, scale, preconditioner, pool)

    def solve(
        self, rows: np.ndarray, penalty: float, iterations: int, start: np.ndarray | None = None
    ) -> np.ndarray:
        """Returns the solution for the examples in the mask `rows`, starting at `start` or zero."""
        x, labels = self.x[rows], self.labels[rows]
        counts = np.bincount(labels)
        # Logit adjustment: the log priors are added only in training, so the fitted logits are
        # those of equal priors. Subtracting a margin likewise makes a class win by that much.
        margins = _MARGIN / np.sqrt(counts.clip(_SMALL_CLASS))
        offsets = (np.log(counts) - margins).astype(np.float32)
        # The blocks do not depend on the number of threads, so neither does any bit of the result.
        block_count = math.ceil(len(labels) / _BLOCK_SIZE)
        x_blocks = np.array_split(x, block_count)
        label_blocks = np.array_split(labels, block_count)
        map_blocks = self.pool.map if block_count > 1 else map

        def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            solution = flat.reshape(-1, len(counts)).astype(np.float32)
            weights = self.preconditioner @ solution[:-1]
            block_loss = functools.partial(_cross_entropy, weights, solution[-1] + offsets)
            results = map_blocks(block_loss, x_blocks, label_blocks)
            loss, weights_gradient, bias_gradient = map(sum, zip(*results, strict=True))
            loss += penalty / 2 * np.square(weights).sum()
            gradient = self.preconditioner.T @ (weights_gradient + penalty * weights)
            return loss, np.vstack([gradient, bias_gradient], dtype=float).ravel()

        if start is None:
            start = np.zeros((x.shape[1] + 1, len(counts)))
        return _minimize(loss_and_gradient, start.ravel(), iterations).reshape(start.shape)

    def linear(self, solution: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Converts a solution to weights and a bias that apply to the original features."""
        weights = self.preconditioner @ solution[:-1] / self.scale
        bias = solution[-1] - self.mean @ weights
        return weights.astype(np.float32), bias.astype(np.float32)


def _cross_entropy(
    weights: np.ndarray, bias: np.ndarray, x: np.ndarray, labels: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Returns the summed cross-entropy, and its gradients for the weights and for the bias."""
    true_class = (np.arange(len(labels)), labels)
    logits = x @ weights
    logits += bias
    logits -= logits.max(1, keepdims=True)
    true_logits = logits[true_class]
    # The gradient for the logits is softmax(logits) - one_hot(labels). It overwrites the logits.
    gradient = np.exp(logits, out=logits)
    totals = gradient.sum(1)
    gradient /= totals[:, None]
    gradient[true_class] -= 1
    loss = (np.log(totals) - true_logits).sum(dtype=float)
    return loss, x.T @ gradient, gradient.sum(0)


def _minimize(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, iterations: int
) -> np.ndarray:
    """Runs L-BFGS on a function that returns its value and its gradient."""
    import scipy.optimize

    options = {"maxiter": iterations, "maxcor": 6, "ftol": 1e-6}
    return scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x


def _temperature_scaling(
    logits: np.ndarray, labels: np.ndarray, example_weights: np.ndarray
) -> tuple[float, float]:
    """Finds the factor on the logits (the inverse temperature) that minimises the cross-entropy.

    Returns:
        The minimal loss, and the factor. A log-normal prior keeps the factor near 1.
    """
    import scipy.optimize

    logits = logits - logits.max(1, keepdims=True)
    true_logits = logits[np.arange(len(labels)), labels]

    def loss(log_factor: float) -> float:
        factor = float(np.exp(log_factor))
        losses = np.log(np.exp(factor * logits).sum(1)) - factor * true_logits
        return example_weights @ losses + 2 * log_factor**2

    result = scipy.optimize.minimize_scalar(loss, bounds=(-4, 2), options={"xatol": 0.01})
    return result.fun, float(np.exp(result.x))


def _head_without_threshold(
    features: np.ndarray, labels: np.ndarray, weights: np.ndarray, bias: np.ndarray, variance: float
) -> Head:
    """Returns a head with the classes' means and covariance, for which every input is in scope."""
    counts = np.bincount(labels)
    means = _class_means(features, labels)
    residuals = features - means[labels]
    covariance = residuals.T @ residuals / max(len(labels) - len(counts), 1)
    whitening = _inverse_root(covariance, ridge=_SHRINKAGE * variance)
    return Head(weights, bias, whitening, means @ whitening, counts, np.array([np.inf, 1.0]))


def _class_means(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    counts = np.bincount(labels)
    by_class = features[labels.argsort(kind="stable")]
    sums = np.add.reduceat(by_class, counts.cumsum() - counts)
    return sums / counts[:, None].astype(np.float32)


def _within_class_variance(features: np.ndarray, labels: np.ndarray) -> float:
    """Returns the mean variance of a feature within a class, or 1 if there is no variance."""
    squares = np.square(features - _class_means(features, labels)[labels]).mean(1).sum()
    degrees_of_freedom = max(len(labels) - labels.max() - 1, 1)
    return float(squares) / degrees_of_freedom or 1.0


def _threshold_and_scale(log_distances: np.ndarray, example_weights: np.ndarray) -> np.ndarray:
    """Returns `Head.limit`, given the held-out examples' log squared Mahalanobis distances."""
    mean = np.average(log_distances, weights=example_weights)
    # The deviation is estimated from the upper half alone, since near-duplicate examples give the
    # lower half a long tail.
    upper_variance = np.average(np.square((log_distances - mean).clip(0)), weights=example_weights)
    deviation = max(np.sqrt(2 * upper_variance), 0.02)
    return np.array([mean + _THRESHOLD_DEVIATIONS * deviation, deviation / 8])


def _inverse_root(matrix: np.ndarray, ridge: float) -> np.ndarray:
    """Returns the triangular W for which W Wᵀ is the inverse of `matrix` + `ridge` I."""
    import scipy.linalg

    lower = np.linalg.cholesky(matrix.astype(float) + ridge * np.eye(len(matrix)))
    inverse, _ = scipy.linalg.lapack.dtrtri(lower, lower=True)
    return np.ascontiguousarray(inverse.T, np.float32)
