"""A method of the user's own: its hooks, its chains, and whose results it is given."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

from lljax import Method, Run, chain, continual, methods
from lljax.data.tasks import Benchmark, GeneratedTasks
from lljax.errors import UserError
from lljax.fingerprint import digest
from lljax.memory import PerClass, WriteRate
from lljax.models import Augmentation
from lljax.prediction import TrainedModel
from lljax.problems import Choices, Predictor
from lljax.streams import StreamStudy
from lljax.train import main

SHRINK = 0.5


@dataclass(frozen=True)
class Decay(Method):
    def configure(self, stage, fit, state):
        return fit.add_transform("decay", optax.add_decayed_weights(SHRINK)) if stage.index else fit


def weights(run, stage="task2"):
    phase = run.artifact(stage, "scores").load()["model"]
    return ravel_pytree(run.artifact(stage, phase).params())[0].tolist()


def is_shared(first, second, phase):
    stored = (run.folder / "artifacts" / phase / "arrays.safetensors" for run in (first, second))
    return len({path.stat().st_ino for path in map(Path, stored)}) == 1


def test_a_method_has_its_own_scores_and_shares_the_stage_that_it_left_alone(train):
    plain = train("plain")
    own = train("own", {"reuse": plain.folder}, method=Decay())
    assert is_shared(plain, own, "task1/train") and own.manifest["method"] == "decay"
    assert weights(own) == weights(train("alone", method=Decay())) != weights(plain)


def test_edited_code_is_refused_unless_it_is_accepted_and_is_never_reused(train, monkeypatch):
    first = train(method=Decay())
    before = weights(first)
    monkeypatch.setitem(globals(), "SHRINK", 0.25)
    with pytest.raises(
        UserError, match=r"task2/train: .*code has been edited.*accept_changed_code"
    ):
        train(method=Decay())
    assert weights(train(settings={"accept_changed_code": True}, method=Decay())) == before
    settings = {"reuse": first.folder, "accept_changed_code": True}
    assert weights(train("next", settings, method=Decay())) != before


def test_a_changed_default_does_not_reuse_the_work_of_the_old_one(train, monkeypatch):
    first = train(method=methods.ExperienceReplay())
    (weight,) = (f for f in dataclasses.fields(methods.ExperienceReplay) if f.name == "weight")
    monkeypatch.setattr(weight, "default", 2.0)
    second = train("next", {"reuse": first.folder}, method=methods.ExperienceReplay(weight=2.0))
    assert weights(first) != weights(second)


def test_a_subclass_of_replay_stays_itself_in_a_stream(train):
    class Frozen(methods.ExperienceReplay):
        def configure(self, stage, fit, state):
            fit = super().configure(stage, fit, state)
            return fit.replace(trainable=lambda path: path.startswith("head/"))

    study = StreamStudy(
        GeneratedTasks("text", tasks=1), "random:tiny", batch_size=8, interval=16, max_length=12
    )
    plain = train("plain", study=study, method=methods.ExperienceReplay(WriteRate(0.5)))
    own = train("own", {"reuse": plain.folder}, study=study, method=Frozen(WriteRate(0.5)))
    first = ravel_pytree(study.stages(Run(own.folder))[0].load(None)["body"])[0]
    bodies = [
        ravel_pytree(run.artifact("task1", "train").load()["body"])[0] for run in (own, plain)
    ]
    assert np.array_equal(bodies[0], first) and not np.array_equal(bodies[1], first)


def test_a_methods_own_phase_runs_once_and_again_for_other_data(train, capsys):
    class Counting(Method):
        def consolidate(self, stage, model, state):
            return stage.map("size", lambda: print("counted") or len(stage.rows()["labels"]))

    first = train(method=Counting())
    train(method=Counting())
    assert capsys.readouterr().out.count("counted") == 2
    fewer = GeneratedTasks(tasks=2, examples=10)
    other = train("other", {"reuse": first.folder}, method=Counting(), tasks=fewer)
    assert [run.artifact("task2", "size").load() for run in (first, other)] == [36, 18]


def test_what_a_view_shows_is_what_is_stored_and_scored(train):
    class Offset(Method):
        def configure(self, stage, fit, state):
            def view(params):
                return {
                    "body": params["body"],
                    "head": optax.tree.add(params["head"], params["more"]),
                }

            fit = fit.add_params("more", lambda params: optax.tree.zeros_like(params["head"]))
            return fit.replace(view=view, trainable=lambda path: not path.startswith("head/"))

    np.testing.assert_allclose(weights(train("own", method=Offset())), weights(train()), atol=1e-6)


def test_a_memory_that_a_method_annotates_is_its_own_and_its_state_is_not_shown(train):
    @dataclass(frozen=True)
    class Marking(Method):
        mark: int

        def consolidate(self, stage, model, state):
            stage.remember(
                PerClass(), None, lambda new: {"mark": new["labels"][:, None] * 0 + self.mark}
            )
            return stage.map("words", len, secret) and secret

        def configure(self, stage, fit, state):
            return fit.replace() if state else fit

    secret = "a user's text"
    first = train("first", method=Marking(1))
    second = train("second", {"reuse": first.folder}, method=Marking(2))
    assert second.artifact("task1", "memory").load()["mark"].tolist() == [[2], [2]]
    assert secret not in (first.folder / "phases.json").read_text()


def test_each_variant_of_a_sweep_has_its_own_bindings_of_a_users_function(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "late.py").write_text(
        "import gin, lljax\n@gin.configurable\ndef rho(value):\n    return value\n"
        "@gin.register\nclass Late(lljax.Method):\n    def configure(self, stage, fit, state):\n"
        "        return fit.replace(budget=lljax.training.Budget(2, rate=rho()))\n"
    )
    variants = {name: [f"rho.value = {value}"] for name, value in (("a", 0.5), ("b", 0.25))}
    lines = ["import late", "METHOD = @Late()", f"MODEL_DIR = '{tmp_path}/runs'"]
    lines += ["Experiment.sweep = @Sweep()", f"Sweep.variants = {variants}"]
    files = ["--gin_file=split_mnist.gin", "--gin_file=smoke.gin"]
    main([*files, *(f"--gin_bindings={line}" for line in lines)])
    runs = [Run.open(tmp_path / "runs" / name / "seed_0") for name in variants]
    first, second = (next(iter(run.phases.values())) for run in runs)
    assert (first.budget["rate"], second.budget["rate"]) == (0.5, 0.25)
    assert first.inputs["methods"] != second.inputs["methods"]


@pytest.mark.parametrize("name", ["prepare", "configur", "consolidated"])
def test_a_hook_that_would_never_be_called_is_refused(train, name):
    with pytest.raises(UserError, match=f"Mine.{name} is not a hook"):
        train(method=type("Mine", (Method,), {name: lambda *_: None})())


def test_a_method_that_a_run_has_changed_is_not_run_again(train):
    class Hoarding(Method):
        def __init__(self):
            self.seen = []

        def consolidate(self, stage, model, state):
            self.seen.append(stage.name)

    train(method=(method := Hoarding()))
    with pytest.raises(UserError, match="Make a new one for each run"):
        train("next", method=method)


def test_a_predictor_of_ones_own_answers_when_its_class_is_given(train):
    @dataclass(frozen=True)
    class Contrary(Predictor):
        inner: Predictor

        def start(self, runtime):
            choose = self.inner.start(runtime)
            return lambda rows, task: Choices(-choose(rows, task).logits)

    class Stubborn(Method):
        def predictor(self, stage, predictor, state):
            return Contrary(predictor)

    run = train(method=Stubborn(), tasks=(tasks := GeneratedTasks(tasks=1)), steps=30)
    with pytest.raises(UserError, match="among TrainedModel's `classes`"):
        TrainedModel(run.folder)
    example = tasks.load().tasks[0].test.inputs[:1]
    assert (
        TrainedModel(run.folder, classes=[Contrary]).predict(example)[0]["label"] == "task1 class 1"
    )
    assert run.read("results.json")["metrics"]["accuracy"]["average"] == 0


def test_a_chain_is_the_same_as_the_studys_own_settings(train):
    replay, ewc = methods.ExperienceReplay(), methods.Ewc(3.0)
    chained = train("chained", method=chain(ewc, chain(replay, methods.Sam(0.1))))
    assert weights(chained) == weights(train("set", method=replay, ewc=ewc, sam_rho=0.1))
    assert chained.manifest["method"] == "ewc+er+sam"


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("er", "'er' is not a method"),
        (Decay, "'Decay' is not a method. Give an instance"),
        (chain(methods.McSgd(), methods.MultiTask()), "each train their own way"),
        (chain(Decay(), methods.MultiTask()), "Put it first in the chain"),
        (chain(Decay(), Decay()), "Two methods add 'decay'"),
    ],
)
def test_what_cannot_run_is_refused(train, method, message):
    with pytest.raises(UserError, match=message):
        train(method=method)


REPLAY = {"method": methods.DarkReplay(PerClass(2)), "ewc": methods.Ewc(3.0, examples=8)}
CHANGES = {
    "tasks": GeneratedTasks(tasks=2, examples=10),
    "model": "random:tiny",
    "method": methods.DarkReplay(PerClass(3)),
    "scenario": "task",
    "match_domains_by": "position",
    "pretrained": False,
    "initialization": methods.MetaInit(steps=1),
    "optimizer": "adam",
    "learning_rate": 0.2,
    "linear_decay": True,
    "epochs": 2,
    "steps": 7,
    "batch_size": 4,
    "sam_rho": 0.1,
    "ewc": methods.Ewc(4.0, examples=8),
    "seed": 1,
    "dtype": "bfloat16",
    "max_length": 9,
    "image_size": 4,
    "hidden_sizes": [8],
    "tokenizer": "random:tiny",
    "eval_batch_size": 64,
    "kept_examples": 2,
    "allow_unused": True,
    "augmentation": Augmentation(1),
}


def test_each_setting_changes_the_fingerprint_or_else_not_the_result(train):
    assert set(CHANGES) == {f.name for f in dataclasses.fields(continual.ClassificationStudy)}
    first = train("first", **REPLAY)
    for name, value in CHANGES.items():
        try:
            train("first", **REPLAY | {name: value})
        except UserError as error:
            assert "would alter" in str(error)
        else:
            assert weights(train(name, **REPLAY | {name: value})) == weights(first), name


class OnDevData(Method):
    def configure(self, stage, fit, state):
        stage.map("note", digest, ["a secret"])
        return fit.add_replay(stage.batches(stage.data.rows("dev"), "replay"))


def test_a_users_method_records_the_dev_data_and_none_of_its_arguments(train):
    task = GeneratedTasks(tasks=1).load().tasks[0]
    runs = []
    for name, split in (("first", task.train), ("second", task.test)):
        tasks = Benchmark("mine", [dataclasses.replace(task, dev=split)])
        runs.append(train(name, tasks=tasks, method=OnDevData()))
    assert len({run.phases["task1/train"].fingerprint for run in runs}) == 2
    assert "secret" not in (runs[0].folder / "phases.json").read_text()
