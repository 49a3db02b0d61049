"""A folder that is given to the wrong command."""

import json

import pytest

from lljax.cli import main

_RUN = {"phases.json": json.dumps({"format_version": 2, "phases": []}), "predictor.json": "{}"}
_FILES = {
    "notes/index.json": "{}",
    "notes/index.parts/a": "",
    "intents/classifier.json": "{}",
    "intents/classifier.parts/a": "",
    "site/index.json": "{}",  # Another program's.
    **{f"{run}/{name}": text for run in ("one", "sweep/er/seed_0") for name, text in _RUN.items()},
}


@pytest.mark.parametrize(
    ("command", "parts"),
    [
        ("index search intents tea", ["not an index, but a classifier", "`lljax classifier`"]),
        ("index teach intents tea a", ["not an index, but a classifier"]),
        ("index search one tea", ["not an index, but a run", "`lljax predict`"]),
        ("classifier info notes", ["not a classifier, but an index", "`lljax index`"]),
        ("classifier predict one a.txt", ["not a classifier, but a run", "`lljax predict`"]),
        ("predict intents a.txt", ["not a run, but a classifier"]),
        ("predict sweep a.txt", ["not a run, but a sweep.", "sweep/er/seed_0"]),
        ("predict sweep/er a.txt", ["not a run, but a sweep's variant", "sweep/er/seed_0"]),
        ("predict one a.txt", ["has finished no phase"]),
        ("classifier info site", ["is not a classifier. Make one"]),
    ],
)
def test_the_message_says_what_it_is_and_is_for(tmp_path, monkeypatch, capsys, command, parts):
    monkeypatch.chdir(tmp_path)
    for name, text in _FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    with pytest.raises(SystemExit, match="2"):
        main(command.split())
    error = capsys.readouterr().err
    assert all(part in error for part in parts), error
