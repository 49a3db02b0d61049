import jax
import numpy as np
import pytest

from lljax.training import Artifact, Run
from lljax.training.checkpoints import Checkpoints


@pytest.fixture
def train(tmp_path):
    def train(study, name="run", **settings):
        with Run(tmp_path / name, **settings) as run:
            return study.run(run)

    return train


@pytest.fixture
def load(tmp_path):
    return lambda phase, name="run": Artifact(
        Run(tmp_path / name).folder / "artifacts" / phase, ""
    ).load()


@pytest.fixture
def whole_and_resumed(train, load, monkeypatch):
    """Runs a study whole, and killed at a step of a phase. Returns the results, which are equal."""

    def check(study, phase, step):
        whole, save = train(study), Checkpoints.save

        def save_and_die(self, state, progress):
            save(self, state, progress)
            if str(self.folder).endswith(phase) and progress.step == step:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Checkpoints, "save", save_and_die)
            train(study, "killed", log_every=step, checkpoint_seconds=0)
        assert train(study, "killed") == whole
        jax.tree.map(np.testing.assert_array_equal, load(phase), load(phase, "killed"))
        return whole

    return check
