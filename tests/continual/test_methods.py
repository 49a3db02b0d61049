"""One contract for every method, and each method's first steps against NumPy."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from sklearn.datasets import load_digits

from lljax import continual
from lljax.data.tasks import Benchmark, GeneratedTasks, Task
from lljax.memory import ClassBalanced, PerClass
from lljax.training import Ewc, Run
from lljax.training.checkpoints import Checkpoints

TWO = GeneratedTasks(tasks=2)
# Each method's settings, and the same at zero strength.
METHODS = {
    "ewc": ({"ewc": Ewc(10.0)}, {"ewc": Ewc(0.0)}),
    "online_ewc": ({"ewc": Ewc(10.0, decay=0.5, labels="model")}, {"ewc": Ewc(0.0, decay=0.5)}),
    "er": (continual.ExperienceReplay(), continual.ExperienceReplay(weight=0.0)),
    "agem": (continual.AGem(), continual.AGem(PerClass(0))),
    "der_pp": (continual.DarkReplay(), continual.DarkReplay(alpha=0.0, beta=0.0)),
    "stable_sgd": (continual.StableSgd(), continual.StableSgd(decay=1.0, dropout=0.0)),
    "mc_sgd": (
        continual.McSgd(points=2, step_share=1.0),
        continual.McSgd(start=1.0, rate_factor=1e-9),
    ),
    "multitask": (continual.MultiTask(), None),
    "finetune": (continual.Finetune(), None),
}


class KilledError(Exception):
    pass


def flat(params):
    return np.asarray(ravel_pytree(params)[0])


@pytest.fixture(scope="module")
def finetuned():
    return {}


@pytest.mark.parametrize("name", METHODS)
def test_the_contract_holds_under_sam(
    train, finetuned, tmp_path, tmp_path_factory, monkeypatch, name
):
    def run(folder, method, **settings):
        changes = method if isinstance(method, dict) else {"method": method}
        return train(folder, settings, tasks=TWO, sam_rho=0.05, **changes)

    if not finetuned:
        finetuned["run"] = run(tmp_path_factory.mktemp("finetuned"), {})  # It outlasts this test.
    plain, (strong, zero) = finetuned["run"], METHODS[name]
    whole = run("whole", strong, reuse=plain.folder)
    assert np.array_equal(flat(whole.model()), flat(plain.model())) == (name == "finetune")
    if zero:
        ours = run("zero", zero, reuse=plain.folder).model()
        np.testing.assert_allclose(flat(ours), flat(plain.model()), atol=1e-6)

    save, last = Checkpoints.save, whole.load("task2", "scores")["model"]

    def save_and_die(self, state, progress):
        save(self, state, progress)
        if self.folder.parts[-2:] == ("task2", last):
            raise KilledError

    with monkeypatch.context() as patch, pytest.raises(KilledError):
        patch.setattr(Checkpoints, "save", save_and_die)
        run("killed", strong, log_every=3, checkpoint_seconds=0)
    assert (tmp_path / "killed/checkpoints/task2" / last / "3").exists()
    resumed = run("killed", strong)
    assert resumed.results == whole.results
    np.testing.assert_array_equal(flat(resumed.model()), flat(whole.model()))


def linear_tasks():
    generator = np.random.default_rng(0)
    parts = [(generator.normal(size=(4, 3)), [f"{name}{n % 2}" for n in range(4)]) for name in "ab"]
    return Benchmark("linear", [Task.of(p[1][0], p, p, dev_share=0) for p in parts])


def matrix(model, rows=4):
    head = np.column_stack([model["head"]["rows"], model["head"]["bias"]])
    return np.float64(head[:rows])


def gradient(weights, x, y):
    """Of a linear softmax classifier's mean loss. `x` ends in a column of ones."""
    shares = np.exp(x @ weights.T)
    return (shares / shares.sum(1, keepdims=True) - np.eye(len(weights))[y]).T @ x / len(x)


