"""Trains with per-shard SAM on four devices. test_layouts.py runs this and compares."""

import json
import math
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from conftest import Regression, Rows

from lljax import dsi
from lljax.data import GeneratedCorpora
from lljax.errors import UserError
from lljax.training import Budget, Fit, MeshPartitioner, PmapPartitioner, Run
from lljax.training.logs import read_rows
from lljax.transforms import EwcState, ewc_penalty, replay_mixing

PAST = EwcState({"w": jnp.float32([1, 0, 2])}, {"w": jnp.float32([0, 1, 1])})
ADD_UP = optax.GradientTransformation(
    optax.tree.zeros_like, lambda grads, total, params: (grads, optax.tree.add(total, grads))
)


@dataclass(frozen=True)
class Tracking(Regression):
    """Has a running statistic, as a batch norm does: the mean of the last batch's inputs."""

    def loss(self, params, batch):
        moved = {"mean": jax.lax.pmean(batch[0].mean(0), "data")}
        return super().loss(params, batch)._replace(statistics=moved)

    def is_statistic(self, path):
        return path == "mean"


FIT = (
    Fit(
        Tracking(),
        lambda: {"w": np.zeros(3, "f4"), "b": np.ones(1, "f4"), "mean": np.zeros(3, "f4")},
        {"main": Rows(), "replay": Rows(seed=1)},
        optax.sgd(0.1, momentum=0.5),
        Budget(5),
        sam_rho=0.3,
        trainable=lambda path: path != "b",
    )
    .add_transform("replay", replay_mixing(0.25))
    .add_transform("ewc", ewc_penalty(0.1, PAST))
    .add_penalty("decay", lambda params: 1 + 0.05 * (params["w"] ** 2).sum())
    .add_transform("total", ADD_UP, keep=True)
)
ACCUMULATED = FIT.replace(microbatches=2, trainable=lambda path: path == "w")
LAYOUTS = {
    "whole": (FIT, MeshPartitioner()),
    "mesh": (FIT, MeshPartitioner(sam_per_shard=True)),
    "pmap": (FIT, PmapPartitioner(sam_per_shard=True)),
    "two": (ACCUMULATED, MeshPartitioner(model_shards=2, sam_per_shard=True)),
}


def train(folder, fit, partitioner):
    with Run(folder, partitioner=partitioner, log_every=1) as run:
        model = run.fit("A", "train", fit)
    arrays = model.params() | {"total": model.kept("total")["w"]}
    losses = [row["loss"] for row in read_rows(folder)]
    return {name: each.tolist() for name, each in arrays.items()} | {"losses": losses}


def refusal(folder, fit, partitioner):
    try:
        train(folder, fit, partitioner)
    except UserError as error:
        return str(error)


def sent(partitioner):
    """The elements that go through collectives in a T5's step, as XLA has compiled it."""
    first = dsi.Training(Budget(1), sam_rho=0.05)
    setup = GeneratedCorpora(updates=0), "random:tiny", dsi.ThesisRecipe(), dsi.ContinualIndexing()
    study = dsi.DsiStudy(*setup, first=first, update=first, batch_size=8)
    step = next(each for each in study.programs(partitioner) if each.is_step)
    collective = r"= (.*?) (?:all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter)\("
    results = " ".join(re.findall(collective, step.lower().compile().as_text()))
    return sum(math.prod(json.loads(shape)) for shape in re.findall(r"\[[\d,]*\]", results))


if __name__ == "__main__":
    root = Path(sys.argv[1])
    assert jax.device_count() == 4
    found = {name: train(root / name, *layout) for name, layout in LAYOUTS.items()}
    found["moved"] = {
        "to pmap": refusal(root / "mesh", *LAYOUTS["pmap"]),
        "to one": refusal(root / "whole", FIT, MeshPartitioner(1, sam_per_shard=True)),
        "to two": refusal(root / "mesh", FIT, MeshPartitioner(2, sam_per_shard=True)),
    }
    mesh = MeshPartitioner()
    found["sent"] = [sent(replace(mesh, sam_per_shard=each)) for each in (False, True)]
    (root / "found.json").write_text(json.dumps(found))
