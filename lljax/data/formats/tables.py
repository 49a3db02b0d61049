"""Delimited tables, as people and spreadsheets save them."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from etils import epath

from lljax.data.formats.headers import HEADER_WINDOW, Header, find_header, is_filled, trim
from lljax.data.formats.lines import MAX_LINE_BYTES, is_fence, read_lines, warn_of_left_out
from lljax.data.formats.records import WORKBOOKS, Record, error_at, fold, suffix, unit_of
from lljax.data.formats.sheets import UNREAD_WORKBOOKS, read_sheet
from lljax.errors import UserError

_BADLY_QUOTED = re.compile(r'(^|\t) *"(?!([^"\t]|"")*"(\t|$))')
_RULE = re.compile(r"[-=:+| ]*(--|==)[-=:+| ]*")
_CODE = re.compile(r"[(\[{<=]")
_AMBIGUOUS = "a quotation mark may be text, or may open a cell of several lines."
_ROW_COUNT = re.compile(r"\(\d+ rows?( affected)?\)")


class _UnclearQuoteError(UserError):
    """A table can be read in two ways."""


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
    """The rows of a workbook, or of a table separated by tabs, commas, semicolons, bars or spaces.

    A title is left out, as is a row that repeats the header, and the rules, fences and row counts
    of Markdown and of databases' shells. A warning counts them. A row may stop after the last of
    `columns`.

    Args:
        path: The file.
        columns: The names that its header must hold, in any order, letter case and punctuation.
            Other columns and blank rows are passed over.
        headerless: What the columns may be if there is no header, told apart by their number.
        aliases: Other names in a header, and the column that each stands for if that is not there.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    is_sheet = suffix(path) in WORKBOOKS + UNREAD_WORKBOOKS
    lines = read_sheet(path) if is_sheet else read_lines(path)
    head = list(itertools.islice(lines, HEADER_WINDOW))
    header = find_header(path, head, columns, headerless, aliases or {})
    may_be_dump = not is_sheet and header.separator == "\t" and len(header.names) > 1
    quote = None if may_be_dump and _never_quotes(path, header) else '"'
    left_out = [number for number in range(1, header.start) if is_filled(head[number - 1])]
    yield from _records(path, itertools.chain(head, lines), header, quote, left_out)
    warn_of_left_out(path, left_out, "a title, a rule or a repeated header")


def _records(
    path: epath.Path, lines: Iterable[str], header: Header, quote: str | None, left_out: list[int]
) -> Iterator[Record]:
    """`left_out` gains the number of each line that is neither blank nor a record."""
    names, taken = _numbered(header.names), list[str]()  # The lines of the row in hand.

    def body() -> Iterator[str]:
        for line in itertools.islice(lines, header.end, None):
            taken.append(line)
            yield line

    rows = csv.reader(
        body(), delimiter=header.separator, quotechar=quote, skipinitialspace=True, strict=True
    )
    number, all_names = header.end + 1, sorted(map(fold, header.written))
    blanks, unit = [""] * len(names), unit_of(path)
    # With one column to read, a row may well hold its name, so there the others must match too.
    places = header.places if len(header.places) > 1 else range(len(names))
    own_names = {place: fold(header.written[place]) for place in places} if len(names) > 1 else {}
    try:
        for row in rows:
            cells = trim(row)
            if len(taken) > 1 and _could_be_rows(taken, header):
                fix = "Quote its cell and double it if it is text, or use JSON Lines."
                raise error_at(path, number, f"{_AMBIGUOUS} {fix}", _UnclearQuoteError)
            is_layout = _is_layout(taken[0], cells, header, number == header.end + 1)
            if is_layout or _repeats(cells, own_names):
                left_out.append(number)
            elif cells:
                if len(cells) > 1 and _has_names(cells, all_names):
                    problem = "a second header, with the columns in another order. Use one order."
                    raise error_at(path, number, problem)
                if not _fits(len(row), len(cells), header):
                    raise error_at(
                        path,
                        number,
                        f"expected {len(names)} fields, but found {len(cells)}. Give each row "
                        f"{', '.join(filter(None, names))}, separated by {header.separator!r}.",
                    )
                yield Record(path, number, dict(zip(names, row + blanks, strict=False)), unit)
            taken.clear()
            number = header.end + rows.line_num + 1
    except csv.Error as error:
        problem = str(error).replace("\t", "\\t")
        raise error_at(path, number, f"{problem}. Check this row's quotation marks.") from None


def _numbered(names: Sequence[str]) -> list[str]:
    """A repeated name becomes NAME.1, as in pandas, so that no column hides another."""
    seen, numbered = Counter[str](), []
    for name in names:
        numbered.append(f"{name}.{seen[name]}" if name and seen[name] else name)
        seen[name] += 1
    return numbered


def _fits(cells: int, filled: int, header: Header) -> bool:
    """Whether a row has the columns that were asked for, and no separator in an unquoted text."""
    names = len(header.names)
    has_all = cells > max(header.places, default=names - 1)
    return has_all and (filled <= names or cells == names + header.unnamed)


def _is_layout(line: str, cells: Sequence[str], header: Header, is_first: bool) -> bool:
    """Whether a row only frames the table. In a single column, dashes may be somebody's text."""
    if is_fence(line) or _ROW_COUNT.fullmatch(line.strip()):
        return True
    if not (is_first or len(header.names) > 1) or not _RULE.fullmatch("".join(cells)):
        return False
    # A lone + or - is a label, except in the rule under a Markdown header.
    is_markdown = is_first and header.separator == "|"
    return is_markdown or all(len(cell) > 1 for cell in cells if cell)


def _could_be_rows(lines: Sequence[str], header: Header) -> bool:
    """Whether each line of one quoted row is a whole row too, if its two marks are text.

    A program that quotes doubles inner marks, prose has a space after its commas, and the first
    cell of a row has none of code's brackets.
    """
    parts, mark = "".join(lines).split('"'), header.separator
    if len(parts) != 3 or len(header.names) < 2:
        return False
    is_spaced = mark in "\t|" or f'{mark} "' in lines[0]
    separator = re.compile(re.escape(mark) + ("" if is_spaced else "(?! )"))
    rows = [separator.split(line) for line in lines if line.strip()]
    return len(separator.findall(parts[1])) >= len(rows) - 1 and all(
        len(row) > 1 and _fits(len(row), len(trim(row)), header) and not _CODE.search(row[0])
        for row in rows
    )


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
    unclosed = 0
    for number, line in itertools.islice(enumerate(read_lines(path), 1), header.end, None):
        cells, filled = line.count("\t") + 1, line.rstrip().count("\t") + 1
        is_row = cells >= len(header.names) and _fits(cells, filled, header)
        if line.strip() and not is_fence(line) and not is_row:
            return False
        if not unclosed and '"' in line and _BADLY_QUOTED.search(line.rstrip("\r\n")):
            unclosed = number
    if not unclosed:
        return False
    try:
        for _ in _records(path, read_lines(path), header, '"', []):
            pass
    except _UnclearQuoteError:
        pass
    except UserError:
        return True
    raise error_at(path, unclosed, f"{_AMBIGUOUS} Save the table with commas, or as JSON Lines.")
