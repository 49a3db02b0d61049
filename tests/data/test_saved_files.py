"""Every reader of tables gives the clean file's result for a file as people save it."""

import csv
import io
import random

import pytest
from etils import epath

from lljax.data import Document, own_documents
from lljax.data.questions import read_questions
from lljax.data.tasks import OwnTasks
from lljax.data.texts import TextFiles
from lljax.index.evaluation import read_judged
from lljax.prediction.inputs import _texts

IDS = ["007", "7", "NA", "null", "1.10", "1e3", "TRUE", "é", "東京"]
TEXTS = ["naïve café", "Москва; 東京", 'say "hi", then', "two\nlines", "=1+1", "a|b", "NA", "سلام"]


def documents(path):
    return [(each.id, each.text) for each in own_documents.read_documents(path).documents]


def training_queries(path):
    return [(id_, text) for id_, (text,) in own_documents.read_training_queries(path).items()]


def labelled(path):
    (path.parent / "test.csv").write_bytes(path.read_bytes())
    (task,) = OwnTasks(str(path.parents[1]), dev_share=0).load().tasks
    labels = (task.classes[label] for label in task.train.labels)
    return [*zip(task.ids, task.train.inputs, labels, strict=True)]


def questions(path):
    return [(each.id, each.context, each.question) for each in read_questions(path, answered=False)]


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


def test_a_beir_folders_keys_match_in_any_case(tmp_path):
    (tmp_path / "qrels").mkdir()
    (tmp_path / "corpus.jsonl").write_text('{"ID": "007", "Title": "Tower", "Text": "of stone"}')
    (tmp_path / "queries.jsonl").write_text('{"id": "q", "TEXT": "which tower?"}')
    (tmp_path / "qrels/train.tsv").write_text("q\t007\t1\n")
    found = own_documents.read_documents(tmp_path)
    assert found.documents == [Document("007", "Tower", "of stone")]
    assert found.queries == {"007": ["which tower?"]}
    assert read_judged(tmp_path, "train", ["007"]).texts == {"q": "which tower?"}
