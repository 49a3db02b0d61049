"""Meta-MbPA, with a replay that does not divide over them, on each layout of four devices."""

import sys
from pathlib import Path

import numpy as np
from jax.flatten_util import ravel_pytree

from lljax import streams
from lljax.data.tasks import GeneratedTasks
from lljax.memory import WriteRate
from lljax.training import Artifact, MeshPartitioner, PmapPartitioner, Run

STUDY = streams.StreamStudy(
    GeneratedTasks("text", tasks=1),
    "random:tiny",
    streams.MetaMbpa(
        WriteRate(0.5),
        streams.MetaLoss(0.1, neighbours=3, order="first", group=4),
        streams.LocalAdaptation(coarse=True, steps=2, neighbours=3),
    ),
    optimizer="sgd",
    learning_rate=0.1,
    batch_size=8,
    interval=16,
    replay_size=7,
    max_length=12,
    score_dev=False,
)
for name, partitioner in {
    "one": MeshPartitioner(1),
    "mesh": MeshPartitioner(model_shards=2),
    "pmap": PmapPartitioner(),
}.items():
    with Run(Path(sys.argv[1]) / name, partitioner=partitioner) as run:
        score = STUDY.run(run)["metrics"]["accuracy"]["average"]
    model = Artifact(run.folder / "artifacts/task1/train", "").load()
    np.save(run.folder / "found.npy", np.append(ravel_pytree(model["body"])[0], score))
