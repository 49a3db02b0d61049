"""What earlier versions stored still opens, answers as it did, and can be taken further.

`record.py` wrote the folders. These tests use only names that the user's docs give.
"""

import json
import runpy
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from lljax import Classifier, Index, Run, cli, config, train
from lljax.data.tasks import Benchmark, GeneratedTasks

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
VERSIONS = sorted(folder.name for folder in HERE.glob("format_*"))
FORMAT_1_ONLY = pytest.mark.parametrize("stored", ["format_1"], indirect=True)
record = SimpleNamespace(**runpy.run_path(str(HERE / "record.py")))
read = record.read
FINISHED = [name for name in record.RUNS if name not in record.KILLED]
ANSWERING = [name for name in FINISHED if name.startswith(("tasks_", "stream_", "qa_"))]
ONE_MORE = {
    "tasks": "GeneratedTasks.tasks=3",
    "tasks_der_pp": "GeneratedTasks.tasks=3",
    "tasks_resnet": "GeneratedTasks.tasks=3",
    "stream_meta_mbpa": "GeneratedTasks.tasks=3",
    "stream_agem": "GeneratedTasks.tasks=3",
    "qa_g2d": "GeneratedDomains.domains=3",
    "dsi_thesis": "GeneratedCorpora.updates=2",
}
# A run that changes these has the same first fit.
OTHER_METHOD = {
    "tasks": "EWC_LAMBDA=7",
    "tasks_flat": "METHOD=@ExperienceReplay()",
    "stream_mbpa": "LocalAdaptation.steps=1",
    "qa_g2d": "Experts.router=@OracleRouter()",
    "dsi_thesis": "ContinualIndexing.corpora=Dn",
    "prune_sama": "RATIOS=[0.5]",
    "tapt": "LEARNING_RATE=0.02",
}


@pytest.fixture(params=VERSIONS)
def stored(request, tmp_path, monkeypatch):
    """Copies folders, with the models that they name, into the working directory."""
    monkeypatch.chdir(tmp_path)

    def copy(*names):
        for name in (*names, "models", "answers"):
            shutil.copytree(HERE / request.param / name, name)
        shutil.copy(HERE / request.param / "found.json", ".")

    return copy


def resume(name, *bindings):
    # Rendering takes longer than these runs. test_a_run_is_reported renders each kind of them.
    with mock.patch("lljax.report.charts.Chart.svg", lambda _: "<svg></svg>"):
        train.main([f"--gin_file={name}/config.gin", *(f"--gin.{each}" for each in bindings)])


def files(folder):
    """Each file's bytes, and when they were written, since the same training gives the same."""
    paths = [path for path in Path(folder).rglob("*") if path.is_file()]
    paths = [path for path in paths if "cache" not in path.parts]
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, (*path, key))
    else:
        yield path, value


def assert_close(found, expected, tolerance):
    """All that was stored is found. A later version may add to it."""
    found, expected = dict(leaves(found)), dict(leaves(expected))
    assert expected and expected.keys() <= found.keys()
    assert {path: found[path] for path in expected} == pytest.approx(expected, abs=tolerance)


def scores(results):
    return {key: value for key, value in results.items() if key != "format_version"}


@pytest.mark.parametrize("name", ["index", "dsi"])
def test_a_search_finds_what_it_found(stored, name):
    stored(name)
    found = {hit.id: hit.score for hit in Index(name).search("green tea", 20)}
    assert found == pytest.approx(read("found.json")[name], abs=0.02)


@pytest.mark.parametrize("version", sorted(HERE.glob("products_*")), ids=lambda path: path.name)
def test_an_index_and_a_classifier_answer_as_they_did_and_learn_more(version, tmp_path):
    folder = shutil.copytree(version, tmp_path / "copy")
    index, classifier = Index(folder / "index"), Classifier(folder / "classifier")
    found = {"index": [*map(asdict, index.search("green tea"))]}
    found["classifier"] = classifier.classify(["green tea"])
    assert_close(found, read(folder / "found.json"), 0.02)
    index.add([{"id": "new", "text": "prune"}])
    assert len(index) == 4 and [each.id for each in index.lessons()] == ["NA"]
    learnt = classifier.learn(["tea", "prune"], ["007", "new"])
    assert (learnt.known, learnt.added, classifier.info()["examples"]) == (1, 1, 11)


