"""Augmentation, against NumPy's slices, and in a study."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from lljax import Method, Run
from lljax.continual import ClassificationStudy
from lljax.data.tasks import GeneratedTasks
from lljax.errors import UserError
from lljax.models import Augmentation
from lljax.prediction import TrainedModel

IMAGE = np.arange(1, 17, dtype=np.uint8).reshape(4, 4, 1)
SEEDS = np.random.default_rng(0).integers(2**32, size=900, dtype=np.uint32)


@pytest.mark.parametrize("mirror", [True, False])
def test_every_shift_and_mirroring_is_as_likely(mirror):
    found = np.asarray(Augmentation(1, mirror=mirror)(np.stack([IMAGE] * len(SEEDS)), SEEDS))
    padded = np.pad(IMAGE, [(1, 1), (1, 1), (0, 0)])
    ways = [padded[y : y + 4, x : x + 4] for y in range(3) for x in range(3)]
    ways += [way[:, ::-1] for way in ways if mirror]
    counts = np.array([(found == way).all((1, 2, 3)).sum() for way in ways])
    assert counts.sum() == len(SEEDS) and (np.abs(counts / counts.mean() - 1) < 0.5).all()


def test_a_study_augments_in_training_alone(tmp_path):
    tasks = GeneratedTasks(tasks=1, classes=4)
    plain = ClassificationStudy(tasks, "mlp", scenario="class", steps=20, hidden_sizes=[16])
    heads = []
    for name, augmentation in (("plain", None), ("shifted", Augmentation(1))):
        with Run(tmp_path / name) as run:
            results = replace(plain, augmentation=augmentation).run(run)
        heads.append(Run.open(run.folder).artifact("task1", "train").load()["head"]["rows"])
    assert np.abs(heads[0] - heads[1]).max() > 1e-4
    (task,) = tasks.load().tasks
    found = [each["label"] for each in TrainedModel(run.folder).predict(task.test.inputs)]
    is_right = np.array(found) == np.array(task.classes)[task.test.labels]
    assert 100 * is_right.mean() == pytest.approx(results["metrics"]["accuracy"]["average"])
    with pytest.raises(UserError, match="augmentation"), Run(run.folder) as run:
        plain.run(run)


@dataclass(frozen=True)
class Compare(Method):
    def configure(self, stage, fit, state):
        return fit.add_loss("gap", self.gap)

    def gap(self, problem, params, batch):
        return abs(problem.logits(params, batch) - problem.logits(params, batch, train=False)).sum(
            1
        )


def test_a_teacher_sees_the_same_images_as_its_student(tmp_path):
    settings = {"steps": 2, "hidden_sizes": [16], "augmentation": Augmentation(1)}
    with Run(tmp_path) as run:
        ClassificationStudy(GeneratedTasks(tasks=1), "mlp", Compare(), **settings).run(run)
    assert [row["loss/gap"] for _, row in Run.open(tmp_path).log()] == [0, 0]


def test_text_is_not_augmented(tmp_path):
    with pytest.raises(UserError, match="augmentation"):
        study = ClassificationStudy(
            GeneratedTasks("text"), "random:tiny", augmentation=Augmentation()
        )
        study.check(Run(tmp_path))
