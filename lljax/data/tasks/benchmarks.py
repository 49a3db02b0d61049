"""The thesis's benchmarks of sections 2.3.1 and 2.3.3, with the orders of section 3.2.2."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from lljax.data.tasks.image_sets import IMAGE_SETS
from lljax.data.tasks.public import PublicSet, Splits
from lljax.data.tasks.task import Benchmark, Task, class_groups, in_order, split_title
from lljax.data.tasks.text_sets import TEXT_SETS
from lljax.errors import UserError, require, require_choice, require_positive

# The largest share of the training rows that is held out for a dev or test split that a set lacks.
_MOST_HELD_OUT = 0.15
# A task with more classes than this is named by its position, and not by listing its labels.
_MOST_LABELS_IN_NAME = 10
# The number of tasks that a plain name such as "Split MNIST" stands for.
_USUAL_TASKS = {"MNIST": 5, "Fashion-MNIST": 5, "CIFAR-50": 5, "CIFAR-100": 20}


class Plan(NamedTuple):
    """The largest size of each of a task's splits, where None means no limit, and its metric."""

    train: int | None = None
    dev: int | None = None
    test: int | None = None
    metric: str = "accuracy"


_BOTH = "accuracy_and_f1"
_TABLE_2_1 = {
    "CoLA": Plan(7695, 856, 1043, "matthews"),
    "BoolQ": Plan(8483, 944, 3270),
    "SST-2": Plan(9971, 873, 872),
    "QQP": Plan(10794, 4044, 4043, _BOTH),
    "YahooQA": Plan(13950, 4998, 4998),
    "Yelp": Plan(12920, 3999, 3998),
    "Decomp": Plan(10176, 4034, 3934),
    "AAC": Plan(10893, 2025, 4980, _BOTH),
    "DISCONN8": Plan(9647, 1020, 868, _BOTH),
    "QNLI": Plan(9927, 5464, 5463),
    "RocBSO": Plan(10000, 2400, 2400),
    "MNLI": Plan(11636, 4816, 4815),
    "SciTAIL": Plan(11145, 1305, 1304),
    "PDTB2L1": Plan(13046, 1183, 1046, _BOTH),
    "Emotion": Plan(9600, 2000, 2000, _BOTH),
}
_TABLE_2_2 = {
    "MNIST": Plan(51000, 9000, 10000),
    "notMNIST": Plan(15526, 2739, 459),
    "Fashion-MNIST": Plan(9574, 1689, 1874),
    "CIFAR-10": Plan(42500, 7500, 10000),
    "SVHN": Plan(62269, 10988, 26032),
}
_FIVE_NLP = dict.fromkeys(
    ["AGNews", "Yelp", "Amazon", "DBPedia", "YahooQA"], Plan(115000, 5000, 7600)
)

_FIVE_CV_ORDERS = [
    "SVHN notMNIST Fashion-MNIST CIFAR-10 MNIST",
    "SVHN MNIST notMNIST Fashion-MNIST CIFAR-10",
    "CIFAR-10 SVHN notMNIST Fashion-MNIST MNIST",
    "notMNIST Fashion-MNIST CIFAR-10 SVHN MNIST",
    "CIFAR-10 MNIST notMNIST SVHN Fashion-MNIST",
]
_FIVE_NLP_ORDERS = [
    "Yelp AGNews DBPedia Amazon YahooQA",
    "DBPedia YahooQA AGNews Amazon Yelp",
    "Yelp YahooQA Amazon DBPedia AGNews",
    "AGNews Yelp Amazon YahooQA DBPedia",
    "YahooQA Yelp DBPedia AGNews Amazon",
]
_FIFTEEN_NLP_ORDERS = [
    "Decomp BoolQ AAC Yelp DISCONN8 SST-2 QQP YahooQA "
    "QNLI RocBSO MNLI SciTAIL CoLA PDTB2L1 Emotion",
    "CoLA QQP MNLI QNLI Emotion SST-2 BoolQ Decomp "
    "AAC SciTAIL RocBSO Yelp PDTB2L1 YahooQA DISCONN8",
    "SciTAIL BoolQ SST-2 AAC DISCONN8 YahooQA QNLI RocBSO "
    "PDTB2L1 Emotion Decomp MNLI QQP CoLA Yelp",
    "DISCONN8 QNLI CoLA YahooQA AAC SciTAIL PDTB2L1 Emotion "
    "Decomp RocBSO QQP Yelp MNLI BoolQ SST-2",
    "Emotion SST-2 RocBSO YahooQA AAC MNLI CoLA DISCONN8 "
    "QQP QNLI Decomp PDTB2L1 SciTAIL Yelp BoolQ",
]


