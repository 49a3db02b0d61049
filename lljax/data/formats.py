"""Streaming readers of JSON Lines and delimited tables, whose errors name the file and line."""

import contextlib
import csv
import gzip
import itertools
import json
import math
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from etils import epath

from lljax.errors import UserError

JSON_LINES = (".jsonl", ".ndjson", ".json")
TABLES = (".csv", ".tsv")
MAX_LINE_BYTES = 64 << 20
_CHUNK_BYTES = 4 << 20
_SEPARATORS = "\t,;| "
_HEADER_WINDOW = 20  # How many lines from the top a table's header may be.
_BADLY_QUOTED = re.compile(r'(^|\t) *"(?!([^"\t]|"")*"(\t|$))')
_JSON = json.JSONDecoder(parse_float=str)  # So that the id 1.10 stays as it is written.


class MissingColumnError(UserError):
    """A table or a record lacks a name that was asked for."""


@dataclass(frozen=True)
class Record:
    """The named fields of one line or row, and where it is."""

    path: epath.Path
    line: int
    fields: Mapping[str, Any]

    def error(self, problem: str) -> UserError:
        return _error(self.path, self.line, problem)

    def text(self, name: str, *, required: bool = True) -> str:
        """A field as a string. Null is empty, and so is NaN, which pandas writes for it."""
        if required and name not in self.fields:
            found = excerpt(", ".join(self.fields))
            problem = f'no field "{name}" among {found}. Add it, or rename one to it.'
            raise _error(self.path, self.line, problem, MissingColumnError)
        value = self.fields.get(name)
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return ""
        if type(value) not in (str, int, float):
            raise self.error(f'"{name}" is {excerpt(json.dumps(value))}. Make it a string.')
        try:
            str(value).encode()
        except UnicodeEncodeError:
            raise self.error(
                f'"{name}" holds half of a surrogate pair (\\ud800 to \\udfff). Remove it.'
            ) from None
        return str(value).strip()

    def named(self, name: str) -> str:
        """The field that `name` means, whatever its letter case and punctuation."""
        alike = [field for field in self.fields if _fold(field) == _fold(name)]
        if name not in alike and len(alike) > 1:
            raise self.error(f'"{alike[0]}" and "{alike[1]}" could both be "{name}". Rename one.')
        return name if name in alike or not alike else alike[0]

    def is_header(self, names: Sequence[str]) -> bool:
        """Whether each of these fields holds its own name, as where two tables were joined."""
        return all(_fold(str(self.fields.get(self.named(name)))) == _fold(name) for name in names)

    def nested(self, name: str, kind: type) -> list[Any]:
        """A field that is a list of strings or of objects."""
        value = self.fields.get(name)
        if not isinstance(value, list) or not all(isinstance(item, kind) for item in value):
            items = "strings" if kind is str else "objects"
            raise self.error(f'"{name}" is missing or is not a list of {items}. Make it one.')
        return value

    def id(self, name: str) -> str:
        """A field that must not be empty, as a string."""
        if not (value := self.text(name)):
            raise self.error(f'"{name}" is empty. Give it an id, or remove the line.')
        return value

    def number(self, name: str) -> float:
        """A field as a finite number."""
        value = self.text(name)
        with contextlib.suppress(ValueError):
            if math.isfinite(number := float(value)):
                return number
        raise self.error(f'"{name}" is {excerpt(value)}. Write a plain number, such as 1 or 0.5.')


def find_file(path: epath.Path) -> epath.Path | None:
    """`path` or its gzipped form, whichever exists."""
    found = [file for file in (path, path.parent / f"{path.name}.gz") if file.exists()]
    if len(found) > 1:
        raise UserError(f"Both {found[0]} and {found[1]} exist. Remove one of them.")
    return found[0] if found else None


def read_lines(path: epath.Path) -> Iterator[str]:
    """The lines of a UTF-8 file, gzipped if its name ends in .gz, with their line ends."""
    number, unfinished = 0, b""
    for chunk in itertools.chain(_read_chunks(path), [b""]):
        lines = (unfinished + chunk).splitlines(keepends=True)
        unfinished = lines.pop() if chunk else b""
        for line in lines:
            number += 1
            _check_length(path, number, line)
            try:
                yield line.decode("utf-8-sig")
            except UnicodeDecodeError as error:
                byte = error.object[error.start]
                raise _error(
                    path, number, f"byte 0x{byte:02x} is not UTF-8. Save the file as UTF-8."
                ) from None
        _check_length(path, number + 1, unfinished)


