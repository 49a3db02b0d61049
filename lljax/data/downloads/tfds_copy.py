"""Finds, reads and downloads data sets in TFDS's format. Only a download uses the network."""

import functools
import itertools
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from etils import epath

from lljax.data.formats import Record
from lljax.errors import TransientError, UserError, reason, retry
from lljax.store import buckets


def default_folder() -> str:
    """Returns TFDS's default data folder, without the slow import of TFDS itself."""
    return os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"


@dataclass(frozen=True)
class Copy:
    """One prepared version of a TFDS data set, in `folder`."""

    folder: epath.Path

    @property
    def info_file(self) -> epath.Path:
        return self.folder / "dataset_info.json"

    def records(self, split: str, features: Mapping[str, Any], batch_size: int) -> Iterator[Record]:
        """Yields a split's examples in a fixed order, with only the `features` that are True.

        Top-level scalars become Python values, and nested features stay NumPy arrays. A
        `batch_size` above 1 is much faster, but needs all the features to be top-level scalars.
        """
        place = self.folder / split
        count = 0
        stream: Iterator[dict[str, Any]] | None = None

        def advance() -> dict[str, Any] | None:
            """Returns the next example. After a fault it reopens the split and skips ahead."""
            nonlocal stream
            examples = stream
            stream = None  # It stays None if reading fails, so that the retry opens a new one.
            if examples is None:
                examples = itertools.islice(self._read(split, features, batch_size), count, None)
            example = next(examples, None)
            stream = examples
            return example

        try:
            while (example := buckets.attempt("read", self.folder, advance)) is not None:
                count += 1
                yield Record(place, count, {key: _decoded(item) for key, item in example.items()})
        except (TransientError, UserError):
            raise
        except Exception as error:  # TensorFlow's and TFDS's errors have no base in common.
            raise UserError(
                f"Cannot read the {split} split of {self.folder}, which may be truncated "
                f"({reason(error)}). For a new copy, set DATA_DIR to another folder and add "
                "--gin.DOWNLOAD=True."
            ) from None

    def _read(
        self, split: str, features: Mapping[str, Any], batch_size: int
    ) -> Iterator[dict[str, Any]]:
        import tensorflow as tf
        import tensorflow_datasets as tfds

        tf.config.set_visible_devices([], "GPU")  # The GPUs are left to JAX.
        dataset = tfds.builder_from_directory(os.fspath(self.folder)).as_dataset(
            split,
            decoders=tfds.decode.PartialDecoding(features),
            read_config=tfds.ReadConfig(try_autocache=False),
        )
        if batch_size == 1:
            return dataset.as_numpy_iterator()
        batches = dataset.batch(batch_size).as_numpy_iterator()
        return itertools.chain.from_iterable(map(_unbatch, batches))


@dataclass(frozen=True)
class Dataset:
    """A data set in TFDS's catalogue.

    Attributes:
        name: The data set's name in TFDS, with its config, as in "beir/msmarco".
        versions: The folder of each readable version within a data folder, best first.
    """

    name: str
    versions: Sequence[str]

    def find(self, data_dir: epath.Path) -> Copy | None:
        """Returns the best version that is prepared in `data_dir`, or None."""
        copies = (Copy(buckets.path(data_dir) / version) for version in self.versions)
        return next((copy for copy in copies if copy.info_file.exists()), None)

    def download(self, data_dir: epath.Path) -> None:
        """Has TFDS download and prepare the data set in `data_dir`, which may be in a bucket."""
        if buckets.is_local(data_dir):
            self._prepare(data_dir)
            return
        # TFDS renames folders, which a bucket cannot do, so it works locally and we upload.
        with tempfile.TemporaryDirectory() as local:
            self._prepare(epath.Path(local))
            prepared = self.find(epath.Path(local))
            if not prepared:
                return
            # The info file goes last, since it marks the copy as complete.
            info_file = prepared.info_file
            for file in sorted(prepared.folder.iterdir(), key=lambda file: file == info_file):
                target = buckets.path(data_dir) / file.relative_to(local)
                buckets.attempt("write", target, functools.partial(file.copy, target, True))

    def _prepare(self, data_dir: epath.Path) -> None:
        import tensorflow as tf
        import tensorflow_datasets as tfds
        from tensorflow_datasets.core.download.download_manager import NonMatchingChecksumError

        config = tfds.download.DownloadConfig(try_download_gcs=False)

        def fetch() -> None:
            builder = tfds.builder(self.name, data_dir=os.fspath(data_dir))
            builder.download_and_prepare(download_config=config)

        def is_transient(error: Exception) -> bool:
            if isinstance(error, tfds.download.DownloadError):
                return not re.search(r"HTTP code: 4(?!08|29)", str(error))
            # A transfer that is cut short shows as a wrong checksum.
            return isinstance(error, NonMatchingChecksumError) or buckets.is_fault(error)

        try:
            retry(f"download {self.name} to {data_dir}", fetch, is_transient)
        except (OSError, tf.errors.OpError, tfds.download.DownloadError) as error:
            raise UserError(
                f"Downloading {self.name} to {data_dir} failed: {reason(error)}\n"
                "Check the room and the permissions there, or set DATA_DIR to a copy that you have."
            ) from None


def _unbatch(batch: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    columns = [column.tolist() for column in batch.values()]
    return (dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True))


def _decoded(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value
