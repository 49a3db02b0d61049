"""DSI++ from end to end, with a tiny model on generated corpora."""

import importlib
import json
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import entropy

from lljax import dsi
from lljax.data import Corpora, Corpus, GeneratedCorpora, Query
from lljax.errors import UserError
from lljax.methods import Method, Sam, chain
from lljax.models import load_t5
from lljax.retrieval.evaluation import judgements
from lljax.training import Artifact, Budget, Run
from lljax.training.logs import read_rows

SOURCE = GeneratedCorpora(first_size=24, update_size=8, updates=1)
GENERATOR = dsi.QueryGenerator(
    budget=Budget(20, eval_every=10),
    decoding=dsi.QueryDecoding("sample", per_document=2, max_length=8),
    prompt="ask:",
    input_length=32,
    batch_size=16,
)
STUDY = dsi.DsiStudy(
    SOURCE,
    "random:tiny",
    dsi.ThesisRecipe(learning_rate=0.03, indexing_prompt="d", retrieval_prompt="q"),
    dsi.ContinualIndexing("Dn"),
    first=dsi.Training(Budget(300, eval_every=100), ratio=1),
    update=dsi.Training(Budget(150), ratio=2),
    batch_size=16,
    allow_unused=True,
)


@dataclass(frozen=True)
class Given:
    corpora: list

    def load(self):
        return Corpora(self.corpora)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """The folder of a run of `STUDY`, whose first stage the others take over."""
    folder = tmp_path_factory.mktemp("first")
    with Run(folder) as run:
        STUDY.run(run)
    return folder


@pytest.fixture
def run_with(tmp_path, first):
    def run_study(name="run", **changes):
        with Run(tmp_path / name, reuse=first) as run:
            return replace(STUDY, **changes).run(run)

    return run_study


def last_row(results, metric):
    return results["metrics"][metric]["matrix"][-1]


def weights(folder, stage="D1"):
    return Artifact(Run(folder).folder / "artifacts" / stage / "train", "").load()


def test_it_learns_and_then_forgets(first):
    results = json.loads((first / "results.json").read_text())
    assert (results["format_version"], results["stages"]) == (3, ["D0", "D1"])
    assert [*results["metrics"]] == ["indexing_accuracy", "hits@1", "hits@10", "mrr@10"]
    (before,), (after, new) = results["metrics"]["indexing_accuracy"]["matrix"]
    assert (before, new) == (100, 100)
    assert after < 90
    assert results["metrics"]["indexing_accuracy"]["forgetting"] == pytest.approx(before - after)
    assert results["metrics"]["hits@1"]["matrix"][0][0] > 70
    assert results["baselines"]["bm25"]["hits@1"]["average"] == 100
    assert json.loads((first / "manifest.json").read_text())["source"] == "GeneratedCorpora"


def test_replay_keeps_the_old_corpus(run_with):
    results = run_with(method=dsi.ContinualIndexing("Un", dsi.EpisodicMemory("Un")))
    assert min(last_row(results, "indexing_accuracy")) > 95
    assert min(last_row(results, "hits@1")) > 70


def test_ewc_holds_the_old_rows_and_leaves_the_new_free(run_with, tmp_path, first):
    held = run_with(ewc=dsi.Ewc(1e6, examples=64, labels="model"))
    past = Artifact(Run(tmp_path / "run").folder / "artifacts/D0/fisher", "").load()

    def penalty(folder):
        params = weights(folder)
        params["head"]["rows"] = params["head"]["rows"][:24]
        terms = jax.tree.map(
            lambda f, a, w: f * (w - a) ** 2, past["fisher"], past["anchor"], params
        )
        return sum(term.sum() for term in jax.tree.leaves(terms))

    assert penalty(tmp_path / "run") < 0.2 * penalty(first)
    assert last_row(held, "indexing_accuracy")[1] > 50
    run_with("zero", ewc=dsi.Ewc(0, examples=8))
    np.testing.assert_allclose(
        *(weights(folder)["head"]["rows"] for folder in (tmp_path / "zero", first)), atol=1e-3
    )


def test_no_query_of_a_later_corpus_and_no_test_query_reaches_training(tmp_path, run_with):
    method = dsi.ContinualIndexing("Un", dsi.GenerativeMemory(GENERATOR))
    update = dsi.Training(Budget(20, eval_every=10), ratio=2)
    old, new = SOURCE.load().corpora
    junk = [Query("ba ba", (new.first_docid,))]
    hidden = [
        replace(old, queries={**old.queries, "test": [Query("ba ba", (0,))]}),
        replace(new, queries=dict.fromkeys(new.queries, junk)),
    ]
    run_with("real", method=method, update=update)
    run_with("hidden", method=method, update=update, corpora=Given(hidden))
    jax.tree.map(
        np.testing.assert_array_equal, *(weights(tmp_path / n) for n in ("real", "hidden"))
    )

    written = json.loads((tmp_path / "real/artifacts/D1/queries_D1/value.json").read_text())
    assert Counter(docid for _, docid in written) == dict.fromkeys(new.docids, 2)
    rows = [row for row in read_rows(tmp_path / "real") if row["phase"] == "generator"]
    assert sum(row["loss"] for row in rows[10:]) < sum(row["loss"] for row in rows[:10])
    assert [row["step"] for row in rows if "dev_score" in row] == [10, 20]


