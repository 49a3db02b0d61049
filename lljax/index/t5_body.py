"""A tuned T5 as an index's body. Each document has one row, and a cache of its windows."""

import functools
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from lljax.data import Document
from lljax.index import passages
from lljax.index.body import Body, Signals
from lljax.index.database import Database, Features, Tables
from lljax.index.evaluation import reciprocal_rank
from lljax.index.lexicon import pack_terms
from lljax.index.records import Record
from lljax.index.t5_encoder import RECIPE, Encoder
from lljax.models import PretrainedT5, load_t5
from lljax.models.checkpoints.weights import read_params
from lljax.models.trees import Params
from lljax.retrieval.indexers.pooled import VIEWS
from lljax.retrieval.refitting.feature_cache import CachedFeatures
from lljax.retrieval.refitting.refit import Refit

_ROWS, _WINDOWS = ([f"{kind}_{view}" for view in range(VIEWS)] for kind in ("row", "window"))
SIGNALS = [*_ROWS, *_WINDOWS, "document"]
_CHARACTERS = 4  # Of a token. Here passages only show where a document matches.


class T5Body(Body):
    reads_lessons = True
    priors = {  # noqa: RUF012  (in nats for a cosine of 1, and for a point of BM25)
        "model": dict.fromkeys(SIGNALS[:-1], 4.0),
        "hybrid": dict.fromkeys(SIGNALS[:-1], 2.0) | {"document": 1.0, "lesson_words": 4.0},
    }

    def __init__(self, t5: PretrainedT5, params: Params):
        self.t5, self.encoder = t5, Encoder(t5, params)

    @classmethod
    def open(cls, pretrained: Path, tuned: Path, dtype: str) -> "T5Body":
        return cls(load_t5(str(pretrained), dtype), read_params(tuned))

    def queries(self, texts: Sequence[str]) -> np.ndarray:
        return self.encoder.queries(texts)

    def read(self, records: Sequence[Record]) -> Iterator[Features]:
        for record, cached in zip(records, self.encoder.documents(records), strict=True):
            yield stored(record.document, cached.imprint(), cached)

    def rows(self, stored: bytes) -> np.ndarray:
        return np.frombuffer(stored, "<f2").reshape(-1, VIEWS, self.t5.config.width).astype("f4")

    def coarse(self, rows: np.ndarray, vector: np.ndarray, owners: np.ndarray) -> Signals:
        return dict(zip(_ROWS, np.vecdot(rows, vector)[owners].T, strict=True))

    def fine(self, caches: Callable[[], Iterator[bytes]], vector: np.ndarray) -> Signals:
        windows = (cached_features(each).without_queries() for each in caches())
        best = [(np.vecdot(codes, vector) * scales).max(axis=0) for codes, scales, _ in windows]
        return dict(zip(_WINDOWS, np.reshape(best, (-1, VIEWS)).T, strict=True))

    def settle(self, tables: Tables, new: Sequence[int], blind: Container[int] = ()) -> None:
        """Refits the new rows and their neighbours. Those of `blind` go without their lessons."""
        before = dict(tables.run("SELECT key, rows FROM features"))
        keys, rows = list(before), self.rows(b"".join(before.values()))

        @functools.lru_cache(4096)
        def features(docid: int) -> CachedFeatures:
            cached = cached_features(tables.features(keys[docid]).cache)
            return cached.without_queries() if keys[docid] in blind else cached

        Refit()(rows, np.searchsorted(keys, new).tolist(), features, RECIPE.cosine_scale)
        tables.set("refits", True)
        for key, row in zip(keys, rows.astype("<f2"), strict=True):
            if row.tobytes() != before[key]:
                tables.run("UPDATE features SET rows = ? WHERE key = ?", [row.tobytes(), key])


def plain_score(body: Body, database: Database, trials: Mapping[str, set[str]]) -> float:
    """The MRR of queries by the documents' windows alone, which owe nothing to any lesson."""
    with database.transaction() as tables:
        held = tables.everything()
        rows = [cached_features(tables.features(h.key).cache).imprint() for h in held.values()]
    scores = np.tensordot(body.queries([*trials]), np.stack(rows), ((1, 2), (1, 2)))
    is_right = (np.array([id_ in own for id_ in held]) for own in trials.values())
    return 100 * float(np.mean([*map(reciprocal_rank, scores, is_right)]))


def stored(document: Document, row: np.ndarray, cached: CachedFeatures) -> Features:
    spans = passages.split(document, range(0, len(document.text), _CHARACTERS), 512)
    arrays = {name: np.array(value, order="C") for name, value in cached._asdict().items()}
    packed = np.array(spans, "<i4").tobytes(), pack_terms(document, spans)
    return Features(*packed, row.astype("<f2").tobytes(), safetensors.numpy.save(arrays))


def cached_features(cache: bytes) -> CachedFeatures:
    arrays = safetensors.numpy.load(cache)
    return CachedFeatures(arrays["codes"], arrays["scales"], arrays["windows"].item())
