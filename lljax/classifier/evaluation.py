"""Scores a classifier's answers against the true labels."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from lljax.classifier.labels import key_of

_CALIBRATION_BINS = 15
_MAX_CONFUSIONS = 10


def scores(
    answers: Sequence[dict[str, Any]], labels: Sequence[Any], known: Sequence[Any]
) -> dict[str, Any]:
    """Computes the scores that `Classifier.evaluate` returns, in percent.

    Args:
        answers: The classifier's answer for each example, as `Classifier.classify` gives it.
        labels: The true label of each example.
        known: The labels of the classifier's classes. An example with any other is a miss.
    """
    # A class is shown in the classifier's spelling, or else in that of its first example.
    names = {key_of(label): label for label in (*reversed(labels), *known)}
    true_keys = [key_of(label) for label in labels]
    predicted_keys = [key_of(answer["top"][0]["label"]) for answer in answers]
    pairs = list(zip(true_keys, predicted_keys, strict=True))
    pair_counts = Counter(pairs)
    true_counts = Counter(true_keys)
    predicted_counts = Counter(predicted_keys)

    classes = []
    for key in sorted(true_counts):
        correct = pair_counts[key, key]
        classes.append(
            {
                "label": names[key],
                "examples": true_counts[key],
                "recall": 100 * correct / true_counts[key],
                "precision": 100 * correct / (predicted_counts[key] or 1),
                "f1": 200 * correct / (true_counts[key] + predicted_counts[key]),
            }
        )
    confusions = [
        {"label": names[true], "predicted": names[predicted], "count": count}
        for (true, predicted), count in pair_counts.most_common()
        if true != predicted
    ]

    # The expected calibration error sums confidence minus correctness within each bin of
    # confidence, and averages the sizes of those sums over all examples.
    is_correct = np.array([true == predicted for true, predicted in pairs])
    confidences = np.array([answer["probability"] for answer in answers])
    bins = (confidences * _CALIBRATION_BINS).astype(int).clip(max=_CALIBRATION_BINS - 1)
    gaps = np.bincount(bins, weights=confidences - is_correct)
    return {
        "accuracy": 100 * float(is_correct.mean()),
        "macro_f1": float(np.mean([row["f1"] for row in classes])),
        "calibration_error": 100 * float(np.abs(gaps).sum()) / len(answers),
        "none_of_these": 100 * sum(answer["label"] is None for answer in answers) / len(answers),
        "examples": len(answers),
        "unknown_labels": [names[key] for key in sorted(true_counts.keys() - map(key_of, known))],
        "classes": classes,
        "confusions": confusions[:_MAX_CONFUSIONS],
    }
