"""SAMA, with weights that a batch normalises, on each layout of four devices."""

import sys
from pathlib import Path

import numpy as np

from lljax import pretraining
from lljax.data.tasks import GeneratedTasks
from lljax.training import MeshPartitioner, PmapPartitioner, Run

STUDY = pretraining.PruningStudy(
    GeneratedTasks(tasks=1),
    "mlp",
    pretraining.SamaPruning(pretraining.Reweighting(4, 0.01, every=1), 1, meta_split="dev"),
    learning_rate=0.01,
    batch_size=8,
    hidden_sizes=[8],
)
for name, partitioner in {
    "one": MeshPartitioner(1),
    "mesh": MeshPartitioner(model_shards=2),
    "pmap": PmapPartitioner(),
}.items():
    with Run(Path(sys.argv[1]) / name, partitioner=partitioner) as run:
        scores = STUDY.pruner.scores(STUDY._prepare(run))
    np.save(run.folder / "found.npy", scores.load()["scores"])
