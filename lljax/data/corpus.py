"""Documents and queries, as a sequence of corpora that arrive one after another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from lljax.errors import require
from lljax.fingerprint import digest

SPLITS = ("train", "dev", "test")
MAX_CHARACTERS = 1_000_000  # In one document.


@dataclass(frozen=True)
class Document:
    """A document under the id that its owner gave it."""

    id: str
    title: str
    text: str

    @property
    def content(self) -> str:
        """All that is indexed: the title, then the text."""
        return f"{self.title} {self.text}".strip()


@dataclass(frozen=True)
class Query:
    """A query and the docids that answer it, in ascending order.

    A docid is a document's position among all documents, in their order of arrival. Some of
    `relevant` may lie in corpora that have not arrived yet; the first never does.
    """

    text: str
    relevant: tuple[int, ...]


@dataclass(frozen=True)
class Corpus:
    """Documents that arrive together, with their queries under each name in `SPLITS`.

    The sequences may be read from disk as they are used. Their source then supplies `digests`,
    under "documents" and each split's name, so that nothing is read only to be recognised.
    """

    name: str
    first_docid: int
    documents: Sequence[Document]
    queries: Mapping[str, Sequence[Query]]
    digests: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def docids(self) -> range:
        return range(self.first_docid, self.first_docid + len(self.documents))

    @cached_property
    def documents_digest(self) -> str:
        if "documents" in self.digests:
            return self.digests["documents"]
        documents = digest([each.id, each.title, each.text] for each in self.documents)
        return f"{self.name}: {len(self.documents)} documents, {documents}"

    def queries_digest(self, split: str) -> str:
        """It leaves out later corpora's documents, so it stays the same when those are added."""
        if split in self.digests:
            return self.digests[split]
        queries = self.queries[split]
        stop = self.docids.stop
        content = digest([q.text, [d for d in q.relevant if d < stop]] for q in queries)
        return f"{self.name}: {len(queries)} {split} queries, {content}"


@dataclass(frozen=True)
class Corpora:
    """D0..Dn, and how many of each kind of thing were left out on the way.

    A key of `skipped` reads on from its count, as in "3 empty documents".
    """

    corpora: Sequence[Corpus]
    skipped: Mapping[str, int] = field(default_factory=dict)


class CorpusSource(Protocol):
    """A benchmark of DSI++."""

    def load(self) -> Corpora:
        """Reads and checks all corpora. Raises `UserError` on bad input."""
        ...


def check_length(id_: str, characters: int) -> None:
    require(
        characters <= MAX_CHARACTERS,
        f"The document {id_!r} has more than {MAX_CHARACTERS:,} characters. Split it into parts.",
    )