@pytest.mark.parametrize("rho", [None, 0.3])
@pytest.mark.parametrize("name", ["er", "agem", "der_pp", "ewc", "mc_sgd", "stable_sgd"])
def test_whole_batch_steps_match_numpy(train, study, tmp_path, name, rho):
    tasks, memory = linear_tasks(), PerClass(2)
    changes = {
        "er": {"method": continual.ExperienceReplay(memory, 0.7)},
        "agem": {"method": continual.AGem(memory)},
        "der_pp": {"method": continual.DarkReplay(memory, 0.3, 0.7)},
        "ewc": {"ewc": Ewc(2.0)},
        "mc_sgd": {"method": continual.McSgd(memory, points=4, step_share=1.0)},
        "stable_sgd": {"method": continual.StableSgd(0.4, decay=0.5, dropout=None)},
    }[name] | {"tasks": tasks, "hidden_sizes": [], "batch_size": 4, "steps": 3, "sam_rho": rho}
    found = train(**changes)
    stage = replace(study, **changes).stages(Run(tmp_path / "unused"))[0]
    start = matrix(stage.problem.allocate(found.model("a0")))
    old, new = (np.column_stack([task.train.inputs, np.ones(4)]) for task in tasks.tasks)
    labels = np.arange(4) % 2

    def descend(w, of):
        for _ in range(3):
            uphill = (rho or 0) * of(w) / np.linalg.norm(of(w))
            w = w - (0.2 if name == "stable_sgd" else 0.1) * of(w + uphill)
        return w

    def own(w):
        return gradient(w, new, labels + 2)

    def whole(w):
        g, r = own(w), gradient(w, old, labels)
        if name == "der_pp":
            stored = old @ start.T * [1, 1, 0, 0]
            return g + 0.7 * r + 0.3 * 2 * (old @ w.T - stored).T @ old / 16
        if name == "ewc":
            each = [gradient(start[:2], old[[n]], labels[[n]]) ** 2 for n in range(4)]
            return g + 2 * 2.0 * np.pad(np.mean(each, 0), [(0, 2), (0, 0)]) * (w - start)
        if name == "mc_sgd":
            return (
                sum(
                    a
                    * (
                        gradient(start + a * (w - start), old, labels)
                        + own(tuned + a * (w - tuned))
                    )
                    for a in (0.25, 0.5, 0.75, 1)
                )
                / 4
            )
        if name == "agem":
            assert np.vdot(g, r) < 0
            return g - np.vdot(g, r) / np.vdot(r, r) * r
        return g + 0.7 * r if name == "er" else g

    tuned = descend(start, own)
    expected = descend(start + 0.25 * (tuned - start) * (name == "mc_sgd"), whole)
    np.testing.assert_allclose(matrix(found.model()), expected, atol=1e-5)


def test_online_ewc_fades_the_earlier_fisher(train):
    runs = [train(str(decay), ewc=Ewc(0.0, decay=decay)) for decay in (0.25, 1.0)]
    first = runs[0].load("task1", "fisher")["fisher"]["body"]
    faded, whole = (flat(run.load("task2", "fisher")["fisher"]["body"]) for run in runs)
    assert flat(first).max() > 1e-3
    np.testing.assert_allclose(whole - faded, 0.75 * flat(first), atol=1e-6)


def test_multitask_descends_from_the_first_weights_on_all_tasks(train, study, tmp_path):
    tasks = linear_tasks()
    changes = {"tasks": tasks, "hidden_sizes": [], "batch_size": 8, "steps": 2}
    weights = matrix(replace(study, **changes).stages(Run(tmp_path / "unused"))[0].load(None))
    x = np.column_stack([np.concatenate([task.train.inputs for task in tasks.tasks]), np.ones(8)])
    for _ in range(4):
        weights -= 0.1 * gradient(weights, x, [0, 1, 0, 1, 2, 3, 2, 3])
    found = train(method=continual.MultiTask(), **changes)
    np.testing.assert_allclose(matrix(found.model()), weights, atol=1e-5)


def test_replay_keeps_real_digits_that_finetuning_forgets(train):
    x, y = load_digits(return_X_y=True)
    tasks, held = [], np.arange(len(y)) % 4 == 0
    for pair in range(5):
        train_rows, test_rows = (y // 2 == pair) & ~held, (y // 2 == pair) & held
        splits = [(x[rows] / 16, y[rows]) for rows in (train_rows, test_rows)]
        tasks.append(Task.of(str(pair), *splits))
    changes = {"tasks": Benchmark("digits", tasks), "steps": 200, "hidden_sizes": [64]}

    def accuracy(name, **more):
        return train(name, {"log_every": 100}, **changes | more).results["metrics"]["accuracy"]

    plain = accuracy("plain")
    assert plain["learning"] > 95 and plain["average"] < 30
    assert accuracy("er", method=continual.ExperienceReplay(ClassBalanced(200)))["average"] > 88
    assert accuracy("known", scenario="task")["average"] > 85


def test_dark_replay_keeps_each_example_with_the_scores_that_it_had(train):
    found = train(method=continual.DarkReplay(ClassBalanced(6)))
    first, second = (found.load(stage, "memory") for stage in ("task1", "task2"))
    assert sorted(np.bincount(second["labels"])) == [1, 1, 2, 2]
    for memory, task in ((first, 0), (second, 0), (second, 1)):
        model, rows = found.model(f"task{task + 1}"), memory["tasks"] == task
        layer, x = model["body"]["layers_0"], memory["inputs"][rows].reshape(-1, 64) / 255
        scores = jax.nn.relu(x @ layer["kernel"] + layer["bias"]) @ model["head"]["rows"].T
        scores = np.pad(scores + model["head"]["bias"], [(0, 0), (0, 4)])
        np.testing.assert_allclose(
            memory["scores"][rows], scores[:, : memory["scores"].shape[1]], atol=1e-5
        )
