"""The published data sets, from a local server, and prepared data that outlives its machine."""

import csv
import io
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from etils import epath

from lljax import config
from lljax.data import MsMarco, NaturalQuestions
from lljax.data.downloads.web import Url
from lljax.errors import TransientError, UserError

from .hub_stand_in import parquet_file, shard_names

SHARDS = [*shard_names("train", 10), *shard_names("validation", 2)]


def shard(number):
    """Two questions: one on an article of its own, and one on the article that all shards have."""
    records = [
        {
            "example_id": 2 * number + n,
            "question_text": f"question {2 * number + n}",
            "document_url": f"https://wiki.example/index.php?title={title}&amp;oldid={number}",
            "document_tokens": [{"token": word} for word in ("<P>", "shard", str(number), "</P>")],
        }
        for n, title in enumerate([f"Page_{number}", "Everywhere"])
    ]
    return parquet_file(records)


@pytest.fixture
def nq(hub):
    hub.files |= {name: shard(number) for number, name in enumerate(SHARDS)}
    return hub


def source(folder=None, **settings):
    return NaturalQuestions(folder, 8, 1, **settings)


def asked(hub):
    """The files that were asked for since the last call."""
    names = [*dict.fromkeys(name for name, *_ in hub.ranges)]
    hub.ranges.clear()
    return names


def require_whole(corpora):
    documents = [document for each, _ in corpora for document in each]
    texts = {f"Page {n}": f"shard {n}" for n in range(12)} | {"Everywhere": "shard 0"}
    assert {document.id: document.text for document in documents} == texts
    tested = {query.text for _, each in corpora for query in each["test"]}
    assert tested == {f"question {n}" for n in range(20, 24)}
    assert sum(len(queries) for _, each in corpora for queries in each.values()) == 24


@pytest.fixture
def new_machine(cache):
    return lambda: shutil.rmtree(cache)


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """The folder that gs://bucket is."""

    def forward(call, *arguments, **options):
        root = str(tmp_path / "bucket")
        local = [a.replace("gs://bucket", root) if isinstance(a, str) else a for a in arguments]
        return call(*local, **options)

    monkeypatch.setattr("etils.epath.gpath._is_tf_installed", lambda: False)
    calls = dict.fromkeys(("exists", "isdir", "listdir", "makedirs", "open", "copy"), forward)
    with epath.testing.mock_epath(**calls):
        yield tmp_path / "bucket"


def test_ms_marcos_address_and_size_are_those_that_tfds_has():
    checksums = Path(find_spec("tensorflow_datasets").origin).parent / "datasets/beir"
    rows = csv.reader((checksums / "checksums.tsv").read_text().splitlines(), delimiter="\t")
    sizes = {row[0]: int(row[1]) for row in rows if row[3] == "msmarco.zip"}
    assert sorted(map(str, MsMarco._RELEASE.files)) == sorted(sizes)
    stated = float(MsMarco._RELEASE.description.split()[0])
    assert sum(sizes.values()) / 2**30 == pytest.approx(stated, rel=0.01)


def test_the_shards_are_streamed_once_and_give_what_their_files_give(nq, contents, tmp_path):
    with pytest.raises(UserError, match="DOWNLOAD=True"):
        source().load()
    streamed = contents(source(download=True))
    require_whole(streamed)
    assert contents(source()) == streamed and not source(seed=1).load().skipped
    assert asked(nq) == SHARDS
    (tmp_path / "default").mkdir()
    for name, content in nq.files.items():
        (tmp_path / name).write_bytes(content)
    assert contents(source(tmp_path)) == streamed


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_broken_transfer_goes_on_from_where_it_was(server, has_ranges):
    server.files["file"] = content = random.Random(0).randbytes(9 << 20)
    server.faults["file"], server.has_ranges = [503, "cut", 429, "cut"], has_ranges
    with Url(f"{server.address}/file").open() as file:
        assert b"".join(iter(lambda: file.read(1 << 18), b"")) == content
    assert len(server.requests) == 5 and server.requests[-1][1] >= 4 << 20


