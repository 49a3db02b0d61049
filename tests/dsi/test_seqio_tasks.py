"""The registered tasks and mixtures, through the calls that T5X makes."""

import importlib
import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import seqio

from lljax.data import Corpora, GeneratedCorpora, NaturalQuestions, Query, SeqioMixtures
from lljax.dsi import (
    NaiveDocids,
    QueryGenerator,
    SemanticDocids,
    ThesisRecipe,
    seqio_tasks,
)
from lljax.dsi.named_mixtures import named_sets
from lljax.dsi.seqio_tasks import T5Vocabulary, register
from lljax.errors import UserError
from lljax.models import load_t5
from lljax.retrieval.docids.schemes import assign_docids
from lljax.retrieval.indexing import Indexing
from lljax.retrieval.inputs.mixtures import DocidMixture
from lljax.retrieval.inputs.sources import rates, real_queries
from lljax.retrieval.queries.generator import QueryWriter
from lljax.training import Run

SOURCE = GeneratedCorpora(first_size=12, update_size=4, updates=2)
CORPORA = SOURCE.load().corpora
LENGTHS = {"inputs": 32, "targets": 8}
VOCABULARY = T5Vocabulary()


@pytest.fixture(scope="module")
def t5():
    return load_t5("google-t5/t5-small")


def unregister(prefix):
    for registry in (seqio.TaskRegistry, seqio.MixtureRegistry):
        for name in [name for name in registry.names() if name.startswith(prefix)]:
            registry.remove(name)


@pytest.fixture(autouse=True)
def free_the_names():
    yield
    unregister("toy_")


def indexing_of(run, t5, seed=0):
    return Indexing(run, t5, ThesisRecipe(), CORPORA, seed, 16, 16)


def read(name, split="train", count=None, lengths=LENGTHS, **options):
    converter = seqio.EncDecFeatureConverter(pack=False)
    dataset = seqio.get_dataset(name, lengths, converter, split, **options)
    rows = list(itertools.islice(dataset.as_numpy_iterator(), count))
    keys = ("encoder_input_tokens", "decoder_target_tokens")
    return [np.array([row[key] for row in rows]) for key in keys]


def padded(codes):
    return np.pad(codes, [(0, 0), (0, LENGTHS["targets"] - codes.shape[1])])


def test_examples_are_those_of_our_own_indexer(tmp_path, t5):
    with Run(tmp_path) as run:
        head = assign_docids(NaiveDocids(), indexing_of(run, t5, seed=3), "D2", None, CORPORA)
    codes, corpus, recipe = padded(head.load()["codes"]), CORPORA[1], ThesisRecipe()
    register("toy", SOURCE, 2, seed=3)

    inputs, targets = read("toy_indexing_D1")
    texts = [document.content for document in corpus.documents]
    np.testing.assert_array_equal(inputs, recipe.document_format(t5.tokenizer)(texts))
    np.testing.assert_array_equal(targets, codes[corpus.docids])

    inputs, targets = read("toy_retrieval_D1", "validation")
    texts, docids = zip(*((q.text, q.relevant[0]) for q in corpus.queries["dev"]), strict=True)
    np.testing.assert_array_equal(inputs, recipe.query_format(t5.tokenizer)(texts))
    np.testing.assert_array_equal(targets, codes[list(docids)])


def test_we_train_on_what_the_packaged_tasks_yield_at_their_mixtures_rates(tmp_path, t5):
    register("toy", SOURCE, 2, vocabulary=VOCABULARY)
    indexing = indexing_of(Run(tmp_path), t5)

    def tables(pairs):
        total = sum(rate for _, rate in pairs)
        return {indexing.table(each).tobytes(): pytest.approx(rate / total) for each, rate in pairs}

    ours = DocidMixture(indexing, CORPORA[2:], 2, 0, CORPORA[:2], [real_queries(CORPORA[0])])
    theirs = named_sets(SeqioMixtures("toy_epsmem_U2_r2"), "toy_epsmem_U2_r2", CORPORA)
    assert len(theirs) == 4 and tables(theirs) == tables(rates(ours.mixture))


def test_both_tokenizers_spell_numbers_alike(t5):
    names = [*map(str, np.random.default_rng(0).integers(10 ** np.arange(1, 9).repeat(500)))]
    assert [*map(VOCABULARY.encode, names)] == t5.tokenizer.encode(names)


def test_docids_and_pseudo_queries_come_from_a_run(tmp_path, t5, monkeypatch):
    def write(self, params, documents, decoding, title):
        return [[f"about {document.id}", "zzz"] for document in documents]

    monkeypatch.setattr(QueryWriter, "_generate", write)
    semantic = SemanticDocids("random:tiny", input_length=24, clusters=3, leaf_size=4)
    with Run(tmp_path) as run:
        indexing = indexing_of(run, t5)
        for stage in ("D0", "D1"):  # Only the later stage's are the memory's.
            QueryWriter(QueryGenerator(keep_within=1), t5, indexing).pseudo_queries(
                stage, CORPORA[1]
            )
        head = assign_docids(semantic, indexing, "D1", None, CORPORA[:2])
    register("toy", SOURCE, 2, docids_from=tmp_path, queries_from=tmp_path)
    inputs, targets = read("toy_pseudo_queries_D1")
    assert [VOCABULARY.decode(row.tolist()) for row in inputs] == [
        f"query: about doc{docid}" for docid in range(12, 16)
    ]
    np.testing.assert_array_equal(targets, padded(head.load()["codes"][12:]))

    register("toy_other", replace(SOURCE, seed=1), 2, docids_from=tmp_path)
    register("toy_bytes", SOURCE, 2, docids_from=tmp_path, vocabulary=seqio.ByteVocabulary())
    for name, message in [
        ("toy_indexing_D2", "no docids for D2"),
        ("toy_pseudo_queries_D0", "no finished pseudo-queries"),
        ("toy_other_indexing_D0", "numbered other documents"),
        ("toy_bytes_indexing_D0", "not in this vocabulary"),
    ]:
        with pytest.raises(UserError, match=message):
            read(name)


