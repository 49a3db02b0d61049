import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from lljax.data import Document
from lljax.data.documents.notes import list_files
from lljax.data.documents.own_documents import read_documents
from lljax.errors import UserError


@pytest.mark.parametrize(
    ("matter", "title"),
    [
        ('---\ntitle: "[Draft] Tea"\n---', "[Draft] Tea"),
        ("---\ntitle: [Draft] Tea\n---", "[Draft] Tea"),
        ("---\ntitle: '¿It''s tea?'\n---", "¿It's tea?"),
        ('---\ntitle: "\\"Tea\\"" # A remark\n---', '"Tea"'),
        ("---\ntitle: >\n  Green\n  tea\n---", "Green tea"),
        ("--- \ntitle: 1.10\n--- ", "1.10"),
        ("---\ntitle: Tea: green\n---", "Tea: green"),
        ("---\ntitle:\n---", "Heading"),
        ("---\nJust a sentence.\n---", "Heading"),
        ('+++\ntitle = "[Draft] Tea" # A remark\n+++', "[Draft] Tea"),
        ('+++\n[menu]\ntitle = "Menu"\n+++', "Heading"),
    ],
)
def test_the_front_matters_title(tmp_path, matter, title):
    (tmp_path / "note.md").write_text(f"{matter}\n# Heading", "utf-8")
    assert read_documents(tmp_path).documents[0].title == title


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16", "utf-8-sig"])
def test_a_note_reads_the_same_however_it_was_saved(tmp_path, encoding):
    text = "# Café\n“Zoë” costs 5 €"
    (tmp_path / "a.md").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    (tmp_path / "b.txt").write_text("Tea")
    expected = [Document("a.md", "Café", text), Document("b.txt", "b", "Tea")]
    assert read_documents(tmp_path).documents == expected


def _write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def test_a_file_that_cannot_be_read_is_named_and_the_rest_go_in(tmp_path, caplog):
    bad = {"a.pdf": b"%PDF-1.7 cut", "b.docx": b"PK", "c.txt": b"\0\1", "d.md.gz": b"plain"}
    _write(tmp_path, bad | {"good.html": b"<p>Tea", "empty.pdf": b"", "~$lock.docx": b"owner"})
    (tmp_path / "gone.md").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.txt")
    found = read_documents(tmp_path)
    assert found.documents == [Document("good.html", "good", "Tea")]
    assert set(found.unreadable) == {*bad, "pipe.txt"}
    assert all(str(tmp_path / id_) in problem for id_, problem in found.unreadable.items())
    assert caplog.messages == [*found.unreadable.values()]
    assert found.skipped == {
        "files that cannot be read": 5,
        "empty documents": 1,
        "links to files": 1,
    }
    assert set(found.files.empty) == {"empty.pdf"}  # The others must not pass for emptied.
    with pytest.raises(UserError, match=r"a\.pdf: it is damaged"):
        read_documents(tmp_path / "a.pdf")
    (tmp_path / "good.html").unlink()
    with pytest.raises(UserError, match=r"(?s)a\.pdf.*b\.docx"):
        read_documents(tmp_path)


def test_a_folder_that_cannot_be_listed_is_reported(tmp_path, monkeypatch):
    _write(tmp_path, dict.fromkeys(["a/b/locked/c.md", "a/d.PDF", "a/e.png", "a/f.rst"], b"Tea"))
    scandir = os.scandir

    def refusing(path):  # Permissions would not stop root.
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied", os.fspath(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    skipped, unreadable = Counter(), {}
    listed = list_files(tmp_path / "a", skipped, unreadable)
    assert listed == {name: tmp_path / "a" / name for name in ("d.PDF", "f.rst")}
    assert [*unreadable] == ["b/locked/"] and "Permission denied" in unreadable["b/locked/"]
    assert skipped == {"folders that cannot be read": 1, "files of other kinds": 1}
    assert set(read_documents(tmp_path / "a", root=tmp_path).unreadable) == {
        "a/b/locked/",
        "a/d.PDF",
    }
    for top in ("a/b/locked", "missing"):
        with pytest.raises(UserError, match=f"Cannot list .*{top}"):
            list_files(tmp_path / top, Counter())


@pytest.mark.skipif(sys.platform != "linux", reason="Other file systems refuse these names")
def test_a_name_that_can_be_no_id(tmp_path):
    _write(tmp_path, dict.fromkeys(["caf\xe9.md", "cafe\u0301.md", "\udce9.md"], b"Tea"))
    found = read_documents(tmp_path)
    assert [each.id for each in found.documents] == ["caf\xe9.md"]
    assert "reads the same" in found.unreadable["caf\xe9.md"]
    assert "not UTF-8" in found.unreadable["?.md"]


@pytest.mark.slow
def test_listing_loads_no_heavy_library(tmp_path):
    _write(tmp_path, {"a.pdf": b"", "b.md": b""})
    heavy = "jax tensorflow lxml w3lib docutils markdown_it pypdfium2 yaml"
    code = (
        "import collections, sys, lljax.data.documents.own_documents\n"
        "from lljax.data.documents import notes\n"
        "print(*notes.list_files('.', collections.Counter()), *sys.modules.keys() & sys.argv)"
    )
    command = [sys.executable, "-c", code, *heavy.split()]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "a.pdf b.md\n"