@dataclass(frozen=True)
class _Public:
    """The settings that all benchmarks of public data share.

    Attributes:
        data_dir: The folder with the data sets' files. TFDS's prepared copies are found there or
            in TFDS's own folder.
        order: 0 keeps the tasks as they are listed. Numbers from 1 choose other fixed orders,
            which are the thesis's where it lists them.
        download: Whether TFDS may download a data set that is missing.
        seed: The random seed that chooses which examples are sampled and held out.
        train_size: The largest number of training examples in a task. None sets no limit.
        test_size: The largest number of dev examples in a task, and of test examples.
    """

    data_dir: str | None = None
    order: int = 0
    download: bool = False
    seed: int = 0
    train_size: int | None = None
    test_size: int | None = None
    # The shape of one input, which is () for text. `lljax.compile` needs it without the data.
    planned_shape: ClassVar[tuple[int, ...]] = ()

    def __post_init__(self) -> None:
        require_positive(self, "train_size", "test_size")

    def _task(self, name: str, classes: Sequence[str], splits: Splits, plan: Plan) -> Task:
        """Cuts a set's splits to the planned sizes, and holds out any split that it lacks."""
        # Row numbers are sampled in place of inputs, and those that remain become the task's ids.
        train, held = splits["train"].numbered(), {}
        most = int(len(train.labels) * _MOST_HELD_OUT)
        for split, size in (("test", plan.test), ("dev", plan.dev)):
            if split in splits:
                held[split] = splits[split].cut(size, self.seed, split)[0]
            else:
                out, train = train.cut(most if size is None else min(size, most), self.seed, split)
                held[split] = splits["train"].take(out.inputs)
            held[split] = held[split].cut(self.test_size, self.seed, "fewer")[0]
        for size in (plan.train, self.train_size):
            train = train.cut(size, self.seed, "train")[0]
        ids, train = train.inputs, splits["train"].take(train.inputs)
        return Task(name, tuple(classes), train, held["dev"], held["test"], plan.metric, ids)

    def _of_sets(
        self,
        title: str,
        sets: Mapping[str, PublicSet],
        plans: Mapping[str, Plan],
        names: Sequence[str],
    ) -> Benchmark:
        """Makes a task of each named set. If several are missing, one error names them all."""
        skipped, tasks, errors = Counter[str](), [], []
        for name in names:
            require(name in sets, f"There is no set {name!r}. Choose from {', '.join(sets)}.")
            try:
                splits = sets[name].load(self.data_dir, self.download, skipped)
                tasks.append(self._task(name, sets[name].classes, splits, plans.get(name, Plan())))
            except UserError as error:
                errors.append(str(error))
        require(not errors, "\n".join(dict.fromkeys(errors)))
        return Benchmark(title, tasks, self.order, +skipped)

    def _sequence(self, listed: Sequence[str], orders: Sequence[str]) -> Sequence[str]:
        """Returns the names of the tasks in the thesis's order of that number."""
        require(
            0 <= self.order <= len(orders),
            f"ORDER is {self.order}. The thesis's are 1 to {len(orders)}, and 0 is its table's.",
        )
        return orders[self.order - 1].split() if self.order else listed

    def _of_groups(
        self,
        title: str,
        source: PublicSet,
        groups: Sequence[Sequence[int]],
        plan: Callable[[int], Plan],
    ) -> Benchmark:
        """Makes a task of each sorted group of labels. `plan` takes a task's training size."""
        skipped, tasks = Counter[str](), []
        whole = source.load(self.data_dir, self.download, skipped)
        for number, group in enumerate(groups, 1):
            splits = {split: examples.of_classes(group) for split, examples in whole.items()}
            is_short = len(group) <= _MOST_LABELS_IN_NAME
            name = "-".join(map(str, group)) if is_short else f"task{number}"
            classes = [source.classes[label] for label in group]
            tasks.append(self._task(name, classes, splits, plan(len(splits["train"].labels))))
        return Benchmark(title, tasks, self.order, +skipped)

    def _split_images(
        self, name: str, source: PublicSet, classes: int, tasks: int | None, dev_share: float
    ) -> Benchmark:
        """Splits the first `classes` classes of a set into equal tasks. None is the usual count."""
        if tasks is None:
            tasks = _USUAL_TASKS.get(name, 5)
        groups = class_groups(name, classes, tasks, self.order)
        title = f"Split {name}" if tasks == _USUAL_TASKS.get(name) else split_title(name, tasks)
        return self._of_groups(title, source, groups, _holding_out(dev_share))


