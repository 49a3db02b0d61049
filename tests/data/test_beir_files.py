import gzip

import pytest

from lljax.data import Document
from lljax.data.corpora.beir_files import read_folder
from lljax.errors import UserError


def read(folder, seed=0):
    return read_folder(folder, seed, needs_queries=True)


@pytest.mark.parametrize("gzipped", [False, True])
def test_contents_and_counts(write_beir, gzipped):
    path = write_beir(
        ["007", {"_id": 7, "title": "Seven", "text": None}, {"_id": "blank", "text": " "}],
        ["a", "b", "c", {"_id": "mute", "text": ""}],
        dev=[],
        test=["a 007 1", "a 7 2", "b 7 0", "b 007 -1", "c gone 1", "c blank 1", "mute 7 1"],
    )
    for file in list(path.rglob("*.*")) if gzipped else []:
        file.with_name(f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()
    folder = read(path)
    assert folder.documents == {"007": Document("007", "", "007"), "7": Document("7", "Seven", "")}
    assert folder.queries.judgements == {"train": {}, "dev": {}, "test": {"a": {"007", "7"}}}
    assert folder.skipped == {
        "empty documents": 1,
        "empty queries": 1,
        "judgements naming missing documents": 2,
        "judgements naming missing queries": 1,
        "qrels files with no judgements": 1,
    }


def test_a_query_stays_only_in_the_last_split_that_judges_it(write_beir):
    folder = read(
        write_beir(
            ["d"],
            "abcde",
            train=["a d 1", "b d 1", "c d 1", "e d 1"],
            dev=["c d 1", "d d 1"],
            test=["b d 1", "d d 1", "e d 0"],
        )
    )
    splits = {split: set(queries) for split, queries in folder.queries.judgements.items()}
    assert splits == {"train": {"a"}, "dev": {"c"}, "test": {"b", "d"}}
    assert folder.skipped == {
        "train queries that are also test queries": 2,
        "train queries that are also dev queries": 1,
        "dev queries that are also test queries": 1,
    }


def test_a_seeded_fifth_of_train_stands_in_for_dev(write_beir):
    ids = [f"q{n}" for n in range(50)]
    path = write_beir(["d"], ids, train=[f"{id_} d 1" for id_ in ids])
    judgements = read(path).queries.judgements
    assert len(judgements["dev"]) == 10
    assert sorted([*judgements["train"], *judgements["dev"]]) == sorted(ids)
    assert judgements == read(path).queries.judgements != read(path, seed=1).queries.judgements


@pytest.mark.parametrize(
    "content",
    ["q\t007\t1\n", "q 0 007 2\nq 0 d 0\n", "q\tQ0\t007\t1\n", "q 4.5 007 2\n", "q run1 007 2\n"],
)
def test_headerless_and_trec_judgements(write_beir, content):
    path = write_beir(["007", "d"], ["q"])
    (path / "qrels/test.tsv").write_text(content)
    assert read(path).queries.judgements["test"] == {"q": {"007"}}


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("corpus.jsonl", None, "corpus.jsonl is missing. A BEIR folder holds"),
        ("queries.jsonl", None, "queries.jsonl is missing"),
        ("qrels/test.tsv", None, "qrels has no train.tsv, dev.tsv or test.tsv"),
        ("corpus.jsonl.gz", "", "Both .*corpus.jsonl and .*corpus.jsonl.gz exist"),
        ("corpus.jsonl", '{"_id": "d", "text": ""}', "corpus.jsonl has no usable documents"),
        ("corpus.jsonl", '{"key": "d", "text": "x"}', 'corpus.jsonl, line 1: no field "_id"'),
        (
            "corpus.jsonl",
            '{"_id": 1, "text": "x"}\n{"_id": "1", "text": "y"}',
            "corpus.jsonl, line 2: duplicate document id '1', first used on line 1",
        ),
        ("queries.jsonl", '{"_id": "q", "text": "x"}\n' * 2, "line 2: duplicate query id 'q'"),
        ("qrels/test.tsv", "qid\tdoc\trel\nq\td\t1\n", "test.tsv, line 1: .* Rename the columns"),
        ("qrels/test.tsv", "q\td\t1\t5\n", "line 1: four columns with no header, but not TREC's"),
    ],
)
def test_bad_folders(write_beir, file, content, message):
    path = write_beir(["d"], ["q"], test=["q d 1"])
    if content is None:
        (path / file).unlink()
    else:
        (path / file).write_text(content)
    with pytest.raises(UserError, match=message):
        read(path)
