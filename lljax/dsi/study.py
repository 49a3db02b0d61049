"""DSI++ (the thesis's chapter 7): index a corpus, take in more, and score after each."""

import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from lljax import store
from lljax.data import SPLITS, BeirSplit, Corpus, CorpusSource, SeqioMixtures
from lljax.dsi import scores, stand_ins
from lljax.dsi.named_mixtures import named_sets
from lljax.errors import require, require_positive, warn_of_skipped
from lljax.fingerprint import describe
from lljax.methods import ContinualIndexing, Ewc, FromScratch
from lljax.models import PretrainedT5, load_t5
from lljax.retrieval.evaluation import judgements
from lljax.retrieval.indexers.base import Indexer
from lljax.retrieval.indexing import Indexing, Training
from lljax.retrieval.inputs.mixtures import CorpusData, DocidMixture
from lljax.retrieval.queries.generator import QueryGenerator, writer_for
from lljax.retrieval.recipe import Recipe
from lljax.study.loop import Study, summaries
from lljax.study.unused import Unused
from lljax.training import Artifact, Fit, Method, Partitioner, Run, Stage
from lljax.training.programs import FitPrograms, Program, ShapesRun

logger = logging.getLogger(__name__)

_ANNOUNCEMENT = (
    "{name}: {documents:,} documents; {train:,} train, {dev:,} dev and {test:,} test queries"
)