def read_json_lines(path: epath.Path) -> Iterator[Record]:
    """The object on each line that is not blank."""
    mend = "Write one whole JSON object on each line."
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        try:
            fields = _JSON.decode(line.rstrip())
        except json.JSONDecodeError as error:
            problem = f"not valid JSON at column {error.colno} ({error.msg})"
            raise _error(path, number, f"{problem}. {mend}") from None
        except (ValueError, RecursionError) as error:
            raise _error(path, number, f"unreadable JSON ({error}). {mend}") from None
        if not isinstance(fields, dict):
            raise _error(path, number, f"{excerpt(line)} is not an object. {mend}")
        yield Record(path, number, fields)


def read_json(path: epath.Path) -> Iterator[Record]:
    """The object that a file holds, or that of each line if it is JSON Lines."""
    try:
        content = json.loads(b"".join(_read_chunks(path)), parse_float=str)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return read_json_lines(path)
        problem = (
            f"not valid JSON at column {error.colno} ({error.msg}). The file may be cut short."
        )
        raise _error(path, error.lineno, problem) from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"Cannot read {path} ({error}). Save it as JSON in UTF-8.") from None
    objects = content if isinstance(content, list) else [content]
    if not all(isinstance(each, dict) for each in objects):
        raise _error(path, 1, "expected an object, or a list of objects.")
    return (Record(path, 1, each) for each in objects)


def read_tab_separated(path: epath.Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the cells of each line, in a file where quotation marks are plain text."""
    for number, line in enumerate(read_lines(path), 1):
        if not line.endswith(("\n", "\r")):
            raise _error(
                path,
                number,
                "the last line has no line end, so the file looks truncated. "
                "Download it again or, if it is whole, add the line end.",
            )
        yield number, line.rstrip("\r\n").split("\t")


def read_table(
    path: epath.Path,
    columns: Sequence[str],
    headerless: Sequence[Sequence[str]] = (),
    aliases: Mapping[str, str] | None = None,
) -> Iterator[Record]:
    """The rows of a table that is separated by tabs, commas, semicolons, bars or spaces.

    Args:
        path: The file.
        columns: The names that its header must hold, in any order, letter case and punctuation.
            Other columns, blank rows and a title above the header are passed over.
        headerless: What the columns may be if there is no header, told apart by their number.
        aliases: Other names in a header, and the column that each stands for if that is not there.
    """
    lines = read_lines(path)
    head = list(itertools.islice(lines, _HEADER_WINDOW))
    header_line, separator, names = _find_header(
        path, head, columns, aliases or {}
    ) or _match_layout(path, head, columns, headerless)
    body = itertools.chain(head[header_line:], lines)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    plain = separator == "\t" and len(names) > 1 and _never_quotes(path, header_line, len(names))
    quote = None if plain else '"'
    rows = csv.reader(
        body, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True
    )
    number = header_line + 1
    try:
        for row in rows:
            if cells := _trim(row):
                if len(row) < len(names) or len(cells) > len(names):
                    raise _error(
                        path,
                        number,
                        f"expected {len(names)} fields, but found {len(cells)}. Give each row "
                        f"{', '.join(filter(None, names))}, separated by {separator!r}.",
                    )
                yield Record(path, number, dict(zip(names, row, strict=False)))
            number = header_line + rows.line_num + 1
    except csv.Error as error:
        problem = str(error).replace("\t", "\\t")
        raise _error(path, number, f"{problem}. Check this row's quotation marks.") from None


def suffix(path: epath.PathLike) -> str:
    """A file's kind, in lower case and without `.gz`."""
    return os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]


def read_rows(
    path: epath.Path, columns: Sequence[str], aliases: Mapping[str, str] | None = None
) -> Iterator[Record]:
    """The records of JSON Lines or of a table with these `columns`, by the file's name."""
    if suffix(path) in JSON_LINES:
        return read_json_lines(path)
    if suffix(path) in TABLES:
        return read_table(path, [*dict.fromkeys(columns)], aliases=aliases)
    raise UserError(
        f"Cannot tell what kind of file {path} is. Its name should end in "
        f"{', '.join(JSON_LINES + TABLES)}, and then .gz if it is gzipped."
    )


