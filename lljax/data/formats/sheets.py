"""The first sheet of an Excel workbook, as the lines of a table."""

import csv
import datetime
import io
import logging
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from etils import epath

from lljax.data.formats.lines import read_chunks
from lljax.data.formats.records import WORKBOOKS, error_at, suffix
from lljax.errors import UserError, harmless, reason, require

logger = logging.getLogger(__name__)

UNREAD_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")  # These are refused, with advice.
_MAX_BYTES = 128 << 20  # The limit applies to the file, and to its unpacked XML.
_MAX_ROWS = 1 << 20  # Excel's own limit.
_MAX_CELLS = 20_000_000  # Counting the empty cells to the left of a filled one.
_PLAIN_FORMAT = re.compile(r"(0+)(?:\.(0+))?(%?)")
_AS_CSV = "save the sheet as CSV UTF-8."

Rows = list[dict[int, str]]  # The filled cells of each row, by column.


def read_sheet(path: epath.Path) -> Iterator[str]:
    """Yields each row of the first visible sheet as a tab-separated line, less empty columns."""
    require(
        suffix(path) in WORKBOOKS,
        f"{path} is a kind of spreadsheet that is not read. Save it as .xlsx, or {_AS_CSV}",
    )
    data = io.BytesIO()
    for chunk in read_chunks(path):
        data.write(chunk)
        _check_size(path, data.tell() <= _MAX_BYTES)
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of what it cannot write.
            rows = _read(path, data)
    except UserError:
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged part makes it raise.
        raise UserError(
            f"{path} is damaged, has a password, or is not an Excel workbook ({reason(error)}). "
            f"Save it again as an Excel Workbook with no password, or {_AS_CSV}"
        ) from None
    columns = sorted(set[int]().union(*rows))
    filled_rows = sum(1 for row in rows if row)
    _check_size(path, len(columns) * filled_rows <= _MAX_CELLS)
    for row in rows:
        cells = [row.get(column, "") for column in columns] if row else []
        line = io.StringIO()
        csv.writer(line, delimiter="\t").writerow(cells)
        yield line.getvalue()


def _read(path: epath.Path, data: io.BytesIO) -> Rows:
    from openpyxl.cell.read_only import EMPTY_CELL

    parts = zipfile.ZipFile(data).infolist()
    unpacked = sum(part.file_size for part in parts if "/media/" not in part.filename)
    _check_size(path, unpacked <= _MAX_BYTES)
    sheet, *others = _visible_sheets(data, values=True)
    if others:
        logger.warning(
            "Left out: the sheets of %s after the first, %r", harmless(str(path)), sheet.title
        )
    rows: Rows = []
    cell_count = 0
    valueless: set[tuple[int, int]] = set()  # Each is empty, or a formula with no stored value.
    for row in sheet.iter_rows():
        cell_count += len(row)
        _check_size(path, cell_count <= _MAX_CELLS and len(rows) < _MAX_ROWS)
        stored = [cell for cell in row if cell is not EMPTY_CELL]
        valueless.update(
            (cell.row, cell.column)
            for cell in stored
            if cell.value is None and cell.data_type == "n"
        )
        rows.append({cell.column: text for cell in stored if (text := _cell_text(cell))})
    if valueless:
        _refuse_uncalculated(path, data, valueless)
    return rows


def _visible_sheets(data: io.BytesIO, *, values: bool) -> list[Any]:
    """Opens the visible sheets. With `values`, a formula's cell holds its result instead."""
    import openpyxl

    book = openpyxl.load_workbook(data, read_only=True, data_only=values, keep_links=False)
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if not sheets:
        raise ValueError("no visible sheet was found")
    sheets[0].reset_dimensions()  # Some programs state a size that leaves rows out.
    return sheets


def _refuse_uncalculated(path: epath.Path, data: io.BytesIO, places: set[tuple[int, int]]) -> None:
    """Raises if a cell in `places` is a formula with no value, which would read as empty."""
    for row in _visible_sheets(data, values=False)[0].iter_rows():
        for cell in row:
            if cell.data_type == "f" and (cell.row, cell.column) in places:
                problem = f"the formula in {cell.coordinate} has not been calculated"
                fix = "Open the workbook in Excel or LibreOffice, and save it."
                raise error_at(path, cell.row, f"{problem}. {fix}")


def _cell_text(cell: Any) -> str:
    """Returns a cell as a spreadsheet shows it, but with ISO dates and unrounded numbers."""
    from openpyxl.utils.escape import unescape

    match value := cell.value:
        case None:
            return ""
        case str():
            return unescape(value).strip()
        case bool():
            return str(value).upper()
        case int() | float():
            return _format_number(value, cell.number_format)
        case datetime.datetime() if value.time() == datetime.time():
            return str(value.date())
    return str(value)


def _format_number(value: float, number_format: str) -> str:
    """Writes a number with the zeros and percent sign of a format such as 000, 0.00 or 0%."""
    plain = _PLAIN_FORMAT.fullmatch(number_format)
    digits, decimals, percent = plain.groups("") if plain else ("0", "", "")
    if percent:
        value *= 100
    # Excel keeps 15 digits, so that 0.1 + 0.2 is 0.3.
    text = str(int(abs(value))) if value == int(value) else f"{abs(value):.15g}"
    if "e" not in text:
        whole, _, fraction = text.partition(".")
        text = f"{whole.zfill(len(digits))}.{fraction.ljust(len(decimals), '0')}".rstrip(".")
    return f"{'-' if value < 0 else ''}{text}{percent}"


def _check_size(path: epath.Path, fits: bool) -> None:
    if not fits:
        raise UserError(
            f"{path} is too large a workbook: the limits are {_MAX_BYTES >> 20} MiB unpacked, "
            f"{_MAX_ROWS:,} rows and {_MAX_CELLS:,} cells. Split it, or {_AS_CSV}"
        )
