"""A data set as TFDS has prepared it. Only a download asks TFDS for anything but local files."""

import importlib.util
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from etils import epath

from lljax.data.formats import Record
from lljax.errors import UserError, require

INSTALL = "Apache Beam: pip install '.[download]' in a clone of lljax"


def default_folder() -> str:
    """As TFDS has it. Asking TFDS would delay the error for a missing copy."""
    return os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"


@dataclass(frozen=True)
class Copy:
    """The folder of one prepared version."""

    folder: epath.Path

    @property
    def info_file(self) -> epath.Path:
        return self.folder / "dataset_info.json"

    def records(self, split: str, features: Mapping[str, Any], batch_size: int) -> Iterator[Record]:
        """The split's examples in a fixed order, with only the `features` that are True.

        Top-level scalars become Python values, and nested features stay NumPy's. With a
        `batch_size` above 1, which is much faster, all the features must be top-level scalars.
        """
        import tensorflow as tf
        import tensorflow_datasets as tfds

        tf.config.set_visible_devices([], "GPU")  # They are JAX's.
        place = self.folder / split
        try:
            dataset = tfds.builder_from_directory(self.folder).as_dataset(
                split,
                decoders=tfds.decode.PartialDecoding(features),
                read_config=tfds.ReadConfig(try_autocache=False),
            )
            if batch_size > 1:
                batches = dataset.batch(batch_size).as_numpy_iterator()
                examples = itertools.chain.from_iterable(map(_unbatch, batches))
            else:
                examples = dataset.as_numpy_iterator()
            for number, example in enumerate(examples, 1):
                yield Record(place, number, {key: _plain(item) for key, item in example.items()})
        except (tf.errors.OpError, OSError, ValueError, KeyError) as error:
            reason = str(error).strip().splitlines()[0][:300]
            raise UserError(
                f"Cannot read the {split} split of {self.folder}, which may be truncated "
                f"({reason}). Delete that folder, and add --gin.DOWNLOAD=True."
            ) from None


@dataclass(frozen=True)
class Dataset:
    """A data set in TFDS's catalogue.

    Attributes:
        name: With its config.
        versions: The folders, within a data folder, of the versions that can be read, best first.
        size: Of a download, in words.
        config: The gin file that uses it.
        beam: Whether TFDS prepares it with Apache Beam.
    """

    name: str
    versions: Sequence[str]
    size: str
    config: str
    beam: bool = True

    def find(self, data_dir: epath.Path) -> Copy | None:
        copies = (Copy(data_dir / version) for version in self.versions)
        return next((copy for copy in copies if copy.info_file.exists()), None)

    def download(self, data_dir: epath.Path) -> None:
        require(
            not self.beam or importlib.util.find_spec("apache_beam"),
            f"Downloading {self.name} needs {INSTALL}",
        )
        import tensorflow_datasets as tfds
        from tensorflow_datasets.core.download.download_manager import NonMatchingChecksumError

        config = tfds.download.DownloadConfig(try_download_gcs=False)
        if self.beam:
            from apache_beam.runners.portability.fn_api_runner import FnApiRunner

            # Left to choose, Beam fetches another program to run on, and TFDS may wait for a key.
            config.beam_runner = FnApiRunner()
        try:
            tfds.builder(self.name, data_dir=data_dir).download_and_prepare(download_config=config)
        except (OSError, tfds.download.DownloadError, NonMatchingChecksumError) as error:
            raise UserError(
                f"Downloading {self.name} ({self.size}) to {data_dir} failed: {error}\n"
                "Check the connection and the room on the disk, and run again."
            ) from None


def _unbatch(batch: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    columns = [column.tolist() for column in batch.values()]
    return (dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True))


def _plain(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value
