"""Training a T5 to write one text from another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lljax.models import T5Config, bind_t5
from lljax.models.layers.dropout import token_seeds
from lljax.models.t5.model import PAD
from lljax.models.t5.teacher_forcing import teacher_forced_loss
from lljax.models.trees import Params
from lljax.retrieval.inputs.text import InputFormat, fitted_lengths
from lljax.training import Batches, MixtureSampler, Problem, Sums


class TextPairs(NamedTuple):
    inputs: Any  # [examples, input length]
    targets: Any  # [examples, target length]
    seeds: Any  # [examples], for dropout


@dataclass(frozen=True)
class Seq2Seq(Problem):
    """The cross-entropy of each target token, under teacher forcing."""

    config: T5Config

    def loss(self, params: Params, batch: TextPairs) -> Sums:
        total, tokens = teacher_forced_loss(bind_t5(self.config, params), *batch)
        return Sums({"tokens": total}, tokens)

    def logits(self, params: Params, batch: TextPairs, train: bool = True) -> jax.Array:
        t5 = bind_t5(self.config, params)
        inputs, targets = (
            token_seeds(seeds[:, None], jnp.arange(tokens.shape[1])) if train else None
            for seeds, tokens in ((batch.seeds, batch.inputs), (~batch.seeds, batch.targets))
        )
        shifted = jnp.pad(batch.targets[:, :-1], [(0, 0), (1, 0)], constant_values=PAD)
        return t5.logits(t5.decode(t5.encode(batch.inputs, inputs), shifted, targets))


@dataclass
class PairBatches(Batches):
    """Batches of (target text, index of its input text), tokenized as they are drawn."""

    pairs: Sequence[tuple[str, int]]
    input_text: Callable[[int], str]
    input_format: InputFormat
    target_format: InputFormat
    batch_size: int
    seed: int

    def __post_init__(self) -> None:
        self._sampler = MixtureSampler([len(self.pairs)], [1.0], self.batch_size, self.seed)

    def batch(self, step: int, splits: int, own: Sequence[int]) -> TextPairs:
        targets, indices = zip(*(self.pairs[row] for row in self._sampler(step)[0]), strict=True)
        # Every host reads the whole batch, so that all of them cut it to the same length.
        inputs = self.input_format([self.input_text(index) for index in indices])
        batch = TextPairs(
            inputs[:, : fitted_lengths(inputs).max()],
            self.target_format(targets),
            self._sampler.dropout_seeds(step),
        )
        return jax.tree.map(lambda x: np.stack(np.split(x, splits))[list(own)], batch)
