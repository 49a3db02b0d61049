"""The batches on which a query generator is fine-tuned."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lljax.memory import Rows
from lljax.problems.seq2seq import fitted_lengths
from lljax.retrieval.inputs.text import InputFormat
from lljax.training import Batches, MixtureSampler


@dataclass
class PairBatches(Batches):
    """Batches of (a query, the index of its document), which are tokenised as they are drawn."""

    pairs: Sequence[tuple[str, int]]
    input_text: Callable[[int], str]
    input_format: InputFormat
    target_format: InputFormat
    batch_size: int
    seed: int

    def __post_init__(self) -> None:
        self._sampler = MixtureSampler([len(self.pairs)], [1.0], self.batch_size, self.seed)

    def batch(self, step: int, splits: int, own: Sequence[int]) -> Rows:
        targets, indices = zip(*(self.pairs[row] for row in self._sampler(step)[0]), strict=True)
        # Every host reads the whole batch, so that all of them cut it to the same length.
        inputs = self.input_format([self.input_text(index) for index in indices])
        batch = {
            "inputs": inputs[:, : fitted_lengths(inputs).max()],
            "targets": self.target_format(targets),
            "seeds": self._sampler.dropout_seeds(step),
        }
        return {key: np.stack(np.split(x, splits))[list(own)] for key, x in batch.items()}
