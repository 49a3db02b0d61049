"""Readers of the public text sets' own files."""

import csv
import itertools
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from etils import epath

from lljax.data import formats
from lljax.data.formats import Record
from lljax.data.tasks.public import Splits, examples_of
from lljax.data.tasks.task import Examples
from lljax.errors import require

# Each example's one or two texts, and its label as the file spells it.
Rows = Iterator[tuple[Sequence[str], str, Record]]


@dataclass(frozen=True)
class Files:
    """Reads a text set from its files under DATA_DIR.

    Attributes:
        folders: The names that the set's folder may have, which match in any letter case.
        splits: The glob patterns of each split's files. The first pattern that matches is used.
        rows: A function that reads one file.
        labels: The label of each class as the files spell it, in the order of the classes.
    """

    folders: Sequence[str]
    splits: Mapping[str, Sequence[str]]
    rows: Callable[[epath.Path], Rows]
    labels: Sequence[str]

    def __call__(self, root: epath.Path, skipped: Counter[str]) -> Splits | None:
        here = {path.name.lower(): path for path in root.iterdir()} if root.is_dir() else {}
        if not (folder := next((here[name] for name in self.folders if name in here), None)):
            return None
        splits = {}
        for split, patterns in self.splits.items():
            matches = (sorted(folder.glob(p + end)) for p in patterns for end in ("", ".gz"))
            paths = next(filter(None, matches), None)
            require(paths or split == "dev", f"{folder} has no {patterns[0]}. Add it.")
            if paths:
                rows = itertools.chain.from_iterable(map(self.rows, paths))
                splits[split] = self._examples(rows, paths[0], skipped)
        return splits

    def _examples(self, rows: Rows, place: epath.Path, skipped: Counter[str]) -> Examples:
        numbers = {label.lower(): number for number, label in enumerate(self.labels)}
        inputs, labels = [], []
        for texts, label, row in rows:
            if label == "-":  # MNLI's mark for a pair on which its annotators had no majority.
                skipped["rows with no agreed label"] += 1
                continue
            if label.lower() not in numbers:
                raise row.error(f"the label {formats.excerpt(label)} is not one of {self.labels}.")
            inputs.append(texts if len(texts) > 1 else texts[0])
            labels.append(numbers[label.lower()])
        return examples_of(inputs, labels, place)


def columns(*names: str, headerless: Sequence[str] = ()) -> Callable[[epath.Path], Rows]:
    """Returns a reader of a table or JSON Lines. `names` are the text columns, then the label."""

    def read(path: epath.Path) -> Rows:
        table = formats.read_table(path, names, [headerless]) if headerless else None
        return _named(table or formats.read_rows(path, names), names)

    return read


def class_then_fields(path: epath.Path) -> Rows:
    """Reads the headerless CSV of Zhang, Zhao and LeCun (2015), which escapes line breaks."""
    rows = csv.reader(formats.read_lines(path))
    try:
        for label, *fields in filter(any, rows):
            text = " ".join(filter(None, fields)).replace("\\n", " ").strip()
            yield [text], label, Record(path, rows.line_num, {})
    except csv.Error as error:
        raise Record(path, rows.line_num, {}).error(f"{error}.") from None


def text_then_label(path: epath.Path) -> Rows:
    for number, line in formats.filled_lines(path):
        text, _, label = line.rpartition(";")
        yield [text], label, Record(path, number, {})


def recast_pairs(path: epath.Path) -> Rows:
    """Reads a file of the Diverse NLI Collection, which is a single JSON list."""
    return _named(formats.read_json_lines(path), ["context", "hypothesis", "label"])


def story_pairs(path: epath.Path) -> Rows:
    """Yields two neighbouring sentences of each story, swapped in half of them by the id's hash."""
    names = [f"sentence{number}" for number in range(1, 6)]
    for row in formats.read_table(path, ["storyid", *names]):
        start, swapped = divmod(zlib.crc32(row.id("storyid").encode()) % 8, 2)
        pair = [row.text(name) for name in names[start : start + 2]]
        if swapped:
            yield pair[::-1], "swapped", row
        else:
            yield pair, "in order", row


def arguments(split: str) -> Callable[[epath.Path], Rows]:
    """Returns a reader of one split of the UKP corpus, whose files each hold all three splits."""

    def read(path: epath.Path) -> Rows:
        names = ["topic", "sentence", "annotation"]
        rows = formats.read_table(path, [*names, "set"])
        return _named((row for row in rows if row.text("set") == split), names)

    return read


def _named(rows: Iterable[Record], names: Sequence[str]) -> Rows:
    for row in rows:
        yield [row.text(name) for name in names[:-1]], row.label(names[-1]), row
