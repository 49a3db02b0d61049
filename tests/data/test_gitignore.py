"""A folder is listed as git lists it. The reference is git itself."""

import os
import random
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from lljax.data.documents.notes import list_files
from lljax.data.documents.own_documents import read_documents
from lljax.errors import UserError

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


def notes(names):
    write(dict.fromkeys(names.split(), "tea"))


def git(*words, cwd="."):
    return subprocess.check_output(
        ["git", "-c", "user.name=a", "-c", "user.email=a@a", *words], cwd=cwd
    )


def by_git(folder="."):
    listed = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=folder)
    return {name for name in os.fsdecode(listed).split("\0") if name.endswith((".md", ".txt"))}


def by_lljax(folder="."):
    return set(list_files(folder, Counter()))


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_CONFIG"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    git("init", "-q", "repo", cwd=tmp_path)
    monkeypatch.chdir(tmp_path / "repo")


def test_what_is_ignored_is_left_out_and_counted():
    write({".gitignore": "secrets.txt\nnode_modules/\nvenv/\nsite/\n"})
    notes("a.md secrets.txt sub/secrets.txt node_modules/x/README.md venv/a.txt site/a.md")
    found = read_documents(".")
    assert {each.id for each in found.documents} == by_git() == {"a.md"}
    assert found.skipped == {"files that git ignores": 2, "folders that git ignores": 3}
    assert len(read_documents(".", include_ignored=True).documents) == 6


@pytest.mark.parametrize("seed", range(12))
def test_any_nested_patterns_and_tracked_files(seed):
    rng, folders = random.Random(seed), ["", "a/", "b/", "a/a/", "a/b/", "b/é c/", "a/b/a/"]
    files = [f + name for f in folders for name in ("x.md", "y.txt", "X1.md", "#z.md", "é.md")]
    write(dict.fromkeys(files, "tea"))
    names = r"x.md|/x.md|*.txt|?.md|[x-y].*|[!x]*.md|\#z.md|#z.md|y.txt  |é.md|X[[:digit:]].md|*.MD"
    paths = "*|/*|*/|a|a/|/b|a/*|a/**|**/b|a/**/x.md|b/*.md|é c/|x.md/|**/a/*.txt"
    patterns = f"{names}|{paths}".split("|")
    for name in [".git/info/exclude", *(f"{f}.gitignore" for f in ["", *rng.sample(folders, 3)])]:
        lines = (rng.choice(["", "", "!"]) + each for each in rng.sample(patterns, 3))
        write({name: rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n"]).join(lines)})
    git("add", "-f", *rng.sample(files, 3))
    assert by_lljax() == by_git() != set(files)


@pytest.mark.parametrize(
    "source", [".gitignore", ".git/info/exclude", "../home/.config/git/ignore"]
)
def test_patterns_from_above_the_folder(source):
    write({source: "secret*\n/docs/draft.md\n/top.md\n", "docs/sub/.gitignore": "!secret2.md"})
    notes("docs/top.md docs/draft.md docs/secret.md docs/sub/secret1.md docs/sub/secret2.md")
    assert by_lljax("docs") == by_git("docs") == {"top.md", "sub/secret2.md"}
    Path("../link").symlink_to("repo/docs")
    assert by_lljax("../link") == by_git("docs")


def test_the_users_own_excludes_are_the_weakest():
    write({"../home/.gitconfig": "[core]\nexcludesFile = ~/mine\n", "../home/mine": "*.txt"})
    write({".git/info/exclude": "!b.txt\nc.md", ".gitignore": "!c.md"})
    notes("a.txt b.txt c.md")
    assert by_lljax() == by_git() == {"b.txt", "c.md"}


def test_letter_case_counts_as_the_repository_says():
    write({".gitignore": "secret.md"})
    notes("a.md Secret.md")
    git("config", "core.ignoreCase", "true")
    assert by_lljax() == by_git() == {"a.md"}


def test_a_tracked_file_is_read_though_a_pattern_matches_it():
    write({".gitignore": "*.txt\nsite/"})
    notes("kept.txt secret.txt site/a/kept.md site/a/built.md site/b/built.md")
    git("add", "-f", "kept.txt", "site/a/kept.md")
    git("update-index", "--index-version", "4")
    assert by_lljax() == by_git() == {"kept.txt", "site/a/kept.md"}


def test_a_worktree_and_a_repository_within_another():
    git("commit", "-q", "--allow-empty", "-m", "Start")
    git("worktree", "add", "-q", "../tree")
    git("init", "-q", "inner")
    write({".git/info/exclude": "a.md", "inner/.git/info/exclude": "b.md"})
    notes("../tree/a.md ../tree/b.md inner/a.md inner/b.md")
    assert by_lljax("../tree") == by_git("../tree") == {"b.md"}
    assert by_git("inner") == {"a.md"} and by_lljax() == {"inner/a.md"}


@pytest.mark.parametrize("pattern", ["site/", "*", "/site/**"])
def test_what_is_named_is_read_though_it_is_ignored(pattern):
    write({".gitignore": f"{pattern}\nsecrets.txt"})
    notes("site/en/a.md site/en/sub/b.md site/en/secrets.txt")
    assert not by_git() and by_lljax("site/en") == {"a.md", "sub/b.md"}
    assert read_documents("site/en/secrets.txt").documents[0].text == "tea"


@pytest.mark.parametrize("harm", ["removed", "damaged"])
def test_a_gitignore_counts_without_a_sound_repository(harm):
    write({".gitignore": "secrets.txt", "../.gitignore": "a.md"})
    notes("a.md secrets.txt")
    if harm == "removed":
        shutil.rmtree(".git")
    else:
        write({".git/config": "[[", ".git/index": "junk"})
    assert by_lljax() == {"a.md"}


def test_a_folder_whose_gitignore_cannot_be_read_is_not_read(monkeypatch):
    def refuse(path):  # Permissions would not stop root.
        if path.name == ".gitignore":
            raise PermissionError(13, "Permission denied", str(path))
        return read_bytes(path)

    write({"sub/.gitignore": "secrets.txt"})
    notes("a.md sub/secrets.txt")
    read_bytes = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", refuse)
    found = read_documents(".")
    assert [each.id for each in found.documents] == ["a.md"]
    assert ".gitignore: Permission denied" in found.unreadable["sub/"]


def test_an_ignored_table_does_not_stop_the_folder():
    write({".gitignore": "corpus.csv", "corpus.csv": "id,text\n1,tea\n", "a.md": "tea"})
    assert [each.id for each in read_documents(".").documents] == ["a.md"]


def test_a_folder_with_nothing_else_says_why_it_has_no_documents():
    write({".gitignore": "*.md", "a.md": "tea"})
    with pytest.raises(UserError, match=r"1 files that git ignores\. --include-ignored"):
        read_documents(".")
