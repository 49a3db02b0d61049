import json

import numpy as np
import pytest
from PIL import Image

from lljax.data import tasks
from lljax.errors import UserError
from lljax.fingerprint import describe

UNSHARED = ["Decomp", "AAC", "DISCONN8", "RocBSO", "PDTB2L1"]
UNLABELLED = 6  # In the sample of MNLI.


def names(benchmark):
    return [task.name for task in benchmark.tasks]


def test_the_real_text_sets(shared_data):
    folder = str(shared_data / "text")
    five = tasks.FiveDatasetNlp(folder, order=2).load()
    assert names(five) == ["DBPedia", "YahooQA", "AGNews", "Amazon", "Yelp"]
    assert len({name for task in five.tasks for name in task.classes}) == 33
    assert [len(task.test.labels) for task in five.tasks] == [504, 500, 500, 500, 500]
    ten = {
        task.name: task
        for task in tasks.FifteenDatasetNlp(folder, 2, without=UNSHARED).load().tasks
    }
    assert [len(task.classes) for task in ten.values()] == [2, 2, 3, 2, 6, 2, 2, 2, 5, 10]
    for task in list(ten.values())[:8]:
        assert (len(task.train.labels), len(task.dev.labels), len(task.test.labels)) == (
            850,
            150,
            300 - (task.name == "MNLI") * UNLABELLED,
        )
    assert (ten["CoLA"].metric, ten["QQP"].train.inputs.shape[1:]) == ("matthews", (2,))
    yahoo = [names(tasks.SplitYahoo(folder, order).load()) for order in range(1, 6)]
    assert len({*map(tuple, yahoo)}) == 5
    assert all(sorted(each) == ["0-1", "2-3", "4-5", "6-7", "8-9"] for each in yahoo)


def test_split_mnist_has_each_digits_images(shared_data):
    folder = shared_data / "images"
    stored, found = np.load(folder / "mnist.npz"), tasks.SplitMnist(str(folder), order=3).load()
    assert sorted(digit for task in found.tasks for digit in task.classes) == list("0123456789")
    for task in found.tasks:
        expected = stored["x_test"][stored["y_test"] == int(task.classes[1])]
        np.testing.assert_array_equal(task.test.inputs[task.test.labels == 1, ..., 0], expected)
        assert (len(task.train.labels), len(task.dev.labels)) == (720, 80)


