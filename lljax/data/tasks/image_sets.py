"""The thesis's image data sets."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from etils import epath

from lljax.data.tasks import images
from lljax.data.tasks.public import PublicSet, Splits, Tfds, examples_of
from lljax.errors import UserError

_DIGITS, _LETTERS = "0123456789", "abcdefghij"
_CLOTHES = "top trouser pullover dress coat sandal shirt sneaker bag boot"
_THINGS = "airplane automobile bird cat deer dog frog horse ship truck"
_ARRAYS = "with the uint8 arrays x_train, y_train, x_test and y_test"


def _read_arrays(stem: str, root: epath.Path, skipped: Counter[str]) -> Splits | None:
    if not (path := root / f"{stem}.npz").exists():
        return None
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return {
                split: examples_of(stored[f"x_{split}"], stored[f"y_{split}"], path)
                for split in ("train", "test")
            }
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"Cannot read {path} ({error}). Save it again, {_ARRAYS}.") from None


def _read_not_mnist(root: epath.Path, skipped: Counter[str]) -> Splits | None:
    if not (folder := Path(root / "notMNIST_small")).is_dir():
        return _read_arrays("notmnist", root, skipped)
    # The published archive holds a few files that are damaged.
    found, letters = images.read_folders(folder, 28, skipped, skip_unreadable=True)
    labels = [_LETTERS.find(letter.lower()) for letter in letters]
    return {"train": examples_of(found[..., :1], labels, folder)}


def _in_tfds(name: str, stem: str, path: str, classes: Sequence[str]) -> PublicSet:
    tfds = Tfds(path, ["image"], {"train": "train", "test": "test"})
    return PublicSet(name, classes, partial(_read_arrays, stem), f"{stem}.npz, {_ARRAYS}.", tfds)


IMAGE_SETS = {
    each.name: each
    for each in [
        _in_tfds("MNIST", "mnist", "mnist/3.0.1", _DIGITS),
        _in_tfds("Fashion-MNIST", "fashion_mnist", "fashion_mnist/3.0.1", _CLOTHES.split()),
        _in_tfds("CIFAR-10", "cifar10", "cifar10/3.0.2", _THINGS.split()),
        _in_tfds("CIFAR-100", "cifar100", "cifar100/3.0.2", [str(n) for n in range(100)]),
        _in_tfds("SVHN", "svhn", "svhn_cropped/3.1.0", _DIGITS),
        PublicSet(
            "notMNIST",
            _LETTERS,
            _read_not_mnist,
            f"Yaroslav Bulatov's folder notMNIST_small, or notmnist.npz, {_ARRAYS}.",
        ),
    ]
}
