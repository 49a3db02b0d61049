"""The thesis's benchmarks of sections 2.3.1 and 2.3.3, with the orders of section 3.2.2."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from lljax.data.tasks.image_sets import IMAGE_SETS
from lljax.data.tasks.public import PublicSet, Splits
from lljax.data.tasks.task import Benchmark, Examples, Task, in_order
from lljax.data.tasks.text_sets import TEXT_SETS
from lljax.errors import UserError, require, require_choice, require_positive

_MOST_HELD_OUT = 0.15  # Of the training rows, for a dev or test split that a set lacks.


class Plan(NamedTuple):
    """A task's most examples in each split, where None is all, and its metric."""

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
    """What the benchmarks of public data share.

    Attributes:
        data_dir: Where the sets' files are. TFDS's copies may be there or in its own folder.
        order: 0 for the tasks as they are listed, and from 1 for the thesis's sequences.
        download: Whether TFDS may fetch what is missing.
        seed: Of which examples are sampled and held out.
        train_size: The most training examples of a task, for a smaller run.
        test_size: The most dev and test examples of a task.
    """

    data_dir: str | None = None
    order: int = 0
    download: bool = False
    seed: int = 0
    train_size: int | None = None
    test_size: int | None = None
    planned_shape: ClassVar[tuple[int, ...]] = ()  # Of one input, for `lljax.compile`. Text has ().

    def __post_init__(self) -> None:
        require_positive(self, "train_size", "test_size")

    def _task(self, name: str, classes: Sequence[str], splits: Splits, plan: Plan) -> Task:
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
        """A task for each set. One error names all that are missing."""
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
        """A task for each group of one set's classes. `plan` is given its training size."""
        skipped, tasks = Counter[str](), []
        whole = source.load(self.data_dir, self.download, skipped)
        for group in map(sorted, groups):
            splits = {split: _of_classes(examples, group) for split, examples in whole.items()}
            name, classes = "-".join(map(str, group)), [source.classes[label] for label in group]
            tasks.append(self._task(name, classes, splits, plan(len(splits["train"].labels))))
        return Benchmark(title, tasks, self.order, +skipped)

    def _groups(self, classes: int, size: int) -> list[list[int]]:
        drawn = [int(label) for label in in_order([*map(str, range(classes))], self.order)]
        return [drawn[start : start + size] for start in range(0, classes, size)]


@dataclass(frozen=True)
class SplitMnist(_Public):
    """Five tasks of two digits. Each order from 1 pairs them anew; the thesis has 25.

    Attributes:
        dev_share: The share of the training examples that is held out, up to 0.15.
        images: "MNIST", or "Fashion-MNIST" in its place.

    Example:
        >>> from lljax.data.tasks import SplitMnist
        >>> source = SplitMnist("data", order=1)
    """

    dev_share: float = 0.1
    images: str = "MNIST"
    planned_shape = (28, 28, 1)

    def load(self) -> Benchmark:
        require_choice(self, "images", "MNIST", "Fashion-MNIST")
        groups, plan = self._groups(10, 2), _holding_out(self.dev_share)
        return self._of_groups(f"Split {self.images}", IMAGE_SETS[self.images], groups, plan)


@dataclass(frozen=True)
class SplitCifar(_Public):
    """CIFAR-100's first 50 classes in five tasks, or all in twenty. Each order groups them anew.

    Attributes:
        classes: 50 or 100.
        dev_share: The share of the training examples that is held out, up to 0.15.

    Example:
        >>> from lljax.data.tasks import SplitCifar
        >>> source = SplitCifar(classes=100, download=True)
    """

    classes: int = 50
    dev_share: float = 0.0
    planned_shape = (32, 32, 3)

    def load(self) -> Benchmark:
        require(self.classes in (50, 100), f"SplitCifar.classes is 50 or 100, not {self.classes}.")
        groups = self._groups(self.classes, 10 if self.classes == 50 else 5)
        title, plan = f"Split CIFAR-{self.classes}", _holding_out(self.dev_share)
        return self._of_groups(title, IMAGE_SETS["CIFAR-100"], groups, plan)


