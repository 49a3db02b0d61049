"""Faults of the network and the disk, from mocks that raise the real libraries' errors."""

import errno
import gzip
import io
import os
import subprocess
import sys
import time
from types import SimpleNamespace

import aiohttp
import numpy as np
import pytest
import requests
import tensorflow as tf
import tensorflow_datasets as tfds
from etils import epath
from gcsfs.retry import HttpError

from lljax import config, errors, report, store
from lljax.data import NaturalQuestions
from lljax.data.documents import own_documents
from lljax.data.downloads import tfds_copy
from lljax.errors import UserError
from lljax.store import arrays
from lljax.training import Run

FAULTS = [
    tf.errors.UnavailableError(None, None, "HTTP response code 503"),
    tf.errors.AbortedError(None, None, "All 10 retry attempts failed."),
    tf.errors.FailedPreconditionError(None, None, "Couldn't resolve host name"),
    OSError("Couldn't resolve host name"),  # As epath passes that one on from some calls.
    ConnectionResetError(errno.ECONNRESET, "Connection reset by peer"),
    HttpError({"code": 503, "message": "Backend Error"}),
    aiohttp.ServerDisconnectedError(),
]


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """gs://bucket, in `root`. Each call on it raises the next of `faults` that is not None."""
    state = SimpleNamespace(root=tmp_path / "bucket", faults=iter(()))
    state.root.mkdir()

    def strike():
        if fault := next(state.faults, None):
            raise fault

    class Reader(io.FileIO):
        def read(self, size=-1):
            strike()
            return super().read(min(size, 100))

    def forward(call, path, *rest, **options):
        if (local := os.fspath(path).replace("gs://bucket", str(state.root))) == os.fspath(path):
            return call(path, *rest, **options)
        strike()
        if rest in (("w",), ("wb",)):
            os.makedirs(os.path.dirname(local), exist_ok=True)
        return Reader(local) if rest == ("rb",) else call(local, *rest, **options)

    monkeypatch.setattr("etils.epath.gpath._is_tf_installed", lambda: False)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    calls = ("open", "exists", "isdir", "listdir", "makedirs", "rmtree", "stat")
    with epath.testing.mock_epath(**dict.fromkeys(calls, forward)):
        yield state


def status_of(action):
    with pytest.raises(SystemExit) as ending, errors.exit_on_user_error():
        action()
    return ending.value.code


def failing(faults, then=lambda *_, **__: None):
    faults = list(faults)

    def call(*args, **kwargs):
        if faults:
            raise faults.pop(0)
        return then(*args, **kwargs)

    return call


@pytest.mark.parametrize("fault", FAULTS, ids=repr)
def test_a_run_outlasts_a_fault_in_every_call(bucket, fault):
    bucket.faults = iter([fault, None, None, None] * 1000)
    for compute in (lambda: {"w": np.arange(3)}, None):
        with Run("gs://bucket/run") as run:
            assert run.map("A", "w", {}, compute).load()["w"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("fault", FAULTS, ids=repr)
@pytest.mark.parametrize(
    "action",
    [
        lambda at: Run(at).__enter__(),
        lambda at: store.read_json(at / "a.json"),
        lambda at: store.write_json(at / "a.json", 1),
        lambda at: arrays.read_tensors(at / "a.safetensors"),
        lambda at: list(Run.open(at).log()),
        report.load_run,
        lambda at: NaturalQuestions(at).load(),
    ],
)
def test_a_fault_that_lasts_ends_with_status_75(bucket, fault, action, capsys):
    bucket.faults = iter([fault] * 99)
    assert status_of(lambda: action(epath.Path("gs://bucket/run"))) == 75
    message = capsys.readouterr().err
    assert "gs://bucket/run" in message and "Run the same command again" in message


def test_a_missing_file_and_a_refused_permission_are_the_users(bucket):
    assert status_of(lambda: store.read_json(epath.Path("gs://bucket/none.json"))) == 2
    bucket.faults = iter([tf.errors.PermissionDeniedError(None, None, "HTTP response code 403")])
    assert status_of(Run("gs://bucket/run").__enter__) == 2


def test_a_long_read_goes_on_where_it_broke_off(bucket):
    content = np.random.default_rng(0).bytes(2000)
    (bucket.root / "a.gz").write_bytes(gzip.compress(content))
    bucket.faults = iter([None, None, None, FAULTS[0]] * 100)
    with store.resolve("gs://bucket/a.gz").open("rb") as file:
        assert gzip.open(file).read() == content  # noqa: SIM115


@pytest.mark.parametrize(
    ("read", "expected"),
    [
        (own_documents.read_queries, {"d1": "tea"}),
        (own_documents.read_training_queries, {"d1": ["tea"]}),
    ],
)
def test_queries_are_read_through_faults(bucket, read, expected):
    (bucket.root / "a.csv").write_text("id,query\nd1,tea\n")
    bucket.faults = iter(FAULTS[:3])
    assert read("gs://bucket/a.csv") == expected


def test_a_fault_within_orbax_is_retried(monkeypatch):
    wrapped = Exception("Encountered error while reading array index")
    wrapped.__cause__ = ValueError("ABORTED: All 32 retry attempts failed [source locations='']")
    folder = epath.Path("gs://bucket/arrays")
    orbax = SimpleNamespace(restore=failing([wrapped] * 5, lambda *_, **__: "restored"))
    orbax.metadata = lambda _: SimpleNamespace(item_metadata=SimpleNamespace(tree={}))
    monkeypatch.setattr(arrays, "_checkpointer", lambda: orbax)
    assert status_of(lambda: arrays.load_arrays(folder)) == 75
    assert arrays.load_arrays(folder) == "restored"
    orbax.restore = failing([ValueError("DATA_LOSS: Invalid checksum")])
    assert status_of(lambda: arrays.load_arrays(folder)) == 2


def test_tfds_gives_each_example_once_through_faults(monkeypatch, capsys):
    breaks = [2, 4]

    def examples():
        for number in range(6):
            if breaks and number == breaks[0]:
                breaks.pop(0)
                raise FAULTS[0]
            yield {"n": number}

    builder = SimpleNamespace(
        as_dataset=lambda *_, **__: SimpleNamespace(as_numpy_iterator=examples)
    )
    monkeypatch.setattr(tfds, "builder_from_directory", lambda _: builder)
    copy = tfds_copy.Copy(epath.Path("gs://bucket/set"))
    assert [each.fields["n"] for each in copy.records("train", {"n": True}, 1)] == [*range(6)]
    breaks += [3] * 9
    assert status_of(lambda: list(copy.records("train", {"n": True}, 1))) == 75
    assert "delete" not in capsys.readouterr().err.lower()


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        (requests.ConnectionError("Max retries exceeded"), 75),
        (requests.exceptions.ChunkedEncodingError("Connection broken"), 75),
        (tfds.download.DownloadError("Failed to get url x. HTTP code: 503."), 75),
        (FAULTS[0], 75),
        (tfds.download.DownloadError("Failed to get url x. HTTP code: 404."), 2),
        (OSError(errno.ENOSPC, "No space left on device"), 2),
    ],
    ids=repr,
)
def test_a_download_is_retried_unless_that_cannot_help(fault, status, tmp_path, monkeypatch):
    builder = SimpleNamespace(download_and_prepare=failing([fault] * 9))
    monkeypatch.setattr(tfds, "builder", lambda *_, **__: builder)
    dataset = tfds_copy.Dataset("set", [])
    assert status_of(lambda: dataset.download(epath.Path(tmp_path))) == status


