"""Listening on an address, until the process is stopped."""

import ipaddress
import logging
import os
import socket
import threading
from pathlib import Path

import uvicorn
from PIL import Image

from lljax.classifier import Classifier
from lljax.errors import UserError, require
from lljax.index import Index
from lljax.index.store import Store
from lljax.serve import watching
from lljax.serve.app import make_app
from lljax.serve.guard import Guard
from lljax.serve.tokens import Token
from lljax.store.kinds import refuse_another_kind

logger = logging.getLogger(__name__)


def serve(folder: str, host: str, port: int, read_only: bool, watch: str | bool) -> None:
    """`watch` is a folder, or True for those that the index was synced with."""
    token, served = Token.own_or_random(), _open(folder)
    folders: list[str] = []
    if watch:
        if not isinstance(served, Index):
            raise UserError("--watch is for an index, and this is a classifier.")
        folders = watching.folders_of(served, watch)
    listener = _listen(host, port)
    _warm_up(served)
    if folders:
        threading.Thread(target=watching.watch, args=(served, folders), daemon=True).start()

    address, port = listener.getsockname()[:2]
    bound = ipaddress.ip_address(address)
    app = make_app(served, Path(folder).resolve().name, read_only)
    print(f"Serving {folder} at {token.hand_over(_url(bound, port), port)}", flush=True)
    if not bound.is_loopback:
        logger.warning("Other machines can connect, by plain HTTP, which a network can read.")
    # Queries are private, so no request is logged. Faults are.
    logging.getLogger("uvicorn").addHandler(logging.StreamHandler())
    options = {"log_config": None, "access_log": False, "log_level": "warning"}
    guarded = Guard(app, bound.is_loopback, token.value)
    config = uvicorn.Config(guarded, lifespan="off", ws="none", limit_concurrency=512, **options)  # type: ignore[arg-type]
    uvicorn.Server(config).run([listener])


def _open(folder: str) -> Index | Classifier:
    """A damaged index or classifier is left to say itself what is wrong with it."""
    path = (store := Store(folder)).folder

    def holds(kind: str) -> bool:
        return any(os.path.exists(path / f"{kind}.{suffix}") for suffix in ("json", "parts"))

    if holds("classifier"):
        return Classifier(folder)
    if holds("index") or store.holds_run():
        return Index(folder)
    refuse_another_kind(path, "index")
    cause, new = "does not exist", folder
    if os.path.isdir(path) and not any(path.glob("[!.]*")):
        cause = "is empty"
    elif os.path.exists(path):
        cause, new = "is not an index or a classifier", "NEW"
    raise UserError(
        f"{folder} {cause}, so there is nothing to serve. Make an index with "
        f"`lljax index sync {new} FILES`, or a classifier with "
        f"`lljax classifier learn {new} EXAMPLES`. Then run `lljax serve {new}`."
    )


def _listen(host: str, port: int) -> socket.socket:
    require(0 <= port < 2**16, f"--port is from 0 to 65535, not {port}.")
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
    # Connections inherit it. Without it, each answer's body would wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(bound: ipaddress.IPv4Address | ipaddress.IPv6Address, port: int) -> str:
    """A browser cannot open 0.0.0.0, which stands for all addresses."""
    if bound.version == 4:
        return f"http://{'127.0.0.1' if bound.is_unspecified else bound}:{port}"
    return f"http://[{'::1' if bound.is_unspecified else bound}]:{port}"


def _warm_up(served: Index | Classifier) -> None:
    """Loads the model, so that the first request need not."""
    if isinstance(served, Index):
        served.search("warm up")
    elif (info := served.info())["classes"] and info["reads"] != "vectors":
        served.classify(["warm up" if info["reads"] == "text" else Image.new("RGB", (1, 1))])
