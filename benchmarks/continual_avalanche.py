"""Avalanche's side of continual.py, at the settings of small/split_mnist.gin."""

import sys

import numpy as np
import torch
from avalanche import training
from avalanche.benchmarks import nc_benchmark
from avalanche.evaluation.metrics import accuracy_metrics
from avalanche.training.plugins import EvaluationPlugin
from harness import serve
from torch import nn

case, data_dir, images, epochs = sys.argv[1:]
STRATEGY, SETTINGS = {
    "finetune": (training.Naive, {}),
    "ewc": (training.EWC, {"ewc_lambda": 1.0}),
    "er": (training.Replay, {"mem_size": 200}),
    "agem": (training.AGEM, {"patterns_per_exp": 40, "sample_size": 10}),
}[case]


def dataset(split):
    stored = np.load(f"{data_dir}/{images.lower().replace('-', '_')}.npz")
    x, y = (
        torch.tensor(stored[f"x_{split}"]).flatten(1) / 255,
        torch.tensor(stored[f"y_{split}"]).long(),
    )
    data = torch.utils.data.TensorDataset(x, y)
    data.targets = y.tolist()
    return data


def run(seeds):
    torch.manual_seed(seeds.start)
    tasks = nc_benchmark(dataset("train"), dataset("test"), 5, task_labels=False, shuffle=False)
    model = nn.Sequential(
        nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)
    )
    strategy = STRATEGY(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), 0.05),
        criterion=nn.CrossEntropyLoss(),
        train_mb_size=10,
        train_epochs=int(epochs),
        eval_mb_size=128,
        evaluator=EvaluationPlugin(accuracy_metrics(stream=True), loggers=[]),
        **SETTINGS,
    )
    for stage, task in enumerate(tasks.train_stream):
        strategy.train(task)
        scores = strategy.eval(tasks.test_stream[: stage + 1])
    return {"accuracy": 100 * scores["Top1_Acc_Stream/eval_phase/test_stream/Task000"]}


serve(run)
