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

_SPLIT_NAMES = {"train": "train", "test": "dev"}  # What Natural Questions calls our splits.
_SHARDS = {"train": 50, "test": 5}  # In the original release.
_HUB_READERS = 16  # More processes would only wait for the network and the hub's rate limit.
_FEATURES = {"id": True, "question": {"text"}, "document": {"url": True, "tokens": {"token"}}}
_TAG = re.compile(r"</?[A-Z][A-Za-z0-9]*(_.*)?>")  # Such as </P> and <Td_colspan="2">.
_PAGE_TOP = re.compile(
    r"(.{0,1000}?</H1> ?)?(Jump to : navigation , search ?|Jump to navigation Jump to search ?)?"
)


class _Question(NamedTuple):
    """The part of a record that is kept. `text` is the article, or None if it came earlier."""

    line: int
    id: str
    question: str
    title: str
    text: str | None


@dataclass(frozen=True)
class NaturalQuestions(PreparedBenchmark):
    """The Natural Questions benchmark, in which a question retrieves its Wikipedia article.

    The data comes from the Hugging Face hub, or from your own copy in Parquet, in the original or
    simplified files, in TFDS or in a BEIR folder. There is one document for each Wikipedia title,
    in the first revision that is read. The data set's train split gives the train and dev queries,
    and its dev split gives the test queries. The other attributes are those of `PreparedBenchmark`.

    Attributes:
        max_words: The number of words to keep of each article. None keeps all of them. The articles
            of a BEIR folder are never cut.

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
            for split, name in _SPLIT_NAMES.items()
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
        return self._requested_corpora(self._load(reading={"max_words": self.max_words}))

    def _find_files(self, folder: epath.Path) -> Reader | None:
        if formats.find_file(folder / "corpus.jsonl"):
            beir = beir_files.find_files(folder, needs_queries=True)
            return Reader(beir.paths, beir.read)
        files = {split: _find_split(folder, split) for split in _SPLIT_NAMES}
        if not any(files.values()):
            return None
        for split, name in _SPLIT_NAMES.items():
            require(files[split], f"{folder} has no {name} files. It needs\n{self._LAYOUTS}")
        read = functools.partial(self._read_files, files, self._cache())
        return Reader([*files["train"], *files["test"]], read)

    def _read_release(self, cache: Cache, into: Collector) -> None:
        # The list is kept, so that a resumed preparation reads the revision that it began with.
        kept, listed = cache.entry("NaturalQuestions-revision", self._RELEASE.files, _list_hub)
        files = {split: [hub.HubFile(*file) for file in listed[split]] for split in _SPLIT_NAMES}
        all_files = [*files["train"], *files["test"]]
        logger.info(
            "That is revision %s: %d files of %.1f GiB in all. Their HTML is not fetched.",
            all_files[0].revision,
            len(all_files),
            sum(file.size for file in all_files) / 2**30,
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
            count = _shard_count(split, paths[0].name)
            if len(paths) < count:
                absent = f"of the release's {count} {_SPLIT_NAMES[split]} files, which are absent"
                into.skipped[absent] = count - len(paths)
        split_of = {path: split for split, paths in files.items() for path in paths}
        extract = functools.partial(_questions_in_file, max_words=self.max_words)
        kept = shards.extracted(
            [*split_of], extract, cache, "NaturalQuestions-shard", self.max_words, max_processes
        )
        # The shards are merged in the order of their names, not in the order that they finished.
        for (path, split), rows in zip(split_of.items(), kept, strict=True):
            _add_questions(into, split, path, itertools.starmap(_Question, rows))

    def _read_tfds(self, copy: tfds_copy.Copy, into: Collector) -> None:
        for split, name in (("train", "train"), ("test", "validation")):
            records = map(_from_tfds, copy.records(name, _FEATURES, batch_size=1))
            questions = _questions(records, _page_in_tfds, self.max_words)
            _add_questions(into, split, copy.folder / name, questions)


def _list_hub(_: Path) -> dict[str, Any]:
    """Lists each split's shards on the hub, as the fields of their `HubFile`s."""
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
    """Returns the number of files in a whole split, given the name of one of them."""
    if name.endswith(".parquet"):
        return nq_parquet.shard_count(name)
    return _SHARDS[split] if re.search(r"-\d+\.jsonl", name) else 1


def _find_split(folder: epath.Path, split: str) -> list[epath.Path]:
    """Finds the one file that holds a whole split, which is quicker to read, or its shards."""
    name = _SPLIT_NAMES[split]
    places = [place for place in (folder, folder / name) if place.is_dir()]
    entries = (path for place in places for path in place.iterdir())
    without_gz = sorted({path.parent / path.name.removesuffix(".gz") for path in entries})
    for pattern in (f"simplified-nq-{name}", f"nq-{name}-all", rf"nq-{name}-\d+"):
        matches = [path for path in without_gz if re.search(rf"{pattern}\.jsonl$", path.name)]
        if files := [file for path in matches if (file := formats.find_file(path))]:
            return files
    for place in (folder, folder / nq_parquet.FOLDER, folder / name):
        if place.is_dir() and (files := nq_parquet.shards_of(split, [*place.iterdir()])):
            return files
    return []


def _page_in_file(record: formats.Record) -> str:
    """Returns the page as the simplified files have it, so every layout gives the same text."""
    if "document_tokens" not in record.fields:
        return record.text("document_text")
    tokens = [each.get("token") for each in record.nested("document_tokens", dict)]
    if not all(isinstance(token, str) for token in tokens):
        raise record.error('one of the "document_tokens" has no "token" text. Add it.')
    return " ".join(token.replace(" ", "_") for token in tokens)


def _from_tfds(example: formats.Record) -> formats.Record:
    """Renames the fields of a TFDS example to those of the original files."""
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
        title = _title(record)
        id_ = record.id("example_id")
        text = None if title in seen else _article_text(page_of(record), max_words)
        seen.add(title)
        yield _Question(record.line, id_, record.text("question_text"), title, text)


def _add_questions(
    into: Collector, split: str, path: epath.Path, questions: Iterable[_Question]
) -> None:
    """Adds each question and, if its title is new, its article."""
    for line, id_, question, title, text in questions:
        place = formats.Record(path, line, {})
        if text is not None and not into.has_document(title):
            into.add_document(place, Document(title, title, text))
        into.add_query(place, id_, question)
        into.add_judgement(split, id_, title, 1)


def _title(record: formats.Record) -> str:
    """Returns the article's title from its URL, since the simplified files have no other."""
    query = html.unescape(record.text("document_url")).partition("?")[2]
    if title := parse_qs(query).get("title", [""])[0].replace("_", " ").strip():
        return title
    raise record.error(
        '"document_url" names no article. Write it as .../index.php?title=TITLE&oldid=REVISION.'
    )


def _article_text(page: str, max_words: int | None) -> str:
    """Returns a page's words, less the tags, heading and links that would fill a short input."""
    tokens = _PAGE_TOP.sub("", page, count=1).split(" ")
    words = (token for token in tokens if token and not _TAG.fullmatch(token))
    return " ".join(itertools.islice(words, max_words))
