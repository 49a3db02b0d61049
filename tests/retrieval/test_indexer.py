from dataclasses import replace
from types import SimpleNamespace

import jax
import numpy as np
import optax
import pytest
from scipy.special import log_softmax

from lljax.dsi import ThesisRecipe
from lljax.models import T5Config, trees
from lljax.models.t5.pretrained import random_params
from lljax.retrieval.indexers.atomic import AtomicIndexer, _best
from lljax.retrieval.inputs.packing import first_fit, pack
from lljax.retrieval.inputs.text import pad

CONFIG = T5Config(20, 128, 2, 4, 16, num_encoder_layers=1, num_decoder_layers=1)
GENERATOR = np.random.default_rng(0)
LENGTHS = [8, 5, 4, 3, 2, 2]
INPUTS = pad([GENERATOR.integers(2, 20, length) for length in LENGTHS], 8)
DOCIDS, SEEDS = np.int32([0, 6, 2, 2, 4, 1]), np.arange(6, dtype=np.uint32)
PACKED = pack(INPUTS, DOCIDS, SEEDS, first_fit(LENGTHS, 8), rows=4)
UNPACKED = pack(INPUTS, DOCIDS, SEEDS, [(row, 0) for row in range(6)], rows=6)


@pytest.fixture(scope="module")
def stored():
    rows = GENERATOR.standard_normal((7, 128), np.float32)
    return {"body": AtomicIndexer(CONFIG).body_of(random_params(CONFIG)), "head": {"rows": rows}}


def test_packing_changes_no_loss_even_under_dropout(stored):
    indexer = AtomicIndexer(CONFIG)
    params, loss = indexer.allocate(stored), jax.jit(indexer.loss)
    assert PACKED.row.tolist() == [0, 1, 2, 1, 2, 2]
    packed, apart = loss(params, PACKED), loss(params, UNPACKED)
    np.testing.assert_allclose((packed.total, packed.count), (apart.total, apart.count), rtol=1e-5)
    assert packed.total != loss(params, PACKED._replace(seeds=SEEDS + 9)).total


def test_loss_and_ranking_cover_the_live_docids_only(stored):
    indexer = AtomicIndexer(replace(CONFIG, dropout_rate=0.0))
    params = indexer.allocate(stored)
    logits = jax.jit(indexer.features)(params, INPUTS) @ stored["head"]["rows"].T / 128**0.5
    expected = -log_softmax(logits, axis=1)[np.arange(6), DOCIDS].sum()
    sums = jax.jit(indexer.loss)(params, PACKED)
    np.testing.assert_allclose((sums.total, sums.count), (expected, 6), rtol=1e-5)
    quiet = jax.jit(AtomicIndexer(CONFIG).logits, static_argnums=2)(params, PACKED, False)
    np.testing.assert_allclose(quiet[:, :7], logits, atol=1e-4)
    later = replace(indexer, corpus=SimpleNamespace(first_docid=4, docids=range(4, 7)))
    assert later.old_outputs.tolist() == [n < 4 for n in range(quiet.shape[1])]
    ranked = jax.jit(indexer.rank)(params, INPUTS)
    np.testing.assert_array_equal(ranked[:, :7], np.argsort(-logits))
    assert (ranked[:, 7:] == -1).all()
    shapes = jax.eval_shape(lambda: jax.device_put(params["head"]))
    assert indexer.head_shapes(7) == jax.tree.map(lambda x: x.update(sharding=None), shapes)


def test_spare_rows_change_no_step(stored):
    def train(row_block):
        indexer, recipe = AtomicIndexer(CONFIG, row_block=row_block), ThesisRecipe(0.1)
        trained, frozen = trees.split(indexer.allocate(stored), recipe.trains)
        optimizer = recipe.optimizer()
        batch = jax.device_put(PACKED)

        @jax.jit
        def step(trained, state):
            grads = jax.grad(lambda p: indexer.loss(trees.merge(frozen, p), batch).total)(trained)
            updates, state = optimizer.update(grads, state, trained)
            return optax.apply_updates(trained, updates), state

        return step(*step(trained, optimizer.init(trained)))[0]["head"]["rows"]

    few, many = train(128), train(1024)
    assert np.abs(few[:7] - stored["head"]["rows"]).mean() > 0.01
    np.testing.assert_allclose(few[:7], many[:7], atol=1e-4)
    assert not many[7:].any()


def test_the_best_docids_are_a_stable_sorts():
    logits = GENERATOR.integers(0, 8, (50, 30)).astype("f4")
    np.testing.assert_array_equal(_best(logits, 10), np.argsort(-logits, kind="stable")[:, :10])
