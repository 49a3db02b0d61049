"""The device programs of a DSI++ study, from its declared fits: no data and no weights."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import jax
import numpy as np

from lljax.data import SPLITS, Corpus, Query
from lljax.dsi.stage import DsiStage
from lljax.models import PretrainedT5, t5_config
from lljax.models.t5.model import t5_shapes
from lljax.models.trees import Params
from lljax.retrieval.indexing import Indexing
from lljax.retrieval.inputs.packing import Packed
from lljax.retrieval.queries.generator import Decode, QueryDecoding, QueryGenerator
from lljax.retrieval.queries.seq2seq import TextPairs
from lljax.training import Artifact, Ewc, Partitioner
from lljax.training.ewc import without_fisher
from lljax.training.method import overrides
from lljax.training.programs import FitPrograms, Program, ShapesRun


class _Shapes(Indexing):
    def grow(self, previous: Artifact | None, new: Sequence[Corpus]) -> Callable[[], Params]:
        return lambda: self.load(None) | {"head": self.indexer.head_shapes(new[-1].docids.stop)}


class _Unread(PretrainedT5):
    fingerprint = "a T5 that is not read"


def programs(study: Any, partitioner: Partitioner) -> Iterator[Program]:
    """Those of the first stage, and of the last, whose head is the largest."""

    def models(name: str | None) -> PretrainedT5:
        config, no_tokenizer = t5_config(name or study.model, study.dtype), cast(Any, None)
        return _Unread(name or study.model, config, lambda: t5_shapes(config), no_tokenizer)

    study.check_batch_sizes(partitioner)
    stages = study.stages_on(_planned(study.corpora), ShapesRun(partitioner), models, _Shapes)
    first, last = stages[0], stages[-1]

    # The largest batch is the one in which nothing could be packed.
    count = study.batch_size // (partitioner.shards * study.microbatches)
    plane, inputs = _ints(count, study.recipe.input_length), _ints(study.recipe.input_length)
    part = {"main": Packed(plane, plane, plane, _ints(count), _ints(count), _seeds(count))}

    fit = _configured(first)
    yield from fit.training("first corpus", part)
    if last.index:
        fit = _configured(last)
        if not any(overrides(method, "train") for method in study.methods):
            yield from fit.training("last update", part)
        if any(isinstance(method, Ewc) for method in study.methods):
            yield fit.fisher("Fisher", (inputs, _ints()))
        for generator in study.generators[: -1 if study.train_queries else None]:
            yield from _of_generator("generator", generator, last)
    if study.train_queries:
        yield from _of_generator("first generator", study.train_queries, first)
    yield fit.mapping("evaluation", last.indexing.indexer.rank, inputs, study.eval_batch_size)


def _planned(source: Any) -> list[Corpus]:
    """Corpora of the source's sizes, with nothing in them."""
    sizes = source.planned_sizes() if hasattr(source, "planned_sizes") else None
    sizes = sizes or [len(corpus.documents) for corpus in source.load().corpora]
    queries = dict.fromkeys(SPLITS, (Query("", (0,)),))
    return [
        Corpus(f"D{n}", sum(sizes[:n]), cast(Any, range(size)), queries, {"documents": f"D{n}"})
        for n, size in enumerate(sizes)
    ]


def _configured(stage: DsiStage) -> FitPrograms:
    fit = stage.plain_fit()
    for method in stage.study.methods:
        fit = without_fisher(method).configure(stage, fit, None)
    return FitPrograms(fit, stage.run.partitioner)


def _of_generator(name: str, generator: QueryGenerator, stage: DsiStage) -> Iterator[Program]:
    declared, partitioner = stage.writer(generator).declare(), stage.run.partitioner
    fit, config = FitPrograms(declared, partitioner), cast(Any, declared.problem).config
    decodings = {generator.decoding: "decoding"}
    if generator.budget.steps:
        count = generator.batch_size // (partitioner.shards * generator.microbatches)
        lengths = generator.input_length, generator.decoding.max_length
        part = TextPairs(_ints(count, lengths[0]), _ints(count, lengths[1]), _seeds(count))
        yield from fit.training(name, {"main": part})
        decodings.setdefault(QueryDecoding(max_length=lengths[1]), "BLEU")
    row, size = (_ints(generator.input_length), _ints()), generator.decode_batch_size
    for decoding, purpose in decodings.items():
        yield fit.mapping(f"{name}: {purpose}", Decode(config, decoding), row, size)


def _ints(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.int32)


def _seeds(count: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((count,), np.uint32)
