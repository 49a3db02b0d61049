import gzip
import json

import pytest

from lljax.data import Document, Layout
from lljax.data.documents.own_documents import read_documents, read_queries, read_training_queries
from lljax.errors import UserError
from lljax.fingerprint import describe

EXPECTED = [Document("007", "Tea", "Green, or\nblack"), Document("2", "", "Café")]
FILES = {
    "a.jsonl": '{"_id": "007", "title": "Tea", "text": "Green, or\\nblack"}\n\n'
    '{"ID": 2, "Text": "Café"}\n{"id": "3", "text": null}',
    "a.csv": 'id,title,text\n007,Tea,"Green, or\nblack"\n2,,Café\n3,,\n',
    "A.CSV": '\ufeffMy notes\r\n\r\nText;ID;Title\r\n"Green, or\nblack";007;Tea\r\n;;\r\n'
    "Café;2;\r\n;3;",
    "a.tsv": 'id\ttitle\ttext\tyear\n007\tTea\t"Green, or\nblack"\t1\n2\t\tCafé\t2\n3\t\t\t\n',
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_every_spelling_gives_the_same_documents(tmp_path, name, zipped):
    file, content = tmp_path / (name + ".gz" * zipped), FILES[name].encode()
    file.write_bytes(gzip.compress(content) if zipped else content)
    found = read_documents(file)
    assert (found.documents, found.skipped) == (EXPECTED, {"empty documents": 1})


def test_a_folder_of_texts(tmp_path):
    files = {
        "a/b.MD": "# Tea\r\nGreen",
        "c.txt": "Café",
        "d.txt": " ",
        ".git/e.txt": "e",
        "f.png": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    found = read_documents(tmp_path)
    assert found.documents == [
        Document("a/b.MD", "Tea", "# Tea\nGreen"),
        Document("c.txt", "c", "Café"),
    ]
    assert sum(found.skipped.values()) == 2


def test_ids_within_a_root_and_what_a_walk_passes_over(tmp_path):
    for name in ("drafts/a.md", "old.index/index.lock", "old.index/index.work/done.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("---\ntags: tea\n---\n# Tea")
    (tmp_path / "link").symlink_to(tmp_path / "drafts")
    whole = read_documents(tmp_path)
    assert [(d.id, d.title) for d in whole.documents] == [("drafts/a.md", "Tea")]
    assert whole.skipped == {"links to folders": 1}
    for part in ("drafts", "drafts/a.md"):
        assert read_documents(tmp_path / part, root=tmp_path).documents == whole.documents
    with pytest.raises(UserError, match="not within the root"):
        read_documents(tmp_path, root=tmp_path / "drafts")
    with pytest.raises(UserError, match="no columns to choose"):
        read_documents(tmp_path, text_column="body")


@pytest.mark.parametrize(
    "texts", [['"Open', "plain", 'a 5" disk'], ['"Hello" he said', '"whole"'], ['5" disk', "a"]]
)
def test_a_tsv_file_that_never_quotes(tmp_path, texts):
    rows = [f"{number}\t{text}\n" for number, text in enumerate(texts)]
    (tmp_path / "a.tsv").write_text("".join(["Export of id text pairs\nid\ttext\n", *rows]))
    assert [d.text for d in read_documents(tmp_path / "a.tsv").documents] == texts


def test_a_beir_folder_with_unjudged_queries(tmp_path):
    for name in ("corpus", "queries"):
        (tmp_path / f"{name}.jsonl").write_text('{"_id": 1.10, "text": "a"}')
    assert read_documents(tmp_path).documents == [Document("1.10", "", "a")]


def test_a_beir_folder_gives_only_its_train_queries(shared_data):
    found = read_documents(shared_data / "retrieval" / "squad")
    assert (len(found.documents), sum(map(len, found.queries.values()))) == (2067, 6320)


def test_queries(tmp_path):
    (tmp_path / "train.csv").write_text("Query,ID\nwhy,1\nhow,2\nwhen,1\n")
    assert read_training_queries(tmp_path / "train.csv") == {"1": ["why", "when"], "2": ["how"]}
    (tmp_path / "ask.jsonl").write_text('{"_id": "a", "text": "why"}')
    assert read_queries(tmp_path / "ask.jsonl") == {"a": "why"}
    (tmp_path / "ask.csv").write_text("ID,Query\n007,why\n")
    assert read_queries(tmp_path / "ask.csv") == {"007": "why"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "id,text\n", "no usable documents"),
        ("a.csv", "id,text\n1,a\n1,b\n", "line 3.*duplicate"),
        ("a.jsonl", '{"id": "1", "body": "a"}', 'no field "text" among .id, body.*--text-column'),
        ("a.jsonl", '{"ID": "1", "_id": "2", "text": "a"}', "could both be"),
        ("a.odt", "", "what kind of file"),
        ("a.txt", "a\n" * 500_001, "more than 1,000,000 characters"),
    ],
    ids=range(6),
)
def test_mistakes_are_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        read_documents(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("---\ndate: 1\n---\nIntro\n\n---\n\n## Footnotes", "note"),
        ("---\ndate: 1\n---\n\n# Tea #\nGreen", "Tea"),
        ("---\nTitle: 'Tea: green'\n---\n# Other", "Tea: green"),
        ('+++\ntitle = "Tea"\n+++', "Tea"),
        ("Tea\n====\nGreen", "Tea"),
        ("# C#\nSharp", "C#"),
    ],
)
def test_a_notes_title(tmp_path, text, title):
    (tmp_path / "note.md").write_text(text)
    assert read_documents(tmp_path).documents == [Document("note.md", title, text)]


@pytest.mark.parametrize(
    ("name", "text", "metadata"),
    [
        (
            "a.csv",
            ",ID,Text,Part no,year,note\n0,1,Tea,007, 2024 ,\n",
            {"Part no": "007", "year": "2024"},
        ),
        (
            "a.jsonl",
            '{"id": 1.10, "Title": "T", "text": "Tea", "price": 1.50, "stock": 0, "new": false, '
            '"tags": ["a", 2.5, NaN], "by": {"name": "\\ud800"}, "none": null, "nan": NaN}',
            {"price": 1.5, "stock": 0, "new": False, "tags": ["a", 2.5, None], "by": {"name": "?"}},
        ),
        (
            "corpus.jsonl",
            '{"_id": "1", "text": "Tea", "lang": "en", "metadata": {"url": "u", "lang": "fr"}}',
            {"url": "u", "lang": "en"},
        ),
    ],
)
def test_other_columns_are_metadata(tmp_path, name, text, metadata):
    (tmp_path / name).write_text(text)
    (found,) = read_documents(tmp_path if name == "corpus.jsonl" else tmp_path / name).documents
    assert json.dumps(found.metadata) == json.dumps(metadata)


def test_metadata_and_layout_change_no_fingerprint():
    document = Document("1", "Tea", "Green", {"year": 2024}, Layout(pages=(0,)))
    assert describe(document) == {"kind": "Document", "id": "1", "title": "Tea", "text": "Green"}
    assert document in {Document("1", "Tea", "Green")}
