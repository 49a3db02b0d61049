"""What earlier versions stored still opens, answers as it did, and can be taken further."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from lljax import Index, cli, train
from lljax.data.tasks import GeneratedTasks

VERSIONS = sorted(Path(__file__).parent.glob("format_*"))


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name, autouse=True)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))


def read(path):
    return json.loads(Path(path).read_text("utf-8"))


@pytest.mark.parametrize("name", ["index", "dsi"])
def test_a_search_finds_what_it_found(name):
    found = {hit.id: hit.score for hit in Index(name).search("green tea", 20)}
    assert found == pytest.approx(read("found.json")[name], abs=0.02)


def test_the_index_can_be_changed():
    Index("index").add([{"id": "new", "text": "prune the apple trees"}])
    Index("index").remove("NA")
    assert sorted(Index("index").ids) == ["007", "new", "é"]
    assert Index("index").search("prune the apple trees")[0].id == "new"


@pytest.mark.parametrize(("name", "metric"), [("dsi", "hits@1"), ("tasks", "accuracy")])
def test_a_run_is_reported(name, metric, capsys):
    cli.main(["report", name, "--html=report.html"])
    average = f"{read(f'{name}/results.json')['metrics'][metric]['average']:.1f}"
    assert average in capsys.readouterr().out and average in Path("report.html").read_text("utf-8")


def test_a_classifier_predicts_as_it_was_scored(capsys):
    task = GeneratedTasks().load().tasks[1]
    np.save("new.npy", task.test.inputs)
    cli.main(["predict", "tasks", "new.npy"])
    labels = [json.loads(line)["label"] for line in capsys.readouterr().out.splitlines()]
    right = np.array(labels) == np.array(task.classes)[task.test.labels]
    score = read("tasks/results.json")["metrics"]["accuracy"]["matrix"][1][1]
    assert 100 * right.mean() == pytest.approx(score) and score > 50


def test_a_run_takes_another_task_under_its_own_config():
    before = read("tasks/results.json")["metrics"]["accuracy"]["matrix"]
    train.main(["--gin_file=tasks/config.gin", "--gin.GeneratedTasks.tasks=3"])
    after = read("tasks/results.json")["metrics"]["accuracy"]["matrix"]
    assert after[:2] == before and len(after) == 3
