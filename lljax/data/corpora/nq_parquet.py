"""Natural Questions in Parquet, as its publisher has it on the Hugging Face hub."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from lljax.data.formats import Record
from lljax.errors import require
from lljax.store import reading

REPOSITORY = "google-research-datasets/natural_questions"
FOLDER = "default"  # The config with both splits. The folder `dev` repeats one of them.
SPLITS = {"train": "train", "test": "validation"}  # What the hub calls our splits.

_COLUMNS = ("id", "question.text", "document.url", "document.tokens.token")
_LIST_LEVELS = re.compile(r"\.list\.(element|item)\b")  # What Parquet adds to a column's path.
_BATCH_ROWS = 16  # An article may have 100,000 tokens.


def shards_of(split: str, files: Sequence[Any]) -> list[Any]:
    """Returns those of `files` that are named as train-00000-of-00287.parquet is, in order."""
    pattern = rf"{SPLITS[split]}-\d+-of-\d+\.parquet"
    shards = (file for file in files if re.fullmatch(pattern, file.name))
    return sorted(shards, key=lambda file: file.name)


def shard_count(name: str) -> int:
    """Returns how many shards a split has, by the name of one."""
    return int(name.removesuffix(".parquet").rpartition("-")[2])


def records(path: Any) -> Iterator[Record]:
    """Yields a shard's rows, with the fields of the original files, and `tokens` for `page`.

    Only four columns are read, for one row group at a time.
    """
    from pyarrow import parquet

    with reading(str(path), "Download it again."), path.open("rb") as stream:
        # Buffering ahead would hold every row group, and read what lies between the columns.
        file = parquet.ParquetFile(stream, pre_buffer=False)
        leaves = {_LIST_LEVELS.sub("", column.path): column.path for column in file.schema}
        for name in _COLUMNS:
            require(name in leaves, f"{path} has no column {name}, so it is not Natural Questions.")
        columns = [leaves[name] for name in _COLUMNS]
        batches = file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False)
        rows = (row for batch in batches for row in batch.to_struct_array())
        for number, row in enumerate(rows, 1):
            fields = {
                "example_id": row["id"].as_py(),
                "question_text": row["question"]["text"].as_py(),
                "document_url": row["document"]["url"].as_py(),
                "tokens": row["document"]["tokens"],
            }
            yield Record(path, number, fields, "row")


def page(record: Record) -> str:
    """Returns a record's page as the simplified files have it."""
    import pyarrow as pa
    import pyarrow.compute as pc

    tokens = record.fields["tokens"]
    if isinstance(tokens, pa.StructScalar):  # A struct of lists, as on the hub.
        words = tokens["token"].values if tokens.is_valid else None
    else:  # A list of structs, as in the original files.
        words = tokens.values.field("token") if tokens.is_valid else None
    if words is None or words.null_count:
        raise record.error("a token of its document is null. Download the file again.")
    words = pc.replace_substring(words, " ", "_").cast(pa.string())
    return pc.binary_join(pa.ListArray.from_arrays([0, len(words)], words), " ")[0].as_py()