def test_generated_train_queries_share_the_memorys_generator(tmp_path, run_with):
    brief = dsi.Training(Budget(2))
    many = replace(GENERATOR, decoding=replace(GENERATOR.decoding, per_document=5))
    method = dsi.ContinualIndexing("Un", dsi.GenerativeMemory(GENERATOR, "Dn"))
    run_with(train_queries=many, method=method, first=brief, update=brief)
    phases = json.loads((tmp_path / "run/phases.json").read_text())["phases"]
    assert [each["phase"] for each in phases[:3]] == ["generator", "queries_D0", "train"]
    assert "pseudo-queries" in phases[2]["inputs"]["queries"][0]
    assert [each["phase"] for each in phases].count("generator") == 1


def test_a_judgement_on_a_later_corpus_counts_once_that_is_indexed():
    old, new = SOURCE.load().corpora
    first, *rest = old.queries["test"]
    linked = replace(first, relevant=(*first.relevant, new.first_docid))
    changed = replace(old, queries={**old.queries, "test": [linked, *rest]})
    assert judgements([changed], "test") == judgements([old], "test")
    assert judgements([changed, new], "test") != judgements([old, new], "test")


def test_the_mixture_has_ratio_r_and_old_and_new_by_halves(tmp_path):
    source = GeneratedCorpora(first_size=24, update_size=8, updates=2)
    stage = replace(STUDY, corpora=source).check(Run(tmp_path))[-1]
    method = dsi.ContinualIndexing("Un", dsi.EpisodicMemory("Un"))
    fit, corpora = stage.plain_fit(), [each.data.corpus for each in stage.so_far]
    for part in method.parts():
        fit = part.configure(stage, fit, None)
    inputs, docids = fit.main.batches(480).examples(0)
    texts = stage.data.indexing.t5.tokenizer.decode(inputs)
    stages = np.searchsorted([24, 32], docids, side="right")
    assert Counter(zip((text[0] for text in texts), stages, strict=True)) == {
        ("d", 0): 120, ("d", 1): 40, ("d", 2): 160, ("q", 0): 60, ("q", 1): 20, ("q", 2): 80,
    }  # fmt: skip
    documents = [document for corpus in corpora for document in corpus.documents]
    assert all(text.split()[1] in documents[d].text for text, d in zip(texts, docids, strict=True))


def test_forgetting_events(run_with, tmp_path):
    results = run_with(
        corpora=replace(SOURCE, updates=0),
        first=dsi.Training(Budget(40, eval_every=2), ratio=1),
        forgetting_events=True,
    )
    curves = results["memorization"]
    assert curves["steps"] == [*range(2, 41, 2)]
    assert results["metrics"]["indexing_accuracy"]["average"] in curves["indexing_accuracy"]
    events = json.loads((tmp_path / "run/artifacts/D0/forgetting_events/value.json").read_text())
    assert events.keys() == {f"doc{n}" for n in range(24)}
    histogram = dict(enumerate([curves["never_recalled"], *curves["documents_by_events"]], -1))
    assert Counter(events.values()) == Counter(histogram)
    # Accuracy cannot fall without as many documents being forgotten.
    falls = -np.diff(curves["indexing_accuracy"]).clip(max=0).sum() * 24 / 100
    assert sum(count for count in events.values() if count > 0) >= round(falls) > 0


@pytest.mark.parametrize(
    ("memory", "message"),
    [
        (dsi.EpisodicMemory("Dn"), "no training queries to replay when D1 arrives"),
        (dsi.GenerativeMemory(GENERATOR), "no training queries to fine-tune"),
        (dsi.GenerativeMemory(replace(GENERATOR, budget=Budget(0), input_length=4)), "no room"),
    ],
)
def test_a_method_that_cannot_work_is_refused_before_training(tmp_path, run_with, memory, message):
    bare = [replace(each, queries={**each.queries, "train": []}) for each in SOURCE.load().corpora]
    with pytest.raises(UserError, match=message):
        run_with(corpora=Given(bare), method=dsi.ContinualIndexing("Un", memory))
    assert not (tmp_path / "run/phases.json").exists()