@pytest.mark.parametrize(
    ("faults", "content", "kind", "message"),
    [
        ([503] * 4, shard(3), TransientError, "download .*train-00003.*503"),
        (["cut"] * 4, shard(3), TransientError, "download .*train-00003"),
        ([403], shard(3), UserError, "(?s)train-00003.*403 Forbidden.*DATA_DIR"),
        ([], b"<html>Log in".ljust(len(shard(3))), UserError, "train-00003.* not a parquet file"),
    ],
    ids=["down", "cut", "forbidden", "page"],
)
def test_a_failure_names_its_shard_and_the_earlier_ones_are_kept(
    nq, contents, faults, content, kind, message
):
    nq.faults[SHARDS[3]], nq.files[SHARDS[3]] = [*faults], content
    with pytest.raises(kind, match=message):
        source(download=True).load()
    assert set(asked(nq)) == set(SHARDS[:4])
    nq.files[SHARDS[3]] = shard(3)
    require_whole(contents(source(download=True)))
    assert asked(nq) == SHARDS[3:]


DOWNLOAD = """
import sys
import loky
from lljax.data import NaturalQuestions as Nq

loky.cpu_count = lambda: int(sys.argv[1])
Nq(download=True).load()
"""


@pytest.mark.parametrize("processes", [1, 2])
def test_a_kill_loses_only_the_shard_that_each_process_is_reading(nq, contents, cache, processes):
    reading, killed = threading.Barrier(processes + 1, timeout=120), threading.Event()

    def hang():
        reading.wait()
        killed.wait()
        return 503

    for name in SHARDS[6 : 6 + processes]:
        nq.faults[name] = [hang]
    command = [sys.executable, "-c", DOWNLOAD, str(processes)]
    with subprocess.Popen(command, start_new_session=True) as download:
        try:
            reading.wait()  # So they do read at the same time.
        finally:
            os.killpg(download.pid, signal.SIGKILL)
            killed.set()
    assert sorted(asked(nq)) == sorted(SHARDS[: 6 + processes])
    require_whole(contents(source(download=True)))
    assert asked(nq) == SHARDS[6:]
    assert not [*cache.glob(".*")]


def test_processes_keep_the_order_of_shards_and_finish_theirs_after_an_error(
    nq, contents, monkeypatch
):
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    later = threading.Event()
    nq.faults[SHARDS[0]] = [lambda: later.wait(120) and None]  # The first ends after the next four.
    nq.faults[SHARDS[5]] = [lambda: later.set() or 403]
    with pytest.raises(UserError, match=r"train-00005.*403"):
        source(download=True).load()
    begun = asked(nq)
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    require_whole(contents(source(download=True)))
    assert len(begun) < 12 and set(begun) & set(asked(nq)) == {SHARDS[5]}


def test_a_new_worker_goes_on_from_the_bucket(nq, bucket, new_machine, contents, caplog):
    nq.faults[SHARDS[7]] = [503] * 4
    with pytest.raises(TransientError):
        source(download=True, beside="gs://bucket/runs/first").load()
    new_machine(), asked(nq)
    require_whole(contents(source(download=True, beside="gs://bucket/runs/first")))
    assert asked(nq) == SHARDS[7:]

    new_machine()
    with caplog.at_level("INFO"):
        caplog.clear()
        require_whole(contents(source(beside="gs://bucket/runs/second/")))
    assert not asked(nq) and not caplog.messages
    new_machine()
    require_whole(contents(source("gs://bucket/runs/prepared_data")))


@pytest.mark.parametrize(
    ("run", "expected"), [("gs://bucket", "."), ("gs://bucket/a", "."), ("gs://bucket/a/b", "a")]
)
def test_what_was_prepared_earlier_is_put_beside_the_run(msmarco, bucket, cache, run, expected):
    MsMarco(msmarco, 40, 8, beside=msmarco / "run").load()
    assert not bucket.exists() and not (msmarco / "prepared_data").exists()
    MsMarco(msmarco, 40, 8, beside=run).load()
    kept = {path.name for path in (bucket / expected / "prepared_data").iterdir()}
    assert kept == {path.name for path in cache.iterdir() if path.is_dir()} and len(kept) == 2


