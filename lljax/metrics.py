"""Scores of rankings, labels and answers, and summaries of a score matrix, all in percent."""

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
    """Computes Hits@k, the share of queries with a relevant document among their first `k`.

    Args:
        ranked: The retrieved docids, with shape [queries, depth] and the best first. Short
            rankings are padded with -1.
        relevant: The relevant docids of each query. A query with none counts as a miss.
        k: The number of top documents that count. It may exceed the depth.

    Returns:
        The percentage of queries that have a hit.

    Example:
        >>> from lljax.metrics import hits_at_k
        >>> hits_at_k([[3, 7], [5, 2]], [{7}, {9}], k=2)
        50.0
    """
    return 100 * float(np.mean(np.isfinite(_first_relevant_ranks(ranked, relevant, k))))


def mrr_at_k(ranked: npt.ArrayLike, relevant: Sequence[Collection[int]], k: int) -> float:
    """Computes MRR@k, the mean reciprocal rank of each query's first relevant document.

    Args:
        ranked: The retrieved docids, with shape [queries, depth] and the best first. Short
            rankings are padded with -1.
        relevant: The relevant docids of each query. A query with none counts as a miss.
        k: The number of top documents that count. It may exceed the depth.

    Returns:
        The mean of 100 / rank. A query with no relevant document in its first `k` scores 0.

    Example:
        >>> from lljax.metrics import mrr_at_k
        >>> mrr_at_k([[3, 7], [5, 2]], [{7}, {9}], k=2)
        25.0
    """
    return 100 * float(np.mean(1 / _first_relevant_ranks(ranked, relevant, k)))


def ndcg_at_k(ranked: npt.ArrayLike, grades: Sequence[Mapping[int, float]], k: int) -> float:
    """Computes nDCG@k, the normalised discounted cumulative gain.

    As in trec_eval, a document's gain is its relevance grade itself.

    Args:
        ranked: The retrieved docids, with shape [queries, depth] and the best first. Short
            rankings are padded with -1.
        grades: For each query, a mapping from docid to relevance grade.
        k: The number of top documents that count. It may exceed the depth.

    Returns:
        The mean over queries, in percent. A query with no positive grade scores 0.

    Example:
        >>> from lljax.metrics import ndcg_at_k
        >>> ndcg_at_k([[3, 5, 7]], [{7: 2}], k=3)
        50.0
    """

    def discounted(gains: Sequence[float]) -> float:
        return sum(max(gain, 0) / np.log2(rank + 2) for rank, gain in enumerate(gains[:k]))

    scores = []
    for row, judged in zip(_checked_ranking(ranked, len(grades), k).tolist(), grades, strict=True):
        ideal = discounted(sorted(judged.values(), reverse=True))
        actual = discounted([judged.get(docid, 0) for docid in row])
        scores.append(actual / ideal if ideal else 0)
    return 100 * float(np.mean(scores))


def classification_score(
    metric: str, labels: np.ndarray, predicted: np.ndarray, classes: npt.ArrayLike
) -> float:
    """Scores a task's predictions by the task's own metric.

    Args:
        metric: "accuracy", "matthews" for the Matthews correlation, or "accuracy_and_f1" for the
            mean of accuracy and F1.
        labels: The true class of each example.
        predicted: The predicted class of each example.
        classes: The classes of the task. With two, F1 is that of the second class, as in GLUE.
            With more, it is the mean over classes.

    Returns:
        The score in percent.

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
    scored = np.asarray(classes)
    if scored.size == 2:
        scored = scored[1:]  # Only the positive class counts.
    f1 = f1_score(labels, predicted, labels=scored, average="macro", zero_division=0)
    return (accuracy + 100 * float(f1)) / 2


def f1_scores(labels: np.ndarray, predicted: np.ndarray, classes: int) -> dict[str, float]:
    """Computes macro-averaged and micro-averaged F1.

    Args:
        labels: The true class of each example.
        predicted: The predicted class of each example.
        classes: The number of classes, including any that never occur.

    Returns:
        A dict of percentages. `macro_f1` is the mean over all classes, and `micro_f1` equals the
        accuracy.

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
    """Scores answers as SQuAD does, each against the reference answer that it matches best.

    Args:
        predicted: The model's answer to each question.
        answers: The reference answers to each question.

    Returns:
        A dict with the word-overlap `f1` and the `exact_match`, in percent.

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
    """Applies SQuAD's normalisation, which drops case, punctuation and articles."""
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return re.sub(r"\b(a|an|the)\b", " ", bare).split()


