"""SeqIO tasks over rows that are tokenised already, and mixtures of them. It loads TensorFlow."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import seqio
import tensorflow as tf

from lljax.errors import require
from lljax.memory import Rows
from lljax.models.t5.model import EOS
from lljax.retrieval.inputs.sources import Mixture

tf.config.set_visible_devices([], "GPU")  # They are JAX's.

# (the split, and what shuffles it if anything) -> chunks of rows
Reader = Callable[[str, np.random.Generator | None], Iterator[Rows]]


class Task(seqio.Task):
    """A task over rows that are tokenised already, so that they cross to TensorFlow once at most.

    Args:
        name: The task's.
        read: Gives padded `inputs` and `targets`, and the columns of strings that `texts` names.
        splits: Those that it can read.
        vocabulary: That of both features.
        texts: The other columns.
        **options: For `seqio.Task`.
    """

    def __init__(
        self,
        name: str,
        read: Reader,
        splits: Sequence[str],
        vocabulary: seqio.Vocabulary,
        texts: Sequence[str] = (),
        **options: Any,
    ):
        spec = dict.fromkeys(("inputs", "targets"), tf.TensorSpec([None, None], tf.int32))
        spec |= dict.fromkeys(texts, tf.TensorSpec([None], tf.string))
        ended = ("inputs", "targets")

        def source(split: str, shuffle_files: bool, seed: int | None = None) -> tf.data.Dataset:
            choices = ", ".join(splits)
            require(split in splits, f"{name} has no split {split!r}. Choose from {choices}.")
            seed = None if seed is None else int(seed)  # T5X's is an array.
            order = np.random.default_rng(seed) if shuffle_files else None
            read(split, None)  # A mistake is raised here, where TensorFlow does not wrap it.
            chunks = tf.data.Dataset.from_generator(
                lambda: read(split, order), output_signature=spec
            )
            return chunks.unbatch()

        @seqio.map_over_dataset
        def unpadded(row: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            return row | {key: tf.boolean_mask(row[key], row[key] > EOS) for key in ended}

        super().__init__(
            name,
            seqio.FunctionDataSource(source, splits),
            dict.fromkeys(ended, seqio.Feature(vocabulary)),
            [unpadded, seqio.preprocessors.append_eos_after_trim],
            **options,
        )


def members(name: str, mixture: Mixture) -> Mixture:
    """Returns a mixture of tasks in the form that `seqio.Mixture` takes."""

    def member(own_name: str, each: Any) -> Any:
        return seqio.Mixture(own_name, members(own_name, each)) if isinstance(each, list) else each

    return [(member(f"{name}_{n}", each), weight) for n, (each, weight) in enumerate(mixture)]
