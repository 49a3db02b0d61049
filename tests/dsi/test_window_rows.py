"""A row for each window of a document."""

from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file

from lljax import dsi
from lljax.data import GeneratedCorpora
from lljax.dsi.export import export_run
from lljax.errors import UserError
from lljax.models import load_t5
from lljax.retrieval.imprinting import unit_length, whiten
from lljax.retrieval.inputs import sources
from lljax.training import Budget, Run

RECIPE = dsi.PooledRecipe(window_rows=True, window=8, stride=4, body_learning_rate=3e-3)
SOURCE = GeneratedCorpora(first_size=12, update_size=4, updates=2)
BRIEF = dsi.Training(Budget(6), ratio=1, evenly=True)
STUDY = dsi.DsiStudy(SOURCE, "random:tiny", RECIPE, dsi.ContinualIndexing(), BRIEF, BRIEF, 16)
T5 = load_t5("random:tiny")
INDEXER = RECIPE.indexer(T5.config)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with Run(tmp_path_factory.mktemp("run")) as run:
        STUDY.run(run)
    return run.folder


@pytest.fixture(scope="module")
def indexers(folder):
    return [Run.open(folder).artifact(f"D{n}", "train").params() for n in range(3)]


def test_an_export_says_that_a_row_is_not_a_document(folder, tmp_path):
    about = export_run(folder, tmp_path / "out", "huggingface")
    head = load_file(tmp_path / "out" / "head.safetensors")
    assert (about["format_version"], about["view_weights"]) == (2, [0.3, 0.3, 0.4])
    assert len(head["windows"]) == 20 < head["windows"].sum() == len(head["rows"])


def test_every_row_is_imprinted_by_the_body_that_the_first_corpus_left(indexers):
    first, _, last = indexers
    texts = [each.content for corpus in SOURCE.load().corpora for each in corpus.documents]
    inputs, owners = RECIPE.windows(T5.tokenizer, texts)
    np.testing.assert_array_equal(last["head"]["windows"], np.bincount(owners))
    features = np.asarray(INDEXER.features(first, inputs))
    means = np.stack([features[owners == n].mean(0) for n in range(len(texts))])
    rows = whiten(first["head"], features) + 0.7 * whiten(first["head"], means)[owners]
    np.testing.assert_allclose(
        last["head"]["rows"], unit_length(rows).reshape(len(rows), -1), atol=1e-3
    )
    assert not np.allclose(INDEXER.features(last, inputs), features, atol=1e-2)


def test_a_docid_has_the_score_of_its_best_row_and_a_spare_one_has_none(indexers):
    stored, allocated = indexers[-1], INDEXER.allocate(indexers[-1])
    head, queries = (
        stored["head"],
        [query.text for query in SOURCE.load().corpora[0].queries["dev"]],
    )
    features = np.asarray(INDEXER.features(stored, RECIPE.query_format(T5.tokenizer)(queries)))
    rows = head["rows"].reshape(len(head["rows"]), 3, -1)
    cosines = np.einsum("bvw,nvw,v->bn", whiten(head, features), rows, [0.3, 0.3, 0.4])
    best = [own.max(1) for own in np.split(cosines, np.cumsum(head["windows"])[:-1], 1)]
    scores = np.asarray(INDEXER.scores(allocated["head"], features))
    np.testing.assert_allclose(scores[:, :20], 20 * np.transpose(best), atol=1e-3)
    assert np.isneginf(scores[:, 20:]).all()
    np.testing.assert_equal(INDEXER.trim(allocated)["head"], head)


@pytest.mark.parametrize(("evenly", "expected"), [(True, [12, 4, 4]), (False, [7.5, 2.5, 10])])
def test_documents_are_drawn_evenly_or_by_halves(tmp_path, evenly, expected):
    stage = replace(STUDY, update=replace(BRIEF, evenly=evenly)).stages(Run(tmp_path))[-1]
    fit = stage.data.indexing.declare(None, [stage.data.corpus], stage.study.update)
    mixture = fit.main.including([each.data for each in stage.earlier]).mixture
    rates = np.array([x for _, x in sorted(sources.rates(mixture), key=lambda p: p[0].corpus.name)])
    assert 20 * rates / rates.sum() == pytest.approx(expected)


def test_refitting_is_refused(tmp_path):
    with pytest.raises(UserError, match="window_rows"):
        replace(STUDY, method=dsi.ImprintAndRefit(), allow_unused=True).check(Run(tmp_path))
