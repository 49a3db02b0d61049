"""Natural Questions as a benchmark of DSI++: a question retrieves its Wikipedia article."""

import functools
import html
import itertools
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from etils import epath

from lljax.data import formats
from lljax.data.corpora import beir_files, nq_parquet
from lljax.data.corpora.collection import Collector
from lljax.data.corpora.prepared import PreparedBenchmark, Reader, Release
from lljax.data.corpus import Corpora, Document
from lljax.data.downloads import hub, shards, tfds_copy
from lljax.data.downloads.cache import Cache
from lljax.data.sampling import check_size
from lljax.errors import UserError, require

logger = logging.getLogger(__name__)

_NAMES = {"train": "train", "test": "dev"}  # What Natural Questions calls our splits.
_SHARDS = {"train": 50, "test": 5}  # In the original release.
_HUB_READERS = 16  # At once. The network is the limit, and the hub limits the rate of requests.
_FEATURES = {"id": True, "question": {"text"}, "document": {"url": True, "tokens": {"token"}}}
_TAG = re.compile(r"</?[A-Z][A-Za-z0-9]*(_.*)?>")  # Such as </P> and <Td_colspan="2">.
_PAGE_TOP = re.compile(
    r"(.{0,1000}?</H1> ?)?(Jump to : navigation , search ?|Jump to navigation Jump to search ?)?"
)


class _Question(NamedTuple):
    """All that is kept of a record. `text` is the article's, the first time that it is met."""

    line: int
    id: str
    question: str
    title: str
    text: str | None


@dataclass(frozen=True)
class NaturalQuestions(PreparedBenchmark):
    """From the Hugging Face hub, or a copy: Parquet, original or simplified files, TFDS or BEIR.

    A document is a Wikipedia title, in the first revision met. The train split gives the train and
    dev queries, and the dev split the test queries. `PreparedBenchmark` has the other attributes.

    Attributes:
        max_words: How much of each article is kept. None keeps all. A BEIR folder is never cut.

    Example:
        >>> from lljax.data import NaturalQuestions
        >>> NaturalQuestions("nq", first_size=5000, update_size=1000, updates=2).planned_sizes()
        [5000, 1000, 1000]
    """

    max_words: int | None = 1024

    _TFDS = tfds_copy.Dataset(
        "natural_questions/default",
        [f"natural_questions/{version}" for version in ("default/0.1.0", "default/0.0.2", "0.0.2")],
    )
    _RELEASE = Release(
        [f"hf://datasets/{nq_parquet.REPOSITORY}/{nq_parquet.FOLDER}"],
        "four columns of the publisher's copy on the Hugging Face hub",
        "dsi_pp_nq.gin",
        earlier_files=[
            f"https://storage.googleapis.com/natural_questions/v1.0/{name}/nq-{name}-{n:02}.jsonl.gz"
            for split, name in _NAMES.items()
            for n in range(_SHARDS[split])
        ],
    )
    _LAYOUTS = (
        "  train-*-of-*.parquet and validation-*-of-*.parquet, also in default/, or\n"
        "  nq-train-*.jsonl.gz and nq-dev-*.jsonl.gz, also in train/ and dev/, or\n"
        "  simplified-nq-train.jsonl.gz and nq-dev-all.jsonl.gz, or\n"
        "  BEIR's corpus.jsonl, queries.jsonl and qrels/."
    )

    def load(self) -> Corpora:
        if self.max_words is not None:
            check_size("NaturalQuestions.max_words", self.max_words)
        return self._used(self._load(reading={"max_words": self.max_words}))

    def _find_files(self, folder: epath.Path) -> Reader | None:
        if formats.find_file(folder / "corpus.jsonl"):
            beir = beir_files.find_files(folder, needs_queries=True)
            return Reader(beir.paths, beir.read)
        files = {split: _find_split(folder, split) for split in _NAMES}
        if not any(files.values()):
            return None
        for split, name in _NAMES.items():
            require(files[split], f"{folder} has no {name} files. It needs\n{self._LAYOUTS}")
        read = functools.partial(self._read_files, files, self._cache())
        return Reader([*files["train"], *files["test"]], read)

    def _read_release(self, cache: Cache, into: Collector) -> None:
        # The list is kept, so that a resumed preparation reads the revision that it began with.
        kept, listed = cache.entry("NaturalQuestions-revision", self._RELEASE.files, _list_hub)
        files = {split: [hub.HubFile(*file) for file in listed[split]] for split in _NAMES}
        every = [*files["train"], *files["test"]]
        logger.info(
            "That is revision %s: %d files of %.1f GiB in all. Their HTML is not fetched.",
            every[0].revision,
            len(every),
            sum(file.size for file in every) / 2**30,
        )
        try:
            self._read_files(files, cache, into, _HUB_READERS)
        except UserError as error:
            raise UserError(
                f"{error}\nIf the hub has replaced that revision, read its newest: delete "
                f"{' and '.join(map(str, cache.copies(kept)))}."
            ) from None

    def _read_files(
        self,
        files: Mapping[str, Sequence[Any]],
        cache: Cache,
        into: Collector,
        max_processes: int | None = None,
    ) -> None:
        for split, paths in files.items():
            if len(paths) < (count := _shard_count(split, paths[0].name)):
                absent = f"of the release's {count} {_NAMES[split]} files, which are absent"
                into.skipped[absent] = count - len(paths)
        split_of = {path: split for split, paths in files.items() for path in paths}
        extract = functools.partial(_questions_in_file, max_words=self.max_words)
        kept = shards.extracted(
            [*split_of], extract, cache, "NaturalQuestions-shard", self.max_words, max_processes
        )
        # In the order of their names, whichever was finished first.
        for (path, split), rows in zip(split_of.items(), kept, strict=True):
            _add(into, split, path, itertools.starmap(_Question, rows))

    def _read_tfds(self, copy: tfds_copy.Copy, into: Collector) -> None:
        for split, name in (("train", "train"), ("test", "validation")):
            records = map(_as_in_a_file, copy.records(name, _FEATURES, batch_size=1))
            _add(
                into, split, copy.folder / name, _questions(records, _page_in_tfds, self.max_words)
            )


