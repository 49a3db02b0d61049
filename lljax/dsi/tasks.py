"""The SeqIO tasks and mixtures of DSI++, for our own training and for T5X.

This module loads TensorFlow, so it is imported only when training is about to begin.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import seqio
import tensorflow as tf

from lljax.errors import require
from lljax.memory import Rows
from lljax.models.t5.model import EOS
from lljax.retrieval.inputs.sources import Mixture, QuerySet

tf.config.set_visible_devices([], "GPU")  # They are JAX's.

# (the split, and what shuffles it if anything) -> chunks of rows
Reader = Callable[[str, np.random.Generator | None], Iterator[Rows]]

_IDS = seqio.PassThroughVocabulary(size=2**31 - 1, eos_id=EOS)


class Task(seqio.Task):
    """A task over rows that are tokenised already, so that they cross to TensorFlow once at most.

    Args:
        name: The task's.
        read: Gives padded `inputs` and `targets`, and the columns of strings that `texts` names.
        splits: Those that it can read.
        vocabulary: Of both features. With None, `targets` is a document's position.
        texts: The other columns.
        **options: For `seqio.Task`.
    """

    def __init__(
        self,
        name: str,
        read: Reader,
        splits: Sequence[str] = ("train",),
        vocabulary: seqio.Vocabulary | None = None,
        texts: Sequence[str] = (),
        **options: Any,
    ):
        spec = dict.fromkeys(("inputs", "targets"), tf.TensorSpec([None, None], tf.int32))
        spec |= dict.fromkeys(texts, tf.TensorSpec([None], tf.string))
        ended = ("inputs", "targets") if vocabulary else ("inputs",)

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
            {
                k: seqio.Feature(vocabulary or _IDS, add_eos=k in ended)
                for k in ("inputs", "targets")
            },
            [unpadded, seqio.preprocessors.append_eos_after_trim],
            **options,
        )


def members(
    name: str, mixture: Mixture, task: Callable[[Any], Task] = lambda each: each
) -> Mixture:
    """What `seqio.Mixture` takes, with each source as its `task`."""

    def member(own_name: str, each: Any) -> Any:
        if isinstance(each, list):
            return seqio.Mixture(own_name, members(own_name, each, task))
        return task(each)

    return [(member(f"{name}_{n}", each), weight) for n, (each, weight) in enumerate(mixture)]


def training_task(source: QuerySet, rows: Callable[[QuerySet], Iterator[Rows]]) -> Task:
    """The task of a source whose tokenised rows `rows` gives."""
    return Task(re.sub(r"\W", "_", source.name, flags=re.ASCII), lambda *_: rows(source))


def rates(
    mixture: Mixture, rows: Callable[[QuerySet], Iterator[Rows]]
) -> list[tuple[QuerySet, float]]:
    """Each source of a mixture, with the rate that SeqIO gives its task."""
    sources: dict[Task, QuerySet] = {}

    def task(source: QuerySet) -> Task:
        sources[made := training_task(source, rows)] = source
        return made

    whole = seqio.Mixture("dsi", members("dsi", mixture, task))
    return [(sources[each], whole.get_rate(each)) for each in whole.tasks]
