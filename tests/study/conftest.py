from dataclasses import replace

import pytest

from lljax.continual import ClassificationStudy
from lljax.data.tasks import GeneratedTasks
from lljax.training import Run

STUDY = ClassificationStudy(
    GeneratedTasks(tasks=2),
    scenario="class",
    learning_rate=0.1,
    steps=6,
    batch_size=8,
    hidden_sizes=[16],
    image_size=8,
    allow_unused=True,
)


@pytest.fixture
def train(tmp_path):
    """Returns the folder, open for reading."""

    def train(name="run", settings=None, study=STUDY, **changes):
        with Run(tmp_path / name, **settings or {}) as run:
            replace(study, **changes).run(run)
        return Run.open(run.folder)

    return train