NEEDS_FULL = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="No device is always full")


def command_that(does):
    return [sys.executable, "-c", f"from lljax.errors import *\nwith exit_on_user_error(): {does}"]


@pytest.mark.parametrize(("does", "status"), [("print(1)", 0), ("raise UserError('No.')", 2)])
def test_the_status_holds_when_standard_output_is_closed(does, status):
    ended = subprocess.run(["sh", "-c", '"$@" >&-', "sh", *command_that(does)], check=False)
    assert ended.returncode == status


@NEEDS_FULL
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize(("does", "status"), [("print(1)", 2), ("raise KeyboardInterrupt", 130)])
def test_the_status_holds_when_the_log_is_on_the_full_disk(unbuffered, does, status):
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with open("/dev/full", "w") as full:
        ended = subprocess.run(
            command_that(does), stdout=full, stderr=full, env=environment, check=False
        )
    assert ended.returncode == status


@NEEDS_FULL
@pytest.mark.parametrize(
    "write",
    [
        lambda: epath.Path("/dev/full").write_bytes(b"1"),
        failing([OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))]),
        failing([ValueError("RESOURCE_EXHAUSTED: Failed writing: No space left on device")]),
    ],
    ids=["file", "quota", "tensorstore"],
)
def test_a_full_disk_ends_a_command_with_a_message(write, capsys):
    assert status_of(write) == 2
    assert capsys.readouterr().err.startswith("error: The disk is full")


@pytest.mark.parametrize("fault", [OSError(errno.EBADF, "Bad"), ValueError("RESOURCE_EXHAUSTED")])
def test_no_other_fault_is_called_a_full_disk(fault):
    with pytest.raises(type(fault)):
        status_of(failing([fault]))


def test_tfds_prepares_on_a_disk_and_its_description_reaches_the_bucket_last(bucket, monkeypatch):
    def builder(name, data_dir):
        def prepare(download_config):
            (folder := epath.Path(data_dir) / "set/1.0.0").mkdir(parents=True)
            for file in ("a.tfrecord", "dataset_info.json", "z.tfrecord"):
                (folder / file).write_text(file)

        return SimpleNamespace(download_and_prepare=prepare)

    monkeypatch.setattr(tfds, "builder", builder)
    copied = []
    with epath.testing.mock_epath(copy=lambda _, file, to, overwrite: copied.append(to)):
        tfds_copy.Dataset("set", ["set/1.0.0"]).download(epath.Path("gs://bucket/tfds"))
    assert len(copied) == 3 and copied[-1] == "gs://bucket/tfds/set/1.0.0/dataset_info.json"


@pytest.mark.parametrize("macro", ["MODEL", "GENERATOR_MODEL"])
def test_a_model_is_checked_before_the_data_is_prepared(macro, tmp_path, monkeypatch):
    (model := tmp_path / "empty_model").mkdir()
    lines = ["MODEL = 'random:tiny'", f"{macro} = '{model}'", f"MODEL_DIR = '{tmp_path}/run'"]
    experiment, _ = config.load_experiment(["dsi_pp_nq.gin"], lines)
    monkeypatch.setattr(NaturalQuestions, "load", lambda _: pytest.fail("The data came first."))
    with pytest.raises(UserError, match="empty_model"):
        experiment.study.check(experiment.run)
