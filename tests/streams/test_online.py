"""What every online method must do."""

from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

from lljax import continual, report, streams
from lljax.data.tasks import Benchmark, Examples, GeneratedTasks
from lljax.errors import UserError
from lljax.fingerprint import describe
from lljax.memory import PerClass, WriteRate
from lljax.memory.rows import join
from lljax.methods import SingleTask
from lljax.prediction import TrainedModel
from lljax.training import Ewc, MeshPartitioner, Run
from lljax.training.checkpoints import Checkpoints
from lljax.training.one_pass import StreamBatches, schedule

LOCAL = streams.LocalAdaptation(steps=2, neighbours=4, learning_rate=0.01)
COARSE = replace(LOCAL, coarse=True)
META = streams.MetaLoss(0.1, neighbours=4, group=8)
METHODS = {
    "agem+online_ewc": {
        "method": continual.AGem(WriteRate(0.5)),
        "ewc": Ewc(10.0, examples=8, labels="model", decay=0.9),
    },
    "mbpa": {"method": streams.Mbpa(streams.Forgettable(0.25, intervals=2), LOCAL)},
    "meta_mbpa": {"method": streams.MetaMbpa(streams.Diversity(0.5), META, COARSE)},
}


class Killed(Exception):
    pass


@pytest.mark.parametrize("name", METHODS)
def test_a_killed_run_resumes_exactly_and_predicts_as_it_scored(train, study, monkeypatch, name):
    whole, save = train("whole", **METHODS[name]), Checkpoints.save

    def save_and_die(self, state, progress):
        save(self, state, progress)
        if self.folder.parent.name == "task2" and progress.step == 2:  # An interval ends here.
            raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Checkpoints, "save", save_and_die)
        train("killed", {"log_every": 1, "checkpoint_seconds": 0}, **METHODS[name])
    resumed = train("killed", **METHODS[name])
    assert resumed.results == whole.results
    np.testing.assert_array_equal(resumed.weights(), whole.weights())
    if "mbpa" in name:
        jax.tree.map(np.testing.assert_array_equal, resumed.load("memory"), whole.load("memory"))
        assert np.sum(whole.results["plots"][0]["values"], 1) == pytest.approx([100, 100])
        assert "neighbours come from" in report.run_page(report.load_run(whole.folder))

    task = study.tasks.load().tasks[0]
    labels = [each["label"] for each in TrainedModel(whole.folder).predict(task.test.inputs)]
    right = np.array(labels) == np.array(task.classes)[task.test.labels]
    assert 100 * right.mean() == whole.results["metrics"]["accuracy"]["matrix"][-1][0]


def test_the_learner_cannot_tell_where_a_task_ends(train, study):
    first, second = study.tasks.load().tasks
    both = Examples(
        np.concatenate([first.train.inputs, second.train.inputs]),
        np.concatenate([first.train.labels, second.train.labels + 2]),
    )
    one = Benchmark("one", [replace(first, classes=first.classes + second.classes, train=both)])
    changes = {
        "method": continual.ExperienceReplay(streams.Uncertainty(0.25)),
        "ewc": Ewc(10.0, examples=8, decay=0.9),
        "shuffle": False,
    }
    apart, joined = train("apart", **changes), train("joined", tasks=one, **changes)
    np.testing.assert_array_equal(apart.weights(), joined.weights())
    assert (
        apart.load("train")["optimizer"]["memory.kept"].sum() == 16
    )  # A quarter of four intervals.


def test_replay_is_a_plain_loop_over_the_stream_and_the_memory(train, stage, monkeypatch):
    batches, call = [], StreamBatches.batch
    monkeypatch.setattr(StreamBatches, "batch", lambda *a: batches.append(call(*a)) or batches[-1])
    changes = {"method": continual.ExperienceReplay(WriteRate(0.5)), "optimizer": "sgd"}
    whole = train("whole", **changes)
    assert len(batches) == 72 // 8 + 72 // 16

    params, seen = stage.load(None), []
    gradient = jax.jit(jax.grad(lambda p, rows: stage.problem.loss(p, rows).total))
    for batch in batches:
        rows = jax.tree.map(lambda x: x[0], batch)
        grads, weight = gradient(params, rows), (rows["weights"] > 0).sum()
        params = optax.tree.add_scale(params, -0.01 / weight, grads)
        seen.append({row.tobytes() for row in rows["inputs"][rows["weights"] > 0]})
    expected = ravel_pytree([params["body"], params["head"]])[0]
    np.testing.assert_allclose(whole.weights(), expected, atol=1e-6)
    replays = [bool(rows & set().union(*seen[:step])) for step, rows in enumerate(seen)]
    assert replays == [False, False, True] * 4 + [False]
    assert all(seen[step] <= set().union(*seen[:step]) for step in (2, 5, 8, 11))
    assert not batches[3]["class_mask"][..., 2:].any() and batches[-1]["class_mask"].all()


def test_a_task_with_new_classes_can_be_added_later(train):
    # The gradient of a key's bias is only rounding, of which Adam would make whole steps.
    changes = {"method": continual.ExperienceReplay(streams.Uncertainty(0.25)), "optimizer": "sgd"}
    train("grown", tasks=GeneratedTasks("text", tasks=1), **changes)
    grown, whole = train("grown", **changes), train("whole", **changes)
    np.testing.assert_allclose(grown.weights(), whole.weights(), atol=1e-6)
    kept = [run.load("train")["optimizer"]["memory.kept"] for run in (grown, whole)]
    np.testing.assert_array_equal(*kept)


