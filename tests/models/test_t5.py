"""The shortcuts and modes of T5, against its plain forward pass."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lljax.models import T5Config, bind_t5, greedy_search, sample
from lljax.models.layers.dropout import Dropout, token_seeds
from lljax.models.t5 import layers as t5_layers
from lljax.models.t5.pretrained import random_params
from lljax.problems.seq2seq import Seq2Seq

CONFIG = T5Config(12, 16, 2, 4, 24, num_encoder_layers=2, num_decoder_layers=2)
INPUTS = np.array([[3, 4, 5, 6, 1], [7, 8, 1, 0, 0]])
PAIRS = {
    "inputs": INPUTS,
    "targets": np.array([[9, 10, 1], [11, 1, 0]]),
    "seeds": np.uint32([5, 6]),
}


@pytest.fixture(scope="module")
def params():
    return random_params(CONFIG)


def run(params, function):
    return jax.jit(lambda p: function(bind_t5(CONFIG, p)))(params)


@pytest.mark.parametrize("dropout", [False, True])
def test_the_first_position_alone_is_exact(params, dropout):
    seeds = token_seeds(PAIRS["seeds"][:, None], jnp.arange(5)) if dropout else None
    first = PAIRS["seeds"][:, None] if dropout else None

    def both(t5):
        encoded = t5.encode(INPUTS, seeds)
        return t5.decode_first(encoded, first), t5.decode(encoded, np.zeros((2, 1), int), first)

    short, plain = run(params, both)
    np.testing.assert_allclose(short, plain[:, 0], atol=1e-5)


def test_gradients_are_autodiffs_with_or_without_remat(params, monkeypatch):
    def gradient(config):
        return jax.jit(jax.grad(lambda p: Seq2Seq(config).loss(p, PAIRS).total))(params)

    ours = [gradient(CONFIG), gradient(replace(CONFIG, remat=True))]
    monkeypatch.setattr(t5_layers, "project", jnp.matmul)
    monkeypatch.setattr(t5_layers, "_relu", jax.nn.relu)
    plain = gradient(CONFIG)
    for grads in ours:
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), grads, plain)


def test_samples_follow_the_models_distribution(params):
    keys = jax.random.split(jax.random.key(0), 2)
    drawn, logits, likeliest, greedy = run(
        params,
        lambda t5: (
            sample(t5, INPUTS, keys, 1, num_samples=4000, temperature=2.0),
            t5(INPUTS, np.zeros((2, 1), int)),
            sample(t5, INPUTS, keys, 4, top_k=1),
            greedy_search(t5, INPUTS, 4),
        ),
    )
    shares = [np.bincount(row.ravel(), minlength=12) / 4000 for row in drawn]
    np.testing.assert_allclose(shares, jax.nn.softmax(logits[:, 0] / 2), atol=0.025)
    np.testing.assert_array_equal(likeliest, greedy)


def test_dropout_has_its_rate_and_independent_masks():
    dropout = Dropout(0.1, token_seeds(np.arange(40, dtype="u4")[:, None], jnp.arange(30)))
    first, second = (np.asarray(dropout.at(name)(np.ones((40, 30, 100)))) for name in "ab")
    assert first.mean() == pytest.approx(1, abs=0.005)
    assert (first == 0).mean() == pytest.approx(0.1, abs=0.003)
    deeper, shallower = (dropout.in_layer(n)(np.ones((40, 30, 100))) == 0 for n in range(2))
    assert (deeper & shallower).mean() == pytest.approx(0.01, abs=0.0012)
    for other in [second, *(np.roll(first, 1, axis) for axis in range(3))]:
        assert ((first == 0) & (other == 0)).mean() == pytest.approx(0.01, abs=0.0012)
