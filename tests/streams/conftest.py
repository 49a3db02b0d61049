from dataclasses import replace

import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from lljax.data.tasks import GeneratedTasks
from lljax.streams import StreamStudy
from lljax.training import Artifact, Run

# Each task has 36 rows, so batches and intervals run across the boundary.
STUDY = StreamStudy(
    GeneratedTasks("text", tasks=2),
    "random:tiny",
    learning_rate=0.01,
    batch_size=8,
    interval=16,
    replay_size=8,
    max_length=12,
    score_dev=False,
    allow_unused=True,
)


class Finished:
    def __init__(self, folder, results):
        self.folder, self.results = folder, results

    def load(self, phase, stage=None):
        stage = stage or self.results["stages"][-1]
        return Artifact(self.folder / "artifacts" / stage / phase, "").load()

    def weights(self):
        stored = self.load("train")
        return np.asarray(ravel_pytree([stored["body"], stored["head"]])[0])


@pytest.fixture
def study():
    return STUDY


@pytest.fixture
def train(tmp_path):
    def train(name="run", settings=None, **changes):
        with Run(tmp_path / name, **settings or {}) as run:
            return Finished(run.folder, replace(STUDY, **changes).run(run))

    return train


@pytest.fixture
def stage(tmp_path):
    return STUDY.stages(Run(tmp_path))[0]
