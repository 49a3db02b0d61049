"""Delimited tables, as people and spreadsheets save them."""

import csv
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

from etils import epath

from lljax.data.formats.lines import MAX_LINE_BYTES, read_lines
from lljax.data.formats.records import MissingColumnError, Record, error_at, excerpt, fold

_SEPARATORS = "\t,;| "
_HEADER_WINDOW = 20  # How many lines from the top a table's header may be.
_BADLY_QUOTED = re.compile(r'(^|\t) *"(?!([^"\t]|"")*"(\t|$))')


def read_tab_separated(path: epath.Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the cells of each line, in a file where quotation marks are plain text."""
    for number, line in enumerate(read_lines(path), 1):
        if not line.endswith(("\n", "\r")):
            raise error_at(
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
                    raise error_at(
                        path,
                        number,
                        f"expected {len(names)} fields, but found {len(cells)}. Give each row "
                        f"{', '.join(filter(None, names))}, separated by {separator!r}.",
                    )
                yield Record(path, number, dict(zip(names, row, strict=False)))
            number = header_line + rows.line_num + 1
    except csv.Error as error:
        problem = str(error).replace("\t", "\\t")
        raise error_at(path, number, f"{problem}. Check this row's quotation marks.") from None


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


def _find_header(
    path: epath.Path, head: Sequence[str], columns: Sequence[str], aliases: Mapping[str, str]
) -> tuple[int, str, Sequence[str]] | None:
    """The header's line number, the separator, and the names of all columns."""
    wanted = {fold(column): column for column in columns}
    tries = itertools.product(enumerate(head, 1), _SEPARATORS)
    # Spaces come last, since a title may use the columns' names as words.
    for (number, line), separator in sorted(tries, key=lambda each: each[1] == " "):
        names = [wanted.get(fold(cell), cell) for cell in _split(line, separator)]
        missing = {alias: column for alias, column in aliases.items() if column not in names}
        names = [missing.get(fold(name), name) for name in names]
        if not set(columns) <= set(names):
            continue
        for column in columns:
            if names.count(column) > 1:
                raise error_at(path, number, f'two columns are named "{column}". Rename one.')
        for above, title in enumerate(head[: number - 1], 1):
            if separator != " " and len(_split(title, separator)) == len(names) > 1:
                raise error_at(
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
        if len(cells) == len(layout) and not set(map(fold, cells)) & set(map(fold, columns)):
            return 0, separator, layout
    raise error_at(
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