def test_the_index_can_be_changed(stored):
    stored("index")
    Index("index").add([{"id": "new", "text": "prune the apple trees"}])
    Index("index").remove("NA")
    assert sorted(Index("index").ids) == ["007", "new", "é"]
    assert Index("index").search("prune the apple trees")[0].id == "new"


@pytest.mark.parametrize("name", [*FINISHED, "tasks_killed", "stream_killed", "dsi_killed"])
def test_a_run_is_reported(stored, name, capsys):
    stored(name)
    before = files(name)
    cli.main(["report", name, "--html=report.html"])
    printed, page = capsys.readouterr().out, Path("report.html").read_text("utf-8")
    for metric in read(f"{name}/results.json")["metrics"].values():
        assert f"{metric['average']:.1f}" in printed and f"{metric['average']:.1f}" in page
    assert files(name) == before


def test_a_classifier_predicts_as_it_was_scored(stored, capsys):
    stored("tasks")
    task = GeneratedTasks().load().tasks[1]
    np.save("new.npy", task.test.inputs)
    cli.main(["predict", "tasks", "new.npy"])
    labels = [json.loads(line)["label"] for line in capsys.readouterr().out.splitlines()]
    right = np.array(labels) == np.array(task.classes)[task.test.labels]
    score = read("tasks/results.json")["metrics"]["accuracy"]["matrix"][1][1]
    assert 100 * right.mean() == pytest.approx(score) and score > 50


@pytest.mark.parametrize("name", [*ANSWERING, "dsi_thesis"])
def test_a_run_answers_as_it_did(stored, name):
    stored(name)
    before = files(name)
    assert_close(record.ask(name), read(f"answers/{name}.json")["asked"], 1e-3)
    assert files(name) == before


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_trains_nothing_again(stored, name):
    stored(name)
    artifacts, log, results = (
        files(f"{name}/artifacts"),
        record.log_of(name),
        f"{name}/results.json",
    )
    before = scores(read(results))
    resume(name)
    after = files(f"{name}/artifacts")
    assert artifacts.items() <= after.items() and record.log_of(name)[: len(log)] == log
    # Format 1 left these until another stage came. They are what lets the old files go.
    added = {path.parts[3] for path in after.keys() - artifacts.keys()}
    assert added - {"transfer"} <= {"memory", "fisher", "generator", "samples"}
    assert {row["phase"] for row in record.log_of(name)[len(log) :]} <= {"generator"}
    assert_close(read(results), before, 1e-9)


@FORMAT_1_ONLY
def test_a_run_gains_forward_transfer_when_it_is_resumed(stored):
    stored(name := "tasks_stable_sgd")
    resume(name)
    record.run(name, "anew")
    found, anew = (read(f"{each}/results.json")["transfer"]["accuracy"] for each in (name, "anew"))
    assert found["forward"] == anew["forward"] is not None


@pytest.mark.parametrize("name", ONE_MORE)
def test_a_run_takes_another_stage_under_its_own_config(stored, name):
    stored(name)
    before, log = read(f"{name}/results.json"), record.log_of(name)
    resume(name, ONE_MORE[name])
    after = read(f"{name}/results.json")
    assert after["stages"][:2] == before["stages"] and len(after["stages"]) == 3
    for metric, old in before["metrics"].items():
        *earlier, last = after["metrics"][metric]["matrix"]
        assert earlier == old["matrix"] and np.isfinite(last).tolist() == [True] * 3
    assert record.log_of(name)[: len(log)] == log
    assert record.log_of(name)[-1]["stage"] == after["stages"][-1]


