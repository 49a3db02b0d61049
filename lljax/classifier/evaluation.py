"""Scoring a classifier's answers."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from lljax.classifier.labels import key_of

_BINS, _CONFUSIONS = 15, 10


def scores(
    answers: Sequence[dict[str, Any]], labels: Sequence[Any], known: Sequence[Any]
) -> dict[str, Any]:
    """In percent. A label that is not among the `known` counts as a miss."""
    names = {key_of(label): label for label in (*reversed(labels), *known)}
    truth, chosen = [*map(key_of, labels)], [key_of(each["top"][0]["label"]) for each in answers]
    pairs = Counter(zip(truth, chosen, strict=True))
    sizes, picks, classes = Counter(truth), Counter(chosen), []
    for key in sorted(sizes):
        right = 100 * pairs[key, key]
        row = {"label": names[key], "examples": sizes[key], "recall": right / sizes[key]}
        row |= {"precision": right / (picks[key] or 1), "f1": 2 * right / (sizes[key] + picks[key])}
        classes.append(row)
    is_right = np.array([a == b for a, b in zip(truth, chosen, strict=True)])
    chances = np.array([each["probability"] for each in answers])
    gaps = np.bincount((chances * _BINS).astype(int).clip(max=_BINS - 1), chances - is_right)
    wrong = [(a, b, count) for (a, b), count in pairs.most_common() if a != b][:_CONFUSIONS]
    return {
        "accuracy": 100 * float(is_right.mean()),
        "macro_f1": float(np.mean([row["f1"] for row in classes])),
        "calibration_error": 100 * float(np.abs(gaps).sum()) / len(answers),
        "none_of_these": 100 * sum(each["label"] is None for each in answers) / len(answers),
        "examples": len(answers),
        "unknown_labels": [names[key] for key in sorted(sizes.keys() - map(key_of, known))],
        "classes": classes,
        "confusions": [{"label": names[a], "predicted": names[b], "count": n} for a, b, n in wrong],
    }
