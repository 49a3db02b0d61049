"""Decoding along a trie, against teacher forcing of every sequence in it."""

from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lljax.models import T5Config, bind_t5
from lljax.models.t5.decoding import trie_sample, trie_search
from lljax.models.t5.model import EOS, PAD
from lljax.models.t5.pretrained import random_params
from lljax.models.t5.trie import build_trie

CONFIG = T5Config(12, 16, 2, 8, 32, num_encoder_layers=1, num_decoder_layers=2)
LENGTH, MOST = 5, 24

# So few tokens make many sequences share a prefix with another, or be one.
sequence_sets = st.lists(
    st.lists(st.integers(2, 6), max_size=LENGTH - 1).map(tuple),
    min_size=1,
    max_size=MOST,
    unique=True,
)
seeded = settings(max_examples=60, derandomize=True, database=None, deadline=None)


def table(sequences, rows=None):
    codes = np.full((rows or len(sequences), LENGTH), PAD, np.int32)
    for row, sequence in zip(codes, sequences, strict=False):
        row[: len(sequence) + 1] = [*sequence, EOS]
    return codes


def one_shape(sequences):
    """A trie that is compiled only once."""
    return build_trie(table(sequences), 256)._replace(slots=np.arange(8))


@partial(jax.jit, static_argnums=3)
def search(params, inputs, trie, beams):
    return trie_search(bind_t5(CONFIG, params), inputs, trie, LENGTH, beams)


@jax.jit
def forced(params, inputs, codes):
    """Log-probabilities [inputs, codes, position, token], with no cache and no trie."""
    model, shifted = bind_t5(CONFIG, params), jax.numpy.pad(codes[:, :-1], [(0, 0), (1, 0)])
    logits = jax.vmap(lambda row: model(row[None].repeat(len(codes), 0), shifted))(inputs)
    return jax.nn.log_softmax(logits)


def exhaustive(params, inputs, sequences):
    codes = table(sequences, MOST)
    chances = np.take_along_axis(forced(params, inputs, codes), codes[None, ..., None], -1)
    return (chances[..., 0] * (codes != PAD)).sum(-1)[:, : len(sequences)]


def case(seed):
    inputs = np.random.default_rng(seed).integers(2, 12, (3, 6))
    inputs[0, 3:] = PAD
    return random_params(CONFIG, seed), inputs


@seeded
@given(sequence_sets, st.integers(1, 9))
def test_a_trie_holds_exactly_its_sequences(sequences, block):
    trie, found = build_trie(table(sequences), block), {}
    stack = [(0, ())]
    while stack:
        node, prefix = stack.pop()
        children = range(trie.offsets[node], trie.offsets[node + 1])
        assert len(children) <= len(trie.slots)
        for child in children:
            if trie.labels[child] < 0:
                found[prefix] = ~trie.labels[child]
            else:
                stack.append((child, (*prefix, trie.labels[child])))
    assert found == {sequence: index for index, sequence in enumerate(sequences)}
    assert len(trie.labels) % block == 0


@pytest.mark.parametrize("codes", [[[2, 1], [3, 1], [2, 1]], [[2, 1], [2, 3]]])
def test_repeated_or_unended_sequences_are_refused(codes):
    with pytest.raises(ValueError, match="distinct"):
        build_trie(np.array(codes))


@seeded
@given(sequence_sets, st.integers(0, 999), st.sampled_from([1, 4]))
def test_beams_hold_only_distinct_indexed_sequences(sequences, seed, beams):
    params, inputs = case(seed)
    found = jax.device_get(search(params, inputs, one_shape(sequences), beams))
    count = min(beams, len(sequences))
    for indices, scores, truth in zip(*found, exhaustive(params, inputs, sequences), strict=True):
        assert len(set(indices[:count]) & set(range(len(sequences)))) == count
        assert (indices[count:] == -1).all()
        np.testing.assert_allclose(scores[:count], truth[indices[:count]], atol=1e-4)
        assert (np.diff(scores[:count]) <= 0).all()


@seeded
@given(sequence_sets, st.integers(0, 999))
def test_enough_beams_equal_exhaustive_scoring(sequences, seed):
    params, inputs = case(seed)
    found = jax.device_get(search(params, inputs, one_shape(sequences), MOST))
    truth, count = exhaustive(params, inputs, sequences), len(sequences)
    assert (np.sort(found.indices[:, :count]) == np.arange(count)).all()
    assert (found.indices[:, count:] == -1).all()
    # Ranks are compared by their scores, since two sequences may tie within rounding.
    ranked = np.take_along_axis(truth, found.indices[:, :count], 1)
    np.testing.assert_allclose(ranked, -np.sort(-truth), atol=1e-4)
    np.testing.assert_allclose(found.scores[:, :count], ranked, atol=1e-4)


def test_ended_sequences_take_no_beam_and_stopping_early_loses_nothing():
    # No level has more than four prefixes that go on, though there are 17 sequences.
    sequences = [(), *((a,) + (6,) * n for a in range(2, 6) for n in range(4))]
    for seed in range(10):
        params, inputs = case(seed)
        best = np.argsort(-exhaustive(params, inputs, sequences))[:, :4]
        np.testing.assert_array_equal(search(params, inputs, one_shape(sequences), 4).indices, best)


def test_draws_follow_the_model_within_the_trie():
    sequences = [(2,), (2, 3), (2, 3, 4, 5), (4, 2), (4, 6), (5,)]
    (params, inputs), codes = case(0), table(sequences)
    chances = np.exp(forced(params, inputs, table(sequences, MOST))[0])
    expected = np.ones(len(codes))
    for row, at in zip(*np.nonzero(codes), strict=True):
        allowed = np.unique(codes[(codes[:, :at] == codes[row, :at]).all(1), at])
        expected[row] *= chances[row, at, codes[row, at]] / chances[row, at, allowed].sum()

    keys = jax.random.split(jax.random.key(0), 4000)
    rows = inputs[:1].repeat(len(keys), 0)
    draw = jax.jit(lambda trie: trie_sample(bind_t5(CONFIG, params), rows, keys, trie, LENGTH))
    drawn = draw(build_trie(codes))
    np.testing.assert_allclose(np.bincount(drawn, minlength=6) / len(keys), expected, atol=0.025)
    np.testing.assert_array_equal(draw(one_shape(sequences)), drawn)
