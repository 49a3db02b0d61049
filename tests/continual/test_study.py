import json
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from lljax import continual
from lljax.config import load_experiment
from lljax.data.tasks import Benchmark, GeneratedTasks, Task
from lljax.errors import UserError
from lljax.memory import PerClass
from lljax.models import load_t5
from lljax.models.backbone import _t5_tokens
from lljax.models.vision.convolution import convolve
from lljax.problems.scenarios import Outputs
from lljax.training import Ewc, Run


def tasks_of(*labels):
    return [Task.of(f"t{n}", *[(np.eye(3)[: len(y)], list(y))] * 2) for n, y in enumerate(labels)]


@pytest.mark.parametrize(
    ("scenario", "labels", "outputs", "class_masks"),
    [
        ("task", ["ab", "bc"], [[0, 1], [2, 3]], [[1, 1, 0, 0], [0, 0, 1, 1]]),
        ("class", ["ab", "bc"], [[0, 1], [1, 2]], [[1, 1, 0]] * 2),
        ("class", [(7, 100), (3, 20)], [[0, 1], [2, 3]], [[1, 1, 0, 0]] * 2),
        ("domain by position", ["ab", "cd"], [[0, 1], [0, 1]], [[1, 1]] * 2),
        ("domain", ["abc", "bc"], [[0, 1, 2], [1, 2]], [[1, 1, 1]] * 2),
    ],
)
def test_scenarios(scenario, labels, outputs, class_masks):
    scenario, _, match = scenario.partition(" by ")
    found = Outputs.of(scenario, tasks_of(*labels), match or "name")
    assert [each.tolist() for each in found.of_task] == outputs
    np.testing.assert_array_equal(found.class_masks(0), class_masks)


def test_another_tasks_head_is_not_trained_and_results_name_the_scenario(train):
    found = train(scenario="task", optimizer="adam", sam_rho=0.05)
    first, last = found.model("task1"), found.model()
    np.testing.assert_array_equal(last["head"]["rows"][:2], first["head"]["rows"])
    assert (
        np.abs(last["body"]["layers_0"]["kernel"] - first["body"]["layers_0"]["kernel"]).max()
        > 0.01
    )
    assert json.loads((found.folder / "results.json").read_text())["scenario"] == "task-incremental"


def test_tasks_may_be_added_since_unseen_classes_play_no_part(train):
    changes = {"method": continual.DarkReplay(), "ewc": Ewc(1.0), "kept_examples": 4}
    train("grown", tasks=GeneratedTasks(tasks=2), **changes)
    grown, whole = train("grown", **changes), train("whole", **changes)
    np.testing.assert_allclose(
        grown.model()["head"]["rows"], whole.model()["head"]["rows"], atol=1e-6
    )
    with pytest.raises(UserError, match=r"learning_rate: was 0\.1, is now 0\.2"):
        train("grown", learning_rate=0.2, **changes)


