"""Delimited tables, as people and spreadsheets save them."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from etils import epath

from lljax.data.formats.headers import HEADER_WINDOW, Header, find_header, trim
from lljax.data.formats.lines import MAX_LINE_BYTES, read_lines
from lljax.data.formats.records import Record, error_at, fold
from lljax.errors import UserError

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

    A row that repeats the header, as where two tables were joined, is passed over.

    Args:
        path: The file.
        columns: The names that its header must hold, in any order, letter case and punctuation.
            Other columns, blank rows and a title above the header are passed over.
        headerless: What the columns may be if there is no header, told apart by their number.
        aliases: Other names in a header, and the column that each stands for if that is not there.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    lines = read_lines(path)
    head = list(itertools.islice(lines, HEADER_WINDOW))
    header = find_header(path, head, columns, headerless, aliases or {})
    plain = header.separator == "\t" and len(header.names) > 1 and _never_quotes(path, header)
    yield from _records(path, itertools.chain(head, lines), header, None if plain else '"')


def _records(
    path: epath.Path, lines: Iterable[str], header: Header, quote: str | None
) -> Iterator[Record]:
    body, names = itertools.islice(lines, header.end, None), header.names
    rows = csv.reader(
        body, delimiter=header.separator, quotechar=quote, skipinitialspace=True, strict=True
    )
    number, all_names = header.end + 1, sorted(map(fold, header.written))
    # With one column to read, a row may well hold its name, so there the others must match too.
    places = header.places if len(header.places) > 1 else range(len(names))
    own_names = {place: fold(header.written[place]) for place in places} if len(names) > 1 else {}
    try:
        for row in rows:
            cells = trim(row)
            if cells and not _repeats(cells, own_names):
                if len(cells) > 1 and _has_names(cells, all_names):
                    problem = "a second header, with the columns in another order. Use one order."
                    raise error_at(path, number, problem)
                if len(row) < len(names) or len(cells) > len(names):
                    raise error_at(
                        path,
                        number,
                        f"expected {len(names)} fields, but found {len(cells)}. Give each row "
                        f"{', '.join(filter(None, names))}, separated by {header.separator!r}.",
                    )
                yield Record(path, number, dict(zip(names, row, strict=False)))
            number = header.end + rows.line_num + 1
    except csv.Error as error:
        problem = str(error).replace("\t", "\\t")
        raise error_at(path, number, f"{problem}. Check this row's quotation marks.") from None


def _repeats(cells: Sequence[str], names: Mapping[int, str]) -> bool:
    """Whether the cell at each of these places holds that name."""
    same = (place < len(cells) and fold(cells[place][:200]) == names[place] for place in names)
    return bool(names) and all(same)


def _has_names(cells: Sequence[str], names: list[str]) -> bool:
    return fold(cells[0][:200]) in names and sorted(map(fold, cells)) == names


def _never_quotes(path: epath.Path, header: Header) -> bool:
    """Whether quotation marks are text, as in a database's dump, and not a spreadsheet's quoting.

    They are if each line is one whole row, and some cell opens with a mark that does not close it.
    """
    unclosed, cells = 0, len(header.names)
    for number, line in itertools.islice(enumerate(read_lines(path), 1), header.end, None):
        if line.strip() and not line.rstrip().count("\t") < cells <= line.count("\t") + 1:
            return False
        if not unclosed and '"' in line and _BADLY_QUOTED.search(line.rstrip("\r\n")):
            unclosed = number
    if not unclosed:
        return False
    try:
        for _ in _records(path, read_lines(path), header, '"'):
            pass
    except UserError:
        return True
    raise error_at(
        path,
        unclosed,
        "a quotation mark may be text, or may open a cell of several lines. "
        "Save the table with commas, or as JSON Lines.",
    )