@pytest.mark.parametrize("name", record.KILLED)
def test_a_killed_run_ends_as_one_left_alone(stored, name):
    stored(name)
    alone, log = read(f"answers/{name}.json"), record.log_of(name)
    resume(name)
    # Rows hold the speed, so a fit that began again would have logged others.
    assert record.log_of(name)[: len(log)] == log
    assert record.fits_of(name)[len(log)] == record.fits_of(name)[len(log) - 1]
    weights = {fit: record.checksums(Path(name, "artifacts", fit)) for fit in alone["weights"]}
    for fit in (*weights.values(), *alone["weights"].values()):
        fit.pop("body/layers_0/key/bias", None)  # Its gradient is rounding, which Adam follows.
    assert_close(weights, alone["weights"], 1e-3)
    assert_close(read(f"{name}/results.json"), scores(alone["results"]), 1e-3)
    if alone["asked"]:
        assert_close(record.ask(name), alone["asked"], 1e-3)


@pytest.mark.parametrize(
    ("name", "binding"),
    [
        ("tasks_der_pp", "DarkReplay.alpha=0.3"),
        ("tasks_killed", "EWC_LAMBDA=7"),
        ("tasks_killed", "SAM_RHO=0.07"),
        ("stream_meta_mbpa", "MetaLoss.learning_rate=0.07"),
        ("stream_killed", "LEARNING_RATE=0.07"),
        ("qa_g2d", "Lora.rank=7"),
        ("dsi_killed", "RATIO=7"),
        ("prune_killed", "Reweighting.alpha=0.7"),
        ("curve_killed", "SAM_RHO=0.07"),
        ("tartan_sama", "Tartan.weight=0.7"),
    ],
)
def test_a_changed_setting_is_refused_and_changes_no_file(stored, name, binding, capsys):
    stored(name)
    before = files(name)
    with pytest.raises(SystemExit, match="2"):
        resume(name, binding)
    message = capsys.readouterr().err.replace(str(Path.cwd()), "")
    assert "REUSE_DIR" in message and binding.split("=")[1] in message
    assert files(name) == before


@pytest.mark.parametrize("name", OTHER_METHOD)
def test_a_new_run_takes_over_the_first_fit(stored, name):
    stored(name)
    before, first = files(name), record.fits_of(name)[0]
    has_every_window = name == "qa_g2d" and read(f"{name}/results.json")["format_version"] == 1
    windows = ["Windows.with_answer=None", "Windows.without_answer=None"] * has_every_window
    resume(name, "MODEL_DIR=new", f"REUSE_DIR={name}", OTHER_METHOD[name], *windows)
    rows = record.fits_of(name).count(first)
    assert record.log_of("new")[:rows] == record.log_of(name)[:rows]  # With their speeds.
    old, new = (record.checksums(Path(folder, "artifacts", first)) for folder in (name, "new"))
    assert new == old and files(name) == before


@FORMAT_1_ONLY
def test_a_fit_whose_memory_was_chosen_wrongly_is_not_taken_over(stored, caplog):
    stored(name := "stream_meta_mbpa")
    resume(name, "MODEL_DIR=new", f"REUSE_DIR={name}", "GeneratedTasks.tasks=1")
    assert "task1/train is not taken" in caplog.text and "almost at random" in caplog.text


def test_a_run_goes_on_from_its_kept_examples_once_its_files_are_gone(stored):
    stored("tasks")
    experiment, _ = config.load_experiment(["tasks/config.gin"], ["Run.accept_missing_data = True"])
    new = Benchmark("generated images", GeneratedTasks().load().tasks[2:])
    with experiment.run as run:
        assert replace(experiment.study, tasks=new).run(run)["stages"] == [
            "task1",
            "task2",
            "task3",
        ]
    labels = Run.open("tasks").artifact("task2", "memory").load()["labels"]
    assert np.bincount(labels).tolist() == [18] * 4