@pytest.fixture
def arrays(tmp_path):
    """A folder of image sets in which each pixel is its image's label."""
    for stem in ("mnist", "fashion_mnist", "cifar10", "cifar100", "svhn", "notmnist"):
        y = np.tile(np.arange(100 if stem == "cifar100" else 10, dtype=np.uint8), 10)
        x = y.reshape(-1, 1, 1)
        np.savez(tmp_path / f"{stem}.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    return str(tmp_path)


@pytest.mark.parametrize("order", [0, 2])
@pytest.mark.parametrize(
    ("images", "classes", "count"),
    [
        *[(name, 10, 2) for name in ("MNIST", "Fashion-MNIST", "SVHN", "notMNIST")],
        *[("CIFAR-10", 10, count) for count in (1, 5, 10)],
        *[("CIFAR-100", 100, count) for count in (1, 2, 10, 50)],
    ],
)
def test_any_image_set_in_equal_tasks(arrays, images, classes, count, order):
    found = tasks.SplitImages(arrays, order, images=images, tasks=count).load().tasks
    groups = np.array([np.unique(task.test.inputs) for task in found])
    assert groups.shape == (count, classes // count)
    assert sorted(groups.flat) == list(range(classes))
    assert (groups.ravel().tolist() == list(range(classes))) == (order == 0 or count == 1)
    for task, group in zip(found, groups, strict=True):
        assert len(task.name) < 30 and len(task.classes) == len(group)
        for split, each in ((task.train, 9), (task.dev, 1), (task.test, 10)):
            np.testing.assert_array_equal(group[split.labels], split.inputs.ravel())
            assert np.bincount(split.labels).tolist() == [each] * len(group)


def test_only_the_usual_splits_have_the_plain_names(arrays):
    sources = {
        tasks.SplitMnist(arrays): ("Split MNIST", "8-9"),
        tasks.SplitMnist(arrays, tasks=5): ("Split MNIST", "8-9"),
        tasks.SplitImages(arrays, images="MNIST"): ("Split MNIST", "8-9"),
        tasks.SplitMnist(arrays, tasks=2): ("Split MNIST in 2 tasks", "5-6-7-8-9"),
        tasks.SplitImages(arrays): ("Split CIFAR-10 in 5 tasks", "8-9"),
        tasks.SplitCifar(arrays): ("Split CIFAR-50", "40-41-42-43-44-45-46-47-48-49"),
        tasks.SplitCifar(arrays, tasks=25): ("Split CIFAR-50 in 25 tasks", "48-49"),
        tasks.SplitCifar(arrays, classes=100): ("Split CIFAR-100", "95-96-97-98-99"),
        tasks.SplitCifar(arrays, classes=100, tasks=2): ("Split CIFAR-100 in 2 tasks", "task2"),
    }
    for source, expected in sources.items():
        assert ((found := source.load()).name, names(found)[-1]) == expected
    assert "tasks" not in {*describe(tasks.SplitMnist()), *describe(tasks.SplitCifar())}


@pytest.mark.parametrize("count", [0, -2, 3, 20, 2.5, "5"])
def test_a_number_of_tasks_that_does_not_divide_the_classes(count):
    with pytest.raises(UserError, match=r"10 classes of CIFAR-10 .* one of 1, 2, 5, 10\.$"):
        tasks.SplitImages(tasks=count).load()
    with pytest.raises(UserError, match=r"one of 1, 2, 5, 10, 25, 50\.$"):
        tasks.SplitCifar(tasks=count).load()


def test_an_unknown_image_set_is_refused():
    with pytest.raises(UserError, match="Choose from MNIST, Fashion-MNIST, CIFAR-10"):
        tasks.SplitImages(images="cifar")


def test_one_error_names_every_missing_set(tmp_path):
    with pytest.raises(UserError) as error:
        tasks.FifteenDatasetNlp(str(tmp_path)).load()
    assert str(error.value).count("was not found") == 15
    assert "pdtb2l1/train.tsv and test.tsv" in str(error.value) and "licence" in str(error.value)


def test_the_sets_that_come_on_request(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    pairs = [{"context": "c", "hypothesis": "h", "label": y} for y in ("entailed", "not-entailed")]
    for split in ("train", "test"):
        write(f"decomp/{split}/recast_factuality_data.json", json.dumps(pairs))
        write(f"pdtb2l1/{split}.tsv", "arg1\targ2\tlabel\na\tb\tTemporal\nc\td\texpansion\n")
    rows = [
        f't\t"s" {split}\t{y}\t{split}\n'
        for split in ("train", "val", "test")
        for y in ("NoArgument", "Argument_for")
    ]
    write("aac/cloning.tsv", "topic\tsentence\tannotation\tset\n" + "".join(rows))
    header = "storyid,storytitle," + ",".join(f"sentence{n}" for n in range(1, 6))
    write("rocstories/a.csv", header + "".join(f"\n{n},t,1,2,3,4,5" for n in range(100)))
    decomp, pdtb, aac, stories = (
        tasks.TextSets(str(tmp_path), names=["Decomp", "PDTB2L1", "AAC", "RocBSO"]).load().tasks
    )
    assert (decomp.test.labels.tolist(), pdtb.test.labels.tolist()) == ([1, 0], [3, 0])
    assert aac.dev.inputs.tolist() == [["t", '"s" val']] * 2
    steps = np.diff(stories.train.inputs.astype(int)).ravel()
    np.testing.assert_array_equal(steps, 1 - 2 * stories.train.labels)


@pytest.mark.parametrize(("classes", "count", "each"), [(50, 5, 10), (100, 20, 5)])
def test_split_cifar_from_tfds(write_tfds, classes, count, each):
    import tensorflow_datasets as tfds

    features = {
        "image": tfds.features.Image(shape=(32, 32, 3)),
        "label": tfds.features.ClassLabel(num_classes=100),
    }
    rows = [{"image": np.full((32, 32, 3), n, np.uint8), "label": n} for n in range(100)]
    write_tfds(
        "cifar100/3.0.2", tfds.features.FeaturesDict(features), {"train": rows, "test": rows}
    )
    found = tasks.SplitCifar(order=1, classes=classes).load().tasks
    assert [len(task.classes) for task in found] == [each] * count
    assert sorted(int(name) for task in found for name in task.classes) == list(range(classes))
    for task in found:
        assert task.train.inputs[:, 0, 0, 0].tolist() == [
            int(task.classes[n]) for n in task.train.labels
        ]


def test_pairs_from_tfds(write_tfds):
    import tensorflow_datasets as tfds

    features = {
        "premise": tfds.features.Text(),
        "hypothesis": tfds.features.Text(),
        "label": tfds.features.ClassLabel(num_classes=3),
    }
    rows = [{"premise": "p", "hypothesis": f"h{n}", "label": n} for n in range(3)]
    write_tfds(
        "glue/mnli/2.0.0",
        tfds.features.FeaturesDict(features),
        {"train": rows, "validation_matched": rows[2:]},
    )
    (task,) = tasks.TextSets(names=["MNLI"]).load().tasks
    assert (task.test.inputs.tolist(), task.classes[task.test.labels[0]]) == (
        [["p", "h2"]],
        "mnli contradiction",
    )


def test_not_mnist_passes_over_its_broken_files(tmp_path):
    for letter in "AB":
        (folder := tmp_path / "notMNIST_small" / letter).mkdir(parents=True)
        for number in range(10):
            Image.new("L", (28, 28), ord(letter)).save(folder / f"{number}.png")
    (folder / "empty.png").touch()
    found = tasks.ImageSets(str(tmp_path), names=["notMNIST"]).load()
    inputs, labels = found.tasks[0].train
    assert found.skipped == {"unreadable images": 1}
    np.testing.assert_array_equal(inputs[:, 0, 0, 0], ord("A") + labels)


def test_a_truncated_file_of_arrays(tmp_path):
    np.savez(path := tmp_path / "mnist.npz", x_train=np.zeros(1000))
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UserError, match=r"Cannot read .*mnist\.npz"):
        tasks.SplitMnist(str(tmp_path)).load()
