"""A study and a problem from outside the package, and the mistakes that their authors make."""

from dataclasses import dataclass, replace

import numpy as np
import optax
import pytest

from lljax import Method, Run, chain
from lljax.errors import UserError
from lljax.memory import Reservoir
from lljax.methods import ExperienceReplay, Finetune
from lljax.study import Study
from lljax.training import Epochs, Problem, Sums, Table

X = np.float32(np.random.default_rng(0).normal(size=(32, 3)))
ROWS = {"inputs": X, "labels": X @ np.float32([1, -2, 3])}


@dataclass(frozen=True)
class Regression(Problem):
    def pretrained(self):
        return {"body": {"weights": np.zeros(3, np.float32)}}

    def errors(self, params, batch):
        return (batch["inputs"] @ params["body"]["weights"] - batch["labels"]) ** 2

    def loss(self, params, batch):
        return Sums({"error": self.errors(params, batch).sum()}, len(batch["labels"]))

    def score(self, apply, params, rows):
        return {"r2": 100 * (1 - apply(self.errors, params, rows).mean() / rows["labels"].var())}


@dataclass(frozen=True)
class Lines(Study):
    method: Method = Finetune()  # noqa: RUF009
    rate: float = 0.1
    problem: Problem = Regression()

    def stages(self, run):
        tables = [Table(name, {"train": ROWS, "test": ROWS}) for name in ("first", "second")]
        return self.stages_of(run, [(table, self.problem) for table in tables])

    def plain_fit(self, stage):
        return stage.fit_on(Epochs([stage.data], 8, epochs=10), optax.sgd(self.rate))


def train(folder, **settings):
    with Run(folder) as run:
        return Lines(**settings).run(run)


def test_it_learns_keeps_a_small_memory_and_notices_another_optimizer(tmp_path):
    assert train(tmp_path, method=ExperienceReplay())["metrics"]["r2"]["average"] > 99.9
    assert len(Run.open(tmp_path).artifact("second", "memory").load()["labels"]) == 2
    with pytest.raises(UserError, match="optimizer"):
        train(tmp_path, method=ExperienceReplay(), rate=0.2)


class OnMemoryAlone(Method):
    def configure(self, stage, fit, state):
        def notes(rows):
            return {
                "one": rows["labels"],
                "cube": np.ones((len(rows["labels"]), 2, 1 + stage.index)),
            }

        memory = stage.remember(Reservoir(24), state, notes)
        return stage.starting_from(fit, None).train_on(stage.batches(memory.load, "main"))

    def consolidate(self, stage, model, state):
        return stage.artifacts["memory"]


def test_a_fit_on_an_annotated_memory_keeps_its_batch_size(tmp_path):
    train(tmp_path, method=OnMemoryAlone())
    run = Run.open(tmp_path)
    assert run.phases["second/train"].budget["steps"] == 24 / 8
    memory = run.artifact("second", "memory").load()
    assert memory["cube"].shape == (24, 2, 2) and (memory["one"] == memory["labels"]).all()


class DropsItsMemory(Method):
    def consolidate(self, stage, model, state):
        stage.remember(Reservoir(4), state)


class ReplaysRows(Method):
    def configure(self, stage, fit, state):
        return fit.add_replay(stage.rows)


class BareLoss(Regression):
    def loss(self, params, batch):
        return self.errors(params, batch).mean()


class BareScore(Regression):
    def score(self, apply, params, rows):
        return 1.0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": DropsItsMemory()}, "Return what stage.remember returns"),
        ({"method": ReplaysRows()}, "stage.batches"),
        ({"method": ExperienceReplay(200)}, r"cannot be 200. Give a policy"),
        ({"method": ExperienceReplay(Reservoir)}, r"such as Reservoir\(200\)"),
        ({"method": chain(OnMemoryAlone(), ExperienceReplay())}, "A chain has one memory"),
        ({"problem": BareLoss()}, "must return lljax.training.Sums"),
        ({"problem": BareScore()}, "dict of finite numbers"),
    ],
)
def test_a_mistake_is_named(settings, message, tmp_path):
    with pytest.raises(UserError, match=message):
        train(tmp_path, **settings)


def test_a_table_refuses_unknown_splits_and_ragged_columns():
    with pytest.raises(UserError, match="may have 'dev' and 'test'"):
        Table("mine", {"train": ROWS, "val": ROWS})
    with pytest.raises(UserError, match="differ in length"):
        replace(Table("mine", {"train": ROWS}), splits={"train": ROWS | {"inputs": X[1:]}}).rows()
