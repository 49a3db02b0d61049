"""Tuning a sentence encoder's reading of queries on the lessons, with generative memory.

The passages' rows stay as they are. Pseudo-queries for passages from the whole index are replayed
beside the lessons, so that documents that were never taught are still found.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lljax.data import Document
from lljax.fingerprint import seed_for
from lljax.index import passages
from lljax.index.database import Tables
from lljax.index.evaluation import reciprocal_rank
from lljax.index.sentence_body import SentenceBody
from lljax.index.settings import Settings
from lljax.index.state import Snapshot
from lljax.index.t5_tuning import pseudo_queries
from lljax.index.weights import is_held_back
from lljax.models import load_t5
from lljax.models.bert.model import BertConfig
from lljax.models.sentence.encoder import PAD, pooled
from lljax.models.trees import Params
from lljax.retrieval.selection import best
from lljax.training import Budget, Fit, Problem, RowBatches, Run, Sums

logger = logging.getLogger(__name__)

_FEWEST_HELD_BACK = 10
_MOST_EXAMPLES = 20_000
_MOST_TRIALS = 1000
_RIVALS = 63  # The wrong passages that an example is told from: those that come closest.
_LENGTH = 48  # The most tokens of a query that tuning reads.
_LEARNING_RATE = 3e-5


class Example(NamedTuple):
    query: str
    answers: Sequence[int]  # The numbers of documents.
    is_held_back: bool


@dataclass(frozen=True)
class QueryRows(Problem):
    """The cross-entropy of a query's own row, which comes first, among its rivals'."""

    config: BertConfig
    pooling: str
    scale: float

    def loss(self, params: Params, batch: Any) -> Sums:
        vectors = pooled(self.config, self.pooling, True, params["body"], batch["tokens"])
        logits = self.scale * jnp.einsum("bw,bnw->bn", vectors, params["rows"][batch["rows"]])
        losses = -jax.nn.log_softmax(jnp.where(batch["rows"] >= 0, logits, -1e9))[:, 0]
        return Sums({"rows": losses.sum()}, jnp.asarray(len(losses)))


def tune(
    body: SentenceBody, tables: Tables, snapshot: Snapshot, settings: Settings, work: Path
) -> Params | None:
    """The tuned layers, if held-back lessons gain by them and pseudo-queries don't lose."""
    memory = snapshot.memory
    lessons = [
        Example(memory.taught[own[0]].query, [*memory.documents[own]], is_held_back(query))
        for query, own in sorted(memory.by_query.items(), key=lambda each: seed_for(each[0]))
    ][:_MOST_EXAMPLES]
    taught = [each for each in lessons if not each.is_held_back]
    if min(len(taught), len(lessons) - len(taught)) < _FEWEST_HELD_BACK:
        line = "A fifth of the lessons is held back to judge a tuning. That is %d, and it takes %d."
        logger.info(line, len(lessons) - len(taught), _FEWEST_HELD_BACK)
        return None
    with Run(work) as run:
        replayed = _generated(run, tables, snapshot, settings)
        examples = [each for each in replayed if not each.is_held_back]
        # Lessons and pseudo-queries come half and half, however many there are of each.
        size = max(len(taught), len(examples))
        mixed = [own[n % len(own)] for own in (taught, examples) if own for n in range(size)]
        fit = _declare(body, snapshot, mixed, settings, settings.steps_for(len(taught)))
        layers = run.fit("index", "train", fit).params()
    gains = []
    for kind, own in (("lessons", lessons), ("pseudo-queries", replayed)):
        if trials := [each for each in own if each.is_held_back][:_MOST_TRIALS]:
            was, now = (_score(b, snapshot, trials) for b in (body, replace(body, tuned=layers)))
            logger.info("MRR of held-back %s: %.1f before, %.1f after.", kind, was, now)
            gains.append(now - was)
    return layers if gains[0] > 0 and min(gains) >= 0 else None


def _generated(run: Run, tables: Tables, snapshot: Snapshot, settings: Settings) -> list[Example]:
    contents = snapshot.contents
    owners = contents.lexicon.owners.tolist()

    def draw(passage: int) -> int:
        return seed_for(settings.seed, contents.ids[owners[passage]], contents.spans[passage, 0])

    chosen, texts = sorted(range(len(owners)), key=draw)[: settings.generated_documents], []
    for passage in chosen:
        document = tables.document(contents.keys[owners[passage]])
        text = passages.in_context(document, contents.spans[passage])
        texts.append(Document(str(draw(passage)), "", text))
    pairs = pseudo_queries(run, load_t5(settings.generator), texts, settings) if texts else []
    return [Example(query, [owners[chosen[n]]], n % 4 == 0) for query, n in dict.fromkeys(pairs)]


def _declare(
    body: SentenceBody, snapshot: Snapshot, examples: list[Example], settings: Settings, steps: int
) -> Fit:
    encoder, contents = body.encoder, snapshot.contents
    rows, owners = contents.rows(body), contents.lexicon.owners
    texts = [each.query for each in examples]
    tokenized = replace(encoder, length=min(encoder.length, _LENGTH)).tokenize(
        texts, encoder.query_prompt
    )
    tokens = np.full((len(texts), max(map(len, tokenized))), PAD, np.int32)
    choices = np.full((len(texts), 1 + _RIVALS), -1, np.int32)
    generator = np.random.default_rng(settings.seed)
    for n, vector in enumerate(body.queries(texts)):
        cosines, answers = rows @ vector, examples[n].answers
        own = np.where(owners == generator.choice(answers), cosines, -np.inf).argmax()
        rivals = best(np.where(np.isin(owners, answers), -np.inf, cosines), _RIVALS)
        tokens[n, : len(tokenized[n])], choices[n, : 1 + len(rivals)] = tokenized[n], [own, *rivals]
    scale = body.priors["model"]["cosine"] / (1 - body.floor)
    return Fit(
        QueryRows(encoder.config, encoder.pooling, scale),
        lambda: {"body": encoder.load_params() | jax.device_get(body.tuned or {}), "rows": rows},
        {
            "main": RowBatches(
                {"tokens": tokens, "rows": choices}, settings.batch_size, settings.seed
            )
        },
        optax.adam(_LEARNING_RATE),
        Budget(steps, warmup=0.1, decay=True),
        trainable=lambda path: "layers_" in path,
        finish=lambda params: {n: part for n, part in params["body"].items() if "layers_" in n},
    )


def _score(body: SentenceBody, snapshot: Snapshot, trials: Sequence[Example]) -> float:
    contents, ranks = snapshot.contents, []
    for vector, each in zip(body.queries([t.query for t in trials]), trials, strict=True):
        scores = np.maximum.reduceat(contents.rows(body) @ vector, contents.firsts)
        ranks.append(reciprocal_rank(scores, np.isin(np.arange(len(scores)), each.answers)))
    return 100 * float(np.mean(ranks))
