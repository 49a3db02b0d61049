"""A sentence encoder as an index's body. Each passage's row is its vector."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from lljax.data import Document
from lljax.index import passages
from lljax.index.body import Body, Signals
from lljax.index.database import Features, Taught
from lljax.index.lexicon import pack_terms
from lljax.index.records import Record
from lljax.models.checkpoints.weights import read_params
from lljax.models.sentence.encoder import SentenceEncoder, in_batches, read_sentence_encoder
from lljax.models.trees import Params

_TOGETHER = 256  # Documents whose passages are sorted into batches together.
_HEADING_TOKENS = 24
_RARE_PIECES = 4
_QUESTIONS = (
    *("why do cats purr", "Who signed the treaty?", "reset a forgotten password"),
    *("Aspirin lowers the risk of stroke.", "best time to plant tulips", "What is a prime number?"),
)
_STATEMENTS = (
    "The ferry leaves the harbour at noon, and the crossing takes three hours in calm weather.",
    "Whisk the eggs with the sugar, fold in the flour and bake until the top is golden.",
    "Quarterly revenue fell as the company wrote down the value of its warehouses.",
    "Basalt forms when lava cools quickly. Its crystals are too small to see.",
    "She won the final in straight sets, her third title of the season.",
    "The symphony opens with a slow theme for cellos, which returns in the last movement.",
)


@dataclass(frozen=True)
class SentenceBody(Body):
    """Passages are read by the `encoder` as it came, and queries with the `tuned` layers.

    `floor` is the cosine of unrelated texts, which differs from one encoder to the next.
    """

    encoder: SentenceEncoder
    floor: float
    tuned: Params | None = None

    reads_lessons = False
    priors = {  # noqa: RUF012
        "model": {"cosine": 16.0, "lesson": 8.0, "votes": 1.0},
        "hybrid": {"cosine": 17.0, "words": 0.25, "bm25": 0.03, "sentence": 0.23, "pairs": 0.12}
        | {"name": 1.4, "lesson": 8.0, "votes": 1.0, "lesson_words": 4.0},
    }

    @staticmethod
    def describe(encoder: SentenceEncoder) -> dict[str, Any]:
        """What a manifest keeps for `open`."""
        questions = _unit(encoder.encode(_QUESTIONS, encoder.query_prompt))
        statements = _unit(encoder.encode(_STATEMENTS, encoder.document_prompt))
        floor = min(round(float((questions @ statements.T).mean()), 3), 0.95)
        return {"floor": floor} | {n: vars(encoder)[n] for n in ("query_prompt", "document_prompt")}

    @classmethod
    def open(cls, pretrained: Path, tuned: Path | None, about: dict[str, Any]) -> "SentenceBody":
        prompts = {name: value for name, value in about.items() if name != "floor"}
        encoder = replace(read_sentence_encoder(pretrained), **prompts)
        return cls(encoder, about["floor"], jax.device_put(read_params(tuned)) if tuned else None)

    def queries(self, texts: Sequence[str]) -> np.ndarray:
        pool = functools.partial(self.encoder.pooled, self.encoder.params | (self.tuned or {}))
        tokens = self.encoder.tokenize([text.strip() for text in texts], self.encoder.query_prompt)
        return _unit(in_batches(pool, tokens, self.encoder.config))

    def read(self, records: Sequence[Record]) -> Iterator[Features]:
        for start in range(0, len(records), _TOGETHER):
            documents = [record.document for record in records[start : start + _TOGETHER]]
            cut = [(document, self._split(document)) for document in documents]
            texts = [text for each in cut for text in passages.all_in_context(*each)]
            rows = iter(self.stored(self.encoder.encode(texts, self.encoder.document_prompt)))
            for document, spans in cut:
                own = b"".join(itertools.islice(rows, len(spans)))
                yield Features(np.array(spans, "<i4").tobytes(), pack_terms(document, spans), own)

    def with_vectors(self, lessons: Sequence[Taught]) -> Sequence[Taught]:
        texts = list(dict.fromkeys(each.query for each in lessons))
        vectors = dict(zip(texts, self.stored(self.queries(texts)), strict=True))
        return [each._replace(vector=vectors[each.query]) for each in lessons]

    @staticmethod
    def stored(vectors: np.ndarray) -> list[bytes]:
        """Only a vector's direction counts, and a byte for each number keeps it."""
        codes = np.rint(vectors * 127 / np.abs(vectors).max(axis=1, keepdims=True))
        return [row.tobytes() for row in codes.astype(np.int8)]

    def rows(self, stored: bytes) -> np.ndarray:
        return _unit(np.frombuffer(stored, np.int8).reshape(-1, self.encoder.config.width))

    def coarse(self, rows: np.ndarray, vector: np.ndarray, owners: np.ndarray) -> Signals:
        return {"cosine": (np.vecdot(rows, vector) - self.floor) / (1 - self.floor)}

    def is_rare(self, word: str) -> bool:
        return word.isascii() and len(self._offsets(f" {word.lower()}")) >= _RARE_PIECES

    def _split(self, document: Document) -> list[passages.Span]:
        taken = len(self._offsets(f"{self.encoder.document_prompt}{document.title}")) + 2
        taken += _HEADING_TOKENS * bool(document.layout and document.layout.headings)
        room = max(self.encoder.length - taken, self.encoder.length // 2)
        return passages.split(document, self._offsets(document.text), room)

    def _offsets(self, text: str) -> list[int]:
        tokens = self.encoder.tokenizer.encode(text, add_special_tokens=False)
        return [start for start, _ in tokens.offsets]


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    vectors /= np.sqrt(np.vecdot(vectors, vectors))[:, None]
    return vectors
