"""An atomic write touches nothing but its target."""

import os
import resource

import pytest

from lljax.data.cache import Cache
from lljax.errors import UserError
from lljax.index.evaluation import write_trec_run
from lljax.models.saving import new_folder
from lljax.report import files as report_files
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


OUTPUTS = {
    "report": lambda path: report_files.write_text(path, "new" * 9),
    "trec": lambda path: write_trec_run(path, "bm25", {"new": [("d", 1.0)]}),
}


@pytest.mark.parametrize("kind", OUTPUTS)
def test_an_output_that_does_not_fit_leaves_the_earlier_one(tmp_path, kind):
    (target := tmp_path / "out").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5, limits[1]))  # Python ignores SIGXFSZ.
    try:
        with pytest.raises(UserError, match=r"Cannot write .*out: File too large"):
            OUTPUTS[kind](target)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (os.listdir(tmp_path), target.read_text()) == (["out"], "old")


@pytest.mark.parametrize("kind", OUTPUTS)
def test_an_output_keeps_its_mode_and_goes_through_a_link_or_a_pipe(tmp_path, kind):
    private, link, pipe = (tmp_path / name for name in ("private", "link", "pipe"))
    private.touch(0o600)
    link.symlink_to(tmp_path / "linked")
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        for path in (private, link, pipe):
            OUTPUTS[kind](path)
        assert reader.read() == (tmp_path / "linked").read_text() == private.read_text() != ""
    assert private.stat().st_mode & 0o777 == 0o600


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
