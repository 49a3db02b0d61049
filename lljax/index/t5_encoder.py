"""Computes the features of queries and documents with a tuned T5."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from lljax.index.records import Record
from lljax.models import PretrainedT5
from lljax.models.trees import Params
from lljax.retrieval.imprinting import Moments, unit_length, whiten
from lljax.retrieval.recipes.fast import PooledRecipe
from lljax.retrieval.refitting.feature_cache import CachedFeatures, RawFeatures, raw_features
from lljax.training import MeshPartitioner

RECIPE = PooledRecipe()  # Cached features depend on it, so it is part of the folder's format.

_BATCH = 64
_QUERY_CHARACTERS = 4000
_CALIBRATION_DOCUMENTS = 1024  # The whitening is estimated from this many documents.


class Encoder:
    """A tuned T5 as a function from texts to whitened features.

    Args:
        t5: The pre-trained model, which gives the tokenizer and the configuration.
        params: The tuned body and its head. The head has the pooling of tokens, and also the
            whitening once the first documents have been encoded.
    """

    def __init__(self, t5: PretrainedT5, params: Params):
        self._tokenizer = t5.tokenizer
        self._indexer = RECIPE.indexer(t5.config)
        self._partitioner = MeshPartitioner()
        self._head = params["head"]
        self._model = self._partitioner.place(params | {"head": {"tokens": self._head["tokens"]}})

    @property
    def params(self) -> Params:
        return self._model | {"head": self._head}

    def queries(self, texts: Sequence[str]) -> np.ndarray:
        """Returns unit vectors of shape [texts, views, width].

        A query that is too long for one window is cut into equal parts, whose features are
        averaged.
        """
        query_format = RECIPE.query_format(self._tokenizer)
        parts_by_query = []
        for tokens in query_format.tokenize([text[:_QUERY_CHARACTERS] for text in texts]):
            count = max(math.ceil(len(tokens) / (query_format.length - 1)), 1)
            parts_by_query.append(np.array_split(tokens, count))
        inputs = query_format.frame([part.tolist() for parts in parts_by_query for part in parts])
        features = whiten(self._head, self._features(inputs))
        query_starts = np.cumsum([0, *map(len, parts_by_query[:-1])])
        return unit_length(np.add.reduceat(features, query_starts))

    def documents(self, records: Sequence[Record]) -> Iterator[CachedFeatures]:
        """Yields each document's features. If there is no whitening yet, the first ones set it."""
        for start in range(0, len(records), _CALIBRATION_DOCUMENTS):
            chunk = records[start : start + _CALIBRATION_DOCUMENTS]
            texts = [(record.document.content, record.queries) for record in chunk]
            raw = list(raw_features(RECIPE, self._tokenizer, self._features, texts))
            if "whitening" not in self._head:
                self._calibrate(raw)
            for first in range(0, len(raw), _BATCH):
                yield from CachedFeatures.of(self._head, raw[first : first + _BATCH])

    def _calibrate(self, raw: Sequence[RawFeatures]) -> None:
        """Estimates the whitening from the features of the documents' windows."""
        moments = Moments()
        for first in range(0, len(raw), _BATCH):
            batch = raw[first : first + _BATCH]
            moments.add(np.concatenate([each.values[: each.windows] for each in batch]))
        shrinkage = RECIPE.shrinkage_for(self._indexer.config.width, moments.count)
        self._head = self._head | moments.whitening(shrinkage)

    def _features(self, inputs: np.ndarray) -> np.ndarray:
        size = 1 if len(inputs) == 1 else _BATCH
        return self._partitioner.apply(self._indexer.features, self._model, inputs, size)