def _never_quotes(path: epath.Path, header_line: int, cells: int) -> bool:
    """Whether quotation marks are text, as in a database's dump, and not a spreadsheet's quoting.

    They are if each line is one whole row, and some cell opens with a mark that does not close it.
    """
    found = False
    for line in itertools.islice(read_lines(path), header_line, None):
        if line.strip() and not line.rstrip().count("\t") < cells <= line.count("\t") + 1:
            return False
        found = found or ('"' in line and bool(_BADLY_QUOTED.search(line.rstrip("\r\n"))))
    return found


def _read_chunks(path: epath.Path) -> Iterator[bytes]:
    # Remote files offer no `readline(limit)`, so lines are cut from chunks.
    try:
        with path.open("rb") as raw:
            file: Any = gzip.open(raw) if path.suffix.lower() == ".gz" else raw  # noqa: SIM115
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(
            f"{path} is truncated or is not a gzip file ({error}). Download or compress it again."
        ) from None
    except OSError as error:
        raise UserError(
            f"Cannot read {path}: {error.strerror or error}. Check the path and its permissions."
        ) from None


def _check_length(path: epath.Path, number: int, line: bytes) -> None:
    if len(line) > MAX_LINE_BYTES:
        limit = f"{MAX_LINE_BYTES >> 20} MiB"
        raise _error(path, number, f"longer than {limit}. Write one record on each line.")


def _find_header(
    path: epath.Path, head: Sequence[str], columns: Sequence[str], aliases: Mapping[str, str]
) -> tuple[int, str, Sequence[str]] | None:
    """The header's line number, the separator, and the names of all columns."""
    wanted = {_fold(column): column for column in columns}
    tries = itertools.product(enumerate(head, 1), _SEPARATORS)
    # Spaces come last, since a title may use the columns' names as words.
    for (number, line), separator in sorted(tries, key=lambda each: each[1] == " "):
        names = [wanted.get(_fold(cell), cell) for cell in _split(line, separator)]
        missing = {alias: column for alias, column in aliases.items() if column not in names}
        names = [missing.get(_fold(name), name) for name in names]
        if not set(columns) <= set(names):
            continue
        for column in columns:
            if names.count(column) > 1:
                raise _error(path, number, f'two columns are named "{column}". Rename one.')
        for above, title in enumerate(head[: number - 1], 1):
            if separator != " " and len(_split(title, separator)) == len(names) > 1:
                raise _error(
                    path, above, f"a row above the header (line {number}). Move or remove it."
                )
        return number, separator, names
    return None


def _match_layout(
    path: epath.Path, head: Sequence[str], columns: Sequence[str], layouts: Sequence[Sequence[str]]
) -> tuple[int, str, Sequence[str]]:
    """As `_find_header`, for a table that has none."""
    filled = [(n, line) for n, line in enumerate(head, 1) if line.strip(_SEPARATORS + "\r\n")]
    if not filled:
        return 0, "\t", layouts[0] if layouts else columns
    number, line = filled[0]
    for separator, layout in itertools.product(_SEPARATORS, layouts):
        cells = _split(line, separator)
        if len(cells) == len(layout) and not set(map(_fold, cells)) & set(map(_fold, columns)):
            return 0, separator, layout
    raise _error(
        path,
        number,
        f"expected a header with the columns {', '.join(columns)}, but found {excerpt(line)}. "
        "Add the header or rename its columns.",
        MissingColumnError,
    )


def _split(line: str, separator: str) -> list[str]:
    try:
        return _trim(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
    except csv.Error:
        return []


def _trim(row: Sequence[str]) -> list[str]:
    """The cells up to the last that holds something."""
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def no_formula(text: str) -> str:
    """Keeps a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def excerpt(text: str) -> str:
    text = text.strip()
    return repr(text if len(text) <= 80 else text[:77] + "...")


def _error(
    path: epath.Path, line: int, problem: str, kind: type[UserError] = UserError
) -> UserError:
    return kind(f"{path}, line {line}: {problem}")
