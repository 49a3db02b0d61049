import json
import subprocess
import sys

import pytest

from lljax.cli import main
from lljax.metrics import summarize


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """Two seeds of one method, in the working directory."""
    monkeypatch.chdir(tmp_path)
    for seed, score in enumerate([50, 56]):
        manifest = {"study": "continual", "method": "er", "seed": seed, "model": "mlp"}
        results = {"stages": ["A", "B"], "metrics": {"accuracy": summarize([[80], [score, 70]])}}
        (tmp_path / f"seed{seed}").mkdir()
        for name, content in [("manifest", manifest), ("results", results)]:
            path = tmp_path / f"seed{seed}" / f"{name}.json"
            path.write_text(json.dumps({"format_version": 1, **content}))
    return ["seed0", "seed1"]


def packages_loaded_by(argv):
    script = (
        "import atexit, sys; from lljax.cli import main;"
        "atexit.register(lambda: print(*sys.modules)); main()"
    )
    done = subprocess.run([sys.executable, "-c", script, *argv], capture_output=True, check=True)
    return set(done.stdout.decode().splitlines()[-1].split())


def test_several_runs_are_compared_in_every_format(runs, tmp_path, capsys):
    main(["report", *runs, "--html", "out/a.html", "--csv", "a.csv", "--latex", "a.tex"])
    assert "53.0 ± 4.2" in capsys.readouterr().out
    assert "<td>53.0 ± 4.2</td>" in (tmp_path / "out" / "a.html").read_text(encoding="utf-8")
    assert "er,accuracy,final,A,53.0,4.24" in (tmp_path / "a.csv").read_text()
    assert r"er & 2 & 53.0 $\pm$ 4.2" in (tmp_path / "a.tex").read_text()


def test_one_run_is_shown_in_full(runs, capsys):
    main(["report", runs[1]])
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert lines[0] == ["er,", "mlp,", "seed", "1"]
    assert ["Forgetting", "24.0"] in lines


def test_a_missing_extra_is_named_as_pip_takes_it_in_any_folder(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "lljax.serve.assistant", None)
    with pytest.raises(SystemExit, match="2"):
        main(["mcp", "notes.index"])
    assert "pip install 'lljax[serve]'" in capsys.readouterr().err


def test_configs_are_listed_with_what_they_reproduce(capsys):
    main(["configs", "table 7.1"])
    whole, overlays = " ".join(capsys.readouterr().out.split()).split("Overlays")
    assert "dsi_pp_nq.gin DSI++ on Natural Questions" in whole and "mnist" not in whole
    assert "sweeps/table_7_1.gin Every method" in overlays


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ([], "required: COMMAND"),
        (["report", "seed0", "seed9"], "error: seed9 is not a folder"),
        (["configs", "nonesuch"], "No packaged config mentions"),
        (["report", "."], "manifest.json does not exist"),
        (["report", "seed0", "--csv", "seed1"], "error: Cannot write seed1"),
        (["report", "seed0", "--csv", "a", "--latex", "a"], "a file each"),
        (["report", "seed0", "--csv", "a", "--latex", "./a"], "a file each"),
        (["report", "seed0", "--csv", "tables/"], "tables/ names a folder"),
        (["export", "seed0", "--out", "model"], "required: --format"),
    ],
)
def test_a_mistake_ends_with_status_2(runs, capsys, argv, message):
    with pytest.raises(SystemExit) as stop:
        main(argv)
    assert stop.value.code == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("command", ["report", "export", "index", "configs", "predict", "analyze"])
def test_help_loads_nothing_heavy(command):
    loaded = packages_loaded_by([command, "--help"])
    assert "lljax.cli" in loaded
    assert not loaded & {"numpy", "rich", "matplotlib", "jax", "gin", "tensorflow"}


def test_reports_need_no_training_libraries(runs, tmp_path):
    loaded = packages_loaded_by(["report", runs[0], "--html", "one.html"])
    assert not loaded & {"jax", "gin", "tensorflow"}
    assert "<h1>er, mlp, seed 0</h1>" in (tmp_path / "one.html").read_text(encoding="utf-8")


def test_errors_and_warnings_cannot_steer_the_terminal(start_python):
    process = start_python(
        "-c",
        "from lljax import errors, process; process.set_up(); name = 'a\\x1b[2J\\x07b';"
        "errors.warn_of_skipped({name: 1}); errors.show(errors.UserError(name + '\\nMend it.'))",
        PYTHONUTF8="1",
    )
    assert process.wait() == 0
    assert process.output() == "Left out: 1 a�[2J�b\nerror: a�[2J�b\nMend it.\n"


def test_a_report_goes_to_the_home_folder_but_not_over_a_runs_scores(runs, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    main(["report", "seed0", "--csv=~/scores.csv"])
    assert (tmp_path / "home/scores.csv").exists()
    (tmp_path / "seed0/phases.json").touch()
    scores = (tmp_path / "seed0/results.json").read_text()
    with pytest.raises(SystemExit, match="2"):
        main(["report", "seed0", "--csv=seed0/results.json"])
    assert (tmp_path / "seed0/results.json").read_text() == scores
