"""Documents and queries, as a sequence of corpora that arrive one after another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from lljax.errors import require
from lljax.fingerprint import digest

SPLITS = ("train", "dev", "test")
MAX_CHARACTERS = 1_000_000  # In one document.
MAX_DEPTH = 32  # Of its metadata. Far deeper, it could be stored but not sent with a hit.


@dataclass(frozen=True)
class Layout:
    r"""Where the parts of a file lie in its `Document.text`. Offsets count characters.

    Attributes:
        headings: The offset, the level (from 1) and the text of each.
        pages: The offset at which each page of a PDF starts.
        first_line: The file's line number at `body`, if the text has the file's own lines.
        body: The offset at which the text proper starts, after any front matter.

    Example:
        >>> from lljax.data import Document, Layout
        >>> layout = Layout(headings=((0, 1, "Tea"),), first_line=1)
        >>> document = Document("tea.md", "Tea", "# Tea\nSteep it.", layout=layout)
    """

    headings: tuple[tuple[int, int, str], ...] = ()
    pages: tuple[int, ...] = ()
    first_line: int | None = None
    body: int = 0

    def __post_init__(self) -> None:  # JSON gives lists back.
        object.__setattr__(self, "headings", tuple(map(tuple, self.headings)))
        object.__setattr__(self, "pages", tuple(self.pages))


@dataclass(frozen=True)
class Document:
    """A `title` and a `text`, under the `id` that their owner gave them.

    Its `metadata` is JSON data, such as a table's other columns, and its `layout` is that of the
    file that it came from. Neither counts when documents are compared or fingerprinted.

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
        """All that is indexed: the title, then the text."""
        return f"{self.title} {self.text}".strip()


@dataclass(frozen=True)
class Query:
    """A query's `text`, and the `relevant` docids that answer it, in ascending order.

    A docid is a document's position among all documents, in their order of arrival. Some of
    `relevant` may lie in corpora that have not arrived yet; the first never does.

    Example:
        >>> from lljax.data import Query
        >>> query = Query("how long to steep tea", relevant=(0, 7))
    """

    text: str
    relevant: tuple[int, ...]


@dataclass(frozen=True)
class Corpus:
    """Documents that arrive together. Its sequences may be read from disk as they are used.

    Attributes:
        name: Of its stage.
        first_docid: How many documents came before it.
        documents: In the order of their docids.
        queries: Under each name in `SPLITS`: "train", "dev" and "test".
        digests: Under "documents" and each split's name, from a source that reads from disk, so
            that nothing is read only to be recognised.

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
        """It leaves out later corpora's documents, so it stays the same when those are added."""
        if split in self.digests:
            return self.digests[split]
        queries = self.queries[split]
        stop = self.docids.stop
        content = digest([q.text, [d for d in q.relevant if d < stop]] for q in queries)
        return f"{self.name}: {len(queries)} {split} queries, {content}"


@dataclass(frozen=True)
class Corpora:
    """What a source loads.

    Attributes:
        corpora: D0..Dn.
        skipped: Counts of what was left out. A key reads on from its count: "3 empty documents".

    Example:
        >>> from lljax.data import GeneratedCorpora
        >>> [corpus.name for corpus in GeneratedCorpora().load().corpora]
        ['D0', 'D1', 'D2']
    """

    corpora: Sequence[Corpus]
    skipped: Mapping[str, int] = field(default_factory=dict)


class CorpusSource(Protocol):
    """A benchmark of DSI++: anything with a `load` that returns `Corpora`.

    Example:
        >>> from lljax.data import Corpora, GeneratedCorpora
        >>> class FirstTwo:
        ...     def load(self):
        ...         return Corpora(GeneratedCorpora().load().corpora[:2])
    """

    def load(self) -> Corpora:
        """Reads and checks all corpora. Raises `UserError` on bad input."""
        ...


def is_deeper(value: Any, levels: int) -> bool:
    """Whether its lists and mappings are nested more than `levels` deep."""
    if not isinstance(value, Mapping | list | tuple):
        return False
    members = value.values() if isinstance(value, Mapping) else value
    return not levels or any(is_deeper(each, levels - 1) for each in members)


def check_length(id_: str, characters: int) -> None:
    require(
        characters <= MAX_CHARACTERS,
        f"The document {id_!r} has more than {MAX_CHARACTERS:,} characters. Split it into parts.",
    )
