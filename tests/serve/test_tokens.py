"""Who can ask a server, and where its token goes."""

import os
import re
import socket
import sys

import pytest
import uvicorn

from lljax import Index
from lljax.cli import main

TOKEN = "a-token-of-enough-letters"
STRANGER = {"Authorization": None}


def test_by_default_only_the_owner_can_ask(serve, index, home):
    umask = os.umask(0)
    try:
        server = serve(index)
    finally:
        os.umask(umask)
    for path in ("/search?q=tea", "/document?id=tea.md", "/lessons", "/info", "/openapi.json"):
        assert server.get(path, headers=STRANGER).status_code == 401
        assert server.get(path).ok
    assert server.post("/remove", {"ids": ["tea.md"]}, headers=STRANGER).status_code == 401
    assert len(Index(index)) == 3

    (file,) = (home / ".lljax").iterdir()
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    log = server.process.output()
    assert server.token not in log + server.get("/", headers=STRANGER).text and str(file) in log


@pytest.fixture
def run_briefly(monkeypatch, home):
    """`lljax serve`, on loopback whatever it is told, up to where it would answer."""
    create, apps = socket.create_server, []
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: create(("127.0.0.1", 0)))

    def run(server, sockets):
        apps.append(server.config.app)
        sockets[0].close()

    monkeypatch.setattr(uvicorn.Server, "run", run)
    return lambda *words: main(["serve", *map(str, words)]) or apps[-1]


@pytest.mark.parametrize("flags", [[], ["--host=0.0.0.0"]])
def test_a_terminal_is_shown_a_new_token_at_each_start(flags, run_briefly, index, monkeypatch):
    screen, terminal = os.openpty()
    with open(screen) as shown, open(terminal, "w") as output:
        monkeypatch.setattr(sys, "stdout", output)
        tokens = [run_briefly(index, *flags).token for _ in range(2)]
        print("end", flush=True)
        printed = "".join(iter(shown.readline, "end\n"))
    assert re.findall(r" at http://127\.0\.0\.1:\d+/#token=(\S{32,})\n", printed) == tokens
    assert tokens[0] != tokens[1]


def test_the_systems_journal_is_shown_no_token(run_briefly, index, monkeypatch):
    journal, ours = socket.socketpair()
    with journal, ours, ours.makefile("w") as output:
        monkeypatch.setattr(sys, "stdout", output)
        token = run_briefly(index).token
        printed = journal.recv(10_000).decode()
    assert "http://127.0.0.1:" in printed and token not in printed


def test_ones_own_token_and_read_only(serve, index, home):
    server = serve(index, "--read-only", LLJAX_TOKEN=TOKEN)
    for path in ("/search?q=tea", "/info", "/openapi.json"):
        assert server.get(path, headers=STRANGER).status_code == 401
        assert server.get(path, headers={"Authorization": f"Bearer {TOKEN}é"}).status_code == 401
        assert server.get(path).ok
    assert server.get(f"/lessons?token={TOKEN}", headers=STRANGER).status_code == 401
    assert server.post("/remove", {"ids": ["tea.md"]}).status_code == 403
    assert len(Index(index)) == 3 and TOKEN not in server.process.output()
    assert not (home / ".lljax").exists()


def test_an_empty_token_is_refused(run_briefly, index, monkeypatch, capsys):
    monkeypatch.setenv("LLJAX_TOKEN", "")
    with pytest.raises(SystemExit, match="2"):
        run_briefly(index)
    assert "16 or more" in capsys.readouterr().err


def test_a_token_that_cannot_be_stored_is_reported(run_briefly, index, home, capsys):
    (home / ".lljax").write_text("in the way")
    with pytest.raises(SystemExit, match="2"):
        run_briefly(index)
    assert "Set LLJAX_TOKEN" in capsys.readouterr().err
