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
    """Yields the number and the cells of each line, treating quotation marks as plain text."""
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
    """Reads a workbook, or a table separated by tabs, commas, semicolons, bars or spaces.

    Titles and repeated headers are left out, as are the rules, fences and row counts that Markdown
    and database shells add. A warning counts them. A row may stop after the last of `columns`.

    Args:
        path: The file to read.
        columns: The names that the header must hold, in any order, letter case and punctuation. The
            table may have other columns, and blank rows.
        headerless: The possible lists of columns for a table without a header. The number of cells
            in the first row chooses between them.
        aliases: A map from other names to the columns that they stand for. An alias is used only if
            the header lacks the column itself.

    Returns:
        An iterator over the rows, as records.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    is_sheet = suffix(path) in WORKBOOKS + UNREAD_WORKBOOKS
    lines = read_sheet(path) if is_sheet else read_lines(path)
    head = list(itertools.islice(lines, HEADER_WINDOW))
    header = find_header(path, head, columns, headerless, aliases or {})
    may_be_dump = not is_sheet and header.separator == "\t" and len(header.names) > 1
    quote = None if may_be_dump and _quotes_are_text(path, header) else '"'
    left_out = [number for number in range(1, header.start) if is_filled(head[number - 1])]
    yield from _records(path, itertools.chain(head, lines), header, quote, left_out)
    warn_of_left_out(path, left_out, "a title, a rule or a repeated header")


def _records(
    path: epath.Path, lines: Iterable[str], header: Header, quote: str | None, left_out: list[int]
) -> Iterator[Record]:
    """Yields the records below the header, and adds skipped lines' numbers to `left_out`."""
    names = _unique_names(header.names)
    row_lines: list[str] = []  # The lines that the CSV reader consumed for the current row.

    def body() -> Iterator[str]:
        for line in itertools.islice(lines, header.end, None):
            row_lines.append(line)
            yield line

    rows = csv.reader(
        body(), delimiter=header.separator, quotechar=quote, skipinitialspace=True, strict=True
    )
    number = header.end + 1
    unit = unit_of(path)
    blanks = [""] * len(names)
    sorted_names = sorted(map(fold, header.written))
    # A row repeats the header if the requested columns hold their own names. One such cell may be
    # real data, so when a single column is requested, all the other columns must match too.
    header_names: dict[int, str] = {}
    if len(names) > 1:
        positions = header.positions if len(header.positions) > 1 else range(len(names))
        header_names = {index: fold(header.written[index]) for index in positions}
    try:
        for row in rows:
            cells = trim(row)
            if len(row_lines) > 1 and _could_be_rows(row_lines, header):
                fix = "Quote its cell and double it if it is text, or use JSON Lines."
                raise error_at(path, number, f"{_AMBIGUOUS} {fix}", _UnclearQuoteError)
            is_first = number == header.end + 1
            is_decoration = _is_decoration(row_lines[0], cells, header, is_first)
            if is_decoration or _repeats_header(cells, header_names):
                left_out.append(number)
            elif cells:
                if len(cells) > 1 and _is_reordered_header(cells, sorted_names):
                    problem = "a second header, with the columns in another order. Use one order."
                    raise error_at(path, number, problem)
                if not _has_valid_width(len(row), len(cells), header):
                    raise error_at(
                        path,
                        number,
                        f"expected {len(names)} fields, but found {len(cells)}. Give each row "
                        f"{', '.join(filter(None, names))}, separated by {header.separator!r}.",
                    )
                yield Record(path, number, dict(zip(names, row + blanks, strict=False)), unit)
            row_lines.clear()
            number = header.end + rows.line_num + 1
    except csv.Error as error:
        problem = str(error).replace("\t", "\\t")
        raise error_at(path, number, f"{problem}. Check this row's quotation marks.") from None


def _unique_names(names: Sequence[str]) -> list[str]:
    """Renames a repeated name to NAME.1, as pandas does, so that no column hides another."""
    seen = Counter[str]()
    numbered = []
    for name in names:
        numbered.append(f"{name}.{seen[name]}" if name and seen[name] else name)
        seen[name] += 1
    return numbered


def _has_valid_width(cells: int, filled: int, header: Header) -> bool:
    """Returns whether a row has the requested columns, and no extra cell from a stray separator.

    `cells` counts all of the row's cells, and `filled` counts them up to the last non-empty one.
    """
    names = len(header.names)
    has_all = cells > max(header.positions, default=names - 1)
    return has_all and (filled <= names or cells == names + header.unnamed)


def _is_decoration(line: str, cells: Sequence[str], header: Header, is_first: bool) -> bool:
    """Returns whether a row is a rule, a fence or a row count, and so is not data."""
    if is_fence(line) or _ROW_COUNT.fullmatch(line.strip()):
        return True
    # In a table of one column, dashes below the first row may be somebody's text.
    if not (is_first or len(header.names) > 1) or not _RULE.fullmatch("".join(cells)):
        return False
    # A lone + or - is a label, except in the rule under a Markdown header.
    is_markdown = is_first and header.separator == "|"
    return is_markdown or all(len(cell) > 1 for cell in cells if cell)


def _could_be_rows(lines: Sequence[str], header: Header) -> bool:
    """Returns whether a quoted row of several lines could also be read as one row per line.

    That reading takes the row's two quotation marks as text. Three signs rule it out: a program
    that quotes cells doubles the marks inside them, prose has a space after its commas, and the
    first cell of a real row has none of the brackets that source code has.
    """
    parts = "".join(lines).split('"')
    if len(parts) != 3 or len(header.names) < 2:
        return False
    quoted = parts[1]
    may_have_space = header.separator in "\t|" or f'{header.separator} "' in lines[0]
    separator = re.compile(re.escape(header.separator) + ("" if may_have_space else "(?! )"))
    rows = [separator.split(line) for line in lines if line.strip()]
    if len(separator.findall(quoted)) < len(rows) - 1:
        return False
    return all(
        len(row) > 1
        and _has_valid_width(len(row), len(trim(row)), header)
        and not _CODE.search(row[0])
        for row in rows
    )


def _repeats_header(cells: Sequence[str], names: Mapping[int, str]) -> bool:
    """Returns whether the cell at each index in `names` holds the name given for that index."""
    same = (place < len(cells) and fold(cells[place][:200]) == names[place] for place in names)
    return bool(names) and all(same)


def _is_reordered_header(cells: Sequence[str], names: list[str]) -> bool:
    """Returns whether the cells are the header's sorted `names`, in any order."""
    return fold(cells[0][:200]) in names and sorted(map(fold, cells)) == names


def _quotes_are_text(path: epath.Path, header: Header) -> bool:
    """Returns whether quotation marks are plain text, as in a database's dump.

    They are if each line is one whole row, and some cell opens with a mark that does not close it.
    If the file can also be read with a spreadsheet's quoting, it is ambiguous and is refused.
    """
    unclosed = 0  # The number of the first line with an unclosed mark, or 0 if there is none.
    for number, line in itertools.islice(enumerate(read_lines(path), 1), header.end, None):
        cells = line.count("\t") + 1
        filled = line.rstrip().count("\t") + 1
        is_row = cells >= len(header.names) and _has_valid_width(cells, filled, header)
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
