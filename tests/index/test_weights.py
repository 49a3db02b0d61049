import numpy as np
import pytest

from lljax.index.weights import ValidationQuery, fit

PRIORS = dict(zip("abcdefg", [2.0] * 6 + [1.0], strict=True))


def test_weights_recover_those_that_drew_the_answers():
    generator, queries = np.random.default_rng(0), []
    truth = np.array([3.0, 0.0, 2.0, 1.0, 4.0, 2.0, 0.5])
    for _ in range(2000):
        signals = generator.normal(0, [0.3] * 6 + [2], (20, 7))
        answer = np.argmax(signals @ truth + generator.gumbel(size=20))
        queries.append(ValidationQuery(signals, np.arange(20) == answer))
    assert [*fit(PRIORS, queries).values()] == pytest.approx(truth, abs=0.3)


def test_a_query_whose_answer_is_not_a_candidate_is_ignored():
    assert fit(PRIORS, [ValidationQuery(np.eye(3, 7), np.zeros(3, bool))]) == PRIORS
