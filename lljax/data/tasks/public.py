"""A public data set: its own files under DATA_DIR, or else the copy that TFDS has prepared."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from etils import epath

from lljax.data.downloads import tfds_copy
from lljax.data.tasks.task import Examples, as_inputs
from lljax.errors import UserError, require
from lljax.store import buckets

# "train", and whichever of "dev" and "test" the set has.
Splits = dict[str, Examples]


@dataclass(frozen=True)
class Tfds:
    """Where and how TFDS stores a data set.

    Attributes:
        path: The set's name and version, such as "mnist/3.0.1".
        features: The features that make up an input.
        splits: TFDS's name for each of our splits.
        is_pair: Whether the features are a pair of texts. Otherwise several are joined by spaces.
    """

    path: str
    features: Sequence[str]
    splits: Mapping[str, str]
    is_pair: bool = False

    def read(self, data_dir: epath.Path | None, download: bool) -> Splits | None:
        name, default = self.path.rpartition("/")[0], buckets.path(tfds_copy.default_folder())
        dataset = tfds_copy.Dataset(name, [self.path])
        folders = [buckets.path(folder) for folder in (data_dir, default) if folder]
        if download and not any(map(dataset.find, folders)):
            dataset.download(folders[0])
        if not (copy := next(filter(None, map(dataset.find, folders)), None)):
            return None
        return {ours: self._split(copy, theirs) for ours, theirs in self.splits.items()}

    def _split(self, copy: tfds_copy.Copy, split: str) -> Examples:
        inputs: list[Any] = []
        labels = []
        for row in copy.records(split, dict.fromkeys([*self.features, "label"], True), 1):
            values = [row.fields[feature] for feature in self.features]
            if self.is_pair:
                inputs.append(values)
            else:
                inputs.append(" ".join(values) if len(values) > 1 else values[0])
            labels.append(row.fields["label"])
        return examples_of(inputs, labels, copy.folder / split)


@dataclass(frozen=True)
class PublicSet:
    """A data set that benchmarks are made from.

    Attributes:
        name: The set's name, as the thesis spells it.
        classes: The names of the classes, in the order of the labels. Classes of two sets that have
            the same name are one class.
        read: A function that reads the set's files under DATA_DIR, and counts what it leaves out.
            It returns None if the files are not there.
        files: A description of those files and of where to get them, for the error message.
        tfds: Where TFDS stores the set, if TFDS has it.
    """

    name: str
    classes: Sequence[str]
    read: Callable[[epath.Path, Counter[str]], Splits | None]
    files: str
    tfds: Tfds | None = None

    def load(self, data_dir: str | None, download: bool, skipped: Counter[str]) -> Splits:
        root = buckets.path(data_dir) if data_dir else None
        require(not root or download or root.is_dir(), f"{root} is not a folder. Check DATA_DIR.")
        splits = self.read(root, skipped) if root else None
        if not splits and self.tfds:
            splits = self.tfds.read(root, download)
        if not splits:
            fetch = "Add --gin.DOWNLOAD=True to have TFDS fetch it, or put" if self.tfds else "Put"
            raise UserError(
                f"{self.name} was not found. {fetch} these in {root or 'a folder, DATA_DIR'}: "
                f"{self.files}"
            )
        for split, examples in splits.items():
            require(
                examples.labels.min() >= 0 and examples.labels.max() < len(self.classes),
                f"The {split} data of {self.name} has labels outside 0 to {len(self.classes) - 1}.",
            )
        return splits


def examples_of(inputs: Any, labels: Any, place: object) -> Examples:
    require(len(inputs), f"{place} has no examples.")
    require(len(inputs) == np.size(labels), f"{place} needs one label for each input.")
    return Examples(as_inputs(inputs, str(place)), np.asarray(labels, np.int32).ravel())
