"""A lesson goes with its text, and waits rather than go to a stranger."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from lljax import Index
from lljax.index import Lesson, Synced, sync

TERMS = (
    "Invoices are due within thirty days of delivery. Orders must be confirmed in writing before "
    "any work starts. Complaints go to the account manager, who answers within two working days. "
    "Prices are reviewed every spring, and changes are announced a month ahead."
)
ACME = f"# Acme\n\nContact: Jane Doe, 555-0100\n\n{TERMS}"
GLOBEX = f"# Globex\n\nContact: Hank Scorpio, 555-0199\n\n{TERMS}"
SOUP = "# Soup\n\nSoften two onions in butter, add the lentils, and simmer for half an hour."
QUERY = "who is our contact at Acme?"
EDITS = {
    "a sentence added": f"{ACME} Ask Maria Lopez on 555-0123 about returns.",
    "a sentence cut": ACME.rpartition(" Prices")[0],
    "reworded": ACME.replace("Orders must be confirmed", "Confirm each order"),
    "a number changed": ACME.replace("0100", "0111"),
}


def write(files):
    """None deletes a file."""
    for name, text in files.items():
        (path := Path("notes", name)).parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if text is not None:
            path.write_text(text, "utf-8")


def answered(index, query=QUERY):
    """The id that the one lesson counts for, or None while it waits."""
    (lesson,) = index.lessons()
    assert lesson.query == query
    return None if lesson.is_missing else lesson.id


def history(index, *steps):
    for files in steps:
        write(files)
        done = index.sync("notes")
    return done


@pytest.fixture
def index(tmp_path, monkeypatch, tiny_encoder):
    monkeypatch.chdir(tmp_path)
    write({"acme.md": ACME, "other.md": "The boiler is serviced each autumn."})
    sync("notes", "index", model=tiny_encoder)
    Index("index").teach(QUERY, "acme.md")
    return Index("index")


def test_a_file_from_the_same_template_is_not_a_rename(index):
    done = history(index, {"acme.md": None, "globex.md": GLOBEX})
    assert done == Synced(added=["globex.md"], deleted=["acme.md"])
    assert index.lessons() == [Lesson(QUERY, "acme.md", is_missing=True)]


@pytest.mark.parametrize(
    ("query", "old", "new"),
    [
        ("whom do I call?", "Ring Jane Doe first.", "Ring Hank Scorpio first."),
        ("whom do I call?", "contact: jane\n", "contact: hank\n"),
        ("whom do I call?", "# acme\n", "# globex\n"),
        ("what do we owe?", "Order 1041 came to 250.", "Order 1077 came to 900."),
        ("what does acme sell?", "we buy anvils.", "we buy lasers."),
        ("who sells anvils?", "we buy anvils.", "we buy lasers."),
        ("找谁", "联系人是张三。", "联系人是李四。"),
    ],
)
def test_however_a_template_is_filled(index, query, old, new):
    index.unteach(QUERY)
    history(index, {"acme.md": None, "acme/client.md": f"{old} {TERMS}"})
    index.teach(query, "acme/client.md")
    history(index, {"acme/client.md": None, "globex/client.md": f"{new} {TERMS}"})
    assert answered(index, query) is None


@pytest.mark.parametrize("text", [ACME, *EDITS.values()], ids=["as it was", *EDITS])
def test_a_rename_moves_the_lesson_and_is_named(index, caplog, text):
    done = history(index, {"acme.md": None, "clients/first.md": text, "globex.md": GLOBEX})
    assert done == Synced(["globex.md"], renamed={"acme.md": "clients/first.md"})
    assert "'acme.md' went with its text to 'clients/first.md'" in caplog.text
    assert done.lessons_moved == done.renamed and answered(index) == "clients/first.md"


def test_a_lesson_outlives_ordinary_edits(index):
    contact = ACME.replace("Jane Doe, 555-0100", "Omar Aziz, 555-0142")
    longer = f"{ACME} {' '.join(f'note{n}' for n in range(300))}"
    for text in (
        *EDITS.values(),
        contact,
        longer,
        ACME[:40],
        ACME,
        ACME.replace("Acme", "ACME Ltd"),
    ):
        history(index, {"acme.md": text})
        assert answered(index) == "acme.md"


@pytest.mark.parametrize("stranger", [SOUP, GLOBEX], ids=["unrelated", "same template"])
@pytest.mark.parametrize("between", [[], [{"acme.md": None}]], ids=["at once", "later"])
def test_a_stranger_that_takes_the_name_does_not_inherit(index, between, stranger):
    history(index, *between, {"acme.md": stranger})
    assert answered(index) is None
    history(index, {"found.md": ACME})
    assert answered(index) == index.search(QUERY)[0].id == "found.md"


def test_a_waiting_lesson_counts_for_nothing(index, tiny_encoder, caplog):
    done = history(index, {"acme.md": SOUP})
    sync("notes", "fresh", model=tiny_encoder)
    ours, fresh = ({h.id: h.score for h in each.search(QUERY)} for each in (index, Index("fresh")))
    assert ours == pytest.approx(fresh, abs=1e-3)
    assert done.lessons_waiting == ["acme.md"] and "'acme.md' wait for the text" in caplog.text


def test_add_gives_a_stranger_no_lesson_either(index):
    for text, expected in ((SOUP, None), (ACME, "acme.md"), ("", None), (SOUP, None)):
        write({"acme.md": text})
        index.add("notes")
        assert answered(index) == expected


@pytest.mark.parametrize(
    "steps",
    [
        [{"copy.md": ACME}, {"acme.md": None}],
        [{"copy.md": ACME}, {"copy.md": EDITS["reworded"], "globex.md": GLOBEX}, {"acme.md": None}],
        [{"copy.md": ACME}, {"acme.md": SOUP}],
        [{"copy.md": ACME, "acme.md": GLOBEX}],
        [{"acme.md": None}, {"copy.md": ACME}],
    ],
    ids=["deleted later", "edited too", "overwritten", "name reused", "back by another name"],
)
def test_the_lesson_goes_to_the_copy(index, caplog, steps):
    history(index, *steps)
    assert answered(index) == index.search(QUERY)[0].id == "copy.md"
    assert "'acme.md' went with its text to 'copy.md'" in caplog.text


def test_a_file_that_is_moved_over_another_brings_only_its_own_lessons(index):
    history(index, {"globex.md": GLOBEX})
    index.teach("who is Hank?", "globex.md")
    os.replace("notes/globex.md", "notes/acme.md")
    index.sync("notes")
    assert index.lessons() == [Lesson(QUERY, "acme.md", True), Lesson("who is Hank?", "acme.md")]


def test_a_file_comes_back_edited_after_an_upgrade(index, tiny_encoder):
    history(index, {"acme.md": None})
    index.upgrade(tiny_encoder)
    history(index, {"acme.md": EDITS["a sentence added"]})
    assert answered(index) == index.search(QUERY)[0].id == "acme.md"


@pytest.mark.parametrize("undo", ["unteach", "remove"])
def test_nothing_is_left_of_a_waiting_lesson_that_is_undone(index, undo):
    history(index, {"acme.md": SOUP})
    (database,) = Path("index").rglob("*.sqlite")
    with closing(sqlite3.connect(database)) as connection:
        (sketch,) = connection.execute("SELECT sketch FROM waiting").fetchone()
    index.unteach(QUERY) if undo == "unteach" else index.remove("acme.md")
    assert not index.lessons()
    assert not any(each.encode() in database.read_bytes() for each in (sketch, QUERY))


def test_an_index_of_format_1_follows_too(index):
    old = Index(shutil.copytree(Path(__file__).parents[1] / "stored/format_1/index", "old"))
    before = old.lessons()
    old.sync("notes")
    old.teach(QUERY, "acme.md")
    history(old, {"acme.md": SOUP})
    assert old.lessons() == [*before, Lesson(QUERY, "acme.md", is_missing=True)]
    history(old, {"copy.md": ACME}, {"later.md": ACME}, {"copy.md": None})
    assert old.lessons() == [*before, Lesson(QUERY, "later.md")]
    assert old.search(QUERY)[0].id == "later.md"
