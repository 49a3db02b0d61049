"""Scores rankings against relevance judgements, and writes them for trec_eval."""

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
from lljax.index.records import Queries, as_pairs, format_some
from lljax.metrics import hits_at_k, mrr_at_k, ndcg_at_k
from lljax.store import buckets, outputs

logger = logging.getLogger(__name__)

DEPTH = 10  # The number of ranks that are scored.
_TIE_GAP = 1e-4

Ranked = list[tuple[str, float]]  # Documents' ids with their scores, the best first.


class Scores(dict[str, dict[str, float]]):
    """The scores of an evaluation, as a dict by ranking and then by metric.

    Attributes:
        ranks: The text of each query with the rank of its first relevant document, or with None if
            that is not among the first ten.
    """

    ranks: list[tuple[str, int | None]]


@dataclass(frozen=True)
class Judged:
    """Queries with their relevance judgements (qrels).

    Attributes:
        texts: The text of each query, by the query's id.
        grades: The grade of each judged document, by the query's id and then the document's.
        is_beir: Whether the queries' ids come from a BEIR folder, and so may also be documents'
            ids.
    """

    texts: Mapping[str, str]
    grades: Mapping[str, Mapping[str, float]]
    is_beir: bool = True

    def without_own(self, rankings: Sequence[Ranked]) -> dict[str, Ranked]:
        """Returns each query's best `DEPTH` documents, by the query's id, without the query itself.

        As in BEIR, a document that has a query's id is taken to be that query. If it is judged to
        answer the query, the two only share a number, and the document stays.
        """
        kept = {}
        for query, ranked in zip(self.texts, rankings, strict=True):
            if self.is_beir and not self.grades[query].get(query, 0) > 0:
                ranked = [(id_, score) for id_, score in ranked if id_ != query]
            kept[query] = ranked[:DEPTH]
        return kept

    def ranks(self, rankings: Mapping[str, Ranked]) -> list[tuple[str, int | None]]:
        """Returns each query's text, with the rank of its first relevant document or None."""

        def rank(query: str) -> int | None:
            grades = (self.grades[query].get(id_, 0) for id_, _ in rankings[query])
            return next((n for n, grade in enumerate(grades, 1) if grade > 0), None)

        return [(text, rank(query)) for query, text in self.texts.items()]

    def scores(self, rankings: Mapping[str, Ranked]) -> dict[str, float]:
        """Computes the metrics in percent. A relevant document that the index lacks is a miss."""
        docids: dict[str, int] = {}

        def docid_of(id_: str) -> int:
            """Numbers the ids as they come, since the metrics take integers."""
            return docids.setdefault(id_, len(docids))

        grades = [
            {docid_of(id_): grade for id_, grade in self.grades[query].items()}
            for query in self.texts
        ]
        relevant = [[docid for docid, grade in judged.items() if grade > 0] for judged in grades]
        ranked = np.full((len(rankings), DEPTH), -1)
        for row, ranking in zip(ranked, rankings.values(), strict=True):
            row[: len(ranking)] = [docid_of(id_) for id_, _ in ranking]
        return {
            "hits@1": hits_at_k(ranked, relevant, 1),
            "hits@10": hits_at_k(ranked, relevant, DEPTH),
            "mrr@10": mrr_at_k(ranked, relevant, DEPTH),
            "ndcg@10": ndcg_at_k(ranked, grades, DEPTH),
        }


class _GradeCollector(Collector):
    """Collects every judgement with its grade, whether or not its document exists."""

    def __init__(self) -> None:
        super().__init__(lambda document: None)
        self.grades: dict[str, dict[str, float]] = {}

    def add_judgement(self, split: str, query_id: str, document_id: str, score: float) -> None:
        self.grades.setdefault(query_id, {})[document_id] = score


