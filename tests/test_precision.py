"""Products that bfloat16 would spoil. A TPU rounds to it unless a product asks for more."""

import re
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from lljax import analysis, transforms
from lljax.models import T5Config, bind_t5
from lljax.models.bert.model import BertConfig
from lljax.models.bert.token_head import load_token_head, token_logits
from lljax.models.layers.projection import project
from lljax.models.t5.model import t5_shapes
from lljax.retrieval.indexers.atomic import AtomicIndexer, _best
from lljax.retrieval.indexers.pooled import PooledIndexer
from lljax.retrieval.refitting import refit

CONFIG = T5Config(20, 16, 2, 4, 8, 1, 1, dtype="bfloat16")
RANDOM = np.random.default_rng(0)
FEATURES = RANDOM.standard_normal((1, 16), np.float32)
# Each row scores a little above the one before it, by less than bfloat16 can tell.
ROWS = np.float32(FEATURES + np.outer(1 - np.arange(20) / 5000, np.roll(FEATURES, 1)) * 0.5)


def rounded_products(function, *arguments):
    """The float32 products in the program for a TPU that leave their precision to it."""
    text = jax.jit(function).trace(*arguments).lower(lowering_platforms=("tpu",)).as_text()
    products = re.findall(r"dot_general.*: \(tensor<\w*f32>.*", text)
    assert products
    return [line for line in products if "HIGHEST, HIGHEST" not in line]


@pytest.mark.parametrize("cosine_scale", [None, 20.0])
def test_close_docids_do_not_tie(cosine_scale):
    rows = ROWS if cosine_scale else ROWS * np.float32(1 + np.arange(20) / 5000)[:, None]
    head = {"rows": rows, "count": 20, "mean": np.zeros(16), "whitening": np.eye(16)}
    expected = np.float64(FEATURES) @ rows.T / 4
    if cosine_scale:
        expected *= 80 / np.linalg.norm(FEATURES) / np.linalg.norm(rows, axis=1)
    logits = AtomicIndexer(CONFIG, cosine_scale).scores(head, jnp.asarray(FEATURES))
    np.testing.assert_allclose(logits, expected, rtol=1e-6)
    np.testing.assert_array_equal(_best(logits, 10), np.argsort(-expected)[:, :10])


@pytest.mark.parametrize("tied", [True, False])
def test_a_t5s_logits_are_float32(tied):
    def logits(rows):
        output = {"decoder": {"logits_dense": {"kernel": rows.T / 4}}}
        params = {"token_embedder": {"embedding": rows}} if tied else output
        return bind_t5(replace(CONFIG, tied_output=tied), params).logits(jnp.asarray(FEATURES))

    np.testing.assert_allclose(logits(ROWS), np.float64(FEATURES) @ ROWS.T / 4, rtol=1e-6)
    assert not rounded_products(logits, ROWS)


def test_a_masked_tokens_logits_do_not_tie():
    config = BertConfig(20, width=16, dtype="bfloat16")
    logits = token_logits(config, load_token_head("random:tiny", config), ROWS, FEATURES)
    assert len(np.unique(logits)) == 20


@pytest.mark.parametrize("kind", [AtomicIndexer, PooledIndexer])
def test_an_indexers_head_asks_for_full_precision(kind):
    indexer = kind(CONFIG, 20.0)
    params = {"body": indexer.body_of(t5_shapes(CONFIG)), "head": indexer.head_shapes(3)}
    assert not rounded_products(indexer.rank, params, np.ones((2, 4), np.int32))


def test_refitting_asks_for_full_precision():
    rows, codes = jnp.ones((4, 3, 8)), jnp.ones((2, 4, 3, 8))
    assert not rounded_products(lambda x: refit._descend(refit.Refit(), x, x, codes, 4, 20.0), rows)


def loss(w, c=1.0):
    """`project` has its own rule for the gradient, which is traced after the loss has returned."""
    return jnp.sum(c * jnp.tanh(project(jnp.asarray(ROWS[:3, :2]), w @ w)))


def nudged(w):
    tx = transforms.nudged_sgd(directions=1)
    return tx.update(w, tx.init(w), w, grad_fn=jax.grad(loss))


def bilevel(w):
    tx, both = transforms.sama(optax.sgd(0.1), optax.sgd(0.1)), {"base": w, "meta": 1.0}
    grad_fn = jax.grad(lambda p: loss(p["base"], p["meta"]))
    return tx.update(both, tx.init(both), both, grad_fn=grad_fn, meta_grad_fn=grad_fn)


@pytest.mark.parametrize(
    "function",
    [
        nudged,
        bilevel,
        lambda w: analysis.gradient_quotient(loss, w),
        lambda w: analysis.metainit(lambda w, key: loss(w), w, jax.random.key(0), steps=1),
        lambda w: analysis.curvature._eigenvalues(jax.tree_util.Partial(loss), w, 1, 2),
        lambda w: analysis.landscape._interpolated_loss(
            jax.tree_util.Partial(loss), [w], jnp.ones(1)
        ),
    ],
    ids=["nudged_sgd", "sama", "gradient_quotient", "metainit", "top_eigenvalues", "loss_line"],
)
def test_differences_and_curvature_ask_for_full_precision(function):
    assert not rounded_products(function, jnp.eye(2))


def test_sharpness_asks_for_full_precision():
    def traced(w):
        asked.append(jax.make_jaxpr(jnp.dot)(w, w).eqns[0].params["precision"])
        return w @ w

    asked = []
    analysis.sharpness(traced, jnp.ones(2), dimensions=None)
    assert set(asked) == {(jax.lax.Precision.HIGHEST,) * 2}


def test_the_curvature_of_bfloat16_weights():
    found = analysis.top_eigenvalues(
        lambda w: w @ (w * jnp.array([1.001, 3.001])), jnp.ones(2, "bfloat16"), 2
    )
    np.testing.assert_allclose(found, [6.002, 2.002], rtol=1e-5)
