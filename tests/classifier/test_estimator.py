"""scikit-learn's contract, by its own checks."""

import pickle

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.estimator_checks import check_estimator

from lljax import Classifier
from lljax.errors import UserError

X = np.random.default_rng(0).normal(6 * np.eye(3).repeat(6, 0))
Y = np.arange(3).repeat(6)


@pytest.mark.filterwarnings("ignore:Estimator Classifier does not inherit")
def test_every_check_of_scikit_learn_passes():
    results = check_estimator(Classifier(), on_skip=None, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(r["status"] == "passed" for r in results) > 50


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Naive Bayes takes the log of 0.
@pytest.mark.parametrize("absent", [0, 1, 2])
def test_classes_that_are_named_ahead_get_columns(absent):
    seen = absent != Y
    ours, theirs = (
        each.partial_fit(X[seen], Y[seen], classes=[0, 1, 2])
        for each in (Classifier(), GaussianNB())
    )
    ours = pickle.loads(pickle.dumps(ours))
    assert ours.classes_.tolist() == [0, 1, 2] and not ours.predict_proba(X)[:, absent].any()
    np.testing.assert_allclose(ours.predict_proba(X[seen]), theirs.predict_proba(X[seen]), atol=0.1)
    ours.partial_fit(X[~seen], Y[~seen])
    np.testing.assert_array_equal(ours.predict_proba(X), Classifier().fit(X, Y).predict_proba(X))


def test_a_class_that_is_forgotten_or_renamed_loses_its_column():
    classifier = Classifier().partial_fit(X, Y, classes=range(5))
    classifier.forget(0, 4)
    classifier.rename(1, 7)
    assert classifier.classes_.tolist() == [2, 3, 7] and classifier.predict_proba(X).shape[1] == 3


def test_a_folder_that_is_not_a_path_is_refused_when_it_is_used():
    with pytest.raises(UserError, match="a path or None"):
        Classifier(7).fit(X, Y)
