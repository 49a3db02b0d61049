"""A workbook's first sheet is a table."""

import datetime
import zipfile
from collections import Counter

import openpyxl
import pytest
from etils import epath

from lljax.data import formats
from lljax.data.documents import own_documents
from lljax.data.tasks import OwnTasks, labelled
from lljax.errors import UserError


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    book.active.append(["id", "text"])
    return book


@pytest.fixture
def path(tmp_path):
    return epath.Path(tmp_path / "a.xlsx")


def rewrite(path, old, new):
    """Changes the first sheet's XML, to write what openpyxl cannot."""
    with zipfile.ZipFile(path) as file:
        parts = {name: file.read(name) for name in file.namelist()}
    name = "xl/worksheets/sheet1.xml"
    assert old in parts[name]
    parts[name] = parts[name].replace(old, new)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in parts.items():
            file.writestr(name, data)


def texts(path):
    return [row.text("text") for row in formats.read_rows(path, ["id", "text"])]


def test_cells_are_read_as_they_are_shown(book, path):
    cells = [
        ("007", "@", "007"),
        (7, "General", "7"),
        (7, "000", "007"),
        (-1.1, "0.00", "-1.10"),
        (2.5, "0", "2.5"),
        (0.07, "0%", "7%"),
        (0.1 + 0.7, "General", "0.8"),
        (123456789012345, "General", "123456789012345"),
        (1.5e-7, "General", "1.5e-07"),
        (True, "General", "TRUE"),
        (datetime.date(2024, 2, 1), "dd/mm/yyyy", "2024-02-01"),
        (datetime.datetime(2024, 2, 1, 9, 30), "dd/mm/yyyy hh:mm", "2024-02-01 09:30:00"),
        (datetime.time(9, 30), "hh:mm", "09:30:00"),
        ("#N/A", "General", "#N/A"),
        ('"Tea\n2\t15"', "General", '"Tea\n2\t15"'),
        ("a_x000D_\nb", "General", "a\r\nb"),
        (None, "0.00", ""),
    ]
    for number, (value, number_format, _) in enumerate(cells, 2):
        book.active.append([number, value])
        book.active.cell(number, 2).number_format = number_format
    book.save(path)
    assert texts(path) == [shown for *_, shown in cells]


def test_a_formula_gives_its_value_or_is_refused(book, path):
    book.active.append([1, "=6*7"])
    book.save(path)
    with pytest.raises(UserError, match="row 2: the formula in B2 has not been calculated"):
        texts(path)
    rewrite(path, b"<f>6*7</f><v></v>", b"<f>6*7</f><v>42.0</v>")
    assert texts(path) == ["42"]


def test_the_first_visible_sheet_is_read_and_the_others_are_mentioned(book, path, caplog):
    book.active.append([1, "Tea"])
    book.create_sheet("Lists", 0).sheet_state = "hidden"
    book.create_sheet("Notes")
    book.active = 2
    book.save(path)
    assert texts(path) == ["Tea"]
    assert caplog.messages == [f"Left out: the sheets of {path} after the first, 'Sheet'"]


def test_rows_beyond_the_stated_size_and_a_far_cell(book, path):
    book.active.append([1, "Tea"])
    book.active["B5000"], book.active["XFD5000"] = "Rice", "a remark"
    book.save(path)
    rewrite(path, b'ref="A1:XFD5000"', b'ref="A1"')
    assert texts(path) == ["Tea", "Rice"]


def test_an_error_names_the_row(book, path):
    book.active["B1"] = "label"
    for row in [["two\nlines", "a"], [], ["Tea", None]]:
        book.active.append(row)
    book.save(path)
    with pytest.raises(UserError, match=r'a\.xlsx, row 4: "label" is empty'):
        labelled.read_texts(path, ["id"], "label", Counter())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"</sheetData>", b"", "is damaged"),
        (b"</sheetData>", b'<row r="2000000000"/></sheetData>', "too large"),
        (b"</sheetData>", b" " * (2 << 20) + b"</sheetData>", "too large"),
    ],
    ids=range(3),
)
def test_a_damaged_or_huge_workbook_is_refused(book, path, monkeypatch, old, new, message):
    monkeypatch.setattr(formats.sheets, "_MAX_BYTES", 1 << 20)
    monkeypatch.setattr(formats.sheets, "_MAX_ROWS", 1000)
    book.save(path)
    rewrite(path, old, new)
    with pytest.raises(UserError, match=f"a.xlsx .*{message}.* CSV"):
        texts(path)


@pytest.mark.parametrize("name", ["a.xls", "a.ods"])
@pytest.mark.parametrize("read", [own_documents.read_documents, own_documents.read_queries])
def test_other_spreadsheets_get_advice(tmp_path, name, read):
    (tmp_path / name).write_bytes(b"\xd0\xcf\x11\xe0")
    with pytest.raises(UserError, match=r"Save it as \.xlsx, or save the sheet as CSV"):
        read(tmp_path / name)


def test_judgements_in_a_workbook(tmp_path):
    (tmp_path / "corpus.jsonl").write_text('{"_id": "7", "text": "Tea"}')
    (tmp_path / "queries.jsonl").write_text('{"_id": "q", "text": "why"}')
    (tmp_path / "qrels").mkdir()
    book = openpyxl.Workbook()
    book.active.append(["q", 7, 1])
    book.save(tmp_path / "qrels/train.xlsx")
    assert own_documents.read_documents(tmp_path).queries == {"7": ["why"]}


def test_a_table_is_read_in_place_of_the_workbook_beside_it(book, tmp_path, caplog):
    (tmp_path / "one").mkdir()
    book.save(tmp_path / "one/train.xlsx")
    (tmp_path / "one/train.csv").write_text("text,label\nTea,a\nRice,b\n")
    (task,) = OwnTasks(str(tmp_path), dev_share=0).load().tasks
    assert list(task.train.inputs) == ["Tea", "Rice"]
    assert "Left out: the workbook beside" in caplog.text
