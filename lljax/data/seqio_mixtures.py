"""Reads any registered SeqIO Task or Mixture as text. TensorFlow is loaded at the first read."""

import functools
import importlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lljax.data.conversations import LanguageTask, Text, Texts
from lljax.data.tasks import Benchmark
from lljax.errors import UserError, require, require_positive

_FEATURES = ("inputs", "targets", "docid")


class Member(NamedTuple):
    """One task of a mixture: its name, its rate, and the text of each example's features."""

    name: str
    rate: float
    examples: list[dict[str, str]]


@dataclass(frozen=True)
class SeqioMixtures:
    """Names a registered SeqIO Task or Mixture for each stage, as T5X names one for a run.

    Each task is read once, through all its preprocessors and with a fixed seed. Batches are then
    drawn from its examples at the mixture's rates, so a run resumes exactly.

    Attributes:
        mixture_or_task_name: One name, or a list with a name for each stage. In DSI++, a stage
            with None or with no name is trained as usual.
        module: The module whose import registers them.
        task_feature_lengths: The lengths that preprocessors are given, and that features are cut
            to. With None, SeqIO cuts nothing.
        split: The split that is trained on.
        max_examples: The most examples that are read of each task, or None for all.

    Example:
        >>> from lljax.data import SeqioMixtures
        >>> SeqioMixtures("my_mixture", module="my_tasks").names
        ['my_mixture']
    """

    mixture_or_task_name: str | Sequence[str | None]
    module: str | None = None
    task_feature_lengths: Mapping[str, int] | None = None
    split: str = "train"
    max_examples: int | None = None

    def __post_init__(self) -> None:
        require(self.mixture_or_task_name, "Set MIXTURE_OR_TASK_NAME to a registered name.")
        require_positive(self, "max_examples")

    @property
    def names(self) -> list[str | None]:
        """The name for each stage."""
        given = self.mixture_or_task_name
        return [given] if isinstance(given, str) else [*given]

    def members(self, name: str, split: str | None = None) -> list[Member]:
        """Returns the tasks of `name` that have a split, which by default is the one trained on."""
        provider = self._provider(name)
        is_mixture = hasattr(provider, "get_rate")
        found = []
        for task in provider.tasks if is_mixture else [provider]:
            rate = float(provider.get_rate(task)) if is_mixture else 1.0
            if rate and (split or self.split) in task.splits:
                found.append(Member(task.name, rate, self._examples(task, split or self.split)))
                require(split or found[-1].examples, f"The task {task.name} has no examples.")
        require(found or split, f"No task of {name} has a rate and the split {self.split!r}.")
        return found

    def load(self) -> Benchmark[LanguageTask]:
        """Returns a language model's tasks, scored on the splits "validation" and "test"."""
        tasks = []
        for name in self.names:
            require(name, "A language model needs a name for each stage, and one is None.")
            train, dev, test = (self.members(str(name), s) for s in (None, "validation", "test"))
            parts = tuple((len(each.examples), each.rate) for each in train) if train[1:] else ()
            tasks.append(
                LanguageTask(str(name), _texts(train), _texts(dev), _texts(test or dev), parts)
            )
        return Benchmark(" + ".join(task.name for task in tasks), tasks, 0, Counter())

    def _provider(self, name: str) -> Any:
        import seqio
        import tensorflow as tf

        tf.config.set_visible_devices([], "GPU")  # They are JAX's.
        if self.module:
            try:
                importlib.import_module(self.module)
            except ModuleNotFoundError as error:
                raise UserError(f"Cannot import MIXTURE_OR_TASK_MODULE: {error}.") from None
        require(
            name in seqio.TaskRegistry.names() or name in seqio.MixtureRegistry.names(),
            f"No SeqIO Task or Mixture is registered as {name!r}. Check MIXTURE_OR_TASK_NAME, and "
            "set MIXTURE_OR_TASK_MODULE to the module that registers it.",
        )
        return seqio.get_mixture_or_task(name)

    def _examples(self, task: Any, split: str) -> list[dict[str, str]]:
        if (task.name, split) not in self._read:
            lengths = self.task_feature_lengths
            dataset = task.get_dataset(lengths, split, shuffle=False, seed=0, num_epochs=1)
            dataset = dataset.take(self.max_examples or -1)
            require(
                dataset.cardinality() != -1,  # That is TensorFlow's word for infinite.
                f"The task {task.name} has no end. Set SeqioMixtures.max_examples.",
            )
            self._read[task.name, split] = [
                {key: _text(task, row, key) for key in _FEATURES if key in row}
                for row in dataset.as_numpy_iterator()
            ]
        return self._read[task.name, split]

    @functools.cached_property
    def _read(self) -> dict[tuple[str, str], list[dict[str, str]]]:
        return {}


def _text(task: Any, row: Mapping[str, Any], key: str) -> str:
    """Returns a feature as text, since the task's vocabulary need not be the model's."""
    if not np.ndim(value := row[key]):
        return value.decode() if isinstance(value, bytes) else str(value)
    require(key in task.output_features, f"{key} is not among {task.name}'s output_features.")
    vocabulary, tokens = task.output_features[key].vocabulary, value.tolist()
    if tokens[-1:] == [vocabulary.eos_id]:
        tokens.pop()
    # Decoding loses what a vocabulary lacks, such as line ends. So the original is taken, unless a
    # preprocessor has changed its tokens since.
    original = row.get(f"{key}_pretokenized")
    if isinstance(original, bytes) and [*vocabulary.encode(original.decode())] == tokens:
        return original.decode()
    text = vocabulary.decode(tokens)
    require(isinstance(text, str), f"The vocabulary of {task.name}'s {key} does not give text.")
    return text


def _texts(members: Sequence[Member]) -> Texts:
    """Returns `inputs` and `targets` as a prompt and its response, or `targets` as a document."""
    texts = []
    for name, _, examples in members:
        for number, each in enumerate(examples, 1):
            prompt, response = each.get("inputs"), each.get("targets", "")
            require(response, f"Example {number} of the task {name} has no `targets`.")
            texts.append(Text.pair(prompt, response) if prompt else Text(document=response))
    return Texts(texts)
