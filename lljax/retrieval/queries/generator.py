"""The query generator: a T5 that writes queries for a document."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lljax.data import Corpus, Document
from lljax.errors import require, require_positive
from lljax.fingerprint import describe, digest, seed_for
from lljax.memory import Rows
from lljax.models import PretrainedT5, Tokenizer
from lljax.models.trees import Params
from lljax.problems.generator import Generator
from lljax.problems.seq2seq import QueryDecoding, Seq2Seq
from lljax.retrieval.evaluation import fixed_sample
from lljax.retrieval.indexing import Indexing
from lljax.retrieval.inputs.sources import QuerySet, query_pairs, real_queries
from lljax.retrieval.inputs.text import InputFormat
from lljax.retrieval.queries.pairs import PairBatches
from lljax.retrieval.queries.round_trip import round_trip
from lljax.training import Artifact, Budget, Fit
from lljax.training.programs import FitPrograms, Program
from lljax.transforms import adafactor

_PART = 20_000  # Documents whose queries are committed together, so that a long map resumes.
_MOST_PAIRS = 10_000_000  # Train queries that are held in memory for fine-tuning.
_CHUNK = 2048  # Documents that are tokenized at once.
_adafactor = functools.cache(adafactor)  # So that the runs of a sweep share a compiled step.


@dataclass(frozen=True)
class QueryGenerator:
    """A T5 that is fine-tuned on D0's training queries or, with no steps, used as it comes.

    Attributes:
        model: A hub name or a folder. None takes the pre-trained model of the indexer.
        budget: The steps of fine-tuning. Checkpoints are selected by BLEU on D0's dev queries.
        decoding: How queries are drawn.
        prompt: The text that is put before each document.
        input_length: The most tokens that are read of the prompt and the document.
        learning_rate: Adafactor's rate in fine-tuning.
        batch_size: The examples in a step of fine-tuning.
        dev_sample: The most dev documents on which BLEU is measured.
        microbatches: In how many parts a batch's gradient is accumulated.
        remat: Whether layers are recomputed in the backward pass, to save memory.
        decode_batch_size: How many documents are decoded at once.
        keep_within: Keeps a query only if BM25 ranks its document among so many of its corpus.
            A document that would lose all its queries keeps the best. None keeps every query.

    Example:
        >>> from lljax.dsi import QueryDecoding, QueryGenerator
        >>> sampling = QueryDecoding("sample", per_document=4)
        >>> QueryGenerator("google/flan-t5-base", decoding=sampling).budget.steps
        0
    """

    model: str | None = None
    budget: Budget = Budget(0)  # noqa: RUF009  (it is frozen)
    decoding: QueryDecoding = QueryDecoding()  # noqa: RUF009  (it is frozen)
    prompt: str = "Write a question about this passage:"
    input_length: int = 1024
    learning_rate: float = 1e-3
    batch_size: int = 128
    dev_sample: int = 1024
    microbatches: int = field(default=1, compare=False)
    remat: bool = field(default=False, compare=False)
    decode_batch_size: int = field(default=16, compare=False)
    keep_within: int | None = field(default=None, metadata={"earlier": None})

    def __post_init__(self) -> None:
        require_positive(self, "input_length", "learning_rate", "batch_size", "dev_sample")
        require_positive(self, "microbatches", "decode_batch_size", "keep_within")

    def check(self, first: Corpus) -> None:
        """Raises a `UserError` if it cannot be fine-tuned on this corpus."""
        require(
            first.queries["train"] or not self.budget.steps,
            "The first corpus has no training queries to fine-tune the query generator on. "
            "Set GENERATOR_STEPS to 0, and GENERATOR_MODEL to one that writes queries as it "
            "comes, such as google/flan-t5-base.",
        )

    def input_format(self, tokenizer: Tokenizer) -> InputFormat:
        return InputFormat(tokenizer, self.input_length, self.prompt)


def writer_for(
    indexing: Indexing, settings: QueryGenerator, purpose: str = "memory"
) -> "QueryWriter":
    """Returns the writer that all of a study's stages share for one generator and purpose."""
    if (key := (settings, purpose)) not in indexing.writers:
        assert indexing.models
        indexing.writers[key] = QueryWriter(settings, indexing.models(settings.model), indexing)
    return indexing.writers[key]


