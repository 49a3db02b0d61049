"""The decoder and its problem, against a forward pass and greedy decoding in NumPy."""

import jax
import numpy as np
import optax
import pytest
from scipy.special import expit, log_softmax, softmax

from lljax import Run
from lljax.errors import UserError
from lljax.models import Lora, with_lora
from lljax.models.decoder import tiny_decoder
from lljax.models.decoder.chat import Tokens
from lljax.problems import NextTokens
from lljax.problems.generator import Generator
from lljax.problems.packed_rows import by_example, packed, prompt_rows
from lljax.training import Budget, Epochs, Fit, Table
from lljax.training.logs import read_rows

PROBLEM = NextTokens(tiny_decoder(12))
PAIRS = [([3, 4], [5]), ([6], [7, 8, 9, 10]), ([2, 2, 2], [11, 1]), ([9], [])]
ROWS = PROBLEM.encode(PAIRS, 6)


@pytest.fixture(scope="module")
def params():
    """Large weights, so that attention is far from even."""
    generator = np.random.default_rng(0)
    return jax.tree.map(
        lambda x: np.float32(generator.normal(0, 0.4, x.shape)), PROBLEM.pretrained()
    )


def last_logits(body, tokens):
    def norm(x, layer):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * layer["scale"]

    def rotated(x):  # Each head's halves are the real and the imaginary parts.
        turns = np.exp(1j * np.outer(range(len(x)), 10_000 ** (-np.arange(4) / 4)))
        return (x[..., :4] + 1j * x[..., 4:]) * turns[:, None]

    x = (table := np.float64(body["token_embedder"]["embedding"]))[tokens]
    for layer in (body["layers_0"], body["layers_1"]):
        w = {name: part["kernel"] for name, part in layer.items() if "kernel" in part}
        h = norm(x, layer["attention_norm"])
        q, k, v = ((h @ w[name]).reshape(len(x), -1, 8) for name in ("query", "key", "value"))
        scores = np.einsum("qhd,khd->hqk", rotated(q), rotated(k).repeat(2, 1).conj()).real
        weights = softmax(np.where(np.tri(len(x)), scores / np.sqrt(8), -np.inf), -1)
        x = x + np.einsum("hqk,khd->qhd", weights, v.repeat(2, 1)).reshape(len(x), -1) @ w["out"]
        h = norm(x, layer["mlp_norm"])
        x = x + (h @ w["wi_gate"] * expit(h @ w["wi_gate"]) * (h @ w["wi"])) @ w["wo"]
    return table @ norm(x, body["final_norm"])[-1]


def response_losses(params, prompt, response):
    tokens = [*prompt, *response, 0]
    places = range(len(prompt), len(tokens))
    return [-log_softmax(last_logits(params["body"], tokens[:n]))[tokens[n]] for n in places]


def test_the_loss_is_that_of_each_response_token_given_only_those_before_it(params):
    sums = jax.jit(PROBLEM.loss)(params, ROWS)
    losses = np.concatenate([response_losses(params, *pair) for pair in PAIRS])
    assert (sums.total, sums.count) == pytest.approx((losses.sum(), len(losses)), rel=1e-4)


def test_packed_texts_have_the_losses_that_they_have_alone(params, monkeypatch):
    pairs = [([3, 4, 5, *prompt], response) for prompt, response in PAIRS * 3]
    texts = [Tokens([*a, *b, 0], [False] * len(a) + [True] * (len(b) + 1)) for a, b in pairs]
    rows = packed(texts, 21)
    assert len(rows["inputs"]) == 3 and (rows["segments"] == 1).sum(1).tolist() == [3] * 3
    expected = sorted(sum(response_losses(params, *pair)) for pair in pairs)
    gradients = []
    for block, chunk in ((512, 256), (8, 4)):  # Whole, and then in blocks as a long row is.
        monkeypatch.setattr("lljax.models.decoder.attention._QUERIES_AT_ONCE", block)
        monkeypatch.setattr("lljax.problems.next_tokens._LOGITS_AT_ONCE", chunk)
        batch = PROBLEM.collate(rows)
        losses = jax.jit(lambda p, b: PROBLEM.judge(p, b))(params, batch)["losses"]
        np.testing.assert_allclose(sorted(by_example(losses, rows)), expected, rtol=1e-4)
        gradients.append(jax.jit(jax.grad(lambda p, b: PROBLEM.loss(p, b).total))(params, batch))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-3), *gradients)


