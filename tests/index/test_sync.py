"""An index follows its folder, and loses nothing that it was not asked to."""

import contextlib
import errno
import os
import random
import shutil
import sqlite3
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from lljax import Index
from lljax.data.documents import readers
from lljax.errors import UserError
from lljax.index import Lesson, Synced, sentence_body, sync

LONG = " ".join(f"word{n}" for n in range(30))
FILES = {"a.md": "invoices", "b.txt": "meetings", "sub/c.md": LONG}


def write(folder, files):
    for name, text in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def texts(index):
    return {hit.id: hit.text for hit in index.search("any", 100)}


@pytest.fixture
def index(tmp_path, monkeypatch, tiny_encoder):
    monkeypatch.chdir(tmp_path)
    write("notes", FILES)
    assert sync("notes", "index", model=tiny_encoder) == Synced(added=sorted(FILES))
    Index("index").teach("budgets", "sub/c.md")
    return Index("index")


@pytest.fixture(scope="module")
def listeners():
    def on_event(event, arguments):
        if found and event == "open" and "/notes/" in str(arguments[0]):
            for listener in found:
                listener(os.path.basename(arguments[0]))

    found = []
    sys.addaudithook(on_event)
    return found


@pytest.fixture
def opening(listeners):
    """A list of functions, which are called with the name of each note that is opened."""
    yield listeners
    listeners.clear()


def test_new_changed_renamed_and_deleted_files(index):
    write("notes", {"a.md": "receipts", "d.md": "new"})
    os.remove("notes/b.txt")
    os.rename("notes/sub/c.md", "notes/e.md")
    assert index.sync("notes") == Synced(["d.md"], ["a.md"], {"sub/c.md": "e.md"}, ["b.txt"])
    assert texts(index) == {"a.md": "receipts", "d.md": "new", "e.md": LONG}
    assert index.lessons() == [Lesson("budgets", "e.md")]


@pytest.mark.parametrize(
    ("files", "answer"),
    [
        ({"sub/c.md": f"{LONG[:100]} all new"}, "sub/c.md"),
        ({"sub/c.md": f"{LONG} all new", "backup.md": LONG}, "sub/c.md"),
        ({"sub/c.md": "", "moved.md": f"{LONG} and more"}, "moved.md"),
        ({"sub/c.md": "invoices", "a.md": LONG}, "a.md"),
    ],
    ids=["edited", "copied and edited", "renamed and edited", "swapped"],
)
def test_a_lesson_follows_its_document(index, files, answer):
    write("notes", files)
    index.sync("notes")
    assert index.lessons() == [Lesson("budgets", answer)]
    assert index.search("budgets")[0].id == answer


def test_a_lesson_waits_for_a_file_that_comes_back(index):
    shutil.move("notes/sub", "away")
    write("notes", {"other.md": "nothing like it"})
    assert index.sync("notes").deleted == ["sub/c.md"]
    assert index.lessons() == [Lesson("budgets", "sub/c.md", is_missing=True)]
    shutil.move("away", "notes/sub")
    index.sync("notes")
    assert index.search("budgets")[0].id == "sub/c.md"


