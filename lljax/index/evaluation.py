"""Scoring rankings against judgements, and writing them for trec_eval."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote

import numpy as np
from etils import epath

from lljax.data import formats
from lljax.data.corpora.beir_files import find_qrels, id_and_text, require_file
from lljax.data.corpora.collection import Collector
from lljax.data.documents.notes import file_id
from lljax.data.documents.own_documents import read_query_pairs
from lljax.errors import UserError, require
from lljax.index.records import Queries, as_pairs, some
from lljax.metrics import hits_at_k, mrr_at_k, ndcg_at_k
from lljax.store import buckets, outputs

logger = logging.getLogger(__name__)

DEPTH = 10
_TIE_GAP = 1e-4

Ranked = list[tuple[str, float]]  # Ids, with their scores.


class Scores(dict[str, dict[str, float]]):
    """By ranking, then by metric.

    Attributes:
        ranks: For each query, its text and the rank of its first answer, or None past the tenth.
    """

    ranks: list[tuple[str, int | None]]


@dataclass(frozen=True)
class Judged:
    """Queries by their ids, and each one's grades by document id."""

    texts: Mapping[str, str]
    grades: Mapping[str, Mapping[str, float]]
    is_beir: bool = True

    def without_own(self, rankings: Sequence[Ranked]) -> dict[str, Ranked]:
        """The best `DEPTH` by query. As in BEIR, a document with a query's id is that query.

        One that is judged to answer the query only shares its number, and so it stays.
        """
        kept = {}
        for query, ranked in zip(self.texts, rankings, strict=True):
            stays = not self.is_beir or self.grades[query].get(query, 0) > 0
            kept[query] = [each for each in ranked if stays or each[0] != query][:DEPTH]
        return kept

    def ranks(self, rankings: Mapping[str, Ranked]) -> list[tuple[str, int | None]]:
        def rank(query: str) -> int | None:
            grades = (self.grades[query].get(id_, 0) for id_, _ in rankings[query])
            return next((n for n, grade in enumerate(grades, 1) if grade > 0), None)

        return [(text, rank(query)) for query, text in self.texts.items()]

    def scores(self, rankings: Mapping[str, Ranked]) -> dict[str, float]:
        """Scores in percent. A relevant document that the index lacks counts as missed."""
        docids: dict[str, int] = {}
        grades = [
            {docids.setdefault(id_, len(docids)): grade for id_, grade in self.grades[q].items()}
            for q in self.texts
        ]
        relevant = [[docid for docid, grade in own.items() if grade > 0] for own in grades]
        ranked = np.full((len(rankings), DEPTH), -1)
        for row, own in zip(ranked, rankings.values(), strict=True):
            row[: len(own)] = [docids.setdefault(id_, len(docids)) for id_, _ in own]
        return {
            "hits@1": hits_at_k(ranked, relevant, 1),
            "hits@10": hits_at_k(ranked, relevant, DEPTH),
            "mrr@10": mrr_at_k(ranked, relevant, DEPTH),
            "ndcg@10": ndcg_at_k(ranked, grades, DEPTH),
        }


class _Grades(Collector):
    """Keeps every judgement with its grade, whether or not its document is there."""

    def __init__(self) -> None:
        super().__init__(lambda document: None)
        self.grades: dict[str, dict[str, float]] = {}

    def add_judgement(self, split: str, query_id: str, document_id: str, score: float) -> None:
        self.grades.setdefault(query_id, {})[document_id] = score


def read_judged(source: epath.PathLike | Queries, split: str, ids: Sequence[str]) -> Judged:
    """A table's queries or a split's. It warns of those that an index of `ids` cannot answer."""
    indexed = set(ids)
    if isinstance(source, Mapping):
        judged = _of_pairs(as_pairs(source), indexed)
    else:
        require(
            (path := buckets.path(source)).exists(), f"{source} does not exist. Check the path."
        )
        judged = (
            _read_beir(source, split)
            if path.is_dir()
            else _of_pairs(read_query_pairs(source), indexed)
        )
    require(judged.texts, "There are no queries to score.")
    answers = ({id_ for id_, g in judged.grades[query].items() if g > 0} for query in judged.texts)
    if lost := [own for own in answers if not own & indexed]:
        lacking = f" It lacks {some(set().union(*lost))}." * any(lost)
        logger.warning(
            "%s queries have no answer in the index, and count as misses.%s",
            f"{len(lost):,}",
            lacking,
        )
    return judged


def _of_pairs(pairs: Iterable[tuple[str, str]], indexed: set[str]) -> Judged:
    """Queries are numbered in the order of their first rows. Ids are spelt as in the index."""
    answers: dict[str, dict[str, float]] = {}
    for query, id_ in pairs:
        answers.setdefault(query, {})[id_ if id_ in indexed else file_id(str(id_))] = 1
    numbers = [str(number) for number in range(1, len(answers) + 1)]
    grades = dict(zip(numbers, answers.values(), strict=True))
    return Judged(dict(zip(numbers, answers, strict=True)), grades, is_beir=False)


def _read_beir(folder: epath.PathLike, split: str) -> Judged:
    path = buckets.path(folder)
    queries, qrels = require_file(path / "queries.jsonl"), find_qrels(path)
    fix = f"Choose a split from {', '.join(qrels)}." if qrels else "Put the judgements there."
    require(split in qrels, f"{folder} has no qrels/{split}.tsv. {fix}")
    found = _Grades()
    for row in formats.read_json_lines(queries):
        found.add_query(row, *id_and_text(row))
    found.add_qrels(split, qrels[split])
    known = found.finish().texts
    texts = {query: known[query] for query in found.grades if query in known}
    require(texts, f"{qrels[split]} judges no query that has a text in {queries}.")
    if missing := len(found.grades) - len(texts):
        logger.warning("Left out: %s judged queries that have no text", f"{missing:,}")
    return Judged(texts, found.grades)


def reciprocal_rank(scores: np.ndarray, is_right: np.ndarray) -> float:
    return 1 / (1 + (scores > scores[is_right].max()).sum()) if is_right.any() else 0.0


def check_trec_run(file: epath.PathLike) -> None:
    """Makes the file's folder, and refuses to replace anything but an earlier run."""
    path = buckets.path(file)
    refusal = f"{file} exists and is not a TREC run. The run is an output, so name a new file."
    try:
        if buckets.is_local(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        require(not path.is_dir(), refusal)
        if path.exists() and path.stat().length:  # A pipe has none, and must not be read.
            with path.open("rb") as existing:
                words = existing.readline(100_000).split()
            require(len(words) == 6 and words[1] == b"Q0", refusal)
    except OSError as error:
        raise UserError(f"Cannot write {file}: {error.strerror}") from None


def write_trec_run(file: epath.PathLike, name: str, rankings: Mapping[str, Ranked]) -> None:
    """Scores that tie are set a little apart, since trec_eval would order them by id."""
    lines = []
    for query, ranking in rankings.items():
        score = np.inf
        for rank, (id_, own) in enumerate(ranking, 1):
            score = min(round(float(own), 4), score - _TIE_GAP)
            lines.append(f"{_word(query)} Q0 {_word(id_)} {rank} {score:.4f} lljax-{name}\n")
    outputs.write(file, "".join(lines).encode())


def _word(id_: str) -> str:
    """White space separates a run's columns, so within an id it is written as in a URL."""
    return re.sub(r"\s", lambda space: quote(space[0]), id_)
