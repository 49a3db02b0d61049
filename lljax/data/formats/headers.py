"""Finds a table's header, and with it the separator."""

import csv
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from etils import epath

from lljax.data.formats.lines import is_fence, read_lines
from lljax.data.formats.records import MissingColumnError, error_at, excerpt, fold, suffix

HEADER_WINDOW = 20  # How many lines from the top a table's header may be.
TEXT = (".txt", ".text")
_SEPARATORS = "\t,;|"


class Header(NamedTuple):
    """A table's header.

    Attributes:
        start: The number of the header's first line, or 0 if the table has no header.
        end: The number of the header's last line, or 0 if the table has no header.
        separator: The character between cells.
        written: The names of the columns, as the file spells them.
        names: The same names, with the requested columns spelt as the caller spelt them.
        positions: The index of each requested column.
        unnamed: The number of columns without a name that follow the last named one.
    """

    start: int
    end: int
    separator: str
    written: Sequence[str]
    names: Sequence[str]
    positions: Sequence[int] = ()
    unnamed: int = 0


def holds_table(path: epath.Path, names: Sequence[str], least: int = 1) -> bool:
    """Returns whether a text file opens with a header that has at least `least` of `names`.

    Excel gives its tab-delimited tables the suffix .txt, so the suffix alone does not tell.
    """
    if suffix(path) not in TEXT:
        return False
    head = itertools.islice(read_lines(path), HEADER_WINDOW)
    known = set(map(fold, names))
    title_lines = 0
    for index, line in enumerate(filter(is_filled, head)):
        # Below the first line, only a header with tabs counts.
        separators = _SEPARATORS if index == 0 else "\t"
        for separator in separators:
            cells = trim(_split([line], separator)[0])
            # A sentence may have one of the names between its commas, or be that one word.
            is_clear = len(cells) > 1 if separator == "\t" else len(cells) == 1
            needed = least if is_clear else max(least, 2)
            if len(known & set(map(fold, cells))) >= needed:
                return True
        if "\t" not in line and not line.startswith("#"):
            title_lines += 1
        if least > 1 and title_lines > 1:  # A note may quote a table, and is still a note.
            break
    return False


def find_header(
    path: epath.Path,
    head: Sequence[str],
    columns: Sequence[str],
    headerless: Sequence[Sequence[str]],
    aliases: Mapping[str, str],
) -> Header:
    """Finds the header in `head`, a file's first lines. `read_table` has the other arguments."""
    candidates = _candidates(head, columns, aliases)
    if not (header := next(candidates, None)):
        return _headerless_layout(path, head, columns, headerless)
    for column in columns:
        if header.names.count(column) > 1:
            raise error_at(path, header.start, f'two columns are named "{column}". Rename one.')
    for number, title in enumerate(head[: header.start - 1], 1):
        cells = trim(_split([title], header.separator)[0])
        if header.separator != " " and len(cells) == len(header.names) > 1:
            problem = f"a row above the header (line {header.start}). Move or remove it."
            raise error_at(path, number, problem)
    if len(header.names) > 1:
        return header
    for other in candidates:  # A lone name may be a title.
        between = "".join(head[header.end : other.start - 1])
        if other.start > header.end and len(other.names) > 1 and not is_filled(between):
            problem = f"this line and line {other.start} could both be the header. Remove one."
            raise error_at(path, header.start, problem)
    return header


def _candidates(
    head: Sequence[str], columns: Sequence[str], aliases: Mapping[str, str]
) -> Iterator[Header]:
    """Yields a header for each line that names all the columns, the likeliest first."""
    wanted = {fold(column): column for column in columns}
    numbers = range(1, len(head) + 1)
    tries = [*itertools.product(numbers, _SEPARATORS)]
    # Spaces are tried last, since a title may use the columns' names as words. They are not tried
    # for a single column, whose name could be a word of any line.
    if len(columns) > 1:
        tries += [
            (number, " ") for number in numbers if set(_SEPARATORS).isdisjoint(head[number - 1])
        ]
    for start, separator in tries:
        cells, lines = _split(head[start - 1 :], separator)
        written = trim(cells)
        names = [wanted.get(fold(cell), cell) for cell in written]
        missing = {alias: column for alias, column in aliases.items() if column not in names}
        names = [missing.get(fold(name), name) for name in names]
        if set(columns) <= set(names):
            positions = [names.index(column) for column in columns]
            unnamed = len(cells) - len(written)
            yield Header(start, start + lines - 1, separator, written, names, positions, unnamed)


def _headerless_layout(
    path: epath.Path, head: Sequence[str], columns: Sequence[str], layouts: Sequence[Sequence[str]]
) -> Header:
    """Chooses the layout of a table without a header, by the number of cells in its first row."""
    filled = ((number, line) for number, line in enumerate(head, 1) if is_filled(line))
    number, line = next(filled, (1, ""))
    if not line and len(head) < HEADER_WINDOW:  # The whole file is blank.
        names = layouts[0] if layouts else columns
        return Header(0, 0, "\t", names, names)
    for separator, layout in itertools.product(_SEPARATORS + " ", layouts):
        cells = trim(_split([line], separator)[0])
        if len(cells) == len(layout) and not set(map(fold, cells)) & set(map(fold, columns)):
            return Header(0, 0, separator, layout, layout)
    found = excerpt(line) if line else f"{HEADER_WINDOW} blank lines"
    raise error_at(
        path,
        number,
        f"expected a header with the columns {', '.join(columns)}, but found {found}. "
        "Add the header or rename its columns.",
        MissingColumnError,
    )


def is_filled(text: str) -> bool:
    """Returns whether a line holds more than separators, spaces or a Markdown fence."""
    return bool(text.strip(_SEPARATORS + " \r\n")) and not is_fence(text)


def _split(lines: Sequence[str], separator: str) -> tuple[list[str], int]:
    """Returns the cells of the first row, and the number of lines that the row takes."""
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        return next(rows), rows.line_num
    except csv.Error:
        return [], 1


def trim(row: Sequence[str]) -> list[str]:
    """Strips each cell, and drops the empty cells at the end of the row."""
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells
