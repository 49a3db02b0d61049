"""DSI++ from end to end, with a tiny model on generated corpora."""

import json
from collections import Counter
from dataclasses import dataclass, replace

import jax
import numpy as np
import pytest

from lljax import dsi
from lljax.data import Corpora, Corpus, GeneratedCorpora, Query
from lljax.dsi.evaluation import judgements
from lljax.errors import UserError
from lljax.models import load_t5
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
    assert (results["format_version"], results["stages"]) == (1, ["D0", "D1"])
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
    assert rows[1]["loss"] < rows[0]["loss"]
    assert all("dev_score" in row for row in rows)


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
    corpora = GeneratedCorpora(first_size=24, update_size=8, updates=2).load().corpora
    with Run(tmp_path) as run:
        trainer = dsi.Trainer(STUDY, run, corpora, load_t5("random:tiny"))
        mixture = trainer.mixture(
            corpora[:2], corpora[2:], [*map(trainer.real_queries, corpora)], 2
        )
        inputs, docids = trainer.batches(mixture, 480, seed=0).examples(0)
    texts = trainer.t5.tokenizer.decode(inputs)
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
