"""Every reader of tables gives the clean file's result for a file as people save it."""

import csv
import io
import json
import random
from collections import Counter

import openpyxl
import pytest
from etils import epath

from lljax.data import Document
from lljax.data.documents import own_documents
from lljax.data.questions import read_questions
from lljax.data.tasks import OwnTasks
from lljax.data.tasks.labelled import read_texts
from lljax.data.texts import TextFiles
from lljax.data.unlabelled import _texts
from lljax.errors import UserError
from lljax.index.evaluation import read_judged

IDS = ["007", "7", "NA", "null", "1.10", "1e3", "TRUE", "é", "東京"]
TEXTS = ["naïve café", "Москва; 東京", 'say "hi", then', "two\nlines", "=1+1", "a|b", "NA", "سلام"]


def documents(path):
    return [(each.id, each.text) for each in own_documents.read_documents(path).documents]


def training_queries(path):
    return [(id_, text) for id_, (text,) in own_documents.read_training_queries(path).items()]


def labelled(path):
    (path.parent / f"test{path.suffix}").write_bytes(path.read_bytes())
    (task,) = OwnTasks(str(path.parents[1]), dev_share=0).load().tasks
    labels = (task.classes[label] for label in task.train.labels)
    return [*zip(task.ids, task.train.inputs, labels, strict=True)]


def questions(path):
    return [(q.id, q.context.strip(), q.question) for q in read_questions(path, answered=False)]


def to_predict(path):
    return [(tag["id"], text) for tag, text in zip(*_texts(path, ["text"]), strict=True)]


READERS = {
    "documents": (documents, ["id", "text"]),
    "training queries": (training_queries, ["id", "query"]),
    "queries": (lambda path: [*own_documents.read_queries(path).items()], ["id", "query"]),
    "tasks": (labelled, ["id", "text", "label"]),
    "questions": (questions, ["id", "context", "question"]),
    "to predict": (to_predict, ["id", "text"]),
    "plain text": (lambda path: [(text,) for text in TextFiles(str(path)).texts()], ["text"]),
}


def saved(columns, rows, rng):
    """The table under a random choice of each habit."""
    order, ending = rng.sample(range(len(columns)), len(columns)), rng.choice(["\n", "\r\n"])
    header = [rng.choice([name, name.upper(), f" {name.title()} "]) for name in columns]
    text = io.StringIO()
    text.write(rng.choice(["", "\ufeff"]) + rng.choice(["", "", f"Export of May{ending}{ending}"]))
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=rng.choice(",;\t"), lineterminator=ending, quoting=quoting)
    again = [header] * (len(columns) > 1 and rng.random() < 0.3)  # As where two files were joined.
    for row in [header, *rows[:3], *again, *rows[3:]]:
        writer.writerow([row[place] for place in order])
        writer.writerows([rng.choice([[], [""] * len(columns)])] * (rng.random() < 0.2))
    return text.getvalue().encode()


@pytest.mark.parametrize("name", READERS)
def test_habits_change_nothing(name, tmp_path):
    (read, columns), rng = READERS[name], random.Random(0)
    (path := epath.Path(tmp_path / "tasks/one/train.csv")).parent.mkdir(parents=True)
    for _ in range(60):
        cells = {"id": rng.sample(IDS, 6), "label": ["yes", "no"] * 3}
        rows = [*zip(*(cells.get(each) or rng.sample(TEXTS, 6) for each in columns), strict=True)]
        path.write_bytes(content := saved(columns, rows, rng))
        assert read(path) == rows, content.decode()


ROWS = [
    {"id": "1", "text": "Café “Zoë” costs 5 €", "label": "yes", "context": "c", "question": "q"},
    {"id": "2", "text": "Rice", "label": "no", "context": "d", "question": "r"},
]


def joined(rows, separator=",", ends=""):
    return "".join(f"{ends}{separator.join(row)}{ends}\r\n" for row in rows)


def ruled(table):
    return [table[0], ["-" * len(name) for name in table[0]], *table[1:]]


def objects(table):
    return [dict(zip(table[0], row, strict=True)) for row in table[1:]]


def from_mongo(table):
    rows = objects(table)
    for row in rows:
        row["_id"] = {"$oid": row.pop("id", "0")}
    return "\n".join(map(json.dumps, rows))


def workbook(table):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [["Export of May"], [], *table]:
        book.active.append([None, *(int(cell) if cell.isdecimal() else cell for cell in row)])
    book.save(file)
    return file.getvalue()


