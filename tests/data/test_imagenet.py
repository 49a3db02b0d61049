import numpy as np
import pytest

from lljax.data.tasks import ImageNet
from lljax.errors import UserError
from lljax.pretraining import PruningStudy, Reweighting, SamaPruning
from lljax.training import Run

COLOURS = np.array([[250, 10, 10], [10, 250, 10], [10, 10, 250]], np.uint8)


@pytest.fixture
def copy(write_tfds):
    """Wide images, whose central square has their class's colour."""
    from tensorflow_datasets import features

    def example(n):
        image = np.full((40 + n, 200, 3), 255, np.uint8)
        image[:, 40:160] = COLOURS[n % 3]
        return {"image": image, "label": n % 3, "file_name": f"n{n}.JPEG"}

    kinds = {"image": features.Image(encoding_format="jpeg"), "file_name": features.Text()}
    kinds = features.FeaturesDict(kinds | {"label": features.ClassLabel(num_classes=3)})
    splits = {"train": [*map(example, range(30))], "validation": [*map(example, range(6))]}
    return write_tfds("imagenet2012/5.1.0", kinds, splits)


def test_images_are_read_in_any_order_from_the_cache(copy):
    first = ImageNet(image_size=8, dev_share=0.2).load().tasks[0]
    for file in copy.glob("*.tfrecord*"):
        file.unlink()
    task = ImageNet(image_size=8, dev_share=0.2).load().tasks[0]
    assert task.train.fingerprint == first.train.fingerprint != task.dev.fingerprint
    assert [len(each.labels) for each in (task.train, task.dev, task.test)] == [24, 6, 6]
    assert [int(name[1:-5]) % 3 for name in task.ids] == task.train.labels.tolist()
    images, labels = task.train.take(np.array([[23, 0], [7, 7]]))
    assert np.abs(np.int32(np.asarray(images)) - COLOURS[labels][:, :, None, None]).max() < 6


def test_it_is_pruned_by_file_name(copy, tmp_path):
    pruner = SamaPruning(Reweighting(every=2), epochs=2)
    settings = {"epochs": 5, "batch_size": 6, "image_size": 8, "least_area": 0.5}
    study = PruningStudy(
        ImageNet(image_size=8), "mlp", pruner, [0.2], learning_rate=0.01, **settings
    )
    with Run(tmp_path / "run") as run:
        assert study.run(run)["metrics"]["accuracy@20%"]["average"] == 100
    assert (tmp_path / "run/kept_20.csv").read_text().count(".JPEG,") == 24


def test_a_missing_copy_says_how_to_get_it():
    with pytest.raises(UserError, match="tfds build imagenet2012"):
        ImageNet().load()