def _list_hub(_: Path) -> dict[str, Any]:
    """For each split, the fields of each shard's `HubFile`."""
    files = hub.list_files(nq_parquet.REPOSITORY, nq_parquet.FOLDER)
    listed = {}
    for split, name in nq_parquet.SPLITS.items():
        found = nq_parquet.shards_of(split, files)
        require(
            found and len(found) == nq_parquet.shard_count(found[0].name),
            f"{nq_parquet.REPOSITORY} on the Hugging Face hub does not have a whole set of "
            f"{nq_parquet.FOLDER}/{name}-*-of-*.parquet. Check HF_ENDPOINT, or set DATA_DIR to a "
            "copy that you have.",
        )
        listed[split] = [astuple(file) for file in found]
    return listed


def _shard_count(split: str, name: str) -> int:
    """How many files the whole split has, given the name of one."""
    if name.endswith(".parquet"):
        return nq_parquet.shard_count(name)
    return _SHARDS[split] if re.search(r"-\d+\.jsonl", name) else 1


def _find_split(folder: epath.Path, split: str) -> list[epath.Path]:
    """The file that holds the whole split, which is the quicker to read, or else its shards."""
    name = _NAMES[split]
    places = [place for place in (folder, folder / name) if place.is_dir()]
    plain = sorted({p.parent / p.name.removesuffix(".gz") for at in places for p in at.iterdir()})
    for pattern in (f"simplified-nq-{name}", f"nq-{name}-all", rf"nq-{name}-\d+"):
        matches = [path for path in plain if re.search(rf"{pattern}\.jsonl$", path.name)]
        if files := [file for path in matches if (file := formats.find_file(path))]:
            return files
    for place in (folder, folder / nq_parquet.FOLDER, folder / name):
        if place.is_dir() and (files := nq_parquet.shards_of(split, [*place.iterdir()])):
            return files
    return []


def _page_in_file(record: formats.Record) -> str:
    """The page as the simplified files have it, so that every layout gives the same text."""
    if "document_tokens" not in record.fields:
        return record.text("document_text")
    tokens = [each.get("token") for each in record.nested("document_tokens", dict)]
    if not all(isinstance(token, str) for token in tokens):
        raise record.error('one of the "document_tokens" has no "token" text. Add it.')
    return " ".join(token.replace(" ", "_") for token in tokens)


def _as_in_a_file(example: formats.Record) -> formats.Record:
    page = example.fields["document"]
    fields = {
        "example_id": example.fields["id"],
        "question_text": example.fields["question"]["text"].decode(),
        "document_url": page["url"].decode(),
        "tokens": page["tokens"]["token"],
    }
    return formats.Record(example.path, example.line, fields)


def _page_in_tfds(record: formats.Record) -> str:
    return b" ".join(token.replace(b" ", b"_") for token in record.fields["tokens"]).decode()


def _questions_in_file(path: Any, max_words: int | None) -> Iterator[_Question]:
    if path.name.endswith(".parquet"):
        return _questions(nq_parquet.records(path), nq_parquet.page, max_words)
    return _questions(formats.read_json_lines(path), _page_in_file, max_words)


def _questions(
    records: Iterable[formats.Record],
    page_of: Callable[[formats.Record], str],
    max_words: int | None,
) -> Iterator[_Question]:
    seen = set()
    for record in records:
        title, id_ = _title(record), record.id("example_id")
        text = None if title in seen else _prose(page_of(record), max_words)
        seen.add(title)
        yield _Question(record.line, id_, record.text("question_text"), title, text)


def _add(into: Collector, split: str, path: epath.Path, questions: Iterable[_Question]) -> None:
    """Adds each question and, if its title is new, its article."""
    for line, id_, question, title, text in questions:
        place = formats.Record(path, line, {})
        if text is not None and not into.has_document(title):
            into.add_document(place, Document(title, title, text))
        into.add_query(place, id_, question)
        into.add_judgement(split, id_, title, 1)


def _title(record: formats.Record) -> str:
    """From the address, since the simplified files have no other."""
    query = html.unescape(record.text("document_url")).partition("?")[2]
    if title := parse_qs(query).get("title", [""])[0].replace("_", " ").strip():
        return title
    raise record.error(
        '"document_url" names no article. Write it as .../index.php?title=TITLE&oldid=REVISION.'
    )


def _prose(page: str, max_words: int | None) -> str:
    """The words after the heading and the navigation links, which would fill a short input."""
    tokens = _PAGE_TOP.sub("", page, count=1).split(" ")
    words = (token for token in tokens if token and not _TAG.fullmatch(token))
    return " ".join(itertools.islice(words, max_words))