def read_judged(source: epath.PathLike | Queries, split: str, ids: Sequence[str]) -> Judged:
    """Reads queries with their answers, and warns of those that the index cannot answer.

    Args:
        source: A BEIR folder, a table of queries and ids, or a dict from ids to their queries.
        split: The split to read from a BEIR folder.
        ids: The ids of the index's documents.
    """
    indexed = set(ids)
    if isinstance(source, Mapping):
        judged = _from_pairs(as_pairs(source), indexed)
    else:
        path = buckets.path(source)
        require(path.exists(), f"{source} does not exist. Check the path.")
        if path.is_dir():
            judged = _read_beir(source, split)
        else:
            judged = _from_pairs(read_query_pairs(source), indexed)
    require(judged.texts, "There are no queries to score.")
    answers = ({id_ for id_, g in judged.grades[query].items() if g > 0} for query in judged.texts)
    unanswerable = [relevant for relevant in answers if not relevant & indexed]
    if unanswerable:
        missing = set().union(*unanswerable)
        logger.warning(
            "%s queries have no answer in the index, and count as misses.%s",
            f"{len(unanswerable):,}",
            f" It lacks {format_some(missing)}." if missing else "",
        )
    return judged


def _from_pairs(pairs: Iterable[tuple[str, str]], indexed: set[str]) -> Judged:
    """Makes judgements from pairs of a query and an id. Queries are numbered as they appear."""
    answers: dict[str, dict[str, float]] = {}
    for query, id_ in pairs:
        if id_ not in indexed:  # The accents of a file's name may be encoded differently.
            id_ = file_id(str(id_))
        answers.setdefault(query, {})[id_] = 1
    numbers = [str(number) for number in range(1, len(answers) + 1)]
    grades = dict(zip(numbers, answers.values(), strict=True))
    return Judged(dict(zip(numbers, answers, strict=True)), grades, is_beir=False)


def _read_beir(folder: epath.PathLike, split: str) -> Judged:
    path = buckets.path(folder)
    queries = require_file(path / "queries.jsonl")
    qrels = find_qrels(path)
    fix = f"Choose a split from {', '.join(qrels)}." if qrels else "Put the judgements there."
    require(split in qrels, f"{folder} has no qrels/{split}.tsv. {fix}")
    found = _GradeCollector()
    for row in formats.read_json_lines(queries):
        found.add_query(row, *id_and_text(row))
    found.add_qrels(split, qrels[split])
    known = found.finish().texts
    texts = {query: known[query] for query in found.grades if query in known}
    require(texts, f"{qrels[split]} judges no query that has a text in {queries}.")
    if missing := len(found.grades) - len(texts):
        logger.warning("Left out: %s judged queries that have no text", f"{missing:,}")
    return Judged(texts, found.grades)


def reciprocal_rank(scores: np.ndarray, is_relevant: np.ndarray) -> float:
    """Returns 1 over the rank of the best relevant document, or 0 if none is relevant."""
    if not is_relevant.any():
        return 0.0
    ranked_higher = (scores > scores[is_relevant].max()).sum()
    return 1 / (1 + ranked_higher)


def check_trec_run(file: epath.PathLike) -> None:
    """Makes the file's folder, and refuses to overwrite anything but an earlier TREC run."""
    path = buckets.path(file)
    refusal = f"{file} exists and is not a TREC run. The run is an output, so name a new file."
    try:
        if buckets.is_local(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        require(not path.is_dir(), refusal)
        if path.exists() and path.stat().length:  # A pipe has length 0, and must not be read.
            with path.open("rb") as existing:
                words = existing.readline(100_000).split()
            require(len(words) == 6 and words[1] == b"Q0", refusal)
    except OSError as error:
        raise UserError(f"Cannot write {file}: {error.strerror}") from None


def write_trec_run(file: epath.PathLike, name: str, rankings: Mapping[str, Ranked]) -> None:
    """Writes rankings as a TREC run.

    Tied scores are set slightly apart, since trec_eval would otherwise order them by id.
    """
    lines = []
    for query, ranking in rankings.items():
        score = np.inf
        for rank, (id_, exact_score) in enumerate(ranking, 1):
            score = min(round(float(exact_score), 4), score - _TIE_GAP)
            query_id, document_id = _escape_spaces(query), _escape_spaces(id_)
            lines.append(f"{query_id} Q0 {document_id} {rank} {score:.4f} lljax-{name}\n")
    outputs.write(file, "".join(lines).encode())


def _escape_spaces(id_: str) -> str:
    """Escapes an id's white space as a URL does, since spaces separate a run's columns."""
    return re.sub(r"\s", lambda space: quote(space[0]), id_)