@dataclass(frozen=True)
class SplitMnist(_Public):
    """MNIST split into tasks by digit, by default five tasks of two digits.

    Each `order` from 1 groups the digits differently. The thesis uses 25 orders.

    Attributes:
        dev_share: The share of the training examples that is held out as dev data, up to 0.15.
        images: The data set to split, which is "MNIST" or "Fashion-MNIST".
        tasks: The number of tasks, which is 1, 2, 5 or 10. None means 5.

    Example:
        >>> import numpy as np
        >>> from lljax.data.tasks import SplitMnist
        >>> x, y = np.zeros((10, 28, 28), np.uint8), np.arange(10)  # In place of the real images.
        >>> np.savez("mnist.npz", x_train=x, y_train=y, x_test=x, y_test=y)
        >>> [task.name for task in SplitMnist(".").load().tasks]
        ['0-1', '2-3', '4-5', '6-7', '8-9']
    """

    dev_share: float = 0.1
    images: str = "MNIST"
    tasks: int | None = field(default=None, metadata={"earlier": None})
    planned_shape = (28, 28, 1)

    def load(self) -> Benchmark:
        require_choice(self, "images", "MNIST", "Fashion-MNIST")
        source = IMAGE_SETS[self.images]
        return self._split_images(self.images, source, 10, self.tasks, self.dev_share)


@dataclass(frozen=True)
class SplitCifar(_Public):
    """CIFAR-100, or its first 50 classes, split into tasks by class.

    Each `order` from 1 groups the classes differently. For CIFAR-10, use `SplitImages`.

    Attributes:
        classes: The number of CIFAR-100's classes to use, which is 50 or 100.
        dev_share: The share of the training examples that is held out as dev data, up to 0.15.
        tasks: The number of tasks, which must divide `classes`. None means the thesis's split,
            which is 5 tasks for 50 classes and 20 tasks for 100.

    Example:
        >>> import numpy as np
        >>> from lljax.data.tasks import SplitCifar
        >>> x, y = np.zeros((100, 32, 32, 3), np.uint8), np.arange(100)  # In place of the images.
        >>> np.savez("cifar100.npz", x_train=x, y_train=y, x_test=x, y_test=y)
        >>> SplitCifar(".", classes=100, tasks=10).load().name
        'Split CIFAR-100 in 10 tasks'
    """

    classes: int = 50
    dev_share: float = 0.0
    tasks: int | None = field(default=None, metadata={"earlier": None})
    planned_shape = (32, 32, 3)

    def load(self) -> Benchmark:
        require(
            self.classes in (50, 100),
            f"SplitCifar.classes is 50 or 100, not {self.classes}. For CIFAR-10, use SplitImages.",
        )
        name, source = f"CIFAR-{self.classes}", IMAGE_SETS["CIFAR-100"]
        return self._split_images(name, source, self.classes, self.tasks, self.dev_share)


