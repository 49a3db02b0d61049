"""A run needs the files of its old tasks no more, and keeps of them only its method's memory."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from lljax import Run, cli, methods, streams
from lljax.continual import ClassificationStudy, FinishedRun
from lljax.data.tasks import Benchmark, GeneratedTasks, OwnTasks
from lljax.errors import UserError
from lljax.memory import PerClass, WriteRate
from lljax.prediction import TrainedModel

TASKS = GeneratedTasks("text", examples=40).load().tasks
MONTHS = ["may", "june", "august"]  # Not in sorted order.
SETTINGS = {"optimizer": "adam", "learning_rate": 3e-3, "batch_size": 8, "max_length": 12}
STUDY = ClassificationStudy(None, "random:tiny", scenario="class", steps=80, **SETTINGS)
STREAM = streams.StreamStudy(None, "random:tiny", interval=8, replay_size=8, **SETTINGS)


def write(root, months):
    for name, task in zip(MONTHS, TASKS, strict=True):
        for split in ("train", "test") if name in months else ():
            (root / name).mkdir(exist_ok=True, parents=True)
            texts, labels = getattr(task, split)
            rows = (f"{text},{task.classes[n]}" for text, n in zip(texts, labels, strict=True))
            (root / name / f"{split}.csv").write_text("\n".join(["text,label", *rows]))
    return OwnTasks(str(root), dev_share=0)


GO_ON = {"accept_missing_data": True}


def weights(run):
    return ravel_pytree(run.artifact("august", "train").params())[0]


@pytest.mark.parametrize(
    "changes",
    [
        {"study": STUDY, "method": methods.ExperienceReplay(PerClass(8))},
        {"study": STREAM, "method": methods.ExperienceReplay(WriteRate(0.3))},
    ],
    ids=["tasks", "stream"],
)
def test_each_month_is_learnt_with_its_own_files_alone(train, tmp_path, changes, capsys):
    data = tmp_path / "data"
    for month in MONTHS:
        shutil.rmtree(data, ignore_errors=True)
        grown = train(tasks=write(data, [month]), settings=GO_ON, **changes)
        whole = train("whole", tasks=write(tmp_path / "all", [month]), **changes)
    before = (grown.folder / "phases.json").read_text()
    train(
        tasks=OwnTasks(str(data), MONTHS, dev_share=0), settings=GO_ON, **changes
    )  # The old ones may still be listed.
    assert (grown.folder / "phases.json").read_text() == before
    with pytest.raises(UserError, match="may/train: learning_rate: was"):
        train(tasks=OwnTasks(str(data), dev_share=0), settings=GO_ON, learning_rate=1.0, **changes)

    texts = np.concatenate([task.test.inputs for task in TASKS])
    ours, theirs = (
        [x["label"] for x in TrainedModel(r.folder).predict(texts)] for r in (grown, whole)
    )
    np.testing.assert_array_equal(weights(grown), weights(whole))
    assert ours == theirs
    if changes["study"] is STUDY:
        right = [task.classes[label] for task in TASKS for label in task.test.labels]
        assert np.mean(np.array(ours) == right) > 0.6
    scores = grown.read("results.json")["metrics"]["accuracy"]
    assert scores["matrix"][-1][:2] == [None, None] and scores["average"] is None
    cli.main(["report", str(grown.folder), f"--html={tmp_path / 'report.html'}"])
    assert "august" in capsys.readouterr().out


def test_a_memory_that_the_model_chooses_outlasts_its_files(train, tmp_path):
    adaptation = streams.LocalAdaptation(coarse=True, steps=1, neighbours=4)
    changes = {"method": streams.Mbpa(streams.Forgettable(0.25), adaptation), "interval": 16}
    train(study=STREAM, tasks=write(tmp_path / "first", ["may"]), **changes)
    run = train(study=STREAM, tasks=write(tmp_path / "second", ["june"]), settings=GO_ON, **changes)
    old, new = (run.artifact(month, "memory").load() for month in MONTHS[:2])
    for column in ("inputs", "labels", "keys"):
        np.testing.assert_array_equal(new[column][new["tasks"] == 0], old[column])
    assert len(old["labels"]) == 16 and len(new["labels"]) == 36


def test_arrays_of_a_new_task_alone_go_on_from_the_run(train):
    first, second = GeneratedTasks(tasks=2).load().tasks
    replay = {"method": methods.DarkReplay(PerClass(10)), "ewc": methods.Ewc(1.0, 8), "steps": 60}
    train(tasks=Benchmark("mine", [first]), **replay)
    run = train(tasks=Benchmark("mine", [second]), settings=GO_ON, **replay)
    found = [each["label"] for each in TrainedModel(run.folder).predict(first.test.inputs)]
    assert found == [first.classes[label] for label in first.test.labels]


def test_a_task_is_scored_again_once_it_is_back_and_is_not_learnt_under_another_name(train):
    first, second = GeneratedTasks(tasks=2).load().tasks
    train(tasks=Benchmark("mine", [first]))
    with pytest.raises(UserError, match="has learnt as task1"):
        train(tasks=Benchmark("mine", [replace(first, name="renamed")]))
    train(tasks=Benchmark("mine", [second]), settings=GO_ON)
    back, whole = (train(name, tasks=Benchmark("mine", [first, second])) for name in ("run", "all"))
    assert back.read("results.json") == whole.read("results.json")


def test_a_method_that_needs_the_old_data_says_so(train):
    first, second = GeneratedTasks(tasks=2).load().tasks
    train(tasks=Benchmark("mine", [first]), method=methods.MultiTask(), kept_examples=4)
    with pytest.raises(UserError, match="train data of task1, whose files are gone"):
        train(
            "run",
            GO_ON,
            tasks=Benchmark("m", [second]),
            method=methods.MultiTask(),
            kept_examples=4,
        )


def test_a_folder_holds_no_text_and_is_analysed_where_its_data_lies(train, tmp_path, capsys):
    def holds_text(run):
        stored = b"".join(p.read_bytes() for p in Path(run.folder).rglob("*") if p.is_file())
        rows = (
            ClassificationStudy(source, "random:tiny", **SETTINGS).stages(Run("unused"))[0].rows()
        )
        forms = [*map(np.ndarray.tobytes, rows["inputs"]), *map(str.encode, TASKS[0].train.inputs)]
        return any(form in stored for form in forms)

    def losses(run, *flags):
        cli.main(["analyze", "interpolate", str(run.folder), "--points=2", "--json", *flags])
        return json.loads(capsys.readouterr().out)[0]["losses"]

    source = write(tmp_path / "data", MONTHS[:2])
    source = OwnTasks(source.data_dir, MONTHS[:2])
    run = train(study=STUDY, tasks=source)
    keeping = train("keeping", {"reuse": run.folder}, STUDY, tasks=source, kept_examples=256)
    assert holds_text(keeping) and not holds_text(run)
    assert losses(run) == losses(keeping)
    (tmp_path / "data").rename(tmp_path / "moved")
    write(tmp_path / "data", ["june"])
    with pytest.raises(UserError, match=r"data of may is gone.*--data-dir"):
        FinishedRun(run.folder).split("may", None)
    assert losses(run, f"--data-dir={tmp_path / 'moved'}") == losses(keeping)