def test_mixtures_have_the_ratio_and_the_halves():
    register("toy", SOURCE, 2)

    def shares(name):
        mixture = seqio.get_mixture_or_task(f"toy_{name}")
        return {t.name[4:]: mixture.get_rate(t) / mixture.total_rate for t in mixture.tasks}

    def of(kind, total, *parts):
        return {f"{kind}_D{n}": total * part for n, part in enumerate(parts)}

    halves = (3 / 8, 1 / 8, 1 / 2)
    assert shares("cl_U2") == pytest.approx(of("indexing", 1, *halves))
    assert shares("genmem_U2_r32") == pytest.approx(
        of("indexing", 32 / 33, *halves) | of("pseudo_queries", 1 / 33, *halves)
    )
    assert shares("scratch_U1_r2") == pytest.approx(
        of("indexing", 2 / 3, 3 / 4, 1 / 4) | of("retrieval", 1 / 3, 3 / 4, 1 / 4)
    )
    inputs, _ = read("toy_epsmem_U1_r2", count=900, shuffle=True, seed=0, num_epochs=None)
    prompts = Counter(VOCABULARY.decode(row.tolist()).split()[0] for row in inputs)
    assert prompts == pytest.approx({"document:": 600, "query:": 300}, abs=45)


def test_each_epoch_is_shuffled_anew():
    register("toy", SOURCE, 0)
    source = seqio.get_mixture_or_task("toy_indexing_D0").source
    texts = [
        row["inputs_pretokenized"]
        for row in source.get_dataset(seed=0).repeat(2).as_numpy_iterator()
    ]
    assert texts[:12] != texts[12:] and sorted(texts[:12]) == sorted(texts[12:])


@pytest.mark.parametrize(
    ("decodes", "expected"), [(-1, {"hits@1": 25}), (slice(None), {"hits@1": 25, "hits@10": 75})]
)
def test_hits_count_any_relevant_document(decodes, expected):
    class TwoAnswers:
        def load(self):
            queries = [Query(f"q{n}", (n, n + 4)) for n in range(4)]
            return Corpora([replace(CORPORA[0], queries={"test": queries})])

    register("toy", TwoAnswers(), 0)
    _, codes = read("toy_indexing_D0")
    docids = np.full((4, 10), 11)  # The best comes last, as T5X has it.
    docids[0, -1], docids[1, 0], docids[2, 5] = 4, 1, 6

    def predict(dataset):
        return list(enumerate(codes[docids[:, decodes]]))

    converter = seqio.EncDecFeatureConverter(pack=False)
    evaluator = seqio.Evaluator("toy_retrieval_D0", converter, "test")
    metrics, _ = evaluator.evaluate(compute_metrics=True, predict_fn=predict)
    assert metrics.result()["toy_retrieval_D0"] == expected


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("toy_indexing_D0", {"lengths": {"inputs": 8, "targets": 1}}, "cut docids short"),
        ("toy_indexing_D0", {"split": "dev"}, "no split 'dev'"),
        ("toy_indexing_D3", {}, "has 3 corpora"),
        ("toy_genmem_U1_r2", {}, "LLJAX_QUERIES_FROM"),
    ],
)
def test_mistakes_are_named(name, options, message):
    register("toy", SOURCE, 3)
    with pytest.raises(UserError, match=message):
        read(name, **options)


def test_registering_reads_nothing(tmp_path):
    absent = tmp_path / "absent"
    source, vocabulary = NaturalQuestions(absent), T5Vocabulary(str(absent))
    register("toy", source, 5, vocabulary=vocabulary, docids_from=absent, queries_from=absent)
    for name in ("toy", "lljax_nq", "lljax_msmarco", "lljax_msmarco_full"):
        mixture = seqio.get_mixture_or_task(f"{name}_genmem_U1_r32")
        assert set(mixture.output_features) == {"inputs", "targets"}
    assert mixture.output_features["targets"].vocabulary == VOCABULARY  # T5X checks this.


def test_the_environment_names_the_data(shared_data, tmp_path, monkeypatch):
    monkeypatch.setenv("LLJAX_DATA_DIR", str(shared_data / "retrieval" / "nq"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    unregister("lljax_")
    importlib.reload(seqio_tasks)
    converter = seqio.EncDecFeatureConverter(pack=True)
    dataset = seqio.get_dataset("lljax_nq_scratch_U0_r2", LENGTHS, converter, num_epochs=None)
    row = next(dataset.as_numpy_iterator())
    assert VOCABULARY.decode(row["encoder_input_tokens"].tolist()).startswith(
        ("document:", "query:")
    )
    assert VOCABULARY.decode(row["decoder_target_tokens"].tolist()).isdecimal()