def summarize(matrix: Sequence[Sequence[float | None]]) -> dict[str, Any]:
    """Computes the standard summaries of continual learning from a score matrix.

    - `average` is the mean of the last row.
    - `forgetting` is the mean, over every stage but the last, of the stage's best earlier score
      minus its final score. It is negative if later stages helped, and None with only one stage.
    - `learning` is the mean of the diagonal, where each stage has just been trained on.
    - `average_incremental` is the average incremental accuracy, which is the mean of the rows'
      means. Stages count equally, however many classes or examples they have.

    Means leave out a stage that was never scored, and are None if no score is left. A stage with
    only some of its scores makes a summary None instead. That is so for `learning` if the stage
    was scored only later, and for `average` and `forgetting` if it was scored only earlier.
    `average_incremental` is None if any row lacks such a score, or was not scored at all.

    Args:
        matrix: A triangle in which `matrix[t][i]` is the score on stage i after training on stage
            t, for i <= t. A cell is None if it was not scored.

    Returns:
        A dict with the `matrix` and the four summaries, ready to be written as JSON.

    Example:
        >>> from lljax.metrics import summarize
        >>> summary = summarize([[80.0], [50.0, 70.0]])
        >>> summary["average"], summary["forgetting"], summary["learning"]
        (60.0, 30.0, 75.0)
        >>> summary["average_incremental"]
        70.0

    Reference:
        Rebuffi et al., iCaRL: Incremental Classifier and Representation Learning, 2017.
    """
    rows = [[None if cell is None else float(cell) for cell in row] for row in matrix]
    lengths = [len(row) for row in rows]
    if not rows or lengths != list(range(1, len(rows) + 1)):
        raise ValueError(f"A score matrix has rows of 1, 2, 3... cells, not of {lengths}.")
    finals, diagonal = rows[-1], [row[-1] for row in rows]
    drops = []
    for stage, final in enumerate(finals[:-1]):
        earlier = [score for row in rows[stage:-1] if (score := row[stage]) is not None]
        if earlier and final is not None:
            drops.append(max(earlier) - final)
    # A mean over only some of the stages would look comparable with another run's, and not be.
    pairs = list(zip(diagonal, finals, strict=True))
    lacks_final = any(first is not None and final is None for first, final in pairs)
    lacks_diagonal = any(first is None and final is not None for first, final in pairs)
    return {
        "matrix": rows,
        "average": None if lacks_final else _mean(finals),
        "forgetting": None if lacks_final else _mean(drops),
        "learning": None if lacks_diagonal else _mean(diagonal),
        "average_incremental": _average_incremental(rows),
    }


def _average_incremental(rows: Sequence[Sequence[float | None]]) -> float | None:
    scored = [{stage for stage, cell in enumerate(row) if cell is not None} for row in rows]
    expected: set[int] = set()  # The stages so far that have a score in any row.
    ever_scored = set[int]().union(*scored)
    for stage, in_row in enumerate(scored):
        if stage in ever_scored:
            expected.add(stage)
        if not in_row or in_row != expected:
            return None
    return _mean(_mean(row) for row in rows)


def backward_transfer(matrix: Sequence[Sequence[float | None]]) -> float | None:
    """Computes backward transfer (BWT), the effect of later stages on the earlier ones.

    It is the mean, over every stage but the last, of the stage's final score minus its score just
    after training on it. Forgetting is measured from a stage's best score instead, so it is never
    less than -BWT.

    Args:
        matrix: A triangle in which `matrix[t][i]` is the score on stage i after training on stage
            t, for i <= t. A cell is None if it was not scored.

    Returns:
        The mean change in points, or None if no stage has both scores or forgetting is undefined.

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
    """Computes forward transfer (FWT), the effect of earlier stages on a stage not yet trained on.

    Args:
        ahead: Each stage's score just before the model was trained on it.
        initial: Each stage's score before the model was trained on any stage.

    Returns:
        The mean of `ahead` minus `initial` over every stage but the first, or None if one of
        those stages has no score in `ahead`.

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


def _checked_ranking(ranked: npt.ArrayLike, queries: int, k: int) -> np.ndarray:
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
    """Returns the rank of each query's first relevant document, from 1, or infinity beyond `k`."""
    docids = _checked_ranking(ranked, len(relevant), k)
    ranks = np.full(len(docids), np.inf)
    for query, (row, wanted) in enumerate(zip(docids[:, :k].tolist(), relevant, strict=True)):
        hits = (rank for rank, docid in enumerate(row, 1) if docid >= 0 and docid in wanted)
        ranks[query] = next(hits, np.inf)
    return ranks