@dataclass(frozen=True)
class SplitYahoo(_Public):
    """Five tasks of two neighbouring topics of Yahoo! Answers.

    Example:
        >>> from lljax.data.tasks import SplitYahoo
        >>> source = SplitYahoo("data", train_size=2000)
    """

    def load(self) -> Benchmark:
        groups = [[int(first), int(first) + 1] for first in in_order("02468", self.order)]
        plan = Plan(279000, 1000, 12000)
        return self._of_groups("Split YahooQA", TEXT_SETS["YahooQA"], groups, lambda _: plan)


@dataclass(frozen=True)
class FiveDatasetCv(_Public):
    """The five image sets of Table 2.2.

    Example:
        >>> from lljax.data.tasks import FiveDatasetCv
        >>> source = FiveDatasetCv("data", order=1, download=True)
    """

    planned_shape = (32, 32, 3)

    def load(self) -> Benchmark:
        names = self._sequence([*_TABLE_2_2], _FIVE_CV_ORDERS)
        return self._of_sets("5-dataset-CV", IMAGE_SETS, _TABLE_2_2, names)


@dataclass(frozen=True)
class FiveDatasetNlp(_Public):
    """AG News, Yelp, Amazon, DBPedia and Yahoo! Answers. The two of reviews share their classes.

    Example:
        >>> from lljax.data.tasks import FiveDatasetNlp
        >>> source = FiveDatasetNlp("data", order=2, test_size=500)
    """

    def load(self) -> Benchmark:
        names = self._sequence([*_FIVE_NLP], _FIVE_NLP_ORDERS)
        return self._of_sets("5-dataset-NLP", TEXT_SETS, _FIVE_NLP, names)


@dataclass(frozen=True)
class FifteenDatasetNlp(_Public):
    """The fifteen text tasks of Table 2.1.

    Attributes:
        without: Tasks to leave out, such as the two that need a licence.

    Example:
        >>> from lljax.data.tasks import FifteenDatasetNlp
        >>> source = FifteenDatasetNlp("data", without=["DISCONN8", "PDTB2L1"])
    """

    without: Sequence[str] = ()

    def load(self) -> Benchmark:
        for name in self.without:
            require(name in _TABLE_2_1, f"{name!r} is not one of {', '.join(_TABLE_2_1)}.")
        names = self._sequence([*_TABLE_2_1], _FIFTEEN_NLP_ORDERS)
        title = " without ".join(filter(None, ["15-dataset-NLP", ", ".join(sorted(self.without))]))
        return self._of_sets(
            title, TEXT_SETS, _TABLE_2_1, [n for n in names if n not in self.without]
        )


@dataclass(frozen=True)
class ImageSets(_Public):
    """A task for each of the named image sets. Each order from 1 is a fixed shuffle.

    Attributes:
        names: Of MNIST, Fashion-MNIST, CIFAR-10, CIFAR-100, SVHN and notMNIST.

    Example:
        >>> from lljax.data.tasks import ImageSets
        >>> source = ImageSets(names=["MNIST", "Fashion-MNIST"], download=True)
    """

    names: Sequence[str] = ("MNIST", "SVHN")
    planned_shape = (32, 32, 3)

    def load(self) -> Benchmark:
        names = in_order(self.names, self.order)
        return self._of_sets(" + ".join(self.names), IMAGE_SETS, _TABLE_2_2, names)


@dataclass(frozen=True)
class TextSets(_Public):
    """A task for each of the named text sets. Each order from 1 is a fixed shuffle.

    Attributes:
        names: Of the tasks of `FiveDatasetNlp` and `FifteenDatasetNlp`.

    Example:
        >>> from lljax.data.tasks import TextSets
        >>> source = TextSets(names=["AGNews", "SST-2"], download=True)
    """

    names: Sequence[str] = ("AGNews", "Yelp")

    def load(self) -> Benchmark:
        names = in_order(self.names, self.order)
        return self._of_sets(" + ".join(self.names), TEXT_SETS, _TABLE_2_1 | _FIVE_NLP, names)


def _holding_out(share: float) -> Callable[[int], Plan]:
    require(0 <= share <= _MOST_HELD_OUT, f"dev_share is from 0 to {_MOST_HELD_OUT}, not {share}.")
    return lambda rows: Plan(dev=int(rows * share))


def _of_classes(examples: Examples, group: Sequence[int]) -> Examples:
    inputs, labels = examples.take(np.isin(examples.labels, group))
    return Examples(inputs, np.searchsorted(group, labels).astype(np.int32))