FORMS = {
    "workbook.xlsx": workbook,
    "windows-1252.csv": lambda t: joined(t).encode("cp1252"),
    "utf-16.csv": lambda t: joined(t).encode("utf-16"),
    "unicode text.txt": lambda t: joined(t, "\t").encode("utf-16"),
    "tab delimited.txt": lambda t: joined(t, "\t"),
    "with details.txt": lambda t: (
        "# Exported: May\n# By: Ada\n" + joined([[*r, "x"] for r in t], "\t")
    ),
    "markdown.csv": lambda t: joined(ruled(t), " | ", "|"),
    "sqlcmd.csv": lambda t: joined(ruled(t)) + "\r\n(2 rows affected)\r\n",
    "fenced.csv": lambda t: f"```csv\n{joined(t)}```\n",
    "short row.csv": lambda t: joined([[*t[0], "note"], [*t[1], "hot"], t[2]]),
    "remark.csv": lambda t: joined([[*t[0], ""], [*t[1], "check"], [*t[2], ""]]),
    "list.json": lambda t: json.dumps(objects(t)),
    "indented.json": lambda t: json.dumps(objects(t), indent=4).encode("utf-16"),
    "jq.json": lambda t: "\n".join(json.dumps(each, indent=2) for each in objects(t)),
    "fenced.jsonl": lambda t: "\n".join(["```json", *map(json.dumps, objects(t)), "```"]),
    "mongo.jsonl": from_mongo,
}


@pytest.mark.parametrize(
    ("name", "form"),
    # A task's splits are found by their endings, and its ids are read apart from its texts.
    [(n, f) for n in READERS for f in FORMS if n != "tasks" or not f.endswith((".txt", ".jsonl"))],
)
def test_what_programs_write(name, form, tmp_path):
    read, columns = READERS[name]
    rows = [tuple(row.get(column, row["text"]) for column in columns) for row in ROWS]
    (path := epath.Path(tmp_path / f"tasks/one/train.{form.split('.')[1]}")).parent.mkdir(
        parents=True
    )
    content = FORMS[form]([columns, *rows])
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    assert read(path) == rows


def write(folder, files):
    for name, text in files.items():
        (path := epath.Path(folder / name)).parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('id,text\n1,"Tea\n2,Rice\n3,Screen 15"\n4,Oil\n', "line 2: a quotation mark may be text"),
        ('id,text\na,"Tea, hot\nb,Screen 15"\n', "line 2: a quotation mark may be text"),
        ('id, text\n1, "Tea\n2, Screen 15"\n', "line 2: a quotation mark may be text"),
        ('text;id\n"Tea;1\nScreen 15";2\n', "line 2: a quotation mark may be text"),
        ('id\ttext\tnote\n1\t"Tea\n2\tScreen 15"\n', "line 2: a quotation mark may be text"),
        ("id,text\n1,Tea, hot\n", "line 2: expected 2 fields, but found 3"),
        ("id,text,\n1,Tea, hot,\n", "line 2: expected 2 fields, but found 3"),
        ("id,title,text\n1,Tea\n", "line 2: expected 3 fields, but found 2"),
    ],
)
def test_rows_that_could_be_misread_are_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        documents(write(tmp_path, {"a.csv": text}))


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("text", ["Hello\nBest, Al", "a, b\nc, d", "x = 1\nf(a,b)", 'a\n2,"b"'])
def test_a_cell_of_several_lines_stays_one(tmp_path, text, separator):
    for columns, row in [(["id", "text"], ["1", text]), (["text", "id"], [text, "1"])]:
        with (tmp_path / "a.csv").open("w", newline="") as file:
            csv.writer(file, delimiter=separator).writerows([columns, row])
        assert documents(tmp_path / "a.csv") == to_predict(epath.Path(file.name)) == [("1", text)]


@pytest.mark.parametrize(
    ("name", "text", "queries"),
    [
        ("a.csv", "id,text,query\n7,a passage,why\n", {"7": "why"}),
        ("a.jsonl", '{"id": 7, "text": "a passage", "query": "why"}', {"7": "why"}),
        ("a.csv", "Query\nwhy\nhow, then\n", {"1": "why", "2": "how, then"}),
        ("a.csv", "qid,query\n7,why\n", {"7": "why"}),
        ("a.txt", "query\nwhy\n", {"1": "why"}),
        ("a.txt", "```\nwhy\n```\n", {"2": "why"}),
        ("a.txt", "fax, text, or call\ntext\n", {"1": "fax, text, or call", "2": "text"}),
    ],
)
def test_queries_to_search_for(tmp_path, name, text, queries):
    assert own_documents.read_queries(write(tmp_path, {name: text})) == queries


