"""Scores of rankings, labels and answers, and the summary of a score matrix. All in percent."""

import re
import string
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

__all__ = [
    "answer_scores",
    "backward_transfer",
    "classification_score",
    "f1_scores",
    "forward_transfer",
    "hits_at_k",
    "mrr_at_k",
    "ndcg_at_k",
    "summarize",
]


def hits_at_k(ranked: npt.ArrayLike, relevant: Sequence[Collection[int]], k: int) -> float:
    """The percentage of queries that have a relevant document among their first `k`.

    Args:
        ranked: Docids, [queries, depth], best first. Short rankings are padded with -1.
        relevant: Each query's relevant docids. A query with none counts as a miss.
        k: The cut-off, which may exceed the depth.

    Example:
        >>> from lljax.metrics import hits_at_k
        >>> hits_at_k([[3, 7], [5, 2]], [{7}, {9}], k=2)
        50.0
    """
    return 100 * float(np.mean(np.isfinite(_first_relevant_ranks(ranked, relevant, k))))


def mrr_at_k(ranked: npt.ArrayLike, relevant: Sequence[Collection[int]], k: int) -> float:
    """The mean of 100 / rank of the first relevant document, or of 0 if that is beyond `k`.

    Args:
        ranked, relevant, k: As for `hits_at_k`.

    Example:
        >>> from lljax.metrics import mrr_at_k
        >>> mrr_at_k([[3, 7], [5, 2]], [{7}, {9}], k=2)
        25.0
    """
    return 100 * float(np.mean(1 / _first_relevant_ranks(ranked, relevant, k)))


def ndcg_at_k(ranked: npt.ArrayLike, grades: Sequence[Mapping[int, float]], k: int) -> float:
    """Normalised discounted cumulative gain as in trec_eval, whose gain is the grade itself.

    Args:
        ranked, k: As for `hits_at_k`.
        grades: Each query's judgements, by docid.

    Example:
        >>> from lljax.metrics import ndcg_at_k
        >>> ndcg_at_k([[3, 5, 7]], [{7: 2}], k=3)
        50.0
    """

    def discounted(gains: Sequence[float]) -> float:
        return sum(max(gain, 0) / np.log2(rank + 2) for rank, gain in enumerate(gains[:k]))

    scores = []
    for row, judged in zip(_checked(ranked, len(grades), k).tolist(), grades, strict=True):
        ideal = discounted(sorted(judged.values(), reverse=True))
        scores.append(ideal and discounted([judged.get(docid, 0) for docid in row]) / ideal)
    return 100 * float(np.mean(scores))


def classification_score(
    metric: str, labels: np.ndarray, predicted: np.ndarray, classes: npt.ArrayLike
) -> float:
    """A task's score.

    Args:
        metric: "accuracy", "matthews" (the correlation), or "accuracy_and_f1" (their mean).
        labels, predicted: Each example's right class, and the model's.
        classes: The task's. With two, F1 is the second's, as in GLUE, and otherwise their mean.

    Example:
        >>> import numpy as np
        >>> from lljax.metrics import classification_score
        >>> classification_score("accuracy", np.array([0, 1]), np.array([1, 1]), [0, 1])
        50.0
    """
    accuracy = 100 * float(np.mean(labels == predicted))
    if metric == "accuracy":
        return accuracy
    from sklearn.metrics import f1_score, matthews_corrcoef

    if metric == "matthews":
        return 100 * float(matthews_corrcoef(labels, predicted))
    scored = np.asarray(classes)[int(np.size(classes) == 2) :]
    f1 = f1_score(labels, predicted, labels=scored, average="macro", zero_division=0)
    return (accuracy + 100 * float(f1)) / 2


def f1_scores(labels: np.ndarray, predicted: np.ndarray, classes: int) -> dict[str, float]:
    """`macro_f1`, the mean over all `classes`, and `micro_f1`, which is the accuracy.

    Args:
        labels, predicted: Each example's right class, and the model's.
        classes: How many there are.

    Example:
        >>> from lljax.metrics import f1_scores
        >>> f1_scores([0, 1], [0, 1], classes=4)
        {'macro_f1': 50.0, 'micro_f1': 100.0}
    """
    from sklearn.metrics import f1_score

    settings = {"labels": np.arange(classes), "zero_division": 0}
    return {
        f"{kind}_f1": 100 * float(f1_score(labels, predicted, average=kind, **settings))
        for kind in ("macro", "micro")
    }


def answer_scores(predicted: Sequence[str], answers: Sequence[Sequence[str]]) -> dict[str, float]:
    """SQuAD's `f1` and `exact_match`. Each prediction is judged by the answer that suits it.

    Args:
        predicted: The model's answer to each question.
        answers: The right answers to each.

    Example:
        >>> from lljax.metrics import answer_scores
        >>> answer_scores(["The river Thames.", "in 1066"], [["River Thames"], ["1066", "1067"]])
        {'f1': 83.33333333333333, 'exact_match': 50.0}
    """

    def overlap(ours: list[str], theirs: list[str]) -> float:
        shared = (Counter(ours) & Counter(theirs)).total()
        return 2 * shared / (len(ours) + len(theirs)) if ours or theirs else 1

    pairs = [
        (_answer_words(text), [*map(_answer_words, right)])
        for text, right in zip(predicted, answers, strict=True)
    ]
    f1 = [max(overlap(ours, theirs) for theirs in right) for ours, right in pairs]
    exact = [ours in right for ours, right in pairs]
    return {"f1": 100 * float(np.mean(f1)), "exact_match": 100 * float(np.mean(exact))}


