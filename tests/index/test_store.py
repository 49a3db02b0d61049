"""A change is whole or absent, whatever happens to the writer."""

import errno
import json
import os
import resource
import shutil
import signal

import filelock
import pytest

from lljax import Index
from lljax.errors import UserError
from lljax.index import changes, store

# Takes out d1 in a fork for each n, which is killed at its n-th change to the file system.
KILLER = """
import itertools, os, shutil, signal, sys
import bm25s
from lljax.index import Index

CHANGES = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.chmod", "open"}
for last in itertools.count():
    folder = shutil.copytree(sys.argv[1], f"killed_{last}")
    if not os.fork():
        count = itertools.count()
        def hook(event, arguments):
            if event in CHANGES and (event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR)):
                if next(count) == last:
                    os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(hook)
        Index(folder).remove("d1")
        os._exit(0)
    if not os.WIFSIGNALED(os.wait()[1]):
        break
"""


def parts(folder):
    return sorted(part.name.split("-")[0] for part in (folder / "index.parts").iterdir())


def test_sigkill_at_every_write_leaves_the_old_or_the_new_index(
    built, start_python, tmp_path, query
):
    process = start_python("-c", KILLER, built)
    assert process.wait() == 0, process.output()
    sizes = []
    for number in range(len(list(tmp_path.glob("killed_*")))):
        index = Index(folder := tmp_path / f"killed_{number}")
        sizes.append(len(index))
        found = [hit.id for hit in index.search(query("d1"), 1, "bm25")]
        assert (found == ["d1"]) == (len(index) == 60)
        index.remove("d2")
        assert parts(folder) == parts(built)
    assert sizes == sorted(sizes, reverse=True)
    assert sizes.count(60) > 10 and sizes.count(59) > 5


@pytest.mark.parametrize("change", ["add", "consolidate"])
def test_a_file_that_cannot_grow_leaves_the_index_whole(index, folder, documents, query, change):
    before, limits = index.search(query("d4")), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(UserError, match="Cannot write"):
            index.add(documents(60, 70)) if change == "add" else index.consolidate()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert Index(folder).search(query("d4")) == before
    assert parts(folder) == ["pretrained", "shard", "table", "tuned"]


def test_a_full_disk_at_every_sync_leaves_a_whole_index(built, tmp_path, monkeypatch):
    sizes, sync = [], os.fsync
    while 59 not in sizes:
        folder, left = shutil.copytree(built, tmp_path / str(len(sizes))), iter(range(len(sizes)))

        def failing(descriptor, left=left):
            if next(left, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            sync(descriptor)

        monkeypatch.setattr(os, "fsync", failing)
        with pytest.raises(UserError, match="No space left"):
            Index(folder).remove("d1")
        sizes.append(len(Index(folder)))
    assert sizes.count(60) > 8


def test_an_interrupted_build_resumes_to_the_same_index(build, index, tmp_path, query, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(changes, "write_table", interrupt)
        build(tmp_path / "new")
    with pytest.raises(UserError, match="is no index"):
        Index(tmp_path / "new")
    assert any((tmp_path / "new" / "index.work").iterdir())
    monkeypatch.setattr("lljax.training.run.run_fit", lambda *_: pytest.fail("It trains again."))
    assert build(tmp_path / "new").search(query("d4")) == index.search(query("d4"))


def test_a_disk_that_fails_to_show_the_manifest_costs_no_part(folder, monkeypatch):
    before, stat = parts(folder), os.stat

    def failing(path, **settings):
        if str(path).endswith("index.json"):
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return stat(path, **settings)

    with monkeypatch.context() as patch, pytest.raises(UserError, match="Input/output error"):
        patch.setattr(changes, "edit", lambda *_: patch.setattr(os, "stat", failing))
        Index(folder).remove("d1")
    assert parts(folder) == before and len(Index(folder)) == 60


def test_a_second_writer_is_told_and_a_reader_is_not_held_up(index, folder, query):
    with filelock.FileLock(folder / "index.lock"):
        with pytest.raises(UserError, match="is busy"):
            index.remove("d1")
        assert index.search(query("d1"))[0].id == "d1"


def test_a_reader_that_a_commit_overtakes_sees_the_new_state(index, folder, monkeypatch):
    manifest = store.Store.manifest

    def overtaken(self):
        old = manifest(self)
        monkeypatch.undo()
        index.remove("d1")
        return old

    reader = Index(folder)
    monkeypatch.setattr(store.Store, "manifest", overtaken)
    assert len(reader) == 59


def test_a_newer_format_and_a_lost_part_are_named(folder):
    shutil.rmtree(next(folder.glob("index.parts/shard-*")))
    with pytest.raises(UserError, match="Restore it"):
        Index(folder).search("a")
    (folder / "index.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(UserError, match=r"has format 2.*Upgrade lljax"):
        Index(folder)