def test_the_schedule_replays_once_in_each_interval():
    steps = schedule(0, 30_050, 32, 10_000) + schedule(30_050, 50_000, 32, 10_000)
    assert [step.seen for step in steps if step.replays] == [10_016, 20_000, 30_016, 40_000]
    assert [step.seen for step in steps if not step.replays] == [*range(32, 50_000, 32)]


@pytest.mark.parametrize(("rate", "words"), [(0.0, "answers without it"), (0.05, "uses them all")])
def test_a_memory_smaller_than_k_is_reported(train, caplog, rate, words):
    method = streams.MbpaPlusPlus(WriteRate(rate), replace(LOCAL, neighbours=32))
    found = train(method=method, score_stages="last")
    assert "local adaptation asks for 32" in caplog.text and words in caplog.text
    assert found.results["metrics"]["accuracy"]["matrix"][0] == [None]
    assert found.results["metrics"]["accuracy"]["learning"] is None


def test_tasks_that_end_before_any_replay_are_refused_and_a_first_one_is_reported(train, caplog):
    replay = {"method": continual.ExperienceReplay(WriteRate(0.5)), "interval": 73}
    with pytest.raises(UserError, match="72 rows end before its first INTERVAL of 73"):
        train(**replay)
    train(tasks=GeneratedTasks("text", tasks=1), **replay)
    assert "36 rows end before its first INTERVAL of 73" in caplog.text


def test_multitask_knows_all_tasks_where_finetuning_forgets(train):
    tasks = GeneratedTasks("text", tasks=2, examples=400)
    joint, plain = (
        train(method.name, method=method, tasks=tasks, learning_rate=3e-3, score_stages="last")
        for method in (continual.MultiTask(), continual.Finetune())
    )
    assert plain.results["metrics"]["accuracy"]["matrix"][-1][0] < 20
    assert min(joint.results["metrics"]["accuracy"]["matrix"][-1]) > 70


def test_multitask_on_a_share_has_that_much_of_each_task(study, tmp_path):
    stage = replace(study, shuffle=False).stages(Run(tmp_path))[-1]
    whole, part = (
        continual.MultiTask(share).configure(stage, stage.plain_fit(), None) for share in (1, 1 / 3)
    )
    assert (whole.budget.steps, part.budget.steps) == (9, 3)
    rows = join([data.rows() for data in part.main.datasets])
    assert np.bincount(rows["labels"] // 2).tolist() == [12, 12]
    assert len(np.unique(rows["inputs"], axis=0)) == 24
    assert describe(continual.MultiTask()) == {"kind": "MultiTask"}  # As stored runs have it.


def test_a_share_that_cannot_be_taken_is_refused(study, tmp_path):
    for share in (0, 10):
        with pytest.raises(UserError, match="at most 1"):
            continual.MultiTask(share)
    tasks = continual.ClassificationStudy(study.tasks, study.model, method=continual.MultiTask(0.5))
    with pytest.raises(UserError, match="is for streams"):
        tasks.check(Run(tmp_path))


def test_a_single_task_model_owes_nothing_to_the_task_before(train, study):
    first, second = study.tasks.load().tasks
    flipped = replace(first, train=Examples(first.train.inputs, 1 - first.train.labels))
    one, other = (
        train(name, method=SingleTask(), tasks=Benchmark(name, [task, second]))
        for name, task in (("one", first), ("other", flipped))
    )
    np.testing.assert_array_equal(one.weights(), other.weights())
    heads = (ravel_pytree(each.load("train", "task1")["head"])[0] for each in (one, other))
    assert not np.allclose(*heads)


def test_layouts_agree(start_python, tmp_path):
    process = start_python(Path(__file__).with_name("layouts.py"), tmp_path, devices=4)
    assert process.wait() == 0, process.output()
    one, *others = (np.load(tmp_path / name / "found.npy") for name in ("one", "mesh", "pmap"))
    for other in others:
        np.testing.assert_allclose(other, one, atol=2e-5)


def test_every_program_lowers_from_shapes(study):
    method = streams.MetaMbpa(meta=streams.MetaLoss(neighbours=4, at_once=2))
    changed = replace(study, method=method, ewc=Ewc(1.0), windows=streams.Windows(8, 4))
    programs = {program.name: program for program in changed.programs(MeshPartitioner())}
    assert {"Stream: step", "Replay: step", "Local adaptation", "Fisher"} <= set(programs)
    assert all("stablehlo" in program.lower().as_text() for program in programs.values())


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (continual.McSgd(), "needs data that is gone through in epochs"),
        (continual.DarkReplay(streams.Diversity()), "[Ss]et MEMORY"),
        (streams.Mbpa(PerClass()), "[Ss]et MEMORY"),
    ],
)
def test_what_does_not_fit_a_stream_is_refused(train, method, message):
    with pytest.raises(UserError, match=message):
        train(method=method)


def test_multitask_is_not_reused_once_a_name_that_seeds_its_order_differs(train, study):
    first, second = study.tasks.load().tasks
    renamed = Benchmark("renamed", [replace(first, name="other"), second])
    changes = {"method": continual.MultiTask(), "score_stages": "last"}
    before = train("before", **changes)
    changes["tasks"] = renamed
    reused, fresh = train("reused", {"reuse": before.folder}, **changes), train("fresh", **changes)
    np.testing.assert_equal(reused.load("multitask"), fresh.load("multitask"))
