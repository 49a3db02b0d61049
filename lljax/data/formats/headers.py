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
_MARKS = "\t,;|"


class Header(NamedTuple):
    """Its first and last lines are 0 in a table that has none."""

    start: int
    end: int
    separator: str
    written: Sequence[str]
    names: Sequence[str]  # Those that were asked for are spelt as they were asked for.
    places: Sequence[int] = ()  # Of those.
    unnamed: int = 0  # How many columns with no name follow the last that has one.


def holds_table(path: epath.Path, names: Sequence[str], least: int = 1) -> bool:
    """Whether a text file opens with a header that has at least so many of these names.

    Excel gives its tab-delimited tables the ending .txt.
    """
    if suffix(path) not in TEXT:
        return False
    head = itertools.islice(read_lines(path), HEADER_WINDOW)
    known, titles = set(map(fold, names)), 0
    for place, line in enumerate(filter(is_filled, head)):
        for separator in "\t" if place else _MARKS:
            cells = trim(_split([line], separator)[0])
            # A sentence may have one of the names between its commas, or be that one word.
            is_clear = len(cells) > 1 if separator == "\t" else len(cells) == 1
            if len(known & set(map(fold, cells))) >= (least if is_clear else max(least, 2)):
                return True
        titles += "\t" not in line and not line.startswith("#")
        if least > 1 and titles > 1:  # A note may quote a table, and is still a note.
            break
    return False


def find_header(
    path: epath.Path,
    head: Sequence[str],
    columns: Sequence[str],
    headerless: Sequence[Sequence[str]],
    aliases: Mapping[str, str],
) -> Header:
    """The header among the first lines of a file. The other arguments are `read_table`'s."""
    candidates = _candidates(head, columns, aliases)
    if not (header := next(candidates, None)):
        return _match_layout(path, head, columns, headerless)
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
    """The lines that name all the columns, the likeliest first."""
    wanted, numbers = {fold(column): column for column in columns}, range(1, len(head) + 1)
    tries = [*itertools.product(numbers, _MARKS)]
    # Spaces come last, since a title may use the columns' names as words. So may one column's name.
    if len(columns) > 1:
        tries += [(number, " ") for number in numbers if set(_MARKS).isdisjoint(head[number - 1])]
    for start, separator in tries:
        cells, lines = _split(head[start - 1 :], separator)
        written = trim(cells)
        names = [wanted.get(fold(cell), cell) for cell in written]
        missing = {alias: column for alias, column in aliases.items() if column not in names}
        names = [missing.get(fold(name), name) for name in names]
        if set(columns) <= set(names):
            places = [*map(names.index, columns)]
            unnamed = len(cells) - len(written)
            yield Header(start, start + lines - 1, separator, written, names, places, unnamed)


def _match_layout(
    path: epath.Path, head: Sequence[str], columns: Sequence[str], layouts: Sequence[Sequence[str]]
) -> Header:
    number, line = next(((n, each) for n, each in enumerate(head, 1) if is_filled(each)), (1, ""))
    if not line and len(head) < HEADER_WINDOW:
        names = layouts[0] if layouts else columns
        return Header(0, 0, "\t", names, names)
    for separator, layout in itertools.product(_MARKS + " ", layouts):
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
    return bool(text.strip(_MARKS + " \r\n")) and not is_fence(text)


def _split(lines: Sequence[str], separator: str) -> tuple[list[str], int]:
    """The first row's cells, and how many lines it takes."""
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        return next(rows), rows.line_num
    except csv.Error:
        return [], 1


def trim(row: Sequence[str]) -> list[str]:
    """The cells up to the last that holds something."""
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells
