"""Readers of JSON, delimited tables and workbooks, whose errors name the file and line."""

from collections.abc import Iterator, Mapping, Sequence

from etils import epath

from lljax.data.formats.encodings import decode
from lljax.data.formats.headers import TEXT, holds_table
from lljax.data.formats.lines import (
    MAX_LINE_BYTES,
    filled_lines,
    find_file,
    read_chunks,
    read_lines,
    unfenced_lines,
)
from lljax.data.formats.objects import read_json_lines
from lljax.data.formats.records import (
    WORKBOOKS,
    MissingColumnError,
    Record,
    excerpt,
    filled,
    no_formula,
    suffix,
)
from lljax.data.formats.sheets import UNREAD_WORKBOOKS
from lljax.data.formats.tables import read_tab_separated, read_table
from lljax.errors import UserError

__all__ = [
    "JSON_LINES",
    "MAX_LINE_BYTES",
    "TABLES",
    "TEXT",
    "UNREAD_WORKBOOKS",
    "WORKBOOKS",
    "MissingColumnError",
    "Record",
    "decode",
    "excerpt",
    "filled",
    "filled_lines",
    "find_file",
    "holds_table",
    "no_formula",
    "read_chunks",
    "read_json_lines",
    "read_lines",
    "read_rows",
    "read_tab_separated",
    "read_table",
    "suffix",
    "unfenced_lines",
]

JSON_LINES = (".jsonl", ".ndjson", ".json")
TABLES = (".csv", ".tsv", *WORKBOOKS, *UNREAD_WORKBOOKS)


def read_rows(
    path: epath.Path, columns: Sequence[str], aliases: Mapping[str, str] | None = None
) -> Iterator[Record]:
    """Reads a JSON file, or a table that has these `columns`. The file's suffix says which."""
    if suffix(path) in JSON_LINES:
        return read_json_lines(path)
    if suffix(path) in TABLES + TEXT:
        return read_table(path, [*dict.fromkeys(columns)], aliases=aliases)
    raise UserError(
        f"Cannot tell what kind of file {path} is. Its name should end in "
        f"{', '.join(JSON_LINES)}, .csv, .tsv or .xlsx, and then .gz if it is gzipped."
    )
