"""Sweeps over orders, their reports, and `lljax analyze`."""

import json

import numpy as np
import pytest

from lljax import cli
from lljax import train as training
from lljax.continual import SupervisedInit
from lljax.data.tasks import GeneratedTasks


@pytest.fixture(autouse=True)
def _wide_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")


def test_a_sweep_over_orders_gives_one_row_for_each_method(tmp_path, capsys):
    variants = {"ft": [], "er": ["include 'methods/er.gin'"]}
    flags = [
        *("--gin_file=five_dataset_nlp.gin", "--gin_file=smoke.gin", f"--gin.MODEL_DIR={tmp_path}"),
        *("--gin.Experiment.sweep=@Sweep()", f"--gin.Sweep.variants={variants}"),
        *("--gin.Sweep.orders=[0, 1]", "--gin.TRAIN_STEPS=2"),
    ]
    (tmp_path / "report.html").write_text("mine")
    (tmp_path / "other/seed_0").mkdir(parents=True)
    (tmp_path / "other/seed_0/manifest.json").write_text("{}")  # Another program's.
    with pytest.raises(SystemExit):
        training.main(flags)
    assert "would write over its report.html" in capsys.readouterr().err
    (tmp_path / "report.html").unlink()
    tmp_path.chmod(0o755)
    training.main(flags)
    assert tmp_path.stat().st_mode & 0o777 == 0o700
    training.main(flags)  # Its own report does not stop it.
    table = capsys.readouterr().out
    assert "generated text, task-incremental" in table and "T3" in table and "±" in table
    folders = sorted(tmp_path.glob("er/order_*_seed_0"))
    scores = [json.loads((folder / "results.json").read_text()) for folder in folders]
    assert scores[0]["stages"] != scores[1]["stages"]
    cli.main(["report", *map(str, folders), "--csv", str(tmp_path / "table.csv")])
    (row,) = (
        line for line in (tmp_path / "table.csv").read_text().split("\n") if ",average," in line
    )
    mean = np.mean([each["metrics"]["accuracy"]["average"] for each in scores])
    assert "task-incremental" in row and float(row.split(",")[-3]) == pytest.approx(mean)


@pytest.fixture
def analyze(capsys):
    def analyze(*words):
        cli.main(["analyze", *map(str, words), "--json"])
        return json.loads(capsys.readouterr().out)[0]

    return analyze


def test_the_losses_along_a_line_stand_under_their_shares(train, capsys):
    found = train(tasks=GeneratedTasks(tasks=2), kept_examples=4, steps=1)
    cli.main(["analyze", "interpolate", str(found.folder), "--points=3"])
    shares, losses = capsys.readouterr().out.splitlines()[-2:]
    assert shares.split() == ["share", "of", "the", "way", "0", "0.5", "1"]
    assert losses.startswith("  loss to task2") and len(losses) == len(shares)


def test_the_measures_of_a_run(train, analyze):
    found = train(scenario="task", kept_examples=100)
    line = analyze("interpolate", found.folder, "--split=test", "--points=3")["losses"]
    x, y = GeneratedTasks().load().tasks[0].test
    for stage, loss in (("task1", line["task2"][0]), ("task3", line["task3"][-1])):
        model = found.model(stage)
        layer = model["body"]["layers_0"]
        hidden = np.maximum(x.reshape(len(x), -1) / 255 @ layer["kernel"] + layer["bias"], 0)
        scores = (hidden @ model["head"]["rows"].T + model["head"]["bias"])[:, :2]
        expected = np.mean(np.logaddexp(*scores.T) - scores[np.arange(len(y)), y])
        assert loss == pytest.approx(expected, rel=1e-4)

    plane = analyze("contour", found.folder, "--points=4", "--csv", table := found.folder / "a.csv")
    points = np.loadtxt(str(table), delimiter=",", skiprows=1, usecols=(2, 3, 4))
    assert points[6].tolist() == [plane["x"][2], plane["y"][1], plane["losses"][1][2]]
    assert list(plane["models"]) == ["task1", "task2", "task3"] and plane["split"] == "dev"
    assert (found.folder / "contour.png").read_bytes().startswith(b"\x89PNG")
    narrow, wide = (
        analyze("sharpness", found.folder, "--task=2", *f)["mean"]
        for f in (["--full"], ["--full", "--epsilon=1e-3"])
    )
    assert wide == pytest.approx(2 * narrow, rel=0.05)  # So near, the loss is almost linear.
    assert analyze("sharpness", found.folder, "--task=2")["mean"] not in (0, narrow)
    first, second = analyze("hessian", found.folder, "--task=task3", "--count=2")["mean"]
    assert first > second > 0


def test_a_plane_through_the_starting_point_of_a_resnet(train, analyze):
    start = SupervisedInit(GeneratedTasks(tasks=1, classes=3), "plain")
    changes = {"tasks": GeneratedTasks(tasks=2), "model": "random:tiny", "kept_examples": 4}
    found = train(initialization=start, **changes)
    plane = analyze("contour", found.folder, "--points=3", "--models", "initial", "1", "2")
    assert list(plane["models"]) == ["initial", "task1", "task2"]
    assert np.isfinite(plane["losses"]).all() and np.ptp(plane["losses"]) > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["contour"], "needs three models"),
        (["interpolate", "--task=2"], "no model after"),
        (["sharpness", "--task=9"], "Give one of task1, task2"),
        (["interpolate", "--out=plot.doc"], "must end in .png"),
    ],
)
def test_mistakes_are_named(train, analyze, capsys, words, message):
    found = train(tasks=GeneratedTasks(tasks=2), kept_examples=4, steps=1)
    with pytest.raises(SystemExit, match="2"):
        analyze(*words, found.folder)
    assert message in capsys.readouterr().err
