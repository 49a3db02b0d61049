import csv
import gzip
import io
import random
import tracemalloc

import pytest
from etils import epath

from lljax.data import formats
from lljax.errors import UserError

COLUMNS = ("query-id", "corpus-id", "score")


@pytest.fixture
def write(tmp_path):
    def write(content, name="file.txt"):
        path = epath.Path(tmp_path) / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def table(path):
    rows = formats.read_table(path, COLUMNS, [COLUMNS])
    return [(row.id("query-id"), row.id("corpus-id"), row.number("score")) for row in rows]


@pytest.mark.parametrize("chunk_bytes", [1, 2, 3, 7, 1000])
def test_lines_do_not_depend_on_where_chunks_end(write, monkeypatch, chunk_bytes):
    monkeypatch.setattr(formats.lines, "_CHUNK_BYTES", chunk_bytes)
    lines = ["é日本\r\n", "\n", "a\u2028b\r", "last"]
    data = "".join(lines).encode("utf-8-sig")
    assert list(formats.read_lines(write(data))) == lines
    assert list(formats.read_lines(write(gzip.compress(data), "file.gz"))) == lines


@pytest.mark.parametrize("chunk_bytes", [1, 5, 1000])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16-le", "utf-16-be"])
def test_what_excel_and_powershell_write(write, monkeypatch, encoding, chunk_bytes):
    monkeypatch.setattr(formats.lines, "_CHUNK_BYTES", chunk_bytes)
    texts = ["id,text\r\n1,Café “Zoë” costs 5 €\r\n", "", "é", "£5", "a\n" * 999 + "…", "a\nb\0\n"]
    texts += ["上\n😀\u2028\x85\x1b[0m\n", "Ã©\n"] * (encoding != "cp1252")
    for text in texts:
        data = ("\ufeff" * ("16" in encoding) + text).encode(encoding)
        assert list(formats.read_lines(write(data))) == io.StringIO(text, newline="").readlines()


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (random.Random(0).randbytes(2000), "a.txt", r"line 1: the byte .* is not UTF-8"),
        ("ok\n".encode("utf-16")[:-1], "a.txt", r"line 1: the byte 0x0A is not UTF-16"),
        ("Steep green tea.".encode("utf-16-le"), "a.txt", r"line 1: NUL .* Save"),
        ("Steep green tea.".encode("utf-16-be"), "a.txt", r"line 1: NUL .* Save"),
        ("Чай\nРис".encode("utf-16-le"), "a.txt", r"line 2: NUL .* Save"),
        (b"ok\n" + "appended".encode("utf-16-le"), "a.txt", r"line 2: NUL .* Save"),
        (gzip.compress(b"line\n" * 99)[:-9], "a.gz", r"a.gz is truncated .* again"),
        (b"plain\n", "a.gz", r"a.gz is truncated or is not a gzip file"),
        (b"header\0payload\n", "a.txt", r"line 1: NUL .* Save"),
    ],
    ids=range(9),
)
def test_unreadable_bytes(write, content, name, message):
    with pytest.raises(UserError, match=message):
        list(formats.read_lines(write(content, name)))