@dataclass(frozen=True)
class SplitImages(_Public):
    """Any of the public image sets, split into tasks that have equal numbers of classes.

    Each `order` from 1 groups the classes differently.

    Attributes:
        images: The data set to split, which is "MNIST", "Fashion-MNIST", "CIFAR-10", "CIFAR-100",
            "SVHN" or "notMNIST".
        tasks: The number of tasks, which must divide the number of classes.
        dev_share: The share of the training examples that is held out as dev data, up to 0.15.

    Example:
        >>> import numpy as np
        >>> from lljax.data.tasks import SplitImages
        >>> x, y = np.zeros((10, 32, 32, 3), np.uint8), np.arange(10)  # In place of the images.
        >>> np.savez("cifar10.npz", x_train=x, y_train=y, x_test=x, y_test=y)
        >>> SplitImages(".", images="CIFAR-10", tasks=2).load().tasks[1].classes
        ('dog', 'frog', 'horse', 'ship', 'truck')
    """

    images: str = "CIFAR-10"
    tasks: int = 5
    dev_share: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice(self, "images", *IMAGE_SETS)

    @property
    def planned_shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (28, 28, 1) if "MNIST" in self.images else (32, 32, 3)

    def load(self) -> Benchmark:
        source = IMAGE_SETS[self.images]
        classes = len(source.classes)
        return self._split_images(self.images, source, classes, self.tasks, self.dev_share)


@dataclass(frozen=True)
class SplitYahoo(_Public):
    """Yahoo! Answers split into five tasks, each with two neighbouring topics.

    Each `order` from 1 shuffles the tasks, and keeps the pairs of topics.

    Example:
        >>> from lljax.data.tasks import SplitYahoo
        >>> source = SplitYahoo("data", train_size=2000)
        >>> [task.name for task in source.load().tasks]  # doctest: +SKIP
        ['0-1', '2-3', '4-5', '6-7', '8-9']
    """

    def load(self) -> Benchmark:
        groups = [[int(first), int(first) + 1] for first in in_order("02468", self.order)]
        plan = Plan(279000, 1000, 12000)
        return self._of_groups("Split YahooQA", TEXT_SETS["YahooQA"], groups, lambda _: plan)


@dataclass(frozen=True)
class FiveDatasetCv(_Public):
    """The thesis's 5-dataset-CV (Table 2.2): MNIST, notMNIST, Fashion-MNIST, CIFAR-10 and SVHN.

    Example:
        >>> from lljax.data.tasks import FiveDatasetCv
        >>> source = FiveDatasetCv("data", order=1, download=True)
        >>> [task.name for task in source.load().tasks]  # doctest: +SKIP
        ['SVHN', 'notMNIST', 'Fashion-MNIST', 'CIFAR-10', 'MNIST']
    """

    planned_shape = (32, 32, 3)

    def load(self) -> Benchmark:
        names = self._sequence([*_TABLE_2_2], _FIVE_CV_ORDERS)
        return self._of_sets("5-dataset-CV", IMAGE_SETS, _TABLE_2_2, names)


@dataclass(frozen=True)
class FiveDatasetNlp(_Public):
    """The thesis's 5-dataset-NLP: AG News, Yelp, Amazon, DBPedia and Yahoo! Answers.

    Yelp and Amazon share their classes, which are the numbers of stars.

    Example:
        >>> from lljax.data.tasks import FiveDatasetNlp
        >>> source = FiveDatasetNlp("data", order=2, test_size=500)
        >>> [task.name for task in source.load().tasks]  # doctest: +SKIP
        ['DBPedia', 'YahooQA', 'AGNews', 'Amazon', 'Yelp']
    """

    def load(self) -> Benchmark:
        names = self._sequence([*_FIVE_NLP], _FIVE_NLP_ORDERS)
        return self._of_sets("5-dataset-NLP", TEXT_SETS, _FIVE_NLP, names)


