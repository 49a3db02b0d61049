"""What git ignores, and what a link points to, is indexed only if it is asked for."""

import json
import os
from pathlib import Path

import pytest

from lljax import Index
from lljax.cli import main
from lljax.errors import UserError
from lljax.index import Synced, read_documents, sync

SECRET = "the database password is hunter2"
FILES = {"a.md": "invoices", "secrets.txt": SECRET, "site/b.md": "built"}


def write(files):
    for name, text in files.items():
        (path := Path("notes", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def ignore():
    write({".gitignore": "secrets.txt\nsite/\n"})


@pytest.fixture(autouse=True)
def notes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(FILES)


@pytest.fixture
def index(tiny_encoder):
    return Index.build([], "index", model=tiny_encoder)


@pytest.mark.parametrize("command", ["sync", "add", "build"])
def test_each_command_leaves_out_and_counts_unless_it_is_told(
    tiny_encoder, capsys, caplog, command
):
    def run(out, *flags):
        if command == "add":
            Index.build([], out, model=tiny_encoder)
        words = ["notes", f"--out={out}"] if command == "build" else [out, "notes"]
        model = [] if command == "add" else [f"--model={tiny_encoder}"]
        main(["index", command, *words, *model, *flags])
        return sorted(Index(out).ids)

    ignore()
    assert run("plain") == ["a.md"]
    assert "1 files that git ignores, 1 folders that git ignores" in caplog.text
    assert run("all", "--include-ignored") == sorted(FILES)
    write({"site/c.md": "later"})
    assert Index("all").sync("notes") == Synced(added=["site/c.md"])
    main(["index", "sync", "all", "notes", "--no-include-ignored", "--json"])
    done = json.loads(capsys.readouterr().out)
    assert done["excluded"] == done["deleted"] == ["secrets.txt", "site/b.md", "site/c.md"]
    assert done["skipped"] == {"files that git ignores": 1, "folders that git ignores": 1}
    assert Index("all").sync("notes") == Synced()


def test_the_choice_outlasts_an_upgrade_and_holds_for_its_folder_alone(index, tiny_encoder):
    write({"sub/.gitignore": "secrets.txt", "sub/secrets.txt": "wanted"})
    ignore()
    index.sync("notes/sub", root="notes", include_ignored=True)
    index.upgrade(tiny_encoder)
    index.sync("notes")
    assert sorted(index.ids) == ["a.md", "sub/secrets.txt"]
    index.sync("notes", include_ignored=True)
    with pytest.raises(UserError, match="Sync that folder with --no-include-ignored"):
        index.sync("notes/sub", include_ignored=False)


@pytest.mark.parametrize("first", ["sync", "add"])
def test_a_file_that_is_ignored_later_is_taken_out(index, caplog, first):
    getattr(index, first)("notes")
    index.teach("how do I log in?", "secrets.txt")
    ignore()
    index.add("notes")
    assert index.sync("notes") == Synced(deleted=["secrets.txt", "site/b.md"])
    for said in ("Still indexed, though the file is ignored", "Taken out, as ignored"):
        assert any(said in each and "'secrets.txt'" in each for each in caplog.messages)
    assert not index.search("database password", ranking="bm25")
    assert not any(b"hunter2" in path.read_bytes() for path in Path("index").rglob("*.sqlite"))


def test_a_folder_that_is_ignored_whole_does_not_pass_for_unmounted(index):
    index.sync("notes")
    write({".gitignore": "*"})
    assert index.sync("notes") == Synced(deleted=sorted(FILES))


def test_what_was_named_outright_stays(index):
    ignore()
    Path("notes/link.md").symlink_to("a.md")
    for name in ("secrets.txt", "link.md"):
        index.add(f"notes/{name}")
    index.sync("notes/site", root="notes")
    assert index.sync("notes") == Synced(added=["a.md"]) and len(index) == 4


@pytest.mark.parametrize("target", ["../.env", ".env", "secrets.txt"])
def test_a_link_to_a_file_is_left_out_and_counted(tiny_encoder, caplog, target):
    ignore()
    write({target: SECRET})
    Path("notes/readme.txt").symlink_to(target)
    assert sync("notes", "index", model=tiny_encoder).added == ["a.md"]
    assert "Left out: 1 links to files" in caplog.text
    found = read_documents("notes", include_ignored=True)
    assert len(found.documents) == 3 and found.skipped == {"links to files": 1}
    assert read_documents("notes/readme.txt").documents[0].text == SECRET


def test_a_file_that_becomes_a_link_is_taken_out(index):
    index.add("notes/a.md")
    index.sync("notes")
    write({"../.env": "TOKEN=quokka"})
    os.remove("notes/a.md")
    Path("notes/a.md").symlink_to("../.env")
    done = index.sync("notes")
    assert done == Synced(deleted=["a.md"]) and done.excluded == ["a.md"]
