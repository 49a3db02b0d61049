"""Corpora and T5s that have the real ones' sizes and no content, for `python -m lljax.compile`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from lljax.data import SPLITS, Corpus, Document, Query
from lljax.models import PretrainedT5, t5_config
from lljax.models.t5.model import t5_shapes
from lljax.models.trees import Params
from lljax.retrieval.indexing import Indexing
from lljax.retrieval.inputs.sources import QuerySet
from lljax.training import Artifact

_LONG_TEXT = "a " * 2**15


class ShapesIndexing(Indexing):
    """Its heads are shapes. Its rows are full, so that a batch is as large as it can be."""

    def grow(self, previous: Artifact | None, new: Sequence[Corpus]) -> Callable[[], Params]:
        return lambda: self.load(None) | {"head": self.indexer.head_shapes(new[-1].docids.stop)}

    def table(self, source: QuerySet) -> np.ndarray:
        return np.ones((self.batch_size, self.recipe.input_length + 1), np.int32)


def unread_t5(name: str, dtype: str) -> PretrainedT5:
    """Returns a T5 whose weights are shapes, and whose tokenizer makes a token of each word."""
    config = t5_config(name, dtype)
    return _UnreadT5(name, config, lambda: t5_shapes(config), cast(Any, _Words()))


def planned_corpora(source: Any) -> list[Corpus]:
    """Returns corpora of the source's sizes. It reads the data only if those are not set."""
    sizes = source.planned_sizes() if hasattr(source, "planned_sizes") else None
    sizes = sizes or [len(corpus.documents) for corpus in source.load().corpora]
    names = [f"D{n}" for n in range(len(sizes))]
    names[-1], names[0] = "last update", "first corpus"
    queries = dict.fromkeys(SPLITS, (Query("", (0,)),))
    return [
        Corpus(name, sum(sizes[:n]), cast(Any, _LongDocuments(size)), queries, {"documents": name})
        for n, (name, size) in enumerate(zip(names, sizes, strict=True))
    ]


class _UnreadT5(PretrainedT5):
    fingerprint = "a T5 that is not read"


class _Words:
    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [[2] * len(text.split()) for text in texts]


@dataclass(frozen=True)
class _LongDocuments:
    size: int

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, place: int) -> Document:
        return Document(str(range(self.size)[place]), "", _LONG_TEXT)