def test_missing_file(tmp_path):
    with pytest.raises(UserError, match=r"Cannot read .*nowhere: No such file"):
        list(formats.read_lines(epath.Path(tmp_path) / "nowhere"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_long_line_is_refused_before_its_end_is_read(write, monkeypatch, encoding):
    monkeypatch.setattr(formats.lines, "MAX_LINE_BYTES", 1 << 20)
    monkeypatch.setattr(formats.lines, "_CHUNK_BYTES", 1 << 18)
    monkeypatch.setattr(formats.encodings, "_WINDOW_BYTES", 1 << 20)
    cut_off = gzip.compress(("ok\n" + "x" * (12 << 20)).encode(encoding))[:-9]
    with pytest.raises(UserError, match="line 2: longer than 1 MiB"):
        list(formats.read_lines(write(cut_off, "a.gz")))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_json_lines_are_read_as_a_stream(write, monkeypatch, encoding):
    monkeypatch.setattr(formats.lines, "_CHUNK_BYTES", 1 << 14)
    monkeypatch.setattr(formats.encodings, "_WINDOW_BYTES", 1 << 15)
    path = write((f'{{"text": "{"café " * 400}"}}\n' * 2000).encode(encoding), "a.json")
    next(formats.read_lines(path))  # chardet loads its models.
    tracemalloc.start()
    try:
        assert sum(1 for _ in formats.read_rows(path, ["text"])) == 2000
        assert tracemalloc.get_traced_memory()[1] < path.stat().length / 4
    finally:
        tracemalloc.stop()


def test_json_fields_become_strings(write):
    path = write('{"a": "007"}\n\n{"a": 7}\n{"a": " NA "}\n{"a": null}\n{"a": NaN}\n')
    found = [(record.line, record.text("a")) for record in formats.read_json_lines(path)]
    assert found == [(1, "007"), (3, "7"), (4, "NA"), (5, ""), (6, "")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a": "x",}', "not valid JSON at column"),
        ('["a"]', "is not an object"),
        ("[" * 100_000, "unreadable JSON"),
        ('{"b": 1, "c": 2}', "no field \"a\" among 'b, c'"),
        ('{"a": ["x"]}', "Make it a string"),
        ('{"a": true}', "Make it a string"),
        ('{"a": " "}', '"a" is empty'),
        ('{"a": "\\ud83d"}', "surrogate"),
    ],
    ids=range(8),
)
def test_bad_json_lines(write, line, message):
    with pytest.raises(UserError, match=f"file.txt, line 2: .*{message}"):
        [record.id("a") for record in formats.read_json_lines(write('{"a": 1}\n' + line))]


@pytest.mark.parametrize(
    "content",
    [
        "query-id\tcorpus-id\tscore\nq1\t007\t1\nq2\tNA\t0\n",
        "\ufeffquery-id,corpus-id,score\r\nq1,007,1\r\nq2,NA,0",
        "My judgements;;\n;;\n Query ID ;CORPUS_ID;Score\nq1; 007 ;1.0\n;;\n\nq2;NA;0\n",
        'score,note,corpus-id,query-id,\n1,"two\nlines, quoted",007,q1,\n0,,NA,q2,\n',
        ",query-id,corpus-id,score\n0,q1,007,1\n1,q2,NA,0\n",
        "\ufeffq1\t007\t1\nq2\tNA\t0\n",
        "\nq1  007 1 \nq2  NA  0\n",
        "n,query-id,corpus-id,score\n0,q1,007,1\nrow,query-id,corpus-id,score\n1,q2,NA,0\n",
        "query-id corpus-id score\nq1 007 1\nq2 NA 0\n",
        'query-id,"my\nnotes",corpus-id,score\nq1,a,007,1\nq2,b,NA,0\n',
        "query-id,corpus-id,score\nq1,007,1\n\ufeffQuery ID,Corpus ID,Score\nq2,NA,0\n",
    ],
)
def test_tables_as_people_save_them(write, content):
    assert table(write(content)) == [("q1", "007", 1), ("q2", "NA", 0)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("query-id,corpus-id\nq,d\n", "line 1: expected a header with the columns"),
        ("query-id,doc,score\nq,d,1\n", "line 1: expected a header with the columns"),
        ("query-id,corpus-id,score,Score\n", 'line 1: two columns are named "score"'),
        ("q,d,1\nquery-id,corpus-id,score\n", r"line 1: a row above the header \(line 2\)"),
        ("Title\nquery-id,corpus-id,score\n\nq,d\n", "line 4: expected 3 fields, but found 2"),
        ("q,d,1\nq,d,0,5\n", "line 2: expected 3 fields, but found 4"),
        ('q,d,1\n"q,d,1\nq,d,1\n', "line 2: .*quotation marks"),
        ("query-id,corpus-id,score\ncorpus-id,query-id,score\n", "line 2: .* in another order"),
        ('query-id\tcorpus-id\tscore\nq\td\t"1\nq\td\t1"\n', "line 2: a quotation mark may be"),
        ("\n" * 20 + "query-id,corpus-id,score\n", "expected a header .* found 20 blank lines"),
        ("q,d,1\nq,d,NaN\n", "line 2: \"score\" is 'NaN'. Write a plain number"),
    ],
)
def test_bad_tables(write, content, message):
    with pytest.raises(UserError, match=message):
        table(write(content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,full text\n1,great film\n", "expected a header with the columns text"),
        ("full text\ngreat film\n", "expected a header with the columns text"),
        ("Text\n\nid,text\n1,hello\n", "line 1: this line and line 3 could both be the header"),
    ],
)
def test_one_wanted_column_is_not_found_in_a_longer_name_or_a_title(write, content, message):
    with pytest.raises(UserError, match=message):
        list(formats.read_table(write(content), ["text"]))


def test_any_table_that_csv_writes_reads_back(write):
    rng = random.Random(0)
    for _ in range(100):
        ids = ["<" + "".join(rng.choices('a0é日 ,;|\t"\n', k=4)) + ">" for _ in range(30)]
        rows = [(rng.choice(ids), rng.choice(ids), rng.randint(-1, 3)) for _ in range(25)]
        text = io.StringIO()
        ending = rng.choice(["\n", "\r\n"])
        writer = csv.writer(text, delimiter=rng.choice("\t,;|"), lineterminator=ending)
        writer.writerows([COLUMNS, *rows])
        assert table(write(text.getvalue())) == rows


def test_a_row_may_hold_the_name_of_the_one_wanted_column(write):
    rows = formats.read_table(write("id,text\n1,text\nid,text\n2,b\n"), ["text"])
    assert [row.text("text") for row in rows] == ["text", "b"]
