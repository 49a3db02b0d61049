"""Documents and queries, as a sequence of corpora that arrive one after another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from lljax.errors import require
from lljax.fingerprint import digest

SPLITS = ("train", "dev", "test")
MAX_CHARACTERS = 1_000_000  # In one document.
# How deeply a document's metadata may be nested. Much deeper metadata could be stored, but could
# not be sent with a search result.
MAX_DEPTH = 32


@dataclass(frozen=True)
class Layout:
    r"""The positions of a file's headings and pages in its `Document.text`.

    All offsets count characters.

    Attributes:
        headings: The offset, the level (from 1) and the text of each heading.
        pages: The offset at which each page of a PDF starts.
        first_line: The line number in the file of the offset `body`, or None if the text does not
            keep the file's own lines.
        body: The offset at which the main text starts, after any front matter.

    Example:
        >>> from lljax.data import Document, Layout
        >>> layout = Layout(headings=((0, 1, "Tea"), (6, 2, "Green")), first_line=1)
        >>> document = Document("tea.md", "Tea", "# Tea\n## Green", layout=layout)
        >>> offset, level, heading = document.layout.headings[1]
        >>> document.text[offset:]
        '## Green'
    """

    headings: tuple[tuple[int, int, str], ...] = ()
    pages: tuple[int, ...] = ()
    first_line: int | None = None
    body: int = 0

    def __post_init__(self) -> None:
        # A layout that is read back from JSON has lists in place of tuples.
        object.__setattr__(self, "headings", tuple(map(tuple, self.headings)))
        object.__setattr__(self, "pages", tuple(self.pages))


@dataclass(frozen=True)
class Document:
    """A document to index, with the id that its owner gave it.

    The metadata and the layout do not count when documents are compared or fingerprinted.

    Attributes:
        id: The owner's name for the document, such as a file's path.
        title: The document's title, which may be empty.
        text: The document's text, without the title.
        metadata: Any further JSON data, such as the other columns of a table.
        layout: The positions of the headings and pages, if the document came from a file.

    Example:
        >>> from lljax.data import Document
        >>> Document("007", "Tea", "Steep for two minutes.").content
        'Tea Steep for two minutes.'
    """

    id: str
    title: str
    text: str
    metadata: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    layout: Layout | None = field(default=None, compare=False, repr=False)

    @property
    def content(self) -> str:
        """The text that is indexed, which is the title followed by the text."""
        return f"{self.title} {self.text}".strip()


@dataclass(frozen=True)
class Query:
    """A query and the documents that answer it.

    Attributes:
        text: The words of the query.
        relevant: The docids of the documents that answer the query, in ascending order. A docid is
            a document's position among all documents, in their order of arrival. All but the first
            may lie in corpora that have not arrived yet.

    Example:
        >>> from lljax.data import GeneratedCorpora
        >>> corpus = GeneratedCorpora().load().corpora[0]
        >>> query = corpus.queries["test"][0]
        >>> corpus.documents[query.relevant[0]].id
        'doc0'
    """

    text: str
    relevant: tuple[int, ...]


@dataclass(frozen=True)
class Corpus:
    """Documents that arrive together, with their queries.

    The documents and queries may be lazy sequences, which are read from disk as they are used.

    Attributes:
        name: The name of the corpus and of the stage that indexes it, such as "D1".
        first_docid: The docid of the first document, which is the number of earlier documents.
        documents: The documents, in the order of their docids.
        queries: The queries of each split in `SPLITS`, which are "train", "dev" and "test".
        digests: Precomputed digests, under "documents" and the name of each split. A source that
            reads from disk gives them, so that a run can recognise its data without reading it.

    Example:
        >>> from lljax.data import SPLITS, Corpus, Document
        >>> Corpus("D1", 50, [Document("007", "", "Tea")], dict.fromkeys(SPLITS, ())).docids
        range(50, 51)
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
        """Computes a digest of the queries of `split`.

        Docids of later corpora are left out, so adding a corpus does not change the digest.

        Returns:
            A line with the name of the corpus, the number of queries and their digest.
        """
        if split in self.digests:
            return self.digests[split]
        queries = self.queries[split]
        stop = self.docids.stop
        content = digest([q.text, [d for d in q.relevant if d < stop]] for q in queries)
        return f"{self.name}: {len(queries)} {split} queries, {content}"


@dataclass(frozen=True)
class Corpora:
    """The result of loading a `CorpusSource`.

    Attributes:
        corpora: The corpora D0..Dn, in their order of arrival.
        skipped: Counts of the input that was left out. Each key is worded to follow its count, as
            in "3 empty documents".

    Example:
        >>> from lljax.data import GeneratedCorpora
        >>> [corpus.name for corpus in GeneratedCorpora().load().corpora]
        ['D0', 'D1', 'D2']
    """

    corpora: Sequence[Corpus]
    skipped: Mapping[str, int] = field(default_factory=dict)


class CorpusSource(Protocol):
    """A benchmark for DSI++, which is any object whose `load` returns `Corpora`.

    Example:
        >>> from lljax.data import Corpora, GeneratedCorpora
        >>> class FirstTwo:
        ...     def load(self):
        ...         return Corpora(GeneratedCorpora().load().corpora[:2])
        >>> [len(corpus.documents) for corpus in FirstTwo().load().corpora]
        [24, 8]
    """

    def load(self) -> Corpora:
        """Reads, checks and returns all the corpora. Raises `UserError` on bad input."""
        ...


def is_deeper(value: object, levels: int) -> bool:
    """Returns whether the lists and mappings in `value` are nested more than `levels` deep."""
    if not isinstance(value, Mapping | list | tuple):
        return False
    if levels == 0:
        return True
    members = value.values() if isinstance(value, Mapping) else value
    return any(is_deeper(member, levels - 1) for member in members)


def check_length(id_: str, characters: int) -> None:
    """Raises a `UserError` if a document has more than `MAX_CHARACTERS` characters."""
    require(
        characters <= MAX_CHARACTERS,
        f"The document {id_!r} has more than {MAX_CHARACTERS:,} characters. Split it into parts.",
    )