@pytest.mark.parametrize("name", ["documents.jsonl", "manifest.json"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda file: os.truncate(file, 9)])
def test_a_damaged_copy_in_the_bucket_is_replaced(
    msmarco, bucket, new_machine, contents, name, damage
):
    passages = MsMarco(msmarco, 40, 8, beside="gs://bucket/run")
    expected = contents(passages)
    file = next(bucket.glob("*/*/documents.jsonl")).with_name(name)
    whole = file.read_bytes()
    damage(file), new_machine()
    assert contents(passages) == expected
    assert file.read_bytes() == whole


def test_a_download_goes_to_data_dir_and_another_folder_does_not_have_it(
    nq, new_machine, contents, tmp_path
):
    source(tmp_path / "mine", download=True).load()
    with pytest.raises(UserError, match="mien is not a folder"):
        source(tmp_path / "mien").load()
    new_machine(), asked(nq)
    require_whole(contents(source(tmp_path / "mine")))
    assert not asked(nq)
    with pytest.raises(UserError, match=r"Cannot keep prepared data in .*test_downloads.py"):
        source(f"{__file__}/folder", download=True).load()


def test_the_configs_download_unless_they_are_given_a_folder_or_told_not_to(
    nq, server, contents, caplog, tmp_path
):
    def corpora(name, kind, *lines, overlays=()):
        lines = [f"{kind}.first_size = 8", f"{kind}.update_size = 1", *lines]
        return config.load_experiment([f"dsi_pp_{name}.gin", *overlays], lines)[0].study.corpora

    server.files["msmarco.zip"] = beir_archive()
    for name, kind in [("nq", "NaturalQuestions"), ("msmarco", "MsMarco")]:
        for refused in (
            corpora(name, kind, "DOWNLOAD = False"),
            corpora(name, kind, f"DATA_DIR = '{tmp_path}/typo'"),
            corpora(name, kind, f"CORPORA = @{kind}()", overlays=["smoke.gin"]),
        ):
            with pytest.raises(UserError, match="DOWNLOAD=True"):
                refused.load()
    assert not nq.api_requests and not server.requests

    caplog.set_level("INFO", "lljax")
    require_whole(contents(corpora("nq", "NaturalQuestions")))
    assert "Hugging Face hub" in caplog.text and f"{nq.newest}: 12 files" in caplog.text
    assert len(contents(corpora("msmarco", "MsMarco"))) == 6
    assert "Downloading MsMarco: 1.0 GiB" in caplog.text


def beir_archive():
    """The contents of the `msmarco` fixture, and two queries of TREC's, as BEIR lays them out."""

    def lines(text, count):
        rows = ({"_id": str(n), "text": f"{text} {n}", "metadata": {}} for n in range(count))
        return "".join(json.dumps(row) + "\n" for row in rows)

    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("msmarco/corpus.jsonl", lines("passage", 200))
        archive.writestr("msmarco/queries.jsonl", lines("ask", 62))
        for split, ids in {"dev": range(10), "train": range(10, 60), "test": (60, 61)}.items():
            rows = "".join(f"{n}\t{n}\t1\n" for n in ids)
            archive.writestr(f"msmarco/qrels/{split}.tsv", f"query-id\tcorpus-id\tscore\n{rows}")
    return content.getvalue()


def test_ms_marcos_archive_gives_what_its_files_give(server, msmarco, contents, cache):
    server.files["msmarco.zip"] = beir_archive()[:-30]
    with pytest.raises(UserError, match=r"msmarco.zip is not BEIR's archive"):
        MsMarco(None, 40, 8, download=True).load()
    server.files["msmarco.zip"], server.faults["msmarco.zip"] = beir_archive(), ["cut"]
    assert contents(MsMarco(None, 40, 8, download=True)) == contents(MsMarco(msmarco, 40, 8))
    assert not (cache / "scratch").exists()
