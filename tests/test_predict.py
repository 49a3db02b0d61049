"""`lljax predict` on classifiers. The streams' and the experts' own tests have theirs."""

import json

import numpy as np
import pytest
from PIL import Image

from lljax import cli
from lljax.continual import ClassificationStudy
from lljax.data.tasks import Benchmark, GeneratedTasks, Task
from lljax.errors import UserError
from lljax.prediction import TrainedModel
from lljax.streams import StreamStudy
from lljax.training import Run


@pytest.fixture
def predict(tmp_path, capsys):

    def predict(name, *flags):
        cli.main(["predict", str(tmp_path / "run"), str(tmp_path / name), *flags])
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return predict


def train(folder, kind, model, scenario):
    tasks = GeneratedTasks(kind, tasks=2)
    settings = {
        "steps": 80,
        "batch_size": 8,
        "max_length": 12,
        "image_size": 8,
        "allow_unused": True,
    }
    study = ClassificationStudy(
        tasks, model, scenario=scenario, optimizer="adam", learning_rate=3e-3, **settings
    )
    with Run(folder / "run") as run:
        return tasks.load().tasks[1], study.run(run)["metrics"]["accuracy"]["matrix"][-1][1]


def accuracy(task, answers):
    pairs = zip(answers, task.test.labels, strict=True)
    return 100 * np.mean([answer["label"] == task.classes[label] for answer, label in pairs])


def test_text_gets_the_labels_that_were_scored(tmp_path, predict, capsys):
    task, score = train(tmp_path, "text", "random:tiny", "task")
    (tmp_path / "new.txt").write_text("\n\n".join(task.test.inputs))
    (tmp_path / "new.tsv").write_text("\n".join(["Body", *task.test.inputs]))
    answers = predict("new.txt", "--task=task2")
    assert accuracy(task, answers) == score > 60 and answers[1]["line"] == 3
    assert accuracy(task, predict("new.tsv", "--task=task2", "--text-column=body")) == score
    for words, message in [
        (["new.txt"], "one of task1, task2"),
        (["no.csv"], "does not exist"),
        (["new.tsv", "--task=task2", "--text-column=body", "--pair-column=body"], "single texts"),
    ]:
        with pytest.raises(SystemExit, match="2"):
            predict(*words)
        assert message in capsys.readouterr().err
    for examples, message in [("one", "a list"), (iter("ab"), "a list"), ([None, "a"], "strings")]:
        with pytest.raises(UserError, match=message):
            TrainedModel(tmp_path / "run").predict(examples, "task2")


@pytest.mark.parametrize("kind", [ClassificationStudy, StreamStudy])
def test_labels_come_back_as_they_were_written(tmp_path, kind):
    texts = ["a a a", "b b b", "c c c"]
    months = {"may": ["VIP", "Straße"], "june": ["vip", "STRASSE", "Wi-Fi"]}
    tasks = [
        Task.of(name, *[(texts[: len(labels)] * 200, labels * 200)] * 2)
        for name, labels in months.items()
    ]
    settings = {"optimizer": "adam", "learning_rate": 3e-3, "batch_size": 3, "max_length": 8}
    settings |= {"scenario": "class"} if kind is ClassificationStudy else {}
    with Run(tmp_path) as run:
        kind(Benchmark("months", tasks), "random:tiny", **settings).run(run)
    found = [each["label"] for each in TrainedModel(tmp_path).predict(texts)]
    assert found == ["VIP", "Straße", "Wi-Fi"]


@pytest.mark.parametrize("model", ["mlp", "random:tiny"])
def test_images_as_files_or_an_array(tmp_path, predict, model, caplog):
    task, score = train(tmp_path, "images", model, "class")
    (tmp_path / "new").mkdir()
    for number, image in enumerate(task.test.inputs):
        Image.fromarray(image[..., 0]).save(tmp_path / "new" / f"{number:02}.png")
    np.save(tmp_path / "new.npy", task.test.inputs)
    (tmp_path / "new" / "IMG_2").touch()
    (tmp_path / "new" / "link").symlink_to(tmp_path / "run")
    assert accuracy(task, predict("new")) == accuracy(task, predict("new.npy")) == score > 70
    assert "1 files that are not images" in caplog.text and "1 links to folders" in caplog.text
    for channels in (1, 3, 4):
        with pytest.raises(UserError, match="looks like one colour image"):
            TrainedModel(tmp_path / "run").predict(np.zeros((20, 40, channels), np.uint8))