@dataclass(frozen=True)
class DsiStudy(Study):
    """A T5 that is itself a search index, and the corpora that it takes in one after another.

    Attributes:
        corpora: The source of the corpora, such as `NaturalQuestions` or `BeirFolders`.
        model: The pre-trained T5: a hub name or a folder.
        recipe: The head, how documents are read, and the optimizer.
        method: How each corpus after the first is taken in.
        first: The settings for the first corpus, which is learnt with its real queries.
        update: The settings for each later corpus.
        batch_size: The examples in a step, over all devices.
        seed: Decides new rows, the order of the data, dropout and sampled queries.
        dtype: The type of the matrix products: "float32" or "bfloat16".
        ewc: A penalty that holds each update near the indexers before it.
        microbatches: In how many parts each batch's gradient is accumulated.
        eval_batch_size: How many texts are ranked at once.
        dev_sample: The most documents and dev queries of a corpus that select a checkpoint.
        indexing_sample: The most documents of a corpus in its reported indexing accuracy.
        bm25: Whether BM25 is scored on the same queries.
        tokenizer: A hub name, folder or SentencePiece file, for a model that brings none.
        remat: Whether layers are recomputed in the backward pass, to save memory.
        forgetting_events: Whether to count, from the first stage's scorings, how often each
            document of `indexing_sample` is forgotten while it is being memorised.
        train_queries: Writes the queries that the first corpus is learnt with, in place of its own.
        keep_documents: Whether the run folder may hold the corpora's text: a copy of the
            documents, so that `lljax index search` can search it, and a few example queries.
        mixtures: Registered SeqIO Tasks or Mixtures, each of which a stage is trained on in place
            of its corpus's documents and real queries.
        allow_unused: Whether to accept a setting, of the study or of its parts, that has no effect
            with the others.

    Example:
        >>> from lljax.data import GeneratedCorpora
        >>> from lljax.dsi import ContinualIndexing, DsiStudy, FastRecipe, Training
        >>> from lljax.training import Budget, Run
        >>> brief = Training(Budget(30), ratio=2)
        >>> study = DsiStudy(
        ...     GeneratedCorpora(), "random:tiny", FastRecipe(), ContinualIndexing(), brief, brief
        ... )
        >>> [stage.name for stage in study.check(Run("runs/example"))]
        ['D0', 'D1', 'D2']

    Reference:
        Mehta et al., DSI++: Updating Transformer Memory with New Documents, 2023.
    """

    corpora: CorpusSource
    model: str
    recipe: Recipe
    method: Method
    first: Training
    update: Training
    batch_size: int = 128
    seed: int = 0
    dtype: str = "float32"
    ewc: Ewc | None = None
    microbatches: int = 1
    eval_batch_size: int = 64
    dev_sample: int = 10_000
    indexing_sample: int | None = None
    bm25: bool = True
    tokenizer: str | None = None
    remat: bool = False
    forgetting_events: bool = False
    train_queries: QueryGenerator | None = None
    keep_documents: bool = False
    mixtures: SeqioMixtures | None = None
    allow_unused: bool = field(default=False, compare=False)
    kind = "dsi"
    source_type = DocidMixture
    problem_types = (Indexer,)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "batch_size", "microbatches", "eval_batch_size")
        require_positive(self, "dev_sample", "indexing_sample")
        require(
            not self.forgetting_events
            or (self.first.budget.eval_every and self.first.budget.steps),
            "Forgetting events are counted between scorings. Set first/Budget.eval_every.",
        )

    @property
    def methods(self) -> list[Method]:
        """Training from scratch has no earlier indexer for `ewc` to hold it near."""
        methods = super().methods
        return methods[1:] if self.ewc and self._is_from_scratch else methods

    @property
    def generators(self) -> list[QueryGenerator]:
        """The query generators of the methods, and that of `train_queries`."""
        found = [*(getattr(each, "generator", None) for each in self.methods), self.train_queries]
        return [each for each in found if isinstance(each, QueryGenerator)]

    def check_settings(self, partitioner: Partitioner) -> Callable[[str | None], PretrainedT5]:
        """Checks what needs no data, which can take hours to prepare. Returns the T5s by name."""

        @functools.cache
        def models(name: str | None) -> PretrainedT5:
            if name is None:
                return load_t5(self.model, self.dtype, self.tokenizer)
            return models(None) if name == self.model else load_t5(name, self.dtype)

        require(
            not (self.mixtures and self._is_from_scratch),
            "Training from scratch reads all corpora, and a named mixture stands for one stage's "
            "data. Leave out one of the two.",
        )
        self.check_batch_sizes(partitioner)
        self.recipe.document_format(models(None).tokenizer).frame([])  # The prompts must fit.
        self.recipe.query_format(models(None).tokenizer).frame([])
        for generator in self.generators:
            generator.input_format(models(generator.model).tokenizer).frame([])
        if docids := getattr(self.recipe, "docids", None):
            docids.inputs()  # It loads their embedder.
        return models

    def check_batch_sizes(self, partitioner: Partitioner) -> None:
        for each in (self, *(each for each in self.generators if each.budget.steps)):
            partitioner.check_batch_size(each.batch_size, each.microbatches)  # type: ignore[attr-defined]

    def stages(self, run: Run) -> Sequence[Stage]:
        models, data = self.check_settings(run.partitioner), self.corpora.load()
        for generator in self.generators:
            generator.check(data.corpora[0])
        require(
            not self.mixtures or len(self.mixtures.names) <= len(data.corpora),
            f"MIXTURE_OR_TASK_NAME has more names than the {len(data.corpora)} corpora.",
        )
        return self._stages_on(data.corpora, data.skipped, run, models, Indexing)

    def plain_fit(self, stage: Stage) -> Fit:
        """Returns the first corpus's fit with its queries, or an update on the new documents."""
        if not stage.index:
            return self.first_fit(stage)
        fit = stage.data.indexing.declare(stage.previous, [stage.data.corpus], self.update)
        return self._for_stage(stage, fit)

    def first_fit(self, stage: Stage) -> Fit:
        """Returns the fit of the pre-trained T5 on all documents and queries up to `stage`."""
        indexing, corpora = stage.data.indexing, scores.corpora_so_far(stage)
        if self.train_queries:
            writer = writer_for(indexing, self.train_queries, "train_queries")
            queries = [writer.pseudo_queries(stage.name, corpus) for corpus in corpora]
        else:
            queries = [queries for each in stage.so_far for queries in each.data.queries]
        return self._for_stage(stage, indexing.declare(None, corpora, self.first, queries=queries))

    def finalize_fit(self, stage: Stage, fit: Fit) -> Fit:
        # Giving out docids may be a phase, which has to come before the fit's.
        is_first = not isinstance(fit.settings.get("model"), Artifact)
        if is_first:
            stage.data.indexing.grow(None, scores.corpora_so_far(stage))
        else:
            stage.data.indexing.grow(stage.previous, [stage.data.corpus])
        if not isinstance(fit.main, DocidMixture) or not fit.budget.eval_every:
            return fit
        return scores.with_checkpoint_selection(stage, fit, uses_queries=is_first)

    def other_inputs(self, stage: Stage) -> dict[str, Any]:
        return {"queries": judgements(scores.corpora_so_far(stage), "train")}

    def score(self, stage: Stage) -> dict[str, Any]:
        return scores.scored_row(stage)

    def manifest(self, stages: Sequence[Stage]) -> dict[str, Any]:
        sizes = [_sizes(stage.data.corpus) for stage in stages]
        for each in sizes:
            logger.info(_ANNOUNCEMENT.format(**each))
        warn_of_skipped(stages[0].data.skipped)
        return {
            "method": self._label(updates=len(stages) - 1),
            "seed": self.seed,
            "model": self.model,
            "tokenizer": self.tokenizer,
            "generator_model": next((each.model for each in self.generators), None),
            "t5": asdict(stages[0].data.indexing.t5.config),
            "dtype": self.dtype,
            "recipe": describe(self.recipe),
            "source": _source_name(self.corpora),
            "corpora": sizes,
            "skipped": dict(stages[0].data.skipped),
        }

    def results(self, stages: Sequence[Stage], rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
        results = super().results(stages, rows)
        bm25 = summaries([row.get("bm25") for row in rows])
        results["baselines"] = {"bm25": bm25} if bm25 else {}
        results["examples"] = []
        if self.keep_documents:
            results["examples"] = scores.example_queries(
                scores.corpora_so_far(stages[-1]), rows[-1]
            )
        if self.forgetting_events:
            results["memorization"] = rows[0]["memorization"]
        return results

    def _stages_on(
        self,
        corpora: Sequence[Corpus],
        skipped: Mapping[str, int],
        run: Run,
        models: Callable[[str | None], PretrainedT5],
        kind: type[Indexing],
    ) -> list[Stage]:
        settings = self.seed, self.batch_size, self.eval_batch_size, self.remat
        indexing = kind(run, models(None), self.recipe, corpora, *settings, models)
        parts = [
            (
                CorpusData(indexing, corpus, self.first.ratio, skipped),
                replace(indexing.indexer, indexing=indexing, corpus=corpus),
            )
            for corpus in corpora
        ]
        return self.stages_of(run, parts)

    def _for_stage(self, stage: Stage, fit: Fit) -> Fit:
        fit = fit.replace(problem=stage.problem, microbatches=self.microbatches)
        names = self.mixtures.names[stage.index :] if self.mixtures else []
        if self.mixtures and names and names[0]:
            own = named_sets(self.mixtures, names[0], scores.corpora_so_far(stage))
            fit = fit.train_on(replace(fit.main, own=own, queries=()))
        return fit.with_execution(is_extensible=not stage.later)

    def _stand_in_stages(self, run: ShapesRun) -> Sequence[Stage]:
        """Returns the first stage, and the last, whose head is the largest."""

        def models(name: str | None) -> PretrainedT5:
            return stand_ins.unread_t5(name or self.model, self.dtype)

        self.check_batch_sizes(run.partitioner)
        corpora = stand_ins.planned_corpora(self.corpora)
        study = replace(self, mixtures=None)
        first, *later = study._stages_on(corpora, {}, run, models, stand_ins.ShapesIndexing)
        return [first, *later[-1:]]

    def _other_programs(self, stage: Stage, shapes: FitPrograms) -> Iterator[Program]:
        if self.train_queries:
            writer = writer_for(stage.data.indexing, self.train_queries, "train_queries")
            yield from writer.programs("first generator")
        inputs = np.zeros(self.recipe.input_length, np.int32)
        yield shapes.mapping("evaluation", stage.problem.rank, inputs, self.eval_batch_size)

    @property
    def _is_from_scratch(self) -> bool:
        return any(isinstance(method, FromScratch) for method in super().methods)

    def _unused(self, study: Any) -> Iterator[Unused]:
        if self._is_from_scratch and self.update.sam_rho != self.first.sam_rho:
            yield self.update, "sam_rho", "training from scratch takes the settings of `first`"
        if not (self.first.budget.eval_every or self.update.budget.eval_every):
            yield self, "dev_sample", "no Budget has an eval_every, so no checkpoint is selected"
        for generator in self.generators:
            if not generator.budget.steps:
                names = "learning_rate batch_size dev_sample microbatches remat"
                yield generator, names, "its budget has no steps, so it is not trained"
            if generator.decoding.strategy == "beam":
                yield generator.decoding, "temperature top_k", "the strategy is 'beam'"
            else:
                yield generator.decoding, "beams", "the strategy is not 'beam'"

    def _label(self, updates: int) -> str:
        """The row of a table that this run belongs to."""
        label = self.method.name if updates else "first corpus"
        goes_on = updates and not self._is_from_scratch
        if goes_on and isinstance(self.method, ContinualIndexing) and not self.update.budget.steps:
            label = "frozen body"
        if goes_on and self.ewc:
            label += "+ewc"
        if (self.update if goes_on else self.first).sam_rho:
            label += "+sam"
        if docids := getattr(self.recipe, "docids", None):
            label += f", {type(docids).__name__.removesuffix('Docids').lower()} docids"
        return label


def _source_name(source: Any) -> str:
    """What tells a benchmark from another of the same sizes: its kind, or its folders' names."""
    folders = [source.data_dir] if isinstance(source, BeirSplit) else getattr(source, "folders", ())
    return " + ".join(store.resolve(each or "").name for each in folders) or type(source).__name__


def _sizes(corpus: Corpus) -> dict[str, Any]:
    queries = {split: len(corpus.queries[split]) for split in SPLITS}
    return {"name": corpus.name, "documents": len(corpus.documents)} | queries
