import gzip
import itertools
import json

import numpy as np
import pytest
from PIL import Image

from lljax.data.tasks import OwnTasks, Task
from lljax.data.tasks.task import in_order
from lljax.errors import UserError

CLEAN = 'text,label\n"fine, thanks",1\nbad,0\n007,1\n'


def write(folder, name="train.csv", text=CLEAN, task="mood"):
    (folder / task).mkdir(exist_ok=True)
    content = text.encode()
    (folder / task / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("train.csv", CLEAN),
        ("train.csv", 'text,label\n"fine, thanks",１\n\ufeffText,Label\nbad,0\n007,1\n'),
        (
            "Train.CSV",
            "\ufeffExport\r\n\r\nLabel;TEXT\r\n1.0;fine, thanks\r\n;\r\n0.0;bad\r\n1.0;007\r\n",
        ),
        ("train.tsv.gz", "id\ttext\tlabel\n1\tfine, thanks\t 1\n2\tbad\t0\n3\t007\t1"),
        (
            "train.jsonl",
            "\n".join(
                json.dumps({"Text": t, "label": y})
                for t, y in [("fine, thanks", 1), ("bad", 0), ("007", 1.0)]
            ),
        ),
    ],
)
def test_a_file_as_people_save_it(tmp_path, name, text):
    write(tmp_path, name, text)
    write(tmp_path, "test.csv")
    (task,) = OwnTasks(str(tmp_path)).load().tasks
    assert task.classes == ("0", "1")
    assert (task.train.inputs.tolist(), task.train.labels.tolist()) == (
        ["fine, thanks", "bad", "007"],
        [1, 0, 1],
    )


def test_order_letter_case_pairs_and_rows_left_out(tmp_path):
    for task in ("task10", "Task2"):
        write(tmp_path, "train.csv", "text,b,label\nx,y,True\nz,,false\n,,true\n", task)
        write(tmp_path, "test.jsonl", '{"text": "x", "b": "y", "label": true}', task)
    found = OwnTasks(str(tmp_path), pair_column="b").load()
    assert [task.name for task in found.tasks] == ["Task2", "task10"]
    assert found.tasks[0].keys == ("false", "true")
    assert found.tasks[0].train.inputs.tolist() == [["x", "y"], ["z", ""]]
    assert found.skipped == {"rows with no text": 2}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "test.csv",
            "text,label\nhm,2\n",
            "the label '2' is in the test data but not in the training",
        ),
        ("train.csv", "text,label\na,0\nb,0\n", "only one class, '0'"),
        ("train.csv", "text,label\na,0\nb,\n", r'train.csv, line 3: "label" is empty'),
        ("train.csv", "text,label\na,0\nb,#N/A\n", r'line 3: "label" is #N/A'),
        ("train.csv", "text,label\na,0\nb,#DIV/0!\n", r'line 3: "label" is #DIV/0!'),
        ("train.csv", "sentence,label\na,0\n", "expected a header with the columns text, label"),
        ("train.csv", "text,label\n", "train data of the task mood has no examples"),
        ("train.tsv", CLEAN, "could be the train data. Keep one"),
    ],
)
def test_faulty_files_are_named(tmp_path, name, text, message):
    write(tmp_path)
    write(tmp_path, "test.csv", "text,label\na,0\n")
    write(tmp_path, name, text)
    with pytest.raises(UserError, match=message):
        OwnTasks(str(tmp_path)).load().tasks[0].check_labels()


def test_images_of_any_mode_and_size(tmp_path):
    images = {
        "gray/a.PNG": Image.new("L", (9, 5), 128),
        "gray/deep/b.png": Image.new("I;16", (4, 4), 128 * 257),
        "gray/e.pgm": Image.new("I;16", (4, 4), 128 * 257),
        "gray/.ipynb_checkpoints/a.png": Image.new("L", (9, 5), 0),
        "white/b.jfif": Image.new("L", (3, 3), 255),
        "white/c.png": Image.new("RGBA", (3, 3), (0, 0, 0, 0)),
        "white/d.jpg": Image.new("CMYK", (20, 30), (0, 0, 0, 0)),
    }
    for split in ("train", "test"):
        for name, image in images.items():
            (path := tmp_path / "shades" / split / name).parent.mkdir(parents=True, exist_ok=True)
            image.save(path)
        path.with_name("Thumbs.db").touch()
    found = OwnTasks(str(tmp_path), image_size=4).load()
    inputs, labels = found.tasks[0].train
    np.testing.assert_array_equal(
        inputs, np.broadcast_to(np.reshape([128] * 3 + [255] * 3, (6, 1, 1, 1)), (6, 4, 4, 3))
    )
    assert (labels.tolist(), found.skipped) == (
        [0, 0, 0, 1, 1, 1],
        {"files that are not images": 2},
    )
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(UserError, match=r"Cannot read the image .*d\.jpg"):
        OwnTasks(str(tmp_path)).load()


