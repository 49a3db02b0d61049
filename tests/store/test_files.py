"""An atomic write touches nothing but its target."""

import os

import pytest

from lljax.data.downloads.cache import Cache
from lljax.models.t5.saving import new_folder
from lljax.store import replacing, write_text


def export(target):
    with new_folder(target) as folder:
        (folder / "weights").write_text("new")


def locked(target):
    with replacing(target, durable=True, locked=True) as partial:
        partial.write_text("new")


@pytest.mark.parametrize("write", [export, locked, lambda target: write_text(target, "new")])
def test_a_users_file_that_is_named_like_a_partial_one_is_kept(tmp_path, write):
    names = ["out.partial", ".out.partial", ".out.mine.partial", ".out.lljax-notes"]
    for name in names:
        (tmp_path / name).write_text("mine")
    write(tmp_path / "out")
    assert {*os.listdir(tmp_path)} == {"out", *names}
    assert {(tmp_path / name).read_text() for name in names} == {"mine"}


def test_a_failure_leaves_the_old_content_and_nothing_else(tmp_path):
    write_text(target := tmp_path / "out", "old")
    with pytest.raises(KeyboardInterrupt), replacing(target) as partial:
        partial.write_text("ne")
        raise KeyboardInterrupt
    assert (os.listdir(tmp_path), target.read_text()) == (["out"], "old")


def test_two_writers_at_once_each_leave_a_whole_file(tmp_path):
    with replacing(target := tmp_path / "out") as partial:
        partial.write_text("first")
        write_text(target, "second")
        assert target.read_text() == "second"
    assert target.read_text() == "first"


def test_the_cache_deletes_what_a_killed_writer_left(tmp_path):
    cache, partials = Cache(str(tmp_path), "CACHE"), []

    def interrupted(folder):
        partials.append(folder)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.entry("rows", [], interrupted)
    partials[0].mkdir()
    folder, facts = cache.entry("rows", [], lambda _: {"rows": 0})
    assert ([path for path in tmp_path.iterdir() if path.is_dir()], facts) == (
        [folder],
        {"rows": 0},
    )