def _answer_words(text: str) -> list[str]:
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return re.sub(r"\b(a|an|the)\b", " ", bare).split()


def summarize(matrix: Sequence[Sequence[float | None]]) -> dict[str, Any]:
    """Returns a score matrix with its `average`, `forgetting` and `learning`, ready for JSON.

    Average is the mean of the last row, and learning the mean of the diagonal. Forgetting is the
    mean, over every stage but the last, of its best score before the last row less its score in
    that row. It is negative if later stages helped, and None if there is only one stage.

    Args:
        matrix: `matrix[t][i]` is the score on stage i after training on stage t, for i <= t.
            A cell is None if there was nothing to score. Means leave such cells out, and are
            None if none is left. Learning is None too if a stage was scored only later, and the
            average and forgetting if one was scored only earlier.

    Example:
        >>> from lljax.metrics import summarize
        >>> summarize([[80.0], [50.0, 70.0]])
        {'matrix': [[80.0], [50.0, 70.0]], 'average': 60.0, 'forgetting': 30.0, 'learning': 75.0}
    """
    rows = [[None if cell is None else float(cell) for cell in row] for row in matrix]
    lengths = [len(row) for row in rows]
    if not rows or lengths != list(range(1, len(rows) + 1)):
        raise ValueError(f"A score matrix has rows of 1, 2, 3... cells, not of {lengths}.")
    drops = []
    for stage, final in enumerate(rows[-1][:-1]):
        earlier = [score for row in rows[stage:-1] if (score := row[stage]) is not None]
        if earlier and final is not None:
            drops.append(max(earlier) - final)
    is_lost = any(row[-1] is not None and rows[-1][len(row) - 1] is None for row in rows)
    is_skipped = any(row[-1] is None and rows[-1][len(row) - 1] is not None for row in rows)
    return {
        "matrix": rows,
        "average": None if is_lost else _mean(rows[-1]),
        "forgetting": None if is_lost else _mean(drops),
        "learning": None if is_skipped else _mean(row[-1] for row in rows),
    }


def backward_transfer(matrix: Sequence[Sequence[float | None]]) -> float | None:
    """The mean, over every stage but the last, of its final score less that just after training.

    Forgetting is measured from a stage's best score, so it is never below minus this.

    Args:
        matrix: As for `summarize`. The result is None if no stage has both scores.

    Example:
        >>> from lljax.metrics import backward_transfer
        >>> backward_transfer([[80.0], [90.0, 70.0], [60.0, 72.0, 75.0]])
        -9.0

    Reference:
        Lopez-Paz and Ranzato, Gradient Episodic Memory for Continual Learning, 2017.
    """
    if summarize(matrix)["forgetting"] is None:
        return None
    return _mean_gain(matrix[-1][:-1], [row[-1] for row in matrix[:-1]])


def forward_transfer(
    ahead: Sequence[float | None], initial: Sequence[float | None]
) -> float | None:
    """The mean, over every stage but the first, of what the earlier stages added to its score.

    Args:
        ahead: Each stage's score just before it was trained on. If one is None, so is the result.
        initial: The same, by the model before any training.

    Example:
        >>> from lljax.metrics import forward_transfer
        >>> forward_transfer([None, 60.0, 58.0], [None, 50.0, 52.0])
        8.0

    Reference:
        Lopez-Paz and Ranzato, Gradient Episodic Memory for Continual Learning, 2017.
    """
    return None if None in ahead[1:] else _mean_gain(ahead[1:], initial[1:])


def _mean_gain(later: Sequence[float | None], earlier: Sequence[float | None]) -> float | None:
    pairs = zip(later, earlier, strict=True)
    return _mean(new - old for new, old in pairs if new is not None and old is not None)


def _mean(scores: Iterable[float | None]) -> float | None:
    known = [score for score in scores if score is not None]
    return float(np.mean(known)) if known else None


def _checked(ranked: npt.ArrayLike, queries: int, k: int) -> np.ndarray:
    docids = np.asarray(ranked)
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}.")
    if queries == 0:
        raise ValueError("There are no queries to score.")
    if docids.ndim != 2 or len(docids) != queries:
        raise ValueError(f"ranked must have shape [{queries}, depth], not {docids.shape}.")
    return docids


def _first_relevant_ranks(
    ranked: npt.ArrayLike, relevant: Sequence[Collection[int]], k: int
) -> npt.NDArray[np.float64]:
    """For each query, the rank from 1 of its first relevant document, or infinity beyond `k`."""
    docids = _checked(ranked, len(relevant), k)
    ranks = np.full(len(docids), np.inf)
    for query, (row, wanted) in enumerate(zip(docids[:, :k].tolist(), relevant, strict=True)):
        hits = (rank for rank, docid in enumerate(row, 1) if docid >= 0 and docid in wanted)
        ranks[query] = next(hits, np.inf)
    return ranks
