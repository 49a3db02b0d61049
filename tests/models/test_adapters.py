"""LoRA and prompt tuning."""

import jax
import numpy as np
import pytest

from lljax.errors import UserError
from lljax.models import Lora, PromptTuning, bind_t5, greedy_search, load_t5, with_lora, with_prompt
from lljax.models.bert.model import BertConfig, bert_shapes


def test_lora_adds_a_product_of_low_rank_to_the_chosen_matrices():
    params = {"a": {"query": {"kernel": np.eye(6)}, "key": {"kernel": np.eye(6)}}}
    adapters = Lora(2).init(params)
    jax.tree.map(np.testing.assert_array_equal, with_lora(params, adapters), params)
    factors = adapters["a"]["query"]["kernel"]
    factors["up"] += np.arange(12).reshape(2, 6)
    merged = with_lora(params, adapters)["a"]
    assert np.linalg.matrix_rank(merged["query"]["kernel"] - np.eye(6), 1e-4) == 2
    assert merged["key"]["kernel"] is params["a"]["key"]["kernel"]
    with pytest.raises(UserError, match="matches no matrix"):
        Lora(pattern="other").init(params)
    with pytest.raises(UserError, match="not a regular expression"):
        Lora(pattern="*query*")


def test_the_thesis_counts_of_trained_parameters():
    adapters = Lora(32).init(bert_shapes(BertConfig()))
    assert sum(leaf.size for leaf in jax.tree.leaves(adapters)) == 1_179_648
    assert PromptTuning(400).init({"token_embedder": {"embedding": np.ones((1, 8))}}).shape == (
        400,
        8,
    )


def test_a_prompt_of_embeddings_acts_as_their_tokens():
    t5 = load_t5("random:tiny")
    inputs, words = np.array([[9, 8, 1, 0], [7, 1, 0, 0]]), np.array([20, 30, 40])

    @jax.jit
    def run(params):
        model = bind_t5(t5.config, params)
        prompted = with_prompt(model, params["token_embedder"]["embedding"][words])
        longer = np.hstack([np.tile(words, (2, 1)), inputs])
        return [
            (m.encode(x).states, greedy_search(m, x, 4))
            for m, x in ((prompted, inputs), (model, longer))
        ]

    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), *run(t5.load_params()))
