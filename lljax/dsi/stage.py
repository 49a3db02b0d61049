"""A corpus of DSI++: its plain fit, what a method can add to that, and its scores."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lljax.data import Corpus, Document, Query
from lljax.fingerprint import seed_for
from lljax.models import PretrainedT5, trees
from lljax.models.trees import Params
from lljax.retrieval import bm25, memorization
from lljax.retrieval.evaluation import judgements, retrieval_scores
from lljax.retrieval.indexing import Examples, Indexing
from lljax.retrieval.inputs.sources import QuerySet, real_queries
from lljax.retrieval.queries.generator import QueryGenerator, QueryWriter
from lljax.training import Artifact, Fit, Stage, diagonal_fisher
from lljax.training.logs import progress_bar

_EXAMPLES = 2  # The first test queries of each corpus are shown, whatever they retrieve.
_SHOWN = 3


class DsiStage(Stage):
    """The first is learnt with its real queries. The plain fit of a later one is cl(Dn).

    Attributes:
        corpus: Its documents and queries.
        indexing: The study's model and recipe.
        models: Loads a T5 by its name.
        skipped: In the first stage, what the data's reader left out.
    """

    skipped: Mapping[str, int] = {}

    def __init__(
        self,
        study: Any,
        indexing: Indexing,
        models: Callable[[Any], PretrainedT5],
        earlier: Sequence["DsiStage"],
    ):
        self.indexing, self.corpus, self._models = indexing, indexing.corpora[len(earlier)], models
        super().__init__(study, indexing.run, self.corpus.name, earlier, indexing.indexer)
        self._writers: dict[Any, QueryWriter] = earlier[0]._writers if earlier else {}
        self._is_anew = not earlier

    @property
    def corpora(self) -> Sequence[Corpus]:
        """The earlier corpora and this one."""
        return self.indexing.corpora[: self.index + 1]

    @property
    def old_outputs(self) -> np.ndarray:
        return self.indexing.indexer.old_outputs(self.corpus.first_docid, self.corpus.docids.stop)

    def load(self, model: Artifact | None) -> Params:
        params = self.indexing.load(model)
        return self.indexing.indexer.allocate(params) if model else params

    def plain_fit(self) -> Fit:
        return self._plain_fit

    def from_scratch(self) -> Fit:
        """The pre-trained T5 on all documents and queries so far, with the first settings."""
        self._is_anew = True
        if generator := self.study.train_queries:
            writer = self.writer(generator, "train_queries")
            queries = [writer.pseudo_queries(self.name, corpus) for corpus in self.corpora]
        else:
            queries = self.real_queries(self.so_far)
        return self._on_devices(
            self.indexing.declare(None, self.corpora, self.study.first, queries=queries)
        )

    def add_documents(self, fit: Fit, stages: Sequence["DsiStage"]) -> Fit:
        """`fit`, with the documents of these earlier stages as half of what it indexes."""
        main: Any = fit.batches["main"]
        wanted = {each.name for each in (*stages, *main.old)} - {each.name for each in main.new}
        old = [corpus for corpus in self.corpora if corpus.name in wanted]
        return dataclasses.replace(main, old=old).into(fit)

    def add_queries(self, fit: Fit, queries: Sequence[QuerySet]) -> Fit:
        """`fit` with these queries too: one for every `ratio` indexing examples."""
        main: Any = fit.batches["main"]
        distinct = {each.name: each for each in (*main.queries, *queries)}
        return dataclasses.replace(main, queries=[*distinct.values()]).into(fit)

    def real_queries(self, stages: Sequence["DsiStage"]) -> list[QuerySet]:
        """The training queries of those of `stages` that have any."""
        return [real_queries(each.corpus) for each in stages if each.corpus.queries["train"]]

    def writer(self, generator: QueryGenerator, purpose: str = "memory") -> QueryWriter:
        """The generator's phases, which all stages share."""
        if (key := (generator, purpose)) not in self._writers:
            self._writers[key] = QueryWriter(
                generator, self._models(generator.model), self.indexing
            )
        return self._writers[key]

    def complete(self, phase: str, fit: Fit) -> Fit:
        """Checkpoints are selected on the corpora that the fit has come to index."""
        main, study = fit.batches["main"], self.study
        origin = (None, self.corpora) if self._is_anew else (self.previous, [self.corpus])
        self.indexing.grow(*origin)
        if not isinstance(main, Examples) or not fit.budget.eval_every:
            return fit
        indexed, evaluator = [*main.old, *main.new], self.indexing.evaluator
        view = fit.view or (lambda params: params)

        def dev_score(params: Params) -> float:
            return evaluator.dev_score(view(params), indexed, self._is_anew, study.dev_sample)

        def observe(params: Params) -> dict[str, Any]:
            recalled = evaluator.recalled(view(params), self.corpus, study.indexing_sample)
            return memorization.recall_record(recalled)

        if study.forgetting_events and not self.index:
            fit = fit.replace(observe=observe)
            fit = fit.record(watched_documents=study.indexing_sample or "all")
        prepare = functools.partial(evaluator.prepare, indexed, self._is_anew, study.dev_sample)
        return fit.replace(dev_score=fit.dev_score or dev_score, prepare_scoring=prepare).record(
            dev_sample=study.dev_sample,
            dev_queries=judgements(indexed, "dev") if self._is_anew else None,
        )

    def _readable(self) -> dict[str, Any]:
        return super()._readable() | {"queries": judgements(self.corpora, "train")}

    def fisher_inputs(self) -> dict[str, Any]:
        # An indexer that was trained on the real queries stands for them.
        unseen = self.study.train_queries and self._fisher_queries()
        return {"indexer": self.model, "ratio": self.study.first.ratio, "queries": unseen or None}

    def fisher(self, examples: int, labels: str) -> tuple[Params, Params]:
        """The anchor, and the Fisher of this corpus's indexing examples and D0's real queries."""
        indexer, trains = self.indexing.indexer, self.indexing.recipe.trains
        stored, seed = (
            self.indexing.load(self.model),
            seed_for(self.study.seed, self.name, "fisher"),
        )
        params, ratio = indexer.allocate(stored), self.study.first.ratio
        drawn = Examples(self.indexing, [self.corpus], ratio, seed, queries=self._fisher_queries())
        inputs, docids = drawn(examples).examples(0)
        if labels == "model":
            seeds = np.random.default_rng(seed).integers(2**31, size=len(inputs))
            docids = self.apply(indexer.draw, params, (inputs, seeds))
        rows, partitioner = (inputs, docids), self.run.partitioner
        fisher = diagonal_fisher(indexer.example_loss, params, rows, partitioner, trains)
        fisher = indexer.trim(trees.merge(params, fisher))
        return trees.split(stored, trains)[0], trees.split(fisher, trains)[0]

    def score(self, predictor: Any) -> dict[str, Any]:
        """Also commits the owner's id for each docid, without which the answers mean nothing."""
        study, corpus, row = self.study, self.corpus, {}
        if study.forgetting_events and not self.index:
            row["memorization"] = memorization.forgetting_events(
                self.run, predictor.model, corpus, study.indexing_sample
            )
        if study.keep_documents:
            documents = [{"id": d.id, "title": d.title, "text": d.text} for d in corpus.documents]
            self.run.publish(f"documents/{self.name}.json", {"documents": documents})
        inputs: dict[str, Any] = {"documents": corpus.documents_digest}
        self.run.map(self.name, "ids", inputs, lambda: [each.id for each in corpus.documents])
        inputs = {
            "indexer": predictor.model,
            "queries": judgements(self.corpora, "dev", "test"),
            "indexing_sample": study.indexing_sample,
        }
        row |= self.run.map(
            self.name, "score", inputs, lambda: self._scores(predictor.model)
        ).load()
        if study.bm25:
            inputs = {
                "documents": [each.documents_digest for each in self.corpora],
                "queries": judgements(self.corpora, "test"),
            }
            row["bm25"] = self.run.map(self.name, "bm25", inputs, self._bm25_scores).load()
        elif stored := self.run.recorded(self.name, "bm25"):
            row["bm25"] = stored.load()
        return row

    def examples(self, row: dict[str, Any]) -> list[dict[str, Any]]:
        """A few test queries of each corpus, with what they retrieved for this stage's `row`."""
        if "examples" in row:  # Format 1 holds their text.
            return row["examples"]
        return [
            self._example(corpus, query, ranked)
            for corpus, rankings in zip(self.corpora, row["ranked"], strict=True)
            for query, ranked in zip(corpus.queries["test"], rankings, strict=False)
        ]

    @functools.cached_property
    def _plain_fit(self) -> Fit:
        if not self.index:
            return self.from_scratch()
        return self._on_devices(
            self.indexing.declare(self.previous, [self.corpus], self.study.update)
        )

    def _on_devices(self, fit: Fit) -> Fit:
        is_last = self.corpus is self.indexing.corpora[-1]
        return fit.replace(microbatches=self.study.microbatches, is_extensible=is_last)

    def _fisher_queries(self) -> list[QuerySet]:
        return [] if self.index else self.real_queries([self])

    def _scores(self, model: Artifact) -> dict[str, Any]:
        params, evaluator = self.run.partitioner.place(self.load(model)), self.indexing.evaluator
        row: dict[str, Any] = {"test": [], "dev": [], "ranked": []}
        with progress_bar(f"{self.name}/score", len(self.corpora), "corpus") as bar:
            for corpus in self.corpora:
                recalled = evaluator.recalled(params, corpus, self.study.indexing_sample)
                for split in ("dev", "test"):
                    ranked = evaluator.rank_queries(params, corpus.queries[split])
                    scores = retrieval_scores(ranked, corpus.queries[split])
                    row[split].append({"indexing_accuracy": 100 * float(recalled.mean())} | scores)
                row["ranked"].append(ranked[:_EXAMPLES, :_SHOWN].tolist())
                bar.update()
        return row

    def _bm25_scores(self) -> list[dict[str, float | None]]:
        index = bm25.Bm25(each.content for corpus in self.corpora for each in corpus.documents)
        tests = [corpus.queries["test"] for corpus in self.corpora]
        return [retrieval_scores(index.rank([q.text for q in test]), test) for test in tests]

    def _example(self, corpus: Corpus, query: Query, ranked: Sequence[int]) -> dict[str, Any]:
        def document(docid: int) -> Document:
            home = next(each for each in self.corpora if docid in each.docids)
            return home.documents[docid - home.first_docid]

        return {
            "stage": corpus.name,
            "query": query.text,
            "relevant": [document(d).id for d in query.relevant if d < self.corpus.docids.stop],
            "retrieved": [
                {"id": document(d).id, "title": document(d).title, "relevant": d in query.relevant}
                for d in ranked
                if d >= 0
            ],
        }
