"""Writing pseudo-queries at a few lengths, and filtering them."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from lljax.data import SPLITS, Corpus, Document
from lljax.dsi import FastRecipe, QueryDecoding, QueryGenerator
from lljax.models import load_t5
from lljax.problems.seq2seq import Seq2Seq, fitted_lengths
from lljax.retrieval.indexing import Indexing
from lljax.retrieval.inputs.text import InputFormat, pad
from lljax.retrieval.queries.generator import QueryWriter
from lljax.retrieval.queries.pairs import PairBatches
from lljax.retrieval.queries.round_trip import round_trip
from lljax.training import Run

TEXTS = ["ba do " * 200, "ki lu", "mo " * 50, "zu pe ra"]
SAMPLING = QueryGenerator(
    decoding=QueryDecoding("sample", per_document=3, max_length=6),
    prompt="ask:",
    input_length=256,
    decode_batch_size=2,
)


@pytest.fixture(scope="module")
def t5():
    return load_t5("random:tiny")


def written(folder, t5, generator, reuse=()):
    documents = [Document(str(n), "", text) for n, text in enumerate(TEXTS)]
    corpus = Corpus("D1", 7, documents, dict.fromkeys(SPLITS, ()))
    with Run(folder, reuse=reuse) as run:
        writer = QueryWriter(generator, t5, Indexing(run, t5, FastRecipe(), [corpus], 0, 4, 4))
        return list(writer.pseudo_queries("D1", corpus).pairs())


def test_a_row_gets_the_least_of_a_few_lengths_that_holds_it():
    rows = [[5] * size for size in (1, 128, 129, 512, 513, 1024)]
    assert fitted_lengths(pad(rows, 1024)).tolist() == [128, 128, 256, 512, 1024, 1024]
    assert fitted_lengths(pad(rows[:1], 192)).tolist() == [192]


def test_shorter_padding_changes_no_query(tmp_path, t5, monkeypatch):
    assert {*fitted_lengths(SAMPLING.input_format(t5.tokenizer)(TEXTS))} == {128, 256}
    fitted = written(tmp_path / "fitted", t5, SAMPLING)
    monkeypatch.setattr("lljax.problems.seq2seq.fitted_lengths", lambda x: np.full(len(x), 256))
    assert fitted == written(tmp_path / "padded", t5, SAMPLING)


def test_all_hosts_cut_a_batch_alike_and_its_loss_stays(t5):
    forms = InputFormat(t5.tokenizer, 512), InputFormat(t5.tokenizer, 6)
    texts = ["ba", "do " * 150]
    batches = PairBatches([("ki", 0), ("lu", 1)], texts.__getitem__, *forms, 2, 0)
    assert {batches.batch(0, 2, [host])["inputs"].shape for host in (0, 1)} == {(1, 1, 256)}
    cut = jax.tree.map(lambda x: x[0], batches.batch(0, 1, [0]))
    padded = cut | {"inputs": np.pad(cut["inputs"], [(0, 0), (0, 256)])}
    loss, params = jax.jit(Seq2Seq(t5.config).loss), t5.load_params()
    np.testing.assert_allclose(*(jax.tree.leaves(loss(params, x)) for x in (cut, padded)), 1e-5)


def test_a_query_must_find_its_document_unless_it_is_that_documents_best():
    texts = ["green tea leaves", "black tea, strong tea", "coffee beans"]
    own, second, other = ("green leaves", 10), ("tea", 10), ("coffee", 10)
    poor = [("water", 11), ("green tea", 11), ("beans", 11)]
    pairs = [second, own, other, *poor, ("what is it", 12)]
    assert round_trip(pairs, texts, 10, 1) == [own, poor[1], pairs[-1]]
    assert round_trip(pairs, texts, 10, 3) == [second, own, poor[1], pairs[-1]]


def test_a_filter_takes_over_the_queries_that_were_written(tmp_path, t5, monkeypatch):
    asked = [["ba do", "ki"], ["mo", "lu"], ["mo"], ["zu", "pe"]]
    monkeypatch.setattr(QueryWriter, "_generate", lambda *_: asked)
    assert len(written(tmp_path / "all", t5, SAMPLING)) == 7
    monkeypatch.setattr(QueryWriter, "_generate", None)
    kept = written(tmp_path / "kept", t5, replace(SAMPLING, keep_within=1), tmp_path / "all")
    assert kept == [("ba do", 7), ("lu", 8), ("mo", 9), ("zu", 10), ("pe", 10)]