def test_only_what_changed_is_read(index, opening):
    time.sleep(0.05)  # A file that has only just been written is always read.
    index.sync("notes")
    before = os.stat("notes/a.md")
    write("notes", {"a.md": "receipts"})
    os.utime("notes/a.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    opening.append((opened := []).append)
    assert index.sync("notes") == Synced(changed=["a.md"]) and opened == ["a.md"]


def test_a_refused_or_empty_file_is_not_read_again_until_it_changes(index, opening, caplog):
    write("notes", {"bad.txt": "\0\1\0\0\2", "blank.md": " \n"})
    time.sleep(0.05)
    refused = index.sync("notes").unreadable
    opening.append((opened := []).append)
    caplog.clear()
    assert Index("index").sync("notes") == Synced(unreadable=refused) and not opened
    assert [*refused] == ["bad.txt"] and refused["bad.txt"] in caplog.text
    write("notes", {"bad.txt": "mended", "blank.md": "filled"})
    assert index.sync("notes") == Synced(added=["bad.txt", "blank.md"])


@pytest.mark.parametrize("code", [errno.EACCES, errno.EIO, errno.EMFILE])
def test_a_file_that_the_system_refused_is_tried_again(index, opening, code):
    def fail(name):
        raise OSError(code, os.strerror(code))

    write("notes", {"d.md": "new"})
    time.sleep(0.05)
    opening.append(fail)
    assert "d.md" in index.sync("notes").unreadable
    opening.clear()
    assert index.sync("notes") == Synced(added=["d.md"])


@pytest.mark.parametrize("stamp", ["of the release", "none"])
def test_what_older_readers_misread_is_read_once_more(index, opening, monkeypatch, stamp):
    """The new text has no word of the old, but the file is the same and so keeps its lessons."""
    time.sleep(0.05)
    misread = replace(index.get("sub/c.md"), text="garbled by a wrong code page")
    index.add([misread])
    (database,) = Path("index").rglob("*.sqlite")
    with contextlib.closing(sqlite3.connect(database)) as connection, connection:
        for id_ in FILES:
            status = os.stat(f"notes/{id_}")
            old = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            values = [None if stamp == "none" else old, id_]
            connection.execute("UPDATE documents SET stamp = ? WHERE id = ?", values)
    read, encoded = sentence_body.SentenceBody.encode_documents, []
    monkeypatch.setattr(
        sentence_body.SentenceBody, "encode_documents", lambda *a: encoded.extend(a[1]) or read(*a)
    )
    assert index.sync("notes") == Synced(changed=["sub/c.md"]) and len(encoded) == 1
    assert texts(index) == FILES and index.lessons() == [Lesson("budgets", "sub/c.md")]
    opening.append((opened := []).append)
    assert index.sync("notes") == Synced() and not opened


def test_newer_readers_try_a_refused_file_again(index, opening, monkeypatch):
    write("notes", {"bad.txt": "\0\1\0\0\2"})
    time.sleep(0.05)
    index.sync("notes")
    monkeypatch.setattr(readers, "VERSION", readers.VERSION + 1)
    opening.append((opened := []).append)
    index.sync("notes")
    assert set(opened) == {"a.md", "b.txt", "c.md", "bad.txt"}


def test_a_sync_with_no_new_text_loads_no_model(index, start_python):
    Path("notes/a.md").touch()
    os.rename("notes/sub", "notes/other")
    script = "import sys; from lljax.cli import main; main(); print('jax' in sys.modules)"
    process = start_python("-c", script, "index", "sync", "index", "notes")
    assert process.wait() == 0, process.output()
    moved = "The lessons of 'sub/c.md' went with its text to 'other/c.md'."
    assert process.output() == f"{moved}\n1 renamed. Documents in the index: 3.\nFalse\n"


@pytest.mark.parametrize("is_mount_point", [False, True])
def test_a_missing_or_unmounted_folder_deletes_nothing(index, is_mount_point):
    shutil.rmtree("notes")
    if is_mount_point:
        os.mkdir("notes")
    with pytest.raises(UserError, match="not mounted" if is_mount_point else "is not a folder"):
        index.sync("notes")
    assert texts(index) == FILES


def test_what_cannot_be_read_is_named_and_keeps_its_document(index, monkeypatch, caplog):
    scandir = os.scandir

    def failing(path):
        if str(path).endswith("sub"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", failing)
    write("notes", {"bad.pdf": "no PDF", "a.md": "x " * 600_000, "d.md": "new"})
    assert sorted(index.sync("notes").unreadable) == ["a.md", "bad.pdf", "sub/"]
    assert "bad.pdf" in caplog.text and texts(index) == FILES | {"d.md": "new"}


def test_other_sources_are_left_alone(index):
    index.add([{"id": "row", "text": "a row"}])
    write("home", {"a.md": "garden", "d.md": "shed"})
    with pytest.raises(UserError, match=r"other text under 'a\.md'.*--root"):
        index.sync("home")
    index.sync("home", root=".")
    assert index.sync("notes") == index.sync("notes/sub") == index.sync("home") == Synced()
    assert texts(index) == FILES | {"row": "a row", "home/a.md": "garden", "home/d.md": "shed"}


def test_a_moved_folder_is_followed(index):
    shutil.move("notes", "moved")
    os.remove("moved/b.txt")
    assert index.sync("moved") == Synced(deleted=["b.txt"])
    os.remove("moved/a.md")
    assert index.sync("moved") == Synced(deleted=["a.md"])


def test_an_index_starts_empty_even_within_its_folder(tmp_path, tiny_encoder):
    assert sync(tmp_path, tmp_path / "index", model=tiny_encoder) == Synced()
    assert Index(tmp_path / "index").search("anything") == []
    write(tmp_path, FILES)
    assert sync(tmp_path, tmp_path / "index").added == sorted(FILES)


@pytest.mark.parametrize("seed", range(3))
def test_any_history_ranks_as_a_fresh_index_does(index, tiny_encoder, seed):
    index.unteach("budgets")
    rng, words = random.Random(seed), ["tea", "rye", "oak", "elm", "fig", "ash", "yew"]
    for _ in range(8):
        there = sorted(Path("notes").rglob("*.*"))
        write("notes", {f"{rng.randrange(6)}.md": " ".join(rng.choices(words, k=9))})
        rng.choice([os.remove, lambda path: path.rename(f"notes/{rng.randrange(6)}.txt"), str])(
            rng.choice(there[1:] or [Path(shutil.copy(there[0], "notes/spare.md"))])
        )
        index.sync("notes")
        index.search("tea")
    sync("notes", "fresh", model=tiny_encoder)
    for query in ("tea oak", "fig"):
        ours, fresh = (each.search(query, 100) for each in (index, Index("fresh")))
        assert [(h.id, h.passage) for h in ours] == [(h.id, h.passage) for h in fresh]
        assert [h.score for h in ours] == pytest.approx([h.score for h in fresh], abs=1e-3)


def test_a_long_reading_resumes(index, monkeypatch):
    write("notes", {f"many/{n}.md": f"note {n}" for n in range(300)})
    read, counts = sentence_body.SentenceBody.encode_documents, []

    def interrupted(self, records):
        counts.append(len(records))
        for number, features in enumerate(read(self, records)):
            if number == 280:
                raise KeyboardInterrupt
            yield features

    monkeypatch.setattr(sentence_body.SentenceBody, "encode_documents", interrupted)
    with pytest.raises(KeyboardInterrupt):
        index.sync("notes")
    assert len(index) == 3
    index.sync("notes")
    assert counts == [300, 44] and not Path("index/index.work").exists()
    assert index.search("299", 1, "bm25")[0].id == "many/299.md"


def test_new_files_get_ids_from_the_root_of_an_earlier_sync(index):
    write("home", {"d.md": "shed"})
    index.sync("home", root=".")
    write(".", {"home/a.md": "garden", "notes/sub/a.md": "plans"})
    assert index.sync("home").added == ["home/a.md"]
    assert index.sync("notes/sub").added == ["sub/a.md"]


def test_a_hidden_folder_that_was_synced_apart_stays(index):
    write("notes", {".private/d.md": "diary"})
    assert index.sync("notes/.private").added == [".private/d.md"]
    assert index.sync("notes") == Synced() and ".private/d.md" in index


def test_files_of_other_kinds_are_counted_when_documents_come(index, caplog):
    write("notes", {"old.doc": "x", "d.odt": "x", "d.md": "new"})
    index.sync("notes")
    index.sync("notes")
    assert caplog.text.count("Left out: 2 files of other kinds") == 1
