"""Replay in one pass of the model, in a stream of images, and as the manual writes it."""

import re
import runpy
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from lljax import Method, Run, chain
from lljax.data.tasks import GeneratedTasks
from lljax.errors import UserError
from lljax.memory import Reservoir
from lljax.methods import AGem, DarkReplay, ExperienceReplay, Finetune
from lljax.prediction import TrainedModel
from lljax.streams import StreamStudy
from lljax.training.objective import Objective
from lljax.transforms import agem, replay_mixing

ROOT = Path(__file__).parents[2]
cases = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("cases.py"))))


def train(study, folder):
    with Run(folder) as run:
        return study.run(run)


@dataclass(frozen=True)
class InTwoPasses(ExperienceReplay):
    def configure(self, stage, fit, state):
        if not state:
            return fit
        fit = fit.add_batches("replay", stage.batches(state.load, "replay"))
        return fit.add_transform("replay", replay_mixing(self.weight))


def test_one_pass_for_both_batches_equals_one_for_each(tmp_path, monkeypatch):
    joined, results = Objective.joined, []
    monkeypatch.setattr(Objective, "joined", lambda *a: results.append(joined(*a)) or results[-1])
    study = replace(cases.STUDIES["classes"], method=ExperienceReplay(Reservoir(10), 0.3))
    train(study, tmp_path / "one")
    assert results and None not in results
    results.clear()
    train(replace(study, method=InTwoPasses(Reservoir(10), 0.3)), tmp_path / "two")
    assert not results

    runs = [Run.open(tmp_path / name) for name in ("one", "two")]
    models = [run.artifact("task2", "train").load() for run in runs]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), *models)
    keys = ("loss", "loss/label", "loss/replay/label")
    logs = [[[row[key] for key in keys] for _, row in [*run.log()][6:]] for run in runs]
    np.testing.assert_allclose(*logs, rtol=1e-4)


@dataclass(frozen=True)
class Projecting(Method):
    def configure(self, stage, fit, state):
        return fit.add_transform("projection", agem()) if stage.index else fit


def test_a_later_transform_is_still_given_the_replayed_batchs_gradient(tmp_path):
    for name, kind in {"plain": ExperienceReplay, "apart": InTwoPasses}.items():
        method = chain(kind(Reservoir(10), 0.1), Projecting())
        train(replace(cases.STUDIES["classes"], method=method), tmp_path / name)
    assert cases.summary(tmp_path / "plain") == cases.summary(tmp_path / "apart")


@pytest.mark.parametrize("first", [AGem(Reservoir(10), online=True), DarkReplay(Reservoir(10))])
def test_a_stream_refuses_a_second_memory(first, tmp_path):
    method = chain(first, ExperienceReplay(Reservoir(10)))
    with pytest.raises(UserError, match="A stream has one memory"):
        train(replace(cases.STUDIES["stream"], method=method), tmp_path)


@pytest.mark.parametrize("online", [True, False])
def test_a_stream_of_images_is_remembered_and_predicts(online, tmp_path):
    tasks = GeneratedTasks(examples=60)
    settings = {"optimizer": "sgd", "learning_rate": 0.1, "batch_size": 8, "hidden_sizes": [16]}
    study = StreamStudy(tasks, "mlp", Finetune(), interval=8, replay_size=8, **settings)
    plain = train(study, tmp_path / "plain")["metrics"]["accuracy"]
    method = ExperienceReplay(Reservoir(30), online=online)
    replayed = train(replace(study, method=method), tmp_path / "er")["metrics"]["accuracy"]
    assert replayed["average"] > plain["average"] + 25
    assert len(Run.open(tmp_path / "er").artifact("task3", "memory").load()["labels"]) == 30
    task = tasks.load().tasks[0]
    found = [each["label"] for each in TrainedModel(tmp_path / "er").predict(task.test.inputs)]
    is_right = np.array(found) == np.array(task.classes)[task.test.labels]
    assert 100 * is_right.mean() == pytest.approx(replayed["matrix"][-1][0])


@pytest.mark.parametrize("problem", ["classes", "stream", "spans", "docids", "next_tokens"])
def test_the_manuals_replay_runs_on_any_data(problem, tmp_path):
    page = (ROOT / "docs" / "extending.md").read_text("utf-8")
    (code,) = [
        code for code in re.findall("```python\n(.*?)```", page, re.S) if "class Replay" in code
    ]
    (file := tmp_path / "replay.py").write_text(code)
    method = runpy.run_path(str(file), {"dataclass": dataclass, "Method": Method})["Replay"](size=5)
    train(replace(cases.STUDIES[problem], method=method), tmp_path / "run")
    run = Run.open(tmp_path / "run")
    first, *later = run.read("results.json")["stages"]
    if problem == "docids":  # Its folder keeps no documents.
        assert not [*run.folder.glob("artifacts/*/memory")]
    else:
        assert len(run.artifact(first, "memory").load()["inputs"]) == 5
    replaying = {row["stage"] for _, row in run.log() if "loss/replay/" in " ".join(row)}
    assert replaying == {*later}