def test_a_long_row_needs_memory_in_proportion_to_its_length(params):
    def temporary_bytes(length):
        rows = PROBLEM.collate(PROBLEM.encode([([1], [2] * (length - 1))], length))
        step = jax.jit(jax.grad(lambda p, batch: PROBLEM.loss(p, batch).total))
        return step.lower(params, rows).compile().memory_analysis().temp_size_in_bytes

    assert temporary_bytes(10_240) < 10.5 * temporary_bytes(1024)


def test_decoding_with_a_cache_is_greedy(params):
    rows = prompt_rows([prompt for prompt, _ in PAIRS], 6)
    for (prompt, _), found in zip(PAIRS, jax.jit(PROBLEM.generate)(params, rows), strict=True):
        tokens = [*prompt]
        for _ in range(6):
            tokens.append(tokens[-1] and last_logits(params["body"], tokens).argmax())
        assert found.tolist() == tokens[len(prompt) :]


def test_samples_follow_the_models_distribution_at_their_temperature(params):
    rows = prompt_rows([[3, 4]] * 4000, 1, temperature=2)
    shares = np.bincount(jax.jit(PROBLEM.generate)(params, rows)[:, 0], minlength=12) / 4000
    np.testing.assert_allclose(shares, softmax(last_logits(params["body"], [3, 4]) / 2), atol=0.025)


def test_an_adapter_in_the_layer_equals_a_merged_one(params):
    adapters = jax.tree.map(lambda x: x + 0.1, Lora(2, "kernel$").init(params["body"]))
    apart = PROBLEM.logits(params | {"lora": adapters}, ROWS)
    merged = PROBLEM.logits({"body": with_lora(params["body"], adapters)}, ROWS)
    np.testing.assert_allclose(apart, merged, atol=1e-4)
    assert np.abs(apart - PROBLEM.logits(params, ROWS)).max() > 0.1


@pytest.mark.parametrize("microbatches", [1, 2])
def test_a_term_is_a_mean_over_what_it_says(params, microbatches, tmp_path):
    def by_token(problem, params, batch):
        return 1.0 * batch["labels"]

    def by_example(problem, params, batch):
        return 1.0 * batch["inputs"][:, 0]

    batches = {"main": Epochs([Table("pairs", {"train": ROWS})], 4)}
    fit = Fit(PROBLEM, lambda: params, batches, optax.sgd(0), Budget(1), microbatches=microbatches)
    fit = fit.add_loss("token", by_token).add_loss("example", by_example)
    with Run(tmp_path) as run:
        run.fit("A", "train", fit.add_loss("response", by_token, over="examples"))
    (row,) = read_rows(tmp_path)
    total = sum(sum(response) for _, response in PAIRS)  # There are 7 of them, and 4 end tokens.
    found = [row[f"loss/{name}"] for name in ("token", "example", "response")]
    assert found == pytest.approx([total / 11, (3 + 6 + 2 + 9) / 4, total / 4], rel=1e-5)


def test_the_generator_of_pseudo_queries_tunes_a_decoder_and_writes_with_it(tmp_path):
    with Run(tmp_path) as run:
        generator = Generator(run.runtime(PROBLEM, 4))
        batches = Epochs([Table("pairs", {"train": ROWS})], 4)
        tuned = run.fit("A", "generator", generator.fit(batches, optax.adam(0.01), Budget(60), {}))
        prompts = prompt_rows([prompt for prompt, _ in PAIRS], 5)
        written = generator.write(generator.load(tuned), [prompts], 4, "Writing", "row")
        assert [np.trim_zeros(each).tolist() for each in written] == [b for _, b in PAIRS]


@pytest.mark.parametrize(("pair", "message"), [(([], [1]), "empty"), (([1] * 4, [1] * 3), "7 tok")])
def test_an_example_that_fits_no_row_is_refused(pair, message):
    with pytest.raises(UserError, match=f"Example 2 .*{message}"):
        PROBLEM.encode([PAIRS[0], pair], 6)