@pytest.mark.parametrize("name", ["photo.heic", "depth.tif"])
def test_an_image_that_cannot_be_taken_as_it_is_stops_the_run(tmp_path, name):
    for split in ("train", "test"):
        (folder := tmp_path / "task" / split / "__background__").mkdir(parents=True)
        Image.new("F", (4, 4), 0.5).save(folder / name, "TIFF")
    with pytest.raises(UserError, match=f"Cannot read the image .*{name}"):
        OwnTasks(str(tmp_path)).load()


@pytest.mark.parametrize("label", [None, np.nan, " "])
def test_a_missing_label_is_no_class(label):
    with pytest.raises(UserError, match="empty, None or NaN"):
        Task.of("t", *[(np.eye(3), [0, 1, label])] * 2)


@pytest.mark.parametrize("names", ["a", "ab", "abc", "abcd"])
def test_orders_all_differ_and_open_by_turns(names):
    every = set(itertools.permutations(names))
    orders = [tuple(in_order(names, order + 1)) for order in range(len(every))]
    assert set(orders) == every
    assert {order[0] for order in orders[: len(names)]} == set(names)
    with pytest.raises(UserError, match=f"orders 0 to {len(every)}"):
        in_order(names, len(every) + 1)


def test_the_dev_split_is_apart_and_in_proportion():
    x, y = np.arange(101.0)[:, None], [0] * 80 + [1] * 20 + [2]
    task = Task.of("t", (x, y), (x, y))
    assert np.bincount(task.dev.labels).tolist() == [8, 2]
    assert sorted([*task.train.inputs.ravel(), *task.dev.inputs.ravel()]) == list(range(101))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (np.zeros((2, 4, 4)), "Give images as uint8"),
        ([[1.0], [np.nan]], "not finite"),
        ([[1.0], [1.0, 2.0]], "different shapes"),
        (["a", None], "all strings"),
        (["a"], "one label for each"),
    ],
)
def test_faulty_arrays_are_named(inputs, message):
    with pytest.raises(UserError, match=message):
        Task.of("t", (inputs, [0, 1]), (inputs, [0, 1]))


def test_labels_fold_their_spaces_and_are_never_rows():
    texts, labels = list("abcd"), ["not spam", "not  spam", "spam", "spam"]
    assert list(Task.of("t", (texts, labels), (texts, labels), dev_share=0).classes) == [
        "not spam",
        "spam",
    ]
    for labels in (np.eye(4), np.arange(4)[:, None], [b"a", b"b"] * 2):
        with pytest.raises(UserError, match="one number or string as each label"):
            Task.of("t", (texts, labels), (texts, labels), dev_share=0)


@pytest.mark.parametrize("order", [0, 1])
def test_a_task_is_split_by_class_and_keeps_each_examples_label_and_id(order):
    labels = list("abcdef") * 10
    texts = [f"{label} {number}" for number, label in enumerate(labels)]
    whole = Task.of("mine", (texts, labels), (texts[:12], labels[:12]), ids=texts)
    found = whole.split_by_class(3, order)
    assert (found.name, found.order) == ("Split mine in 3 tasks", order)
    assert [task.name for task in found.tasks] == ["mine_1", "mine_2", "mine_3"]
    classes = [name for task in found.tasks for name in task.classes]
    assert sorted(classes) == list("abcdef") and (classes == sorted(classes)) == (order == 0)
    for task in found.tasks:
        assert task.ids.tolist() == task.train.inputs.tolist()
        for split, size in ((task.train, 18), (task.dev, 2), (task.test, 4)):
            assert len(split.labels) == size
            assert [text[0] for text in split.inputs] == [task.classes[n] for n in split.labels]
    with pytest.raises(UserError, match="one of 1, 2, 3, 6"):
        whole.split_by_class(4)
