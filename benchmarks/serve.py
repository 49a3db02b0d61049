"""Eight clients search a served index while another adds and teaches. Then the server is killed.

`throughput` is their searches a second, over those of one loop that calls `Index.search` in its own
process, with no writer. The clients run on the server's cores.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

import lljax
from lljax import process
from lljax.data import ApiDocs

CLIENTS, WRITERS_PAUSE = 8, 0.5
TOKEN = secrets.token_urlsafe()


def until(seconds, function, items):
    """The time of each call, and its result."""
    found, end = [], time.perf_counter() + seconds
    for item in items:
        if (start := time.perf_counter()) > end:
            return found
        result = function(item)
        found.append((time.perf_counter() - start, result))


def client(address):
    connection = http.client.HTTPConnection(address)

    def ask(path, body=None):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {TOKEN}"}
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        (response := connection.getresponse()).read()
        return response.status == 200

    return ask


def search(address, seconds, queries):
    ask = client(address)
    return until(seconds, lambda q: ask(f"/search?{urlencode({'q': q})}"), itertools.cycle(queries))


def write(address, seconds):
    """Each result is the id that was added and taught, or None if either was refused."""
    ask = client(address)

    def add_and_teach(number):
        time.sleep(WRITERS_PAUSE)
        document = {"id": (id_ := f"new {number}"), "text": f"Parcel {number} left the depot."}
        is_added = ask("/add", {"documents": [document]})
        return id_ if is_added and ask("/teach", {"query": f"is {id_} late?", "id": id_}) else None

    return [id_ for _, id_ in until(seconds, add_and_teach, itertools.count())]


@contextlib.contextmanager
def served(folder):
    command = [Path(sys.executable).with_name("lljax"), "serve", folder, "--port=0"]
    variables = os.environ | {"LLJAX_TOKEN": TOKEN}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as server:
        try:
            yield server.stdout.readline().split("http://")[1].strip()
        finally:
            server.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--index", type=Path, help="is copied; by default, one of API docs is built"
    )
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--json", action="store_true", help="end with a line of JSON")
    flags = parser.parse_args()

    process.set_up(cache_all=True)
    corpora = ApiDocs(("numpy", "scipy")).load().corpora
    queries = [query.text for corpus in corpora for query in corpus.queries["test"]]
    with tempfile.TemporaryDirectory() as scratch:
        if flags.index:
            shutil.copytree(flags.index, scratch, dirs_exist_ok=True)
        else:
            lljax.Index.build([each for corpus in corpora for each in corpus.documents], scratch)
        index, seconds = lljax.Index(scratch), flags.seconds
        until(3, index.search, itertools.cycle(queries))
        alone = len(until(seconds / 4, index.search, itertools.cycle(queries))) / (seconds / 4)
        with served(scratch) as address, ThreadPoolExecutor(CLIENTS + 1) as pool:

            def searches(seconds):
                own = (queries[n::CLIENTS] for n in range(CLIENTS))
                return [*itertools.chain(*pool.map(lambda q: search(address, seconds, q), own))]

            searches(3)
            writes = pool.submit(write, address, seconds)
            (times, answered), written = zip(*searches(seconds), strict=True), writes.result()
        kept = {each.id for each in index.lessons() if not each.is_missing}

    failed, lost = answered.count(False) + written.count(None), len({*written} - {None} - kept)
    rate, (median, slow) = len(times) / seconds, np.percentile(times, [50, 99]) * 1000
    print(f"throughput: {rate / alone:.2f}x, {rate:.0f} searches a second against {alone:.0f}")
    print(f"A search takes {median:.0f} ms, and one in a hundred over {slow:.0f} ms.")
    print(f"{len(times):,} searches and {2 * len(written)} writes: {failed} failed, {lost} lost.")
    if flags.json:
        print(json.dumps({"ratios": {"throughput": rate / alone}, "failed": failed, "lost": lost}))
    sys.exit(bool(failed or lost))


if __name__ == "__main__":
    main()
