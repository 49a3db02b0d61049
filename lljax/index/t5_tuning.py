"""Tuning a T5 on an index's documents: the fit of one DSI++ stage."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lljax.data import SPLITS, Corpus, Document, Query
from lljax.data.sampling import shuffled_positions
from lljax.index.records import Record
from lljax.index.settings import Settings
from lljax.models import PretrainedT5
from lljax.models.trees import Params
from lljax.problems.seq2seq import QueryDecoding
from lljax.retrieval.indexing import Indexing, Training
from lljax.retrieval.inputs.sources import QuerySet, real_queries
from lljax.retrieval.queries.generator import QueryGenerator, QueryWriter
from lljax.retrieval.recipes.fast import PooledRecipe
from lljax.training import Budget, Run

# These rows serve only in tuning, so half of a paragraph's windows will do for them.
_RECIPE = PooledRecipe(max_windows=8)
_GENERATOR = QueryGenerator(
    decoding=QueryDecoding("sample", per_document=4, max_length=24), input_length=192
)
_SPANS_PER_QUERY = 0.6
_FEWEST_TO_HOLD_OUT = 50  # A smaller corpus needs all its documents for tuning.
_FEWEST_TRIALS = 100  # With fewer real queries for held-out documents, some are generated.
_MOST_TRIALS = 512


class Tuned(NamedTuple):
    params: Params  # The body, and the pooling of tokens. The head has no rows or whitening yet.
    trials: dict[str, set[str]]  # Queries for held-out documents, with the ids that answer each.


def tune(
    t5: PretrainedT5,
    records: Sequence[Record],
    settings: Settings,
    folder: Path,
    before: Params | None = None,
) -> Tuned:
    """Trains on old and new documents half and half, with their real and pseudo-queries.

    Args:
        t5: The pre-trained model, which also writes the pseudo-queries.
        records: All of the index's documents.
        settings: The sizes of the work.
        folder: A run folder, from which the same call resumes.
        before: The parameters to go on from, if the body has been tuned before.
    """
    order = shuffled_positions((r.document.id for r in records), settings.seed, "tuning")
    ordered = sorted((records[position] for position in order), key=lambda r: not r.queries)
    holds_out = len(records) >= _FEWEST_TO_HOLD_OUT
    held_out = [record for record in ordered if holds_out and record.held_out]
    usable = [record for record in ordered if not (holds_out and record.held_out)] or ordered
    corpora = _old_and_new(usable, settings.tuned_documents)

    steps = settings.steps_for(sum(len(corpus.documents) for corpus in corpora))
    training = Training(Budget(steps, warmup=0.05, decay=True), _SPANS_PER_QUERY)
    with Run(folder) as run:
        indexing, writer = _indexing_and_writer(run, t5, corpora, settings)

        def generate(corpus: Corpus, documents: int) -> QuerySet:
            # Documents without real queries are last, and need these most.
            start = max(len(corpus.documents) - documents, 0)
            part = Corpus(corpus.name, corpus.first_docid + start, corpus.documents[start:], {})
            return replace(writer.pseudo_queries("index", part), corpus=corpus)

        queries = [real_queries(corpus) for corpus in corpora if corpus.queries["train"]]
        share = settings.generated_documents // len(corpora)
        for corpus in corpora:
            if steps and share and len(corpus.queries["train"]) < len(corpus.documents) / 2:
                queries.append(generate(corpus, share))

        trials = _real_trials(held_out, records)
        if held_out and len(trials) < _FEWEST_TRIALS and settings.generated_documents:
            corpus = _corpus("held_out", 0, held_out)
            for text, docid in generate(corpus, settings.generated_documents // 4 + 1).pairs():
                trials.setdefault(text, set()).add(corpus.documents[docid].id)

        previous = None
        if before:
            gate = {"tokens": {"gate": before["head"]["tokens"]["gate"]}}
            previous = run.map("index", "before", {}, lambda: before | {"head": gate})
        indexing.grow(previous, corpora[-1:])
        fit = indexing.declare(previous, corpora[-1:], training, corpora[:-1], queries)
        params = run.fit(corpora[-1].name, "train", fit).params()
    return Tuned(params | {"head": {"tokens": params["head"]["tokens"]}}, trials)


def pseudo_queries(
    run: Run, t5: PretrainedT5, documents: Sequence[Document], settings: Settings
) -> list[tuple[str, int]]:
    """A few questions for each document, with its position."""
    corpus = _corpus("passages", 0, [*map(Record, documents)])
    writer = _indexing_and_writer(run, t5, [corpus], settings)[1]
    return list(writer.pseudo_queries("index", corpus).pairs())


def _indexing_and_writer(
    run: Run, t5: PretrainedT5, corpora: Sequence[Corpus], settings: Settings
) -> tuple[Indexing, QueryWriter]:
    indexing = Indexing(run, t5, _RECIPE, corpora, settings.seed, settings.batch_size, 128)
    return indexing, QueryWriter(_GENERATOR, t5, indexing)


def _old_and_new(records: Sequence[Record], most: int) -> list[Corpus]:
    old = [record for record in records if record.consolidated]
    new = [record for record in records if not record.consolidated]
    old = old[: max(most // 2, most - len(new))]
    new = new[: most - len(old)]
    corpora = _corpus("old", 0, old), _corpus("new", len(old), new)
    return [corpus for corpus in corpora if corpus.documents]


def _corpus(name: str, first_docid: int, records: Sequence[Record]) -> Corpus:
    numbered = enumerate(records, first_docid)
    train = [Query(text, (docid,)) for docid, record in numbered for text in record.queries]
    queries = dict.fromkeys(SPLITS, ()) | {"train": train}
    return Corpus(name, first_docid, [record.document for record in records], queries)


def _real_trials(held_out: Sequence[Record], records: Sequence[Record]) -> dict[str, set[str]]:
    """The queries that no document of the tuning answers."""
    ids = {record.document.id for record in held_out}
    seen = {text for record in records if record.document.id not in ids for text in record.queries}
    trials: dict[str, set[str]] = {}
    for record in held_out:
        for text in record.queries:
            if text not in seen and (text in trials or len(trials) < _MOST_TRIALS):
                trials.setdefault(text, set()).add(record.document.id)
    return trials
