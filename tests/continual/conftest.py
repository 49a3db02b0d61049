from dataclasses import replace

import pytest
from etils import epath

from lljax.continual import ClassificationStudy
from lljax.data.tasks import GeneratedTasks
from lljax.training import Artifact, Run

STUDY = ClassificationStudy(
    GeneratedTasks(),
    scenario="class",
    learning_rate=0.1,
    steps=6,
    batch_size=8,
    hidden_sizes=[16],
    image_size=8,
    max_length=16,
    kept_examples=0,
    allow_unused=True,
)


class Finished:
    def __init__(self, folder, results):
        self.folder, self.results = epath.Path(folder), results

    def load(self, stage, phase):
        return Artifact(self.folder / "artifacts" / stage / phase, "").load()

    def model(self, stage=None):
        stage = stage or self.results["stages"][-1]
        return self.load(stage, self.load(stage, "scores")["model"])


@pytest.fixture
def study():
    return STUDY


@pytest.fixture
def train(tmp_path):
    def train(name="run", settings=None, **changes):
        with Run(tmp_path / name, **settings or {}) as run:
            return Finished(run.folder, replace(STUDY, **changes).run(run))

    return train
