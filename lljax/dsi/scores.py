"""The scores of a DSI++ stage, and the choice of its checkpoint on dev data."""

import functools
from collections.abc import Sequence
from typing import Any

from lljax.data import Corpus, Document, Query
from lljax.models.trees import Params
from lljax.retrieval import bm25, memorization
from lljax.retrieval.evaluation import judgements, retrieval_scores
from lljax.training import Fit, Stage
from lljax.training.logs import progress_bar

_EXAMPLES = 2  # The first test queries of each corpus are shown, whatever they retrieve.
_SHOWN = 3  # Documents that are shown for each of them.


def corpora_so_far(stage: Stage) -> list[Corpus]:
    return [each.data.corpus for each in stage.so_far]


def with_checkpoint_selection(stage: Stage, fit: Fit, uses_queries: bool) -> Fit:
    """Returns `fit`, scored on the corpora that it has come to index, so as to keep its best step.

    Args:
        stage: The stage that it learns.
        fit: A fit whose main source is a `DocidMixture`.
        uses_queries: Whether dev queries count, beside the accuracy of indexing.
    """
    study, evaluator = stage.study, stage.data.indexing.evaluator
    indexed = [*fit.main.old, *fit.main.new]
    view = fit.view or (lambda params: params)

    def dev_score(params: Params) -> float:
        return evaluator.dev_score(view(params), indexed, uses_queries, study.dev_sample)

    def observe(params: Params) -> dict[str, Any]:
        recalled = evaluator.recalled(view(params), stage.data.corpus, study.indexing_sample)
        return memorization.recall_record(recalled)

    if study.forgetting_events and not stage.index:
        fit = fit.replace(observe=observe).record(watched_documents=study.indexing_sample or "all")
    prepare = functools.partial(evaluator.prepare, indexed, uses_queries, study.dev_sample)
    fit = fit.replace(dev_score=fit.dev_score or dev_score).with_execution(prepare_scoring=prepare)
    dev_queries = judgements(indexed, "dev") if uses_queries else None
    return fit.record(dev_sample=study.dev_sample, dev_queries=dev_queries)


def scored_row(stage: Stage) -> dict[str, Any]:
    """Scores the stage's indexer, and stores the user's id for each of its docids."""
    study, run, corpus, corpora = stage.study, stage.run, stage.data.corpus, corpora_so_far(stage)
    row = {}
    if study.forgetting_events and not stage.index:
        assert stage.model
        sample = study.indexing_sample
        row["memorization"] = memorization.forgetting_events(run, stage.model, corpus, sample)
    if study.keep_documents:
        documents = [{"id": d.id, "title": d.title, "text": d.text} for d in corpus.documents]
        run.publish(f"documents/{stage.name}.json", {"documents": documents})
    inputs: dict[str, Any] = {"documents": corpus.documents_digest}
    run.map(stage.name, "ids", inputs, lambda: [each.id for each in corpus.documents])

    inputs = {"indexer": stage.model, "queries": judgements(corpora, "dev", "test")}
    inputs["indexing_sample"] = study.indexing_sample
    row |= run.map(stage.name, "score", inputs, lambda: _indexer_scores(stage)).load()
    if study.bm25:
        inputs = {"documents": [each.documents_digest for each in corpora]}
        inputs["queries"] = judgements(corpora, "test")
        row["bm25"] = run.map(stage.name, "bm25", inputs, lambda: _bm25_scores(corpora)).load()
    elif stored := run.recorded(stage.name, "bm25"):
        row["bm25"] = stored.load()
    return row


def example_queries(corpora: Sequence[Corpus], row: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns a few test queries of each corpus, with what they retrieved for a stage's `row`."""
    if "ranked" not in row:  # The row holds the examples whole.
        return row["examples"]
    return [
        _example(corpora, corpus, query, ranked)
        for corpus, rankings in zip(corpora, row["ranked"], strict=True)
        for query, ranked in zip(corpus.queries["test"], rankings, strict=False)
    ]


def _indexer_scores(stage: Stage) -> dict[str, Any]:
    params, evaluator = stage.runtime.load(stage.model), stage.data.indexing.evaluator
    row: dict[str, Any] = {"test": [], "dev": [], "ranked": []}
    with progress_bar(f"{stage.name}/score", len(stage.so_far), "corpus") as bar:
        for corpus in corpora_so_far(stage):
            recalled = evaluator.recalled(params, corpus, stage.study.indexing_sample)
            for split in ("dev", "test"):
                ranked = evaluator.rank_queries(params, corpus.queries[split])
                scores = retrieval_scores(ranked, corpus.queries[split])
                row[split].append({"indexing_accuracy": 100 * float(recalled.mean())} | scores)
            row["ranked"].append(ranked[:_EXAMPLES, :_SHOWN].tolist())
            bar.update()
    return row


def _bm25_scores(corpora: Sequence[Corpus]) -> list[dict[str, float | None]]:
    index = bm25.Bm25(each.content for corpus in corpora for each in corpus.documents)
    tests = [corpus.queries["test"] for corpus in corpora]
    return [retrieval_scores(index.rank([q.text for q in test]), test) for test in tests]


def _example(
    corpora: Sequence[Corpus], corpus: Corpus, query: Query, ranked: Sequence[int]
) -> dict[str, Any]:
    def document(docid: int) -> Document:
        home = next(each for each in corpora if docid in each.docids)
        return home.documents[docid - home.first_docid]

    return {
        "stage": corpus.name,
        "query": query.text,
        "relevant": [document(d).id for d in query.relevant if d < corpora[-1].docids.stop],
        "retrieved": [
            {"id": document(d).id, "title": document(d).title, "relevant": d in query.relevant}
            for d in ranked
            if d >= 0
        ],
    }
