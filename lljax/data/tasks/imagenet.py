"""ImageNet-1k, from the copy that TFDS has prepared."""

import hashlib
import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from lljax.data.downloads import tfds_copy
from lljax.data.downloads.cache import Cache, stamps
from lljax.data.tasks.stored_images import StoredImages, square_jpeg, writing_images
from lljax.data.tasks.task import Benchmark, Examples, Task
from lljax.errors import UserError, require, require_positive
from lljax.store import buckets

_DATASET = tfds_copy.Dataset("imagenet2012", ["imagenet2012/5.1.0"])
_FEATURES = dict.fromkeys(["image", "label", "file_name"], True)
_CHUNK = 256  # The number of images that are resized at once.


@dataclass(frozen=True)
class ImageNet:
    """ImageNet-1k as a single task, whose test data is the validation split.

    TFDS's copy is read once, and the central square of each image is stored in a local cache.
    Batches are decoded from that cache, in any order. An example's id is its file's name.

    Attributes:
        data_dir: The folder of TFDS's data sets. None uses TFDS's default folder.
        image_size: The side of the cached squares, in pixels.
        dev_share: The share of the training images that is held out as dev data.
        seed: The random seed that chooses the held-out images.
        cache_dir: A local folder for the cache. None uses $XDG_CACHE_HOME/lljax/data.

    Example:
        >>> from lljax.data.tasks import ImageNet
        >>> source = ImageNet("tensorflow_datasets", image_size=64, dev_share=0.01)
        >>> len(source.load().tasks[0].classes)  # doctest: +SKIP
        1000
    """

    data_dir: str | None = None
    image_size: int = 224
    dev_share: float = 0.0
    seed: int = 0
    cache_dir: str | None = None

    def __post_init__(self) -> None:
        require_positive(self, "image_size")
        require(0 <= self.dev_share < 1, "ImageNet.dev_share is from 0 to below 1.")

    def load(self) -> Benchmark:
        root = buckets.path(self.data_dir or tfds_copy.default_folder())
        if not (copy := _DATASET.find(root)):
            raise UserError(
                f"There is no {_DATASET.versions[0]} in {root}. Its licence allows no automatic "
                "download: get its two archives from image-net.org, run `tfds build imagenet2012 "
                "--manual_dir=THEIR_FOLDER`, and set DATA_DIR to TFDS's folder."
            )
        folder, digests = Cache(self.cache_dir, "ImageNet.cache_dir").entry(
            "imagenet",
            [stamps([copy.info_file]), self.image_size],
            lambda to: {split: self._store(copy, to / split) for split in ("train", "validation")},
        )

        def examples(split: str) -> Examples:
            images: Any = StoredImages.open(folder / split, self.image_size, digests[split])
            return Examples(images, np.load(folder / f"{split}_labels.npy"))

        whole, names = examples("train"), np.load(folder / "train_names.npy")
        held = round(self.dev_share * len(names))
        dev, train = (part.inputs for part in whole.numbered().cut(held, self.seed, "dev"))
        classes = tuple(map(str, range(whole.labels.max() + 1)))
        splits = whole.take(train), whole.take(dev), examples("validation")
        return Benchmark("ImageNet", [Task("ImageNet", classes, *splits, ids=names[train])])

    def _store(self, copy: tfds_copy.Copy, stem: Path) -> str:
        """Writes the split that `stem` names to the cache, and returns a digest of its images."""
        records = copy.records(stem.name, _FEATURES, 1)
        rows = (row.fields for row in tqdm(records, stem.name, unit="image", disable=None))
        labels, names, content = [], [], hashlib.sha256()
        with writing_images(stem) as append, ThreadPoolExecutor() as pool:
            while chunk := [*itertools.islice(rows, _CHUNK)]:
                for jpeg in pool.map(lambda row: square_jpeg(row["image"], self.image_size), chunk):
                    append(jpeg)
                    content.update(jpeg)
                labels += [row["label"] for row in chunk]
                names += [row["file_name"] for row in chunk]
        np.save(f"{stem}_labels.npy", np.array(labels, np.int32))
        np.save(f"{stem}_names.npy", names)
        return content.hexdigest()
