"""The examples of docs/extending.md and docs/own_model.md, as a user runs them."""

import importlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

from lljax import Run, chain, train
from lljax.continual import ClassificationStudy, FinishedRun
from lljax.data.tasks import GeneratedTasks
from lljax.errors import UserError
from lljax.memory import WriteRate
from lljax.methods import Ewc, ExperienceReplay, Finetune, Sam
from lljax.prediction import TrainedModel
from lljax.streams import StreamStudy

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)


def on_digits(overlay, scenario, off, *more):
    """The accuracies of a sweep of the overlay's method: with the lines `off`, and without."""
    digits = load_digits()
    x, y = np.uint8(15 * digits.images), digits.target
    np.savez("mnist.npz", x_train=x[500:], y_train=y[500:], x_test=x[:500], y_test=y[:500])
    include = f"include '{EXAMPLES / overlay}'"
    variants = {"off": [include, *off] if off else [], "on": [include]}
    settings = ["DATA_DIR=.", "MODEL_DIR=runs", f"SCENARIO={scenario}", "Experiment.sweep=@Sweep()"]
    settings += [f"Sweep.variants={variants!r}", *more]
    train.main(["--gin_file=small/split_mnist.gin", *(f"--gin.{each}" for each in settings)])
    paths = sorted(Path().glob("runs/*/*/results.json"))
    return (json.loads(path.read_text())["metrics"]["accuracy"] for path in paths)


@pytest.mark.parametrize(
    "case",
    [
        ("lwf.gin", "domain", ["Lwf.strength = 0"]),
        ("si.gin", "task", [], "OPTIMIZER=adam", "LEARNING_RATE=0.01"),
    ],
    ids=["lwf", "si"],
)
def test_a_method_from_outside_forgets_less_than_fine_tuning(case):
    off, on = on_digits(*case)
    assert on["forgetting"] < off["forgetting"] - 5 and on["average"] > off["average"]


def test_er_ace_forgets_less_than_online_replay_in_one_pass():
    online = ["METHOD = @ExperienceReplay()", "ExperienceReplay.online = True"]
    online += ["ExperienceReplay.memory = %MEMORY"]
    settings = "EPOCHS=1", "MEMORY=@Reservoir()", "Reservoir.size=50"
    off, on = on_digits("er_ace.gin", "class", online, *settings)
    assert on["forgetting"] < off["forgetting"] - 10 and on["matrix"][-1][-1] > 20


@pytest.fixture
def with_l2p():
    """A study of L2P on a tiny ViT."""
    Path("vit").mkdir()
    for name in ("config.json", "preprocessor_config.json", "model.safetensors"):
        np.load(ROOT / "tests/models/vits.npz")[f"vit/{name}"].tofile(f"vit/{name}")
    method = importlib.import_module("l2p").L2p(pool=4, length=2, top=2)
    settings = {"image_size": 12, "steps": 8, "optimizer": "adam", "learning_rate": 0.05}
    return ClassificationStudy(GeneratedTasks(tasks=2), "vit", method, "class", **settings)


def test_l2p_learns_a_second_domain_under_ewc(with_l2p):
    changes = {"scenario": "domain", "match_domains_by": "position", "ewc": Ewc(1.0, 8)}
    with Run("run") as run:
        replace(with_l2p, **changes).run(run)
    first, last = (Run.open("run").artifact(stage, "train").load() for stage in ("task1", "task2"))
    assert (first["head"]["rows"] != last["head"]["rows"]).all()
    assert Run.open("run").artifact("task1", "fisher").load()["fisher"]["pool"]["prompts"].any()
    with pytest.raises(UserError, match="an encoder of its own"):
        FinishedRun("run")


def test_l2p_trains_prompts_for_a_frozen_vit_and_predicts_as_it_was_scored(with_l2p):
    study, tasks, l2p = with_l2p, with_l2p.tasks, type(with_l2p.method)
    with Run("run") as run:
        scores = study.run(run)["metrics"]["accuracy"]["matrix"][-1]
    first, last = (Run.open("run").artifact(stage, "train").load() for stage in ("task1", "task2"))
    np.testing.assert_equal(first["body"], last["body"])
    np.testing.assert_equal(first["head"]["rows"], last["head"]["rows"][:2])
    assert all((first["pool"][name] != last["pool"][name]).any() for name in ("keys", "prompts"))
    model = TrainedModel("run", classes=[l2p])
    for task, score in zip(tasks.load().tasks, scores, strict=True):
        found = np.array([each["label"] for each in model.predict(task.test.inputs)])
        assert 100 * np.mean(found == np.array(task.classes)[task.test.labels]) == score


def test_an_adapter_for_each_task_forgets_nothing_and_predicts_as_it_was_scored():
    off, on = on_digits("lora_per_task.gin", "task", [])
    assert on["forgetting"] == 0 < off["forgetting"] and on["average"] > 90
    run = Run.open("runs/on/seed_0")
    first, last = (run.artifact(stage, "train").load() for stage in ("0-1", "8-9"))
    np.testing.assert_equal(first["body"], last["body"])
    test = np.load("mnist.npz")
    own = test["y_test"] < 2
    found = [each["label"] for each in TrainedModel(run.folder).predict(test["x_test"][own], "0-1")]
    assert 100 * np.mean(np.int64(found) == test["y_test"][own]) == on["matrix"][-1][0]


@pytest.mark.parametrize("kind", [ClassificationStudy, StreamStudy])
def test_the_same_lwf_is_chained_with_replay_and_sam_on_tasks_and_on_a_stream(kind):
    settings = {"interval": 16, "replay_size": 8} if kind is StreamStudy else {"steps": 4}
    study = kind(GeneratedTasks("text", 2), "random:tiny", batch_size=8, max_length=12, **settings)
    heads, others = [], (ExperienceReplay(WriteRate(0.5)), Sam())
    for name, first in {"off": Finetune(), "on": importlib.import_module("lwf").Lwf()}.items():
        with Run(name, reuse=["off"] * (name == "on")) as run:
            replace(study, method=chain(first, *others)).run(run)
        heads.append(Run.open(name).artifact("task2", "train").load()["head"]["rows"])
    logged = [row for _, row in Run.open("on").log()]
    assert {row["stage"] for row in logged if row.get("loss/lwf", 0) > 0} == {"task2"}
    assert not np.array_equal(*heads)


@pytest.mark.parametrize(
    ("name", "page", "most"),
    [
        ("lwf", "extending", 45),
        ("own_model", "own_model", 25),
        ("er_ace", "extending", 70),
        ("l2p", "", 70),
        ("own_study", "extending", 70),
        ("si", "", 45),
        ("lora_per_task", "", 45),
    ],
)
def test_an_example_is_short_and_its_page_shows_it_whole(name, page, most):
    code = (EXAMPLES / f"{name}.py").read_text("utf-8")
    assert code.count("\n") < most
    assert not page or code in (ROOT / f"docs/{page}.md").read_text("utf-8")
