"""Corpora from folders in BEIR's layout: one folder cut by a seed, or one folder each."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from etils import epath

from lljax.data.corpora.beir_files import LAYOUT, read_folder
from lljax.data.corpora.cutting import Cut, corpora_of, numbered_queries
from lljax.data.corpus import SPLITS, Corpora, Corpus
from lljax.data.sampling import shuffled
from lljax.errors import UserError


@dataclass(frozen=True)
class BeirSplit:
    r"""A benchmark made from one BEIR folder, which is shuffled and cut into D0..Dn.

    A query belongs to the earliest corpus that holds one of its relevant documents. Documents past
    the last corpus keep their docids in `Query.relevant`, as if they were still to arrive. So when
    both sizes are given, raising `updates` leaves the earlier corpora exactly as they were.

    Attributes:
        data_dir: The folder with `corpus.jsonl`, `queries.jsonl` and `qrels/`.
        first_size: The number of documents in D0. None takes all that the updates leave.
        update_size: The number of documents in each later corpus. None divides what D0 leaves
            between them. If `first_size` is None too, each is a fifth of the size of D0.
        updates: The number of corpora that follow D0.
        seed: The seed that decides the order of the documents, and which train queries are held out
            if the folder has no dev split.
        keep_tested: Whether to keep every document that a test query needs, and fill the remaining
            places at random.
        shrink_to_fit: Whether to scale the sizes down if there are too few documents. Otherwise
            that is an error.

    Example:
        >>> from pathlib import Path
        >>> from lljax.data import BeirSplit
        >>> Path("teas/qrels").mkdir(parents=True)
        >>> lines = [f'{{"_id": "{n}", "text": "Tea {n}"}}\n' for n in range(7)]
        >>> _ = Path("teas/corpus.jsonl").write_text("".join(lines))
        >>> _ = Path("teas/queries.jsonl").write_text('{"_id": "q", "text": "green tea"}')
        >>> _ = Path("teas/qrels/test.tsv").write_text("q\t3\t1\n")
        >>> [len(corpus.documents) for corpus in BeirSplit("teas", updates=2).load().corpora]
        [5, 1, 1]
    """

    data_dir: epath.PathLike | None
    first_size: int | None = None
    update_size: int | None = None
    updates: int = 2
    seed: int = 0
    keep_tested: bool = False
    shrink_to_fit: bool = False

    def load(self) -> Corpora:
        if not self.data_dir or not isinstance(self.data_dir, str | os.PathLike):
            raise UserError(f"No data folder was given. Pass --gin.DATA_DIR=FOLDER. {LAYOUT}")
        cut = Cut.of(self, self.data_dir)
        folder = read_folder(self.data_dir, self.seed, needs_queries=True)
        ids = list(folder.documents)
        sizes = cut.sizes(len(ids))
        order, queries = cut.apply(ids, folder.queries, sizes)
        documents = [folder.documents[ids[position]] for position in order]
        return Corpora(corpora_of(sizes, documents, queries), dict(folder.skipped))


@dataclass(frozen=True)
class BeirFolders:
    """A benchmark with one corpus for each BEIR folder, named after the folder.

    A folder's judgements may name its own documents or those of an earlier folder. Queries are
    optional, and stay with their folder, so adding a folder never changes the earlier corpora.

    Attributes:
        folders: The BEIR folders, in their order of arrival.
        seed: The seed that decides the order of the documents, and which train queries are held out
            if a folder has no dev split.

    Example:
        >>> from pathlib import Path
        >>> from lljax.data import BeirFolders
        >>> Path("2024").mkdir(exist_ok=True)
        >>> _ = Path("2024/corpus.jsonl").write_text('{"_id": "007", "text": "Green tea"}')
        >>> BeirFolders(["2024"]).load().corpora[0].documents
        [Document(id='007', title='', text='Green tea')]
    """

    folders: Sequence[epath.PathLike]
    seed: int = 0

    def load(self) -> Corpora:
        if (
            not isinstance(self.folders, list | tuple)
            or not self.folders
            or not all(path and isinstance(path, str | os.PathLike) for path in self.folders)
        ):
            raise UserError(
                f"BeirFolders.folders is {self.folders!r}. "
                f"Set it to a list of folders, such as ['2023', '2024']. {LAYOUT}"
            )
        corpora: list[Corpus] = []
        docids: dict[str, int] = {}
        document_owners: dict[str, epath.Path] = {}
        query_owners: dict[str, epath.Path] = {}
        skipped: Counter[str] = Counter()
        for path in self.folders:
            folder = read_folder(path, self.seed, needs_queries=False, earlier_documents=docids)
            _claim_ids("document", folder.documents, folder.path, document_owners)
            _claim_ids("query", folder.queries.texts, folder.path, query_owners)
            first_docid = len(docids)
            order = shuffled(folder.documents, self.seed, "documents")
            docids.update(zip(order, itertools.count(first_docid)))
            name = _corpus_name(folder.path, taken=(corpus.name for corpus in corpora))
            documents = [folder.documents[id_] for id_ in order]
            queries = {
                split: list(numbered_queries(folder.queries, split, docids, self.seed))
                for split in SPLITS
            }
            corpora.append(Corpus(name, first_docid, documents, queries))
            skipped += folder.skipped
        return Corpora(corpora, dict(skipped))


def _claim_ids(
    kind: str, ids: Iterable[str], folder: epath.Path, owners: dict[str, epath.Path]
) -> None:
    """Records `folder` as the owner of these ids, and refuses any that another folder has."""
    for id_ in ids:
        if id_ in owners:
            raise UserError(
                f"Duplicate {kind} id {id_!r}: it is in both {owners[id_]} and {folder}. "
                "Remove one of them, or give it another id."
            )
        owners[id_] = folder


def _corpus_name(folder: epath.Path, taken: Iterable[str]) -> str:
    """Returns a name that is safe as a folder's name, and unique even ignoring letter case."""
    name = os.path.basename(os.path.abspath(folder))
    stem = re.sub(r"[^\w.-]+", "_", name)[:60].strip("._-") or "corpus"
    used = {other.casefold() for other in taken}
    candidates = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate.casefold() not in used)