def test_reused_pseudo_queries_follow_their_documents_to_new_docids(tmp_path):
    brief, untuned = dsi.Training(Budget(1)), replace(GENERATOR, budget=Budget(0))
    method = dsi.ContinualIndexing("Un", dsi.GenerativeMemory(untuned, "Dn"))
    old, new = SOURCE.load().corpora
    for size in (24, 20):
        none = dict.fromkeys(old.queries, ())
        corpora = [
            Corpus("D0", 0, old.documents[:size], none),
            Corpus("D1", size, new.documents, none),
        ]
        with Run(tmp_path / str(size), reuse=[] if size == 24 else tmp_path / "24") as run:
            replace(STUDY, corpora=Given(corpora), method=method, first=brief, update=brief).run(
                run
            )
    written = json.loads((tmp_path / "20/artifacts/D1/queries_D1/value.json").read_text())
    assert {docid for _, docid in written} == {*range(20, 28)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "random:huge"}, "random:"),
        ({"microbatches": 3}, "does not divide"),
        ({"train_queries": replace(GENERATOR, microbatches=3)}, "does not divide"),
        ({"method": dsi.GenerativeMemory(replace(GENERATOR, model="random:huge"))}, "random:"),
        ({"recipe": dsi.ThesisRecipe(input_length=2)}, "no room"),
    ],
)
def test_what_is_cheap_is_checked_before_the_data_is_read(tmp_path, changes, message):
    class Unread:
        def load(self):
            pytest.fail("The data is read.")

    with pytest.raises(UserError, match=message):
        replace(STUDY, corpora=Unread(), **changes).check(Run(tmp_path))


def test_the_folder_holds_no_text_unless_it_is_asked_to(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    corpora = [
        replace(corpus, documents=[replace(d, title=f"title {d.text}") for d in corpus.documents])
        for corpus in SOURCE.load().corpora
    ]
    brief, method = dsi.Training(Budget(2)), dsi.ContinualIndexing("Un", dsi.EpisodicMemory())
    study = replace(STUDY, corpora=Given(corpora), method=method, first=brief, update=brief)
    texts = [d.title for corpus in corpora for d in corpus.documents]
    texts += [q.text for corpus in corpora for split in corpus.queries.values() for q in split]
    tokens = [
        np.int32(each[:6]).tobytes() for each in load_t5("random:tiny").tokenizer.encode(texts)
    ]

    def leaks(**changes):
        with Run(tmp_path / "run") as run:
            results = replace(study, **changes).run(run)
        files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
        marks = [*tokens, *map(str.encode, texts)]
        found = {path.name for path, held in files.items() if any(m in held for m in marks)}
        return found, results["examples"]

    assert leaks() == (set(), [])
    found, examples = leaks(keep_documents=True)
    assert found == {"results.json", "D0.json", "D1.json"}
    assert [e["query"] for e in examples] == [
        q.text for c in corpora for q in c.queries["test"][:2]
    ]
    assert all(len(example["retrieved"]) == 3 for example in examples)


@dataclass(frozen=True)
class LastTwo(Method):
    name = "cl(Dn-1 + Dn)"
    needs = ("docids",)

    def configure(self, stage, fit, state):
        return stage.add_documents(fit, stage.earlier[-1:]) if stage.index else fit


def test_a_method_chooses_the_corpora_to_index(run_with):
    results = run_with(corpora=replace(SOURCE, updates=2), method=LastTwo())
    _, second, (oldest, *last_two) = results["metrics"]["indexing_accuracy"]["matrix"]
    assert min(second + last_two) > 95 > oldest


def test_training_from_scratch_comes_first_in_a_chain(tmp_path):
    with pytest.raises(UserError, match="Put it first"):
        replace(STUDY, method=chain(Sam(), dsi.FromScratch())).check(Run(tmp_path))


@pytest.fixture(scope="module")
def lwf():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "examples")
        yield importlib.import_module("lwf").Lwf


def test_lwf_keeps_the_old_docids_odds(lwf, run_with, tmp_path, first):
    run_with(method=lwf(strength=10.0))
    stage = STUDY.check(Run(first))[1]
    batch = jax.tree.map(lambda x: x[0], stage.plain_fit().main.batches(16).batch(0, 1, [0]))
    logits = jax.jit(stage.problem.logits, static_argnums=2)

    def odds(folder, name):
        params = stage.problem.allocate(weights(folder, name))
        return softmax(logits(params, batch, False)[:, :24] / 2, axis=1)

    held, plain = (
        entropy(odds(first, "D0"), odds(f, "D1"), axis=1) for f in (tmp_path / "run", first)
    )
    assert held.mean() < plain.mean() / 2


@pytest.mark.parametrize(
    ("docids", "is_chained"), [(None, True), (dsi.NaiveDocids(), False), (dsi.NaiveDocids(), True)]
)
def test_lwf_runs_on_each_kind_of_docid_and_in_a_chain(lwf, run_with, tmp_path, docids, is_chained):
    method = chain(dsi.ContinualIndexing(), lwf(), Sam()) if is_chained else lwf()
    brief = dsi.Training(Budget(20), ratio=2)
    run_with(recipe=replace(STUDY.recipe, docids=docids), method=method, first=brief, update=brief)
    rows = [row for row in read_rows(tmp_path / "run") if row["stage"] == "D1"]
    assert all(0 < row["loss/lwf"] < 20 for row in rows)
    assert rows[-1]["loss/docid"] < rows[0]["loss/docid"]
    inputs = Run.open(tmp_path / "run").phases["D1/train"].inputs
    assert (len(inputs["old_documents"]), inputs.get("sam_rho")) == (
        (1, 0.05) if is_chained else (0, None)
    )
