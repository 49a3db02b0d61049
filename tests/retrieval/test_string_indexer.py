"""The indexer with string docids, alone and in a study."""

import jax
import numpy as np
import pytest
from scipy.special import log_softmax

from lljax.data import GeneratedCorpora
from lljax.dsi import (
    ContinualIndexing,
    DsiStudy,
    Ewc,
    NaiveDocids,
    SemanticDocids,
    ThesisRecipe,
    Training,
)
from lljax.fingerprint import describe
from lljax.models import load_t5
from lljax.retrieval.docids.schemes import append_codes, assign_docids
from lljax.retrieval.indexers.strings import StringIndexer
from lljax.retrieval.indexing import Indexing
from lljax.retrieval.inputs.packing import pack
from lljax.run_folder.migrations import format_1
from lljax.training import Artifact, Budget, Run

NAMES = ["1", "12", "120", "7", "71", "305", "3 1"]
SEMANTIC = SemanticDocids("random:tiny", input_length=24, clusters=3, leaf_size=6)


def example_loss(indexer):
    return lambda params, pair: indexer.example_loss(params, {"inputs": pair[0], "labels": pair[1]})


@pytest.fixture(scope="module")
def t5():
    return load_t5("random:tiny")


@pytest.fixture(scope="module")
def model(t5):
    """An indexer, its stored parameters and some inputs."""
    state = {"digits": np.int32(3), "seed": np.int32(0)}
    head = {"codes": append_codes(None, NAMES, t5.tokenizer.encode), "state": state}
    inputs = ThesisRecipe(input_length=16).query_format(t5.tokenizer)(["ba", "lo mi", "", "zu"])
    return StringIndexer(t5.config, NaiveDocids()), {"body": t5.load_params(), "head": head}, inputs


def test_ranking_is_by_the_loss_of_every_docid(model):
    indexer, stored, inputs = model
    params, docids = indexer.allocate(stored), np.arange(len(NAMES))
    every_pair = jax.vmap(jax.vmap(example_loss(indexer), (None, (None, 0))), (None, (0, None)))
    losses = jax.jit(every_pair)(params, (inputs, docids))
    ranked = jax.jit(indexer.rank)(params, inputs)
    np.testing.assert_array_equal(ranked[:, : len(NAMES)], np.argsort(losses))
    np.testing.assert_array_equal(ranked[:, len(NAMES) :], -np.ones((4, 3)))


def test_packing_does_not_change_the_loss_under_dropout(model):
    indexer, stored, inputs = model
    params, loss = indexer.allocate(stored), jax.jit(indexer.loss)
    docids, seeds = np.array([2, 0, 6, 4]), np.arange(4, dtype=np.uint32)
    apart, shared = [(0, 0), (1, 0), (2, 0), (3, 0)], [(1, 0), (0, 0), (1, 8), (2, 2)]
    inputs = np.pad(inputs, [(0, 0), (0, 8)])
    sums = loss(params, pack(inputs, docids, seeds, apart, 4))
    total, weight = float(sums.total), float(sums.count)
    packed = loss(params, pack(inputs, docids, seeds, shared, 4)).total
    reseeded = loss(params, pack(inputs, docids, seeds + 9, apart, 4)).total
    assert weight == 4
    assert abs(packed / total - 1) < 1e-5 < 1e-3 < abs(reseeded / total - 1)


def test_trim_undoes_allocate_and_shapes_are_known_ahead(model):
    indexer, stored, _ = model
    allocated = indexer.allocate(stored)
    jax.tree.map(np.testing.assert_array_equal, indexer.trim(allocated), stored)
    real, ahead = allocated["head"], indexer.head_shapes(len(NAMES))
    assert jax.tree.map(lambda x: x.dtype, ahead) == jax.tree.map(lambda x: x.dtype, real)
    assert ahead["trie"]["labels"].shape == real["trie"]["labels"].shape


def test_logits_are_those_of_the_loss_and_padding_is_certain(model):
    indexer, stored, inputs = model
    params, docids = indexer.allocate(stored), np.array([2, 0, 6, 4])
    batch = pack(inputs, docids, np.zeros(4, np.uint32), [(n, 0) for n in range(4)], 4)
    logits = jax.jit(indexer.logits, static_argnums=2)(params, batch, False)
    chosen = np.take_along_axis(
        log_softmax(logits, -1), params["head"]["codes"][docids, :, None], -1
    )
    losses = jax.jit(jax.vmap(example_loss(indexer), (None, 0)))(params, (inputs, docids))
    np.testing.assert_allclose(-chosen.sum((1, 2)), losses, rtol=1e-5)


def test_atomic_docids_match_the_fingerprint_of_format_1():
    assert describe(ThesisRecipe()) == format_1.with_defaults({"kind": "ThesisRecipe"})


@pytest.mark.parametrize(
    ("docids", "ewc"),
    [(NaiveDocids(), Ewc(0.01, examples=8, labels="model")), (SEMANTIC, None)],
    ids=["naive", "semantic"],
)
def test_a_study_learns_and_never_renumbers(tmp_path, t5, docids, ewc):
    study = DsiStudy(
        GeneratedCorpora(first_size=16, update_size=8, updates=1),
        "random:tiny",
        ThesisRecipe(learning_rate=0.03, input_length=24, docids=docids),
        ContinualIndexing(),
        first=Training(Budget(400), ratio=2),
        update=Training(Budget(200)),
        batch_size=16,
        ewc=ewc,
        eval_batch_size=16,
        bm25=False,
    )
    with Run(tmp_path / "run", log_every=100) as run:
        matrix = study.run(run)["metrics"]["indexing_accuracy"]["matrix"]
    assert min(matrix[0] + matrix[1]) >= 75  # Chance is below 7.

    first, second = (
        Artifact(run.folder / "artifacts" / stage / "train", "").load()["head"]
        for stage in ("D0", "D1")
    )
    names = t5.tokenizer.decode(second["codes"])
    assert names[:16] == t5.tokenizer.decode(first["codes"]) and len(set(names)) == 24
    ahead = study.recipe.indexer(t5.config).head_shapes(24)["state"]
    assert jax.tree.map(lambda x: x.dtype, ahead) == jax.tree.map(lambda x: x.dtype, first["state"])

    # Training from scratch, which takes in both corpora at once, gives the same docids.
    corpora = study.corpora.load().corpora
    with Run(tmp_path / "scratch") as run:
        head = assign_docids(
            docids, Indexing(run, t5, study.recipe, corpora, 0, 16, 16), "D1", None, corpora
        )
    np.testing.assert_array_equal(head.load()["codes"], second["codes"])
