import json
from pathlib import Path

import ir_measures
import numpy as np
import pytest

from lljax.metrics import answer_scores, classification_score, hits_at_k, mrr_at_k, summarize


@pytest.mark.parametrize("k", [1, 3, 10, 50])
def test_retrieval_scores_match_ir_measures(k):
    rng = np.random.default_rng(0)
    ranked = np.stack([rng.permutation(30)[:12] for _ in range(200)])
    ranked[np.arange(12) >= rng.integers(1, 13, (200, 1))] = -1
    relevant = [set(rng.integers(0, 30, rng.integers(1, 5)).tolist()) for _ in ranked]
    qrels = {str(query): {str(docid): 1 for docid in ids} for query, ids in enumerate(relevant)}
    run = {
        str(query): {str(docid): -float(rank) for rank, docid in enumerate(row) if docid >= 0}
        for query, row in enumerate(ranked)
    }
    success, reciprocal_rank = ir_measures.Success @ k, ir_measures.RR @ k
    expected = ir_measures.calc_aggregate([success, reciprocal_rank], qrels, run)
    assert hits_at_k(ranked, relevant, k) == pytest.approx(100 * expected[success])
    assert mrr_at_k(ranked, relevant, k) == pytest.approx(100 * expected[reciprocal_rank])


def test_padding_never_matches_and_any_collection_will_do():
    ranked, relevant = [[4, -1], [4, 5], [5, 6], [6, 7]], [[-1], np.array([5, 9]), (5,), set()]
    assert hits_at_k(ranked, relevant, 2) == 50
    assert mrr_at_k(ranked, relevant, 2) == 37.5


@pytest.mark.parametrize(
    ("ranked", "relevant", "k", "message"),
    [([[1]], [[1]], 0, "at least 1"), ([[1]], [[1], [2]], 1, "shape"), ([], [], 1, "no queries")],
)
def test_bad_rankings_are_refused(ranked, relevant, k, message):
    with pytest.raises(ValueError, match=message):
        hits_at_k(ranked, relevant, k)


@pytest.mark.parametrize(
    ("matrix", "average", "forgetting", "learning"),
    [
        ([[70]], 70, None, 70),
        ([[66.9], [43.6, 55.6]], 49.6, 23.3, 61.25),
        # The best score may come after the stage's own, and the last stage is not counted.
        ([[60], [80, 90], [50, 70, 30]], 50, 25, 60),
        ([[40], [50, 60]], 55, -10, 50),
        ([[80], [70, None], [50, None, 60]], 55, 30, 70),
        ([[None], [None, 20]], 20, None, 20),
        ([[None], [None, None]], None, None, None),
    ],
)
def test_summaries(matrix, average, forgetting, learning):
    summary = summarize(matrix)
    assert summary.pop("matrix") == matrix
    expected = {"average": average, "forgetting": forgetting, "learning": learning}
    assert {name: summary[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ([[70]], 70),
        ([[60], [80, 90], [50, 70, 30]], (60 + 85 + 50) / 3),
        ([[0], [0, 10]], 2.5),
        # The second stage has no test data, and is left out of each row.
        ([[80], [70, None], [50, None, 60]], (80 + 70 + 55) / 3),
        ([[None], [None, 20]], None),
        ([[80], [None, None], [50, 60, 70]], None),
        ([[80], [None, 70], [50, 60, 70]], None),
        ([[80], [70, None], [50, 60, 70]], None),
    ],
)
def test_average_incremental_accuracy(matrix, expected):
    assert summarize(matrix)["average_incremental"] == pytest.approx(expected)


def test_a_summary_of_numpy_scores_is_json():
    assert json.loads(json.dumps(summarize([np.float32([50])])))["matrix"] == [[50]]


@pytest.mark.parametrize("matrix", [[], [[1, 2], [3, 4]], [[1], [2]]])
def test_a_matrix_must_be_a_triangle(matrix):
    with pytest.raises(ValueError, match="rows of 1, 2, 3"):
        summarize(matrix)


@pytest.mark.parametrize(
    ("metric", "classes", "expected"),
    [
        ("accuracy", [4, 5], 60),
        ("matthews", [4, 5], 100 / 6),  # (2 * 1 - 1 * 1) / sqrt(3 * 3 * 2 * 2)
        ("accuracy_and_f1", [4, 5], (60 + 200 / 3) / 2),
        ("accuracy_and_f1", [4, 5, 6], (60 + (50 + 200 / 3 + 0) / 3) / 2),
    ],
)
def test_classification_scores(metric, classes, expected):
    labels, predicted = np.array([5, 5, 5, 4, 4]), np.array([5, 5, 4, 5, 4])
    assert classification_score(metric, labels, predicted, classes) == pytest.approx(expected)


def test_answer_scores_are_those_of_torchmetrics():
    cases = json.loads(Path(__file__).with_name("answer_scores.json").read_text("utf-8"))
    assert len({case["f1"] for case in cases}) > 5
    for case in cases:
        predicted, answers = case.pop("predicted"), case.pop("answers")
        assert answer_scores([predicted], [answers]) == pytest.approx(case, abs=1e-3)
