"""Old examples that come again undo no correction and no rename."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from lljax import Classifier
from lljax.cli import main

X = np.random.default_rng(0).normal(size=(30, 4))
FIRST = ["a"] * 12 + ["b"] * 12
STORED = Path(__file__).parents[1] / "stored" / "products_1" / "classifier"


@pytest.fixture
def corrected():
    """Four of a's examples have been moved to b."""
    classifier = Classifier().fit(X[:24], FIRST)
    assert classifier.learn(X[:4], ["b"] * 4).relabelled == 4
    return classifier


def sizes(classifier):
    return classifier.info()["classes"]


def test_the_first_file_again_leaves_the_corrections(tiny_encoder, tmp_path, capsys, caplog):
    def learn(rows, *flags):
        (file := tmp_path / "rows.csv").write_text("\n".join(["text,label", *rows]))
        main(["classifier", "learn", str(tmp_path / "c"), str(file), *flags])
        return sizes(Classifier(tmp_path / "c"))

    january = ["tea,drink", "oat,drink", "jam,drink", "rye,food"]
    learn(january, "--model", str(tiny_encoder))
    assert learn(["oat,food", "jam,food"]) == learn(january) == {"drink": 1, "food": 3}
    assert "0 added, 2 kept as corrected, 2 known already" in capsys.readouterr().err
    assert "The corrections stand" in caplog.text and "--overwrite" in caplog.text
    for _ in range(2):
        assert learn(["oat,drink"]) == {"drink": 2, "food": 2}
        assert learn(["oat,food"]) == {"drink": 1, "food": 3}
    assert learn(january, "--overwrite") == {"drink": 3, "food": 1}


@pytest.mark.parametrize("rows", [slice(24), slice(8), slice(None, None, -1)])
def test_part_of_the_old_examples_or_more_leave_the_corrections(corrected, rows):
    labels = FIRST + ["a"] * 6
    done = corrected.learn(X[rows], labels[rows])
    count = 24 + done.added
    fresh = Classifier().fit(X[:count], (["b"] * 4 + labels[4:])[:count])
    assert corrected.classify(X) == fresh.classify(X)
    assert (done.relabelled, done.kept) == (0, 4)


def test_a_batch_that_was_corrected_whole_stays_corrected(corrected):
    corrected.learn(X[:4], ["c"] * 4)
    corrected.learn(X[:4], ["b"] * 4)  # The earlier corrections again.
    assert sizes(corrected) == {"a": 8, "b": 12, "c": 4}


def test_an_old_file_that_was_edited_corrects_what_was_edited(corrected):
    corrected.learn(X[:24], ["c", *FIRST[1:-1], "c"])
    assert sizes(corrected) == {"a": 8, "b": 14, "c": 2}


def test_a_correction_can_be_taken_back(corrected):
    for label in "abab":
        assert corrected.learn(X[:1], [label]).relabelled == 1
    assert corrected.learn(X[:3], ["a"] * 3).relabelled == 3
    assert corrected.learn(X[:24], FIRST, overwrite=True).relabelled == 1
    assert sizes(corrected) == {"a": 12, "b": 12}


@pytest.mark.parametrize(
    ("renames", "expected"),
    [
        (["ac"], {"b": 16, "c": 14}),
        (["ac", "cd"], {"b": 16, "d": 14}),
        (["ac", "ca"], {"a": 14, "b": 16}),
        (["ab"], {"b": 30}),
    ],
)
def test_old_examples_follow_a_rename_or_a_merge(corrected, renames, expected):
    for old, new in renames:
        corrected.rename(old, new)
    corrected.learn(X, FIRST + ["a"] * 6)
    assert sizes(corrected) == expected


def test_swapped_labels_stay_swapped(corrected):
    for old, new in ("ac", "ba", "cb"):
        corrected.rename(old, new)
    corrected.learn(X[:24], FIRST)
    assert sizes(corrected) == {"a": 16, "b": 8}


def test_a_merge_is_named_and_can_be_undone(corrected, caplog):
    corrected.rename("a", "b")
    assert corrected.learn(X[4:12], FIRST[4:12]).new_classes == []
    assert "'a' was renamed to 'b'" in caplog.text
    corrected.learn(X[4:12], FIRST[4:12], overwrite=True)
    corrected.learn(X[24:], ["a"] * 6)
    assert sizes(corrected) == {"a": 14, "b": 16}


def test_a_forgotten_class_can_be_learnt_again_and_leaves_no_history(corrected):
    corrected.rename("b", "private")
    corrected.forget("private")
    stored = b"".join(file.read_bytes() for file in corrected._store.folder.rglob("*.sqlite"))
    assert b"private" not in stored
    assert corrected._read_tables(lambda tables: tables.count("former_labels")) == 0
    corrected.learn(X[:24], FIRST)
    assert sizes(corrected) == {"a": 12, "b": 12}


def test_a_classifier_of_the_first_release_keeps_corrections(tmp_path):
    classifier = Classifier(shutil.copytree(STORED, tmp_path / "c"))
    classifier.learn(["tea"], ["new"])
    classifier.learn(["tea", "prune"], ["007", "new"])
    assert sizes(classifier)["new"] == 2
