import dataclasses
import itertools
import os
import subprocess
import sys

import pytest
from etils import epath

from lljax.data import SPLITS, MsMarco
from lljax.data.downloads.cache import Cache
from lljax.errors import UserError


def digests(corpus):
    return [corpus.documents_digest, *map(corpus.queries_digest, SPLITS)]


def entries(cache):
    return {path.name: path.stat().st_ino for path in cache.iterdir() if path.is_dir()}


@pytest.mark.parametrize("keep_tested", [True, False])
def test_the_number_of_updates_never_changes_earlier_corpora(msmarco, contents, keep_tested):
    longest = MsMarco(msmarco, 20, 5, updates=8, keep_tested=keep_tested)
    expected, expected_digests = contents(longest), [*map(digests, longest.load().corpora)]
    assert len({document.id for documents, _ in expected for document in documents}) == 60
    for updates in (0, 1, 5, 6):
        source = dataclasses.replace(longest, updates=updates)
        assert contents(source) == expected[: updates + 1]
        assert [*map(digests, source.load().corpora)] == expected_digests[: updates + 1]


def test_the_tested_documents_are_spread_over_the_updates_that_are_cut_for(msmarco):
    def tested(**settings):
        return [len(c.queries["test"]) for c in MsMarco(msmarco, 5, 5, **settings).load().corpora]

    assert tested(updates=2, cut_for=1) == [5, 5, 0]
    assert sum(tested(updates=1)) < sum(tested(updates=5)) == 10


def test_shrinking_is_the_same_for_fewer_updates_and_warns_each_time(msmarco, contents, caplog):
    whole = contents(MsMarco(msmarco, shrink_to_fit=True))
    assert contents(MsMarco(msmarco, updates=1, shrink_to_fit=True)) == whole[:2]
    assert [message.split(". ")[-1] for message in caplog.messages if "usable" in message] == [
        "Using corpora of 100 + 5 x 20."
    ] * 2


def test_stored_digests_are_those_of_the_contents(msmarco):
    for corpus in MsMarco(msmarco, 40, 8).load().corpora:
        assert corpus.digests
        assert digests(corpus) == digests(dataclasses.replace(corpus, digests={}))


def test_stored_sequences_behave_as_lists(msmarco):
    corpus = MsMarco(msmarco, 30, 30).load().corpora[1]
    for lazy in (corpus.documents, corpus.queries["train"]):
        plain = list(lazy)
        assert (lazy[0], lazy[-1], lazy[1:][::2][1]) == (plain[0], plain[-1], plain[3])
        for bounds in itertools.product([None, 2, -3, 99], [None, 0, 5, -1], [None, 3, -2]):
            part, expected = lazy[slice(*bounds)], plain[slice(*bounds)]
            assert (list(part), len(part), bool(part)) == (expected, len(expected), bool(expected))
        with pytest.raises(IndexError):
            lazy[len(plain)]


def test_files_are_read_once_for_all_seeds_and_again_when_they_change(msmarco, cache):
    MsMarco(msmarco, 40, 8).load()
    first = entries(cache)
    MsMarco(msmarco, 40, 8, updates=1).load()
    assert entries(cache) == first
    MsMarco(msmarco, 40, 8, seed=1).load()
    assert [name.split("-")[1] for name in entries(cache).keys() - first] == ["split"]

    collection = msmarco / "collection.tsv"
    collection.write_text(collection.read_text().replace("passage", "PASSAGE"))
    os.utime(collection, (0, 0))
    assert MsMarco(msmarco, 40, 8).load().corpora[0].documents[0].text.startswith("PASSAGE")


@pytest.mark.parametrize("name", ["documents.jsonl", "order.npy", "manifest.json"])
def test_a_damaged_cache_is_named(msmarco, cache, name):
    MsMarco(msmarco, 40, 8).load()
    file = next(cache.glob(f"*/{name}"))
    file.write_bytes(file.read_bytes()[:-5])
    with pytest.raises(UserError, match=f"{file.parent} is damaged. Delete"):
        MsMarco(msmarco, 40, 8).load()


WRITER = """
import os, sys, time
from lljax.data.downloads.cache import Cache

def write(folder):
    print("writing", flush=True)
    (folder / sys.argv[1]).write_text("")
    if sys.argv[1] == "dies":
        os._exit(1)
    time.sleep(1)
    return {"by": sys.argv[1]}

folder, facts = Cache(None, "").entry("test", [], write)
print(facts["by"], *sorted(os.listdir(folder)))
"""


