"""A data set before it is cut into corpora, and the checks that every reader of one shares."""

from collections import Counter
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass

from etils import epath

from lljax.data import formats
from lljax.data.corpus import SPLITS, Document
from lljax.data.sampling import shuffled
from lljax.errors import require

_QRELS_COLUMNS = ("query-id", "corpus-id", "score")
_TREC_COLUMNS = ("query-id", "iteration", "corpus-id", "score")
_DEV_SHARE = 0.2

Judgements = dict[str, set[str]]  # From a query's id to the ids of its relevant documents.


@dataclass(frozen=True)
class JudgedQueries:
    """The texts of queries by id, and each split's judgements. No query is in two splits."""

    texts: Mapping[str, str]
    judgements: Mapping[str, Judgements]
    has_dev: bool

    def with_dev(self, seed: int) -> "JudgedQueries":
        """Holds out a seeded fifth of the train queries as a dev split, if there is none."""
        if self.has_dev:
            return self
        train = dict(self.judgements["train"])
        held_out = shuffled(train, seed, "dev")[: round(_DEV_SHARE * len(train))]
        dev = {query_id: train.pop(query_id) for query_id in held_out}
        return JudgedQueries(self.texts, {**self.judgements, "train": train, "dev": dev}, True)


class Collector:
    """Collects what a reader finds, refuses duplicate ids, and counts what cannot be used.

    Add a judgement only after the document and the query that it names.

    Args:
        keep: A function that is given each usable document. The collector holds only the ids.
        earlier_documents: The ids of documents from elsewhere that judgements may also name.
    """

    def __init__(self, keep: Callable[[Document], object], earlier_documents: Container[str] = ()):
        self.skipped: Counter[str] = Counter()
        self._keep = keep
        self._earlier_documents = earlier_documents
        self._document_lines: dict[str, int] = {}
        self._empty_documents: set[str] = set()
        self._query_places: dict[str, tuple[epath.Path, int]] = {}
        self._queries: dict[str, str] = {}
        self._judgements: dict[str, Judgements] = {split: {} for split in SPLITS}

    def has_document(self, id_: str) -> bool:
        return id_ in self._document_lines and id_ not in self._empty_documents

    def add_document(self, record: formats.Record, document: Document) -> None:
        if document.id in self._document_lines:
            first = self._document_lines[document.id]
            raise record.error(
                _duplicate_message("document", document.id, f"{record.unit} {first}")
            )
        self._document_lines[document.id] = record.line
        if document.content:
            self._keep(document)
        else:
            self._empty_documents.add(document.id)
            self.skipped["empty documents"] += 1

    def require_documents(self, origin: epath.Path) -> None:
        require(
            len(self._document_lines) > len(self._empty_documents),
            f"{origin} has no usable documents. Add some that have a title or a text.",
        )

    def add_query(self, record: formats.Record, id_: str, text: str) -> None:
        if id_ in self._query_places:
            path, line = self._query_places[id_]
            first = f"{record.unit} {line}" + ("" if path == record.path else f" of {path}")
            raise record.error(_duplicate_message("query", id_, first))
        self._query_places[id_] = record.path, record.line
        if text:
            self._queries[id_] = text
        else:
            self.skipped["empty queries"] += 1

    def add_judgement(self, split: str, query_id: str, document_id: str, score: float) -> None:
        if query_id not in self._queries:
            self.skipped["judgements naming missing queries"] += 1
            return
        relevant = self._judgements[split].setdefault(query_id, set())
        if not self.has_document(document_id) and document_id not in self._earlier_documents:
            self.skipped["judgements naming missing documents"] += 1
        elif score > 0:
            relevant.add(document_id)

    def add_qrels(self, split: str, path: epath.Path) -> None:
        """Adds a file of judgements, in BEIR's layout or TREC's."""
        row = None
        for row in formats.read_table(path, _QRELS_COLUMNS, (_QRELS_COLUMNS, _TREC_COLUMNS)):
            if row.line == 1 and row.text("score")[:1].isalpha():
                raise row.error(
                    "neither a judgement nor a header that names query-id, corpus-id and score. "
                    "Rename the columns, or remove the line."
                )
            # trec_eval ignores the second column, but a document's name there means another layout.
            second = row.text("iteration", required=False)
            is_number = second.replace(".", "").isdecimal()
            names_a_document = not is_number and self.has_document(second)
            if names_a_document and not self.has_document(row.id("corpus-id")):
                raise row.error(
                    "four columns with no header, but not TREC's (query-id, 0, corpus-id, score). "
                    "Add a header that names query-id, corpus-id and score."
                )
            self.add_judgement(split, row.id("query-id"), row.id("corpus-id"), row.number("score"))
        if row is None:
            self.skipped["qrels files with no judgements"] += 1

    def finish(self) -> JudgedQueries:
        """Returns the queries that have a relevant document, each in its last judged split."""
        judgements = self._judgements
        last = {query_id: split for split in SPLITS for query_id in judgements[split]}
        separated: dict[str, Judgements] = {split: {} for split in SPLITS}
        for split in SPLITS:
            for query_id, relevant in judgements[split].items():
                if last[query_id] != split:
                    self.skipped[f"{split} queries that are also {last[query_id]} queries"] += 1
                elif relevant:
                    separated[split][query_id] = relevant
        return JudgedQueries(self._queries, separated, has_dev=bool(judgements["dev"]))


def _duplicate_message(kind: str, id_: str, first: str) -> str:
    return (
        f"duplicate {kind} id {id_!r}, first used on {first}. "
        "Remove one of them, or give it another id."
    )
