import collections
import http.server
import json
import re
import threading

import pytest

from lljax.data import MsMarco
from lljax.data.documents.notes import read_file
from lljax.data.downloads.web import Url

from . import hub_stand_in


@pytest.fixture
def write_beir(tmp_path):
    """Writes a BEIR folder. Documents and queries are ids, which are also their texts, or dicts."""

    def write(documents, queries=None, name="beir", **qrels):
        folder = tmp_path / name
        (folder / "qrels").mkdir(parents=True)
        for file, items in [("corpus.jsonl", documents), ("queries.jsonl", queries)]:
            if items is not None:
                rows = [x if isinstance(x, dict) else {"_id": x, "text": x} for x in items]
                (folder / file).write_text("".join(json.dumps(row) + "\n" for row in rows))
        for split, rows in qrels.items():
            lines = ["query-id corpus-id score", *rows]
            text = "".join(line.replace(" ", "\t") + "\n" for line in lines)
            (folder / "qrels" / f"{split}.tsv").write_text(text)
        return folder

    return write


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(tmp_path / name, name)

    return write_and_read


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """The default cache. Neither it nor TFDS's folder is the user's own."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # Starting a process takes a second.
    return tmp_path / "xdg" / "lljax" / "data"


class Publisher(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.rpartition("/")[2]
        start = int(re.search(r"\d+", self.headers["Range"])[0])
        server.requests.append((name, start))
        fault = server.faults[name].pop(0) if server.faults[name] else None
        if callable(fault):
            fault = fault()
        if isinstance(fault, int) or name not in server.files:
            self.send_error(fault or 404)
            return
        content = server.files[name][start if server.has_ranges else 0 :]
        self.send_response(206 if server.has_ranges else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """Stands in for MS MARCO's publisher, and serves `files` by name.

    `faults[name]` lists what happens to the next requests: a status, "cut", or a function that
    gives one. `requests` has the name and the first byte of each.
    """
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.files, server.requests, server.has_ranges = {}, [], True
        server.faults = collections.defaultdict(list)
        server.address = f"http://127.0.0.1:{server.server_port}"
        files = [Url(f"{server.address}/{url.name}") for url in MsMarco._RELEASE.files]
        monkeypatch.setattr(MsMarco, "_RELEASE", MsMarco._RELEASE._replace(files=files))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("lljax.errors.RETRY_PAUSES", (0, 0, 0))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hub(monkeypatch):
    """Stands in for the Hugging Face hub, in this process and in those that it starts."""
    from huggingface_hub import constants

    with hub_stand_in.serving() as hub:
        # The client reads HF_ENDPOINT when it is imported.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", hub.address)
        monkeypatch.setenv("HF_ENDPOINT", hub.address)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)  # `make quick` sets it.
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
        monkeypatch.setattr("lljax.errors.RETRY_PAUSES", (0, 0, 0))
        yield hub


@pytest.fixture
def contents():
    """Loads a source into plain lists: for each corpus, its documents and its queries by split."""

    def load(source):
        return [
            (list(corpus.documents), {split: list(each) for split, each in corpus.queries.items()})
            for corpus in source.load().corpora
        ]

    return load


@pytest.fixture
def msmarco(tmp_path):
    """Passages 0 to 199. Query N asks for passage N: 0 to 9 to test, and 10 to 59 to train."""
    folder = tmp_path / "msmarco"
    folder.mkdir()
    (folder / "collection.tsv").write_text("".join(f"{n}\tpassage {n}\n" for n in range(200)))
    for name, ids in [("dev.small", range(10)), ("train", range(10, 60))]:
        (folder / f"queries.{name}.tsv").write_text("".join(f"{n}\task {n}\n" for n in ids))
        (folder / f"qrels.{name}.tsv").write_text("".join(f"{n}\t0\t{n}\t1\n" for n in ids))
    return folder


@pytest.fixture
def write_tfds(tmp_path):
    """Writes examples in TFDS's format on disk, into its default folder."""

    def write(name, features, splits):
        import tensorflow as tf

        dataset, *config, version = name.split("/")
        folder = tmp_path / "tfds" / name
        folder.mkdir(parents=True)
        for split, examples in splits.items():
            path = folder / f"{dataset}-{split}.tfrecord-00000-of-00001"
            with tf.io.TFRecordWriter(str(path)) as writer:
                for example in examples:
                    writer.write(features.serialize_example(example))
        features.save_config(str(folder))
        info = {
            "name": dataset,
            "configName": "".join(config),
            "version": version,
            "fileFormat": "tfrecord",
        }
        info["splits"] = [{"name": k, "shardLengths": [len(v)]} for k, v in splits.items()]
        (folder / "dataset_info.json").write_text(json.dumps(info))
        return folder

    return write