def test_one_of_two_processes_writes_and_a_dead_one_leaves_no_trace():
    def start(name):
        command = [sys.executable, "-c", WRITER, name]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    assert start("dies").communicate()[0] == "writing\n"
    first = start("first")
    assert first.stdout.readline() == "writing\n"
    _, facts = Cache(None, "").entry("test", [], lambda folder: {"by": "second"})
    assert facts == {"by": "first"}
    assert first.communicate()[0] == "first first manifest.json\n"


def test_a_bucket_is_read_as_a_folder_is(msmarco, contents, monkeypatch):
    # With TensorFlow installed, epath would pass the mock by.
    monkeypatch.setattr("etils.epath.gpath._is_tf_installed", lambda: False)
    expected = contents(MsMarco(msmarco, 40, 8))

    def local(call, path, *args):
        assert path.startswith("gs://bucket/data")
        return call(path.replace("gs://bucket/data", str(msmarco)), *args)

    with epath.testing.mock_epath(exists=local, isdir=local, open=local, stat=local):
        assert contents(MsMarco("gs://bucket/data", 40, 8)) == expected


@pytest.mark.parametrize(
    ("name", "size", "config"),
    [("NaturalQuestions", "four columns", "nq"), ("MsMarco", "1.0 GiB", "msmarco")],
)
def test_with_no_copy_the_error_comes_before_tensorflow_loads(tmp_path, name, size, config):
    code = f"""
import sys, lljax.data, lljax.errors
try:
    lljax.data.{name}().load()
except lljax.errors.UserError as error:
    print(error, any(module.startswith("tensorflow") for module in sys.modules))
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    for part in (
        f"in {tmp_path / 'tfds'}.",
        f"({size}",
        "--gin.DOWNLOAD=True",
        "--gin_file=dsi_pp_demo.gin\n",
        f"--gin_file=dsi_pp_{config}.gin --gin_file=smoke.gin False",
    ):
        assert part in output


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def is_private(folder):
    return not folder.stat().st_mode & 0o077


def test_the_cache_is_closed_to_other_users_even_if_it_was_left_open(msmarco, cache, usual_umask):
    for _ in range(2):
        MsMarco(msmarco, 40, 8).load()
        folders = [cache, *(cache / name for name in entries(cache))]
        assert len(folders) == 3 and all(map(is_private, folders))
        for folder in folders:
            folder.chmod(0o755)


def test_in_a_folder_of_the_users_only_the_entries_are_closed(msmarco, tmp_path, usual_umask):
    (mine := tmp_path / "mine").mkdir()
    for folder in (mine, tmp_path / "new"):
        MsMarco(msmarco, 40, 8, cache_dir=str(folder)).load()
        assert [is_private(folder / name) for name in entries(folder)] == [True, True]
    assert mine.stat().st_mode & 0o777 == 0o755 and is_private(tmp_path / "new")


def test_an_entry_is_closed_while_it_is_written(tmp_path, usual_umask):
    _, facts = Cache(str(tmp_path), "").entry("a", 1, lambda at: {"closed": is_private(at)})
    assert facts == {"closed": True}


def test_nothing_is_downloaded_when_the_files_are_there(msmarco, server):
    assert len(MsMarco(msmarco, 40, 8, download=True).load().corpora) == 6
    assert not server.requests


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"first_size": 190}, r"has 200 .* need 230\. Lower MsMarco.first_size"),
        ({"updates": 21}, "need 208. Lower MsMarco.updates, or raise MsMarco.cut_for to 21"),
        ({"cut_for": 200}, "Lower MsMarco.cut_for and updates to 199"),
        ({"first_size": 2, "update_size": 1}, "need 10 documents, .* MsMarco.keep_tested=False"),
        ({"cut_for": -1}, "MsMarco.cut_for is -1"),
        ({"queries_per_passage": 0}, "MsMarco.queries_per_passage is 0"),
        ({"data_dir": 2019}, "DATA_DIR is 2019"),
        ({"data_dir": "no/such/place"}, "no/such/place is not a folder"),
        ({"cache_dir": "gs://bucket/cache"}, "MsMarco.cache_dir .* local folder"),
        ({"cache_dir": f"{__file__}/cache"}, "Cannot write prepared data .* MsMarco.cache_dir"),
    ],
)
def test_bad_settings(msmarco, settings, message):
    with pytest.raises(UserError, match=message):
        MsMarco(**{"data_dir": msmarco, "first_size": 40, "update_size": 8} | settings).load()
