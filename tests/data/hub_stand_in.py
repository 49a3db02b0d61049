"""A local server that speaks the Hugging Face hub's protocol, and NQ's Parquet files to fill it.

benchmarks/nq_prepare.py uses it too.
"""

import collections
import contextlib
import hashlib
import http.server
import io
import json
import re
import threading
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyarrow import parquet

NQ = "google-research-datasets/natural_questions"


def parquet_file(records, list_of_structs=False, **options):
    """Records of the original files, in the hub's schema. `options` are `write_table`'s."""

    def tokens(record):
        names = {
            "end_byte": "end_byte",
            "is_html": "html_token",
            "start_byte": "start_byte",
            "token": "token",
        }
        found = record["document_tokens"]
        if list_of_structs:
            return [{new: each.get(old, 0) for new, old in names.items()} for each in found]
        return {new: [each.get(old, 0) for each in found] for new, old in names.items()}

    rows = [
        {
            "id": str(record["example_id"]),
            "document": {
                "html": record.get("document_html", ""),
                "title": record.get("document_title", ""),
                "tokens": tokens(record),
                "url": record["document_url"],
            },
            "question": {
                "text": record["question_text"],
                "tokens": record["question_text"].split(),
            },
            "annotations": {"id": ["0"], "yes_no_answer": [-1]},
        }
        for record in records
    ]
    parquet.write_table(pa.Table.from_pylist(rows), content := io.BytesIO(), **options)
    return content.getvalue()


def shard_names(split, count):
    return [f"default/{split}-{n:05}-of-{count:05}.parquet" for n in range(count)]


class Hub(http.server.ThreadingHTTPServer):
    """Has the data set NQ, and a `config.json` for each of `models`.

    Attributes:
        files: The contents of the newest revision, by path.
        faults: By a file's path, or "api", what happens to the next requests: a status, "cut", or
            a function that gives one of those.
        ranges: The path, the first byte and the end of each request for a file.
        api_requests: The path of each request to the API.
        token: What every request to the hub must bring, if it is set. As on the real hub, a file
            comes from another host, which must not be given it.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.revisions, self.models, self.ranges, self.api_requests = {}, set(), [], []
        self.faults, self.token, self.has_ranges = collections.defaultdict(list), None, True
        self.commit({})

    def commit(self, files):
        self.newest = hashlib.sha1(bytes(len(self.revisions))).hexdigest()
        self.files = self.revisions[self.newest] = self.revisions["main"] = dict(files)

    def handle_error(self, *_):
        """A client that is killed breaks its connection."""


@contextlib.contextmanager
def serving():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        token = self.headers["Authorization"]
        if match := re.fullmatch(r"/cdn/(\w+)/(.+)", path):
            return self._send(400) if token else self._file(*match.groups())
        if hub.token and token != f"Bearer {hub.token}":
            return self._send(401)
        if match := re.fullmatch(rf"/api/datasets/{NQ}(?:/tree/(\w+)/(.+))?", path):
            hub.api_requests.append(path)
            if status := self._fault("api"):
                return self._send(status)
            return self._send(200, json.dumps(self._answer(*match.groups())).encode())
        match = re.fullmatch(rf"/datasets/{NQ}/resolve/(\w+)/(.+)", path)
        if match and match[2] in hub.revisions.get(match[1], ()):
            cdn = f"http://localhost:{hub.server_port}/cdn/{match[1]}/{match[2]}"
            return self._send(302, headers={"Location": cdn})
        if match:
            return self._send(404)
        # The real hub does not tell a stranger whether a repository is missing or private.
        self._send(200 if path[1:].removesuffix("/resolve/main/config.json") in hub.models else 401)

    def _answer(self, revision, folder):
        if not revision:
            return {"id": NQ, "sha": self.server.newest}
        files = self.server.revisions[revision]
        return [
            {"type": "file", "oid": "0" * 40, "size": len(files[path]), "path": path}
            for path in sorted(files, reverse=True)
            if path.startswith(f"{folder}/")
        ]

    def _file(self, revision, path):
        hub = self.server
        content = hub.revisions[revision][path]
        start, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        hub.ranges.append((path, start, last + 1))
        if isinstance(fault := self._fault(path), int):
            return self._send(fault)
        if not hub.has_ranges:
            return self._send(200, content)
        headers = {"Content-Range": f"bytes {start}-{last}/{len(content)}"}
        self._send(206, content[start : last + 1], headers, cut=fault == "cut")

    def _fault(self, name):
        faults = self.server.faults[name]
        fault = faults.pop(0) if faults else None
        return fault() if callable(fault) else fault

    def _send(self, status, content=b"", headers=None, cut=False):
        self.send_response(status)
        if status == 429:
            self.send_header("RateLimit", '"resolvers";r=0;t=200')
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if cut else content)

    def log_message(self, *_):
        pass