def test_a_note_that_quotes_a_table_is_one_document(tmp_path):
    text = "Our schema\nIt has two columns:\nid\ttext\n1\tTea"
    assert documents(write(tmp_path, {"a.txt": text})) == documents(tmp_path) == [("a.txt", text)]


def test_a_fence_is_no_example(tmp_path):
    path = write(tmp_path, {"a.txt": "```text\nTea\n```\n"})
    assert _texts(path, ["text"]) == ([{"line": 2}], ["Tea"])


def test_a_record_of_a_list_is_named_by_its_position(tmp_path):
    path = write(tmp_path, {"a.json": json.dumps([{"id": 1, "text": "a"}] * 2)})
    with pytest.raises(UserError, match=r"a\.json, record 2: duplicate .* on record 1"):
        documents(path)


BEIR = {
    "README.md": "About",
    "Corpus.jsonl": '{"_id": "d", "text": "Tea"}',
    "queries.jsonl": '{"_id": "q", "text": "why"}',
}


@pytest.mark.parametrize(
    "qrels", ["qrels/Train.tsv", "qrels/train.csv", "Qrels/TRAIN.TXT", "qrels/training.tsv"]
)
def test_a_beir_folders_names_as_people_type_them(tmp_path, qrels):
    write(tmp_path, BEIR | {qrels: "query-id,corpus-id,score\nq,d,1\n"})
    found = own_documents.read_documents(tmp_path)
    assert (found.documents, found.queries) == ([Document("d", "", "Tea")], {"d": ["why"]})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (BEIR | {"qrels/train.pdf": ""}, "train.pdf may be the train judgements"),
        (BEIR | {"qrels/qrels.train.tsv": ""}, "Save them as .*qrels/train.tsv"),
        ({"README.md": "About", "corpus.csv": "id,text\n1,a"}, "corpus.csv .* Name the file"),
        ({"a.txt": "id\ttitle\ttext\n1\ta\tb"}, "a.txt .* Name the file"),
    ],
)
def test_no_part_of_a_folder_is_passed_over_in_silence(tmp_path, files, message):
    write(tmp_path, files)
    with pytest.raises(UserError, match=message):
        own_documents.read_documents(tmp_path)


def test_a_beir_folders_keys_match_in_any_case(tmp_path):
    (tmp_path / "qrels").mkdir()
    (tmp_path / "corpus.jsonl").write_text('{"ID": "007", "Title": "Tower", "Text": "of stone"}')
    (tmp_path / "queries.jsonl").write_text('{"id": "q", "TEXT": "which tower?"}')
    (tmp_path / "qrels/train.tsv").write_text("q\t007\t1\n")
    found = own_documents.read_documents(tmp_path)
    assert found.documents == [Document("007", "Tower", "of stone")]
    assert found.queries == {"007": ["which tower?"]}
    assert read_judged(tmp_path, "train", ["007"]).texts == {"q": "which tower?"}


@pytest.mark.parametrize("rows", [["--,-", "Tea,+"], ["Tea,+", "--,-", "==,+", "-,--"]])
def test_a_row_of_dashes_with_a_label_is_learnt(tmp_path, rows):
    path = write(tmp_path, {"a.csv": "\n".join(["text,label", *rows])})
    texts, labels, _ = read_texts(path, ["text"], "label", Counter())
    assert [*map(",".join, zip(texts, labels, strict=True))] == rows


@pytest.mark.parametrize(
    ("read", "name", "text", "message"),
    [
        (documents, "a.csv", "id,text\n1,Tea\n--,--\n", "1 line of {} (line 3)"),
        (documents, "a.csv", "May\n\nid,text\n1,Tea\nID,Text\n(1 row)\n", "{} (lines 1, 5, 6)"),
        (own_documents.read_queries, "a.csv", "why\nhow\nquery\nwho\n", "2 lines of {}"),
        (own_documents.read_queries, "a.txt", "why\n~~~ how\n", "1 line of {} (line 2)"),
        (READERS["plain text"][0], "a.csv", "id,text\n1,Tea\n2,\n", "1 rows with no text, in {}"),
    ],
)
def test_every_row_that_is_left_out_is_counted(tmp_path, caplog, read, name, text, message):
    assert len(read(path := write(tmp_path, {name: text}))) == 1
    (warning,) = caplog.messages
    assert warning.startswith("Left out: ")
    assert message.format(path) in warning


def test_a_column_does_not_hide_another_of_its_name(tmp_path):
    path = write(tmp_path, {"a.csv": "id,title,text,title\n1,Tea,Steep it,Dr\n"})
    (document,) = own_documents.read_documents(path).documents
    assert (document.title, document.metadata) == ("Tea", {"title.1": "Dr"})
