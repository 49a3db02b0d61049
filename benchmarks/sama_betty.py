"""Betty's side of sama.py. It runs in an environment of its own."""

import contextlib
import sys

import torch
from harness import serve
from torch import nn
from torch.nn import functional

with contextlib.redirect_stdout(sys.stderr):
    from betty.configs import Config, EngineConfig
    from betty.engine import Engine
    from betty.problems import ImplicitProblem


class Classifier(ImplicitProblem):
    def training_step(self, batch):
        logits = self.module(batch[0])
        losses = functional.cross_entropy(logits, batch[1], reduction="none")
        entropies = -(logits.softmax(1) * logits.log_softmax(1)).sum(1)
        weights = self.weights(torch.stack([losses, entropies], 1).detach())
        return (weights[:, 0] * losses).mean()


class Weights(ImplicitProblem):
    def training_step(self, batch):
        return functional.cross_entropy(self.classifier(batch[0]), batch[1])


# Batches that are made beforehand spare it a DataLoader's time.
batches = [(torch.rand(64, 784), torch.randint(10, (64,))) for _ in range(50)]
mlp = nn.Sequential(
    nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)
)
network = nn.Sequential(nn.Linear(2, 100), nn.ReLU(), nn.Linear(100, 1), nn.Sigmoid())
base = Classifier(
    name="classifier",
    module=mlp,
    optimizer=torch.optim.SGD(mlp.parameters(), 0.01, momentum=0.9, weight_decay=5e-4),
    train_data_loader=batches,
    config=Config(type="sama", unroll_steps=5),
)
meta = Weights(
    name="weights",
    module=network,
    optimizer=torch.optim.Adam(network.parameters(), 1e-3),
    train_data_loader=batches[::-1],
    config=Config(),
)
with contextlib.redirect_stdout(sys.stderr):
    links = {"l2u": {base: [meta]}, "u2l": {meta: [base]}}
    engine = Engine(config=EngineConfig(), problems=[meta, base], dependencies=links)
    engine.train()


def run(steps):
    before = network[2].weight.clone()
    for _ in steps:
        engine.train_step()
    assert not torch.equal(before, network[2].weight), "No meta step was taken."
    return {}


serve(run)