@dataclass(frozen=True)
class FifteenDatasetNlp(_Public):
    """The thesis's 15-dataset-NLP, which is the fifteen text tasks of Table 2.1.

    Attributes:
        without: The names of tasks to leave out, such as the two that need a licence.

    Example:
        >>> from lljax.data.tasks import FifteenDatasetNlp
        >>> source = FifteenDatasetNlp("data", without=["DISCONN8", "PDTB2L1"])
        >>> len(source.load().tasks)  # doctest: +SKIP
        13
    """

    without: Sequence[str] = ()

    def load(self) -> Benchmark:
        for name in self.without:
            require(name in _TABLE_2_1, f"{name!r} is not one of {', '.join(_TABLE_2_1)}.")
        names = self._sequence([*_TABLE_2_1], _FIFTEEN_NLP_ORDERS)
        kept = [name for name in names if name not in self.without]
        title = "15-dataset-NLP"
        if self.without:
            title += f" without {', '.join(sorted(self.without))}"
        return self._of_sets(title, TEXT_SETS, _TABLE_2_1, kept)


@dataclass(frozen=True)
class ImageSets(_Public):
    """A sequence of public image sets, with one task for each set.

    Each `order` from 1 is a fixed shuffle of the sets.

    Attributes:
        names: The sets to use, from MNIST, Fashion-MNIST, CIFAR-10, CIFAR-100, SVHN and notMNIST.

    Example:
        >>> import numpy as np
        >>> from lljax.data.tasks import ImageSets
        >>> x, y = np.zeros((10, 28, 28), np.uint8), np.arange(10)  # In place of the real images.
        >>> for file in ("mnist.npz", "fashion_mnist.npz"):
        ...     np.savez(file, x_train=x, y_train=y, x_test=x, y_test=y)
        >>> ImageSets(".", names=["MNIST", "Fashion-MNIST"]).load().name
        'MNIST + Fashion-MNIST'
    """

    names: Sequence[str] = ("MNIST", "SVHN")
    planned_shape = (32, 32, 3)

    def load(self) -> Benchmark:
        names = in_order(self.names, self.order)
        return self._of_sets(" + ".join(self.names), IMAGE_SETS, _TABLE_2_2, names)


@dataclass(frozen=True)
class TextSets(_Public):
    r"""A sequence of public text sets, with one task for each set.

    Each `order` from 1 is a fixed shuffle of the sets.

    Attributes:
        names: The sets to use, from the tasks of `FiveDatasetNlp` and `FifteenDatasetNlp`.

    Example:
        >>> from pathlib import Path
        >>> from lljax.data.tasks import TextSets
        >>> Path("sst2").mkdir()  # This stands in for GLUE's folder.
        >>> for file in ("train.tsv", "dev.tsv"):
        ...     _ = Path("sst2", file).write_text("sentence\tlabel\ndull\t0\nsuperb\t1\n")
        >>> TextSets(".", names=["SST-2"]).load().tasks[0].classes
        ('sst-2 0', 'sst-2 1')
    """

    names: Sequence[str] = ("AGNews", "Yelp")

    def load(self) -> Benchmark:
        names = in_order(self.names, self.order)
        return self._of_sets(" + ".join(self.names), TEXT_SETS, _TABLE_2_1 | _FIVE_NLP, names)


def _holding_out(share: float) -> Callable[[int], Plan]:
    require(0 <= share <= _MOST_HELD_OUT, f"dev_share is from 0 to {_MOST_HELD_OUT}, not {share}.")
    return lambda rows: Plan(dev=int(rows * share))