class QueryWriter:
    """A generator's phases in one run. Each is run when it is first needed, and only once."""

    def __init__(self, settings: QueryGenerator, t5: PretrainedT5, indexing: Indexing):
        self._settings, self._t5, self._indexing = settings, t5, indexing
        self._format = settings.input_format(t5.tokenizer)
        self._common = {
            "generator": t5,
            "dtype": t5.config.dtype,
            "prompt": settings.prompt,
            "input_length": settings.input_length,
            "seed": indexing.seed,
        }
        self._tuned: Artifact | None = None
        self._written: dict[str, QuerySet] = {}

    def pseudo_queries(self, stage: str, corpus: Corpus) -> QuerySet:
        if self._settings.budget.steps and not self._tuned:
            self._tuned = self._fine_tune(stage)
        if corpus.name not in self._written:
            starts = range(0, len(corpus.documents), _PART)
            parts = [self._write_part(stage, corpus, start) for start in starts]

            def pairs() -> Iterable[tuple[str, int]]:
                return ((query, docid) for part in parts for query, docid in part.load())

            fingerprint = f"{corpus.name}: pseudo-queries, {digest(describe(parts))}"
            self._written[corpus.name] = QuerySet("pseudo_queries", corpus, fingerprint, pairs)
        return self._written[corpus.name]

    def _write_part(self, stage: str, corpus: Corpus, start: int) -> Artifact:
        phase = f"queries_{corpus.name}" + (f"+{start // _PART}" if start else "")
        decoding = self._settings.decoding

        def compute() -> list[tuple[str, int]]:
            params = self.generator(decoding).load(self._tuned)
            documents = corpus.documents[start : start + _PART]
            written = self._generate(params, documents, decoding, f"{stage}/{phase}")
            pairs = [
                (query, corpus.docids[start + index])
                for index, queries in enumerate(written)
                for query in queries
                if query
            ]
            require(
                pairs,
                f"The query generator wrote only empty queries for {corpus.name}. "
                "Raise GENERATOR_STEPS, or choose another GENERATOR_MODEL.",
            )
            return pairs

        inputs: dict[str, Any] = {
            "tuned": self._tuned,
            "decoding": decoding,
            "documents": corpus.documents_digest,
        }
        inputs["first_docid"] = corpus.first_docid or None
        written = self._indexing.run.map(stage, phase, self._common | inputs, compute)
        if not (within := self._settings.keep_within):
            return written

        def keep() -> list[tuple[str, int]]:
            texts = [document.content for document in corpus.documents[start : start + _PART]]
            return round_trip(written.load(), texts, corpus.docids[start], within)

        inputs = {"queries": written, "keep_within": within}
        return self._indexing.run.map(stage, f"kept_{phase}", inputs, keep)

    def generator(self, decoding: QueryDecoding, remat: bool = False) -> Generator:
        problem = Seq2Seq(replace(self._t5.config, remat=remat), decoding, t5=self._t5)
        return Generator(self._indexing.run.runtime(problem, self._settings.decode_batch_size))

    def _generate(
        self, params: Params, documents: Sequence[Document], decoding: QueryDecoding, title: str
    ) -> list[list[str]]:
        def rows(start: int) -> Rows:
            chunk = documents[start : start + _CHUNK]
            seeds = [seed_for(self._indexing.seed, document.id) % 2**31 for document in chunk]
            inputs = self._format([document.content for document in chunk])
            return {"inputs": inputs, "seeds": np.array(seeds)}

        chunks = map(rows, range(0, len(documents), _CHUNK))
        written = self.generator(decoding).write(params, chunks, len(documents), title, "doc")
        return [*map(self._t5.tokenizer.decode, written)]

    def declare(self) -> Fit:
        """Returns the fit that tunes the generator on the first corpus's queries."""
        settings, first = self._settings, self._indexing.corpora[0]

        def batches() -> PairBatches:
            return PairBatches(
                list(query_pairs(first, fixed_sample(first.queries["train"], _MOST_PAIRS))),
                lambda docid: first.documents[docid].content,
                self._format,
                InputFormat(self._t5.tokenizer, settings.decoding.max_length),
                settings.batch_size,
                seed_for(self._indexing.seed, "generator"),
            )

        inputs: dict[str, Any] = {
            "documents": first.documents_digest,
            "queries": real_queries(first),
            "dev_queries": [first.queries_digest("dev"), settings.dev_sample],
            "max_length": settings.decoding.max_length,
            "learning_rate": settings.learning_rate,
            "batch_size": settings.batch_size,
        }
        generator = self.generator(QueryDecoding(), settings.remat)
        optimizer = _adafactor(settings.learning_rate)
        fit = generator.fit(batches, optimizer, settings.budget, inputs | self._common).replace(
            microbatches=settings.microbatches,
            dev_score=self._bleu if first.queries["dev"] else None,
        )
        advice = "Lower its learning rate, as in --gin.generator/Budget.rate=0.5."
        return fit.with_execution(if_diverged=advice)

    def programs(self, name: str) -> Iterator[Program]:
        """Yields its programs of decoding, for `python -m lljax.compile`."""
        settings = self._settings
        shapes = FitPrograms(self.declare(), self._indexing.run.partitioner)
        decodings = {settings.decoding: "decoding"}
        if settings.budget.steps:
            decodings.setdefault(QueryDecoding(max_length=settings.decoding.max_length), "BLEU")
        row = {"inputs": np.zeros(settings.input_length, np.int32), "seeds": np.int32(0)}
        for decoding, purpose in decodings.items():
            generate = self.generator(decoding).runtime.problem.generate
            yield shapes.mapping(f"{name}: {purpose}", generate, row, settings.decode_batch_size)

    def _fine_tune(self, stage: str) -> Artifact:
        fit, tuned = self.declare(), self._indexing.generators
        if (key := digest(describe([fit, fit.budget]))) not in tuned:
            tuned[key] = self._indexing.run.fit(stage, "generator", fit)
        return tuned[key]

    def _bleu(self, params: Params) -> float:
        """Returns the BLEU of the best beam for D0's dev documents, against their dev queries."""
        import sacrebleu

        first, settings = self._indexing.corpora[0], self._settings
        references: dict[int, list[str]] = {}
        for query in first.queries["dev"]:
            references.setdefault(query.relevant[0], []).append(query.text)
        docids = fixed_sample(sorted(references), settings.dev_sample)
        best_beam = QueryDecoding(max_length=settings.decoding.max_length)
        written = self._generate(params, [first.documents[d] for d in docids], best_beam, "BLEU")
        streams = list(itertools.zip_longest(*(references[docid] for docid in docids)))
        return sacrebleu.corpus_bleu([w[0] for w in written], streams, lowercase=True).score