@pytest.mark.parametrize("method", [continual.ExperienceReplay, continual.AGem])
def test_running_statistics_move_once_by_the_new_and_the_replayed_batch(train, study, method):
    changes = {
        "tasks": GeneratedTasks(tasks=2, examples=8),
        "model": "random:tiny",
        "method": method(PerClass(2)),
        "ewc": Ewc(1.0),
        "sam_rho": 0.5,
        "steps": 1,
        "batch_size": 16,
    }
    found = train(**changes)
    before, after = (found.model(stage)["body"]["stem"] for stage in ("task1", "task2"))
    new = replace(study, **changes).tasks.load().tasks[1].train.inputs
    batches = [
        np.float32((images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
        for images in (new, found.load("task1", "memory")["inputs"])
    ]
    seen = [np.asarray(convolve(images, before["kernel"], 2)) for images in batches]
    for name, moment in (("mean", np.mean), ("var", np.var)):
        both = np.mean([moment(each, (0, 1, 2)) for each in seen], 0)
        expected = 0.9 * before["norm"][name] + 0.1 * both
        np.testing.assert_allclose(after["norm"][name], expected, atol=1e-5)
    fisher = found.load("task1", "fisher")["fisher"]["body"]["stem"]
    assert fisher["kernel"].max() > 0 and "mean" not in fisher["norm"]


def test_batch_statistics_do_not_depend_on_the_devices(tmp_path, start_python):
    process = start_python(Path(__file__).with_name("layouts.py"), tmp_path, devices=4)
    assert process.wait() == 0, process.output()
    one, *others = (np.load(tmp_path / name / "model.npy") for name in ("one", "mesh", "pmap"))
    for other in others:
        np.testing.assert_allclose(other, one, atol=2e-5)


def test_pairs_are_cut_longest_first_and_padding_changes_nothing(study, tmp_path):
    tokenizer = load_t5("random:tiny").tokenizer
    (short, long), texts = (
        tokenizer.encode(["x", "q z " * 9]),
        [["x", "q z " * 9], ["q z " * 9] * 2],
    )
    rows = _t5_tokens(tokenizer, texts, 12).tolist()
    assert rows == [[*short, 1, *long[: 10 - len(short)], 1], [*long[:5], 1, *long[:5], 1]]

    pairs = [("a [SEP] b", "c"), ("d", "e f")], [0, 1]
    tasks = Benchmark("pairs", [Task.of("pairs", pairs, pairs)])
    (stage,) = replace(study, tasks=tasks, model="random:tiny", max_length=64).stages(Run(tmp_path))
    whole = stage.rows()
    assert (whole["inputs"] == stage.problem.body.separator).sum(1).tolist() == [2, 2]
    tight, params = stage.problem.collate(whole) | {"seeds": np.uint32([1, 2])}, stage.load(None)
    assert tight["inputs"].shape == (2, 32)
    losses = [stage.problem.loss(params, rows).total for rows in (tight, tight | whole)]
    np.testing.assert_allclose(*losses, rtol=1e-5)


def test_a_t5_learns_to_classify(train):
    texts = ["The film was wonderful.", "The film was dreadful."] * 2, ["good", "bad"] * 2
    tasks = Benchmark("films", [Task.of("films", texts, texts)])
    changes = {"optimizer": "adam", "learning_rate": 1e-3, "steps": 10, "batch_size": 4}
    found = train(tasks=tasks, model="google/flan-t5-small", eval_batch_size=4, **changes)
    assert found.results["metrics"]["accuracy"]["average"] == 100


def test_each_starting_point_is_another_model(train):
    task = GeneratedTasks(tasks=1, classes=3)
    starts = [
        None,
        continual.MetaInit(steps=3),
        *(
            continual.SupervisedInit(task, kind, directions=2)
            for kind in ("plain", "flat", "sharp")
        ),
    ]
    runs = [
        train(str(n), tasks=GeneratedTasks(tasks=1), initialization=each)
        for n, each in enumerate(starts)
    ]
    assert len({run.model()["body"]["layers_0"]["kernel"].tobytes() for run in runs}) == len(starts)
    assert all(len(run.model()["head"]["rows"]) == 2 for run in runs)


def test_supervised_init_reports_its_minimum(train):
    task = GeneratedTasks(tasks=1)
    found = train(tasks=task, initialization=continual.SupervisedInit(task), hidden_sizes=[2])
    model, (x, y) = found.load("initial", "pretrain"), task.load().tasks[0].train
    weights, unravel = ravel_pytree(model)

    def logits(weights, x):
        layer, head = unravel(weights)["body"]["layers_0"], unravel(weights)["head"]
        hidden = jax.nn.relu(x.reshape(len(x), -1) / 255 @ layer["kernel"] + layer["bias"])
        return hidden @ head["rows"].T + head["bias"]

    def loss(weights):
        return -jax.nn.log_softmax(logits(weights, x))[np.arange(len(y)), y].mean()

    reached, test = (
        json.loads((found.folder / "initial.json").read_text()),
        task.load().tasks[0].test,
    )
    top = np.linalg.eigvalsh(jax.jit(jax.hessian(loss))(weights))[-1]
    assert reached["top_eigenvalue"] == pytest.approx(top, rel=1e-3)
    right = np.asarray(logits(weights, test.inputs)).argmax(1) == test.labels
    assert reached["accuracy"] == pytest.approx(100 * right.mean())


def test_a_random_start_is_drawn_again_as_the_run_drew_it(train):
    found = train(pretrained=False, seed=3, learning_rate=1e-12, kept_examples=4)
    run = continual.FinishedRun(found.folder)
    first, trained = (ravel_pytree(run.params(run.model(m)))[0] for m in ("initial", "task1"))
    np.testing.assert_allclose(first, trained, atol=1e-7)


def test_every_task_gets_the_head_that_metainit_made(train):
    found = train(initialization=continual.MetaInit(steps=3), learning_rate=1e-12, kept_examples=4)
    made = found.load("initial", "weights")["head"]["rows"]
    np.testing.assert_allclose(found.model()["head"]["rows"], made, atol=1e-7)
    run = continual.FinishedRun(found.folder)
    for model in ("initial", "task1"):
        np.testing.assert_allclose(run.params(run.model(model))["head"]["rows"], made, atol=1e-7)


@pytest.mark.parametrize("kind", ["images", "text"])
def test_metainit_rescales_a_resnet_or_a_bert_and_leaves_the_rest(study, tmp_path, kind):
    study = replace(study, tasks=GeneratedTasks(kind), model="random:tiny")
    with Run(tmp_path) as run:
        stage = study.stages(run)[0]
        made = continual.MetaInit(steps=1, batch_size=4).make(stage).load()
    pairs = [*zip(*map(jax.tree.leaves, (stage.load(None), made)), strict=True)]
    assert all(np.array_equal(old, new) for old, new in pairs if old.ndim == 1)
    ratios = [np.linalg.norm(new) / np.linalg.norm(old) for old, new in pairs if old.ndim > 1]
    assert min(ratios) > 0 and np.ptp(ratios) > 0.01


@pytest.mark.parametrize(
    ("model", "full_size", "is_enlarged"),
    [("random:tiny", True, True), ("random:tiny", False, False), ("mlp", True, False)],
)
def test_the_size_of_metainits_noise(study, tmp_path, monkeypatch, model, full_size, is_enlarged):
    drawn = []

    def rescale(self, problem, params, noise, seed):
        drawn.append(noise(jax.random.key(0))["inputs"])
        return params

    monkeypatch.setattr(continual.MetaInit, "rescale", rescale)
    study = replace(study, tasks=GeneratedTasks("images"), model=model, image_size=40)
    with Run(tmp_path) as run:
        stage = study.stages(run)[0]
        continual.MetaInit(full_size=full_size).make(stage)
    own = stage.problem.format.backbone.input_shape
    assert own[0] < 40 and drawn[0].shape[1:] == ((40, 40, 3) if is_enlarged else own)
    assert drawn[0].std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("name", ["split_mnist.gin", "image_pair.gin"])
def test_the_thesis_configs_have_its_starting_points(name):
    meta, sharp = (
        load_experiment([name, f"init/{kind}.gin"])[0].study.initialization
        for kind in ("meta", "sharp")
    )
    assert meta.full_size
    nudging = sharp.gamma, sharp.directions, sharp.every, sharp.curvature_examples
    assert nudging == (0.01, 20, 100, 100)


def test_a_task_that_brings_no_new_class_is_pointed_out(train, caplog):
    train(tasks=Benchmark("b", tasks_of("ab", "ab", "bc")), steps=1)
    warned = [line.split()[0] for line in caplog.messages if "no new class" in line]
    assert warned == ["t1"]


UNEQUAL = Benchmark("b", tasks_of("ab", "cde"))


@dataclass(frozen=True)
class OneHead(continual.Finetune):
    name, scenarios = "one head", ("domain",)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": OneHead()}, "one head does not fit the class-incremental scenario"),
        ({"scenario": "domain", "tasks": Benchmark("b", tasks_of("ab", "ab", "cd"))}, "no label"),
        ({"scenario": "domain", "match_domains_by": "position", "tasks": UNEQUAL}, "have 2 and 3"),
        ({"initialization": continual.SupervisedInit(GeneratedTasks())}, "must give one task"),
        ({"scenario": "classes"}, "Choose from task, domain, class"),
        ({"tasks": GeneratedTasks("text")}, "The tasks have text, and mlp reads images"),
        ({"method": continual.MultiTask(), "ewc": Ewc(1.0)}, "trains from the start"),
        ({"learning_rate": 1e30}, "not finite.*Lower LEARNING_RATE"),
    ],
)
def test_mistakes_are_named(train, changes, message):
    with pytest.raises(UserError, match=message):
        train(**changes)
