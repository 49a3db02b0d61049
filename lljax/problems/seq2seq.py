"""A T5 that writes one text from another. A batch has `inputs`, `targets` and `seeds`."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from lljax.errors import require_choice, require_positive
from lljax.models import (
    T5,
    T5Config,
    beam_search,
    bind_t5,
    sample,
    with_lora,
    with_prompt,
)
from lljax.models.t5.model import PAD
from lljax.models.t5.teacher_forcing import teacher_forced_loss
from lljax.models.trees import Params
from lljax.training import Problem, Sums
from lljax.training.problem import ON_HOST


@dataclass(frozen=True)
class QueryDecoding:
    """Says how texts are drawn from a generator.

    Attributes:
        strategy: "beam" takes the best beams, and "sample" draws at random.
        per_document: How many queries are written for each document.
        max_length: The most tokens in a query.
        beams: The width of beam search, if that is more than `per_document`.
        temperature: Divides the logits when sampling.
        top_k: Sampling draws from this many of the likeliest tokens, or from all with None.
    """

    strategy: str = "beam"
    per_document: int = 1
    max_length: int = 32
    beams: int = 4
    temperature: float = 1.0
    top_k: int | None = 10

    def __post_init__(self) -> None:
        require_choice(self, "strategy", "beam", "sample")
        require_positive(self, "per_document", "max_length", "beams", "temperature", "top_k")


@dataclass(frozen=True)
class Seq2Seq(Problem):
    """The loss is the cross-entropy of each token of `targets`, under teacher forcing.

    Attributes:
        config: The T5's shape.
        decoding: How `generate` writes.
        body_name: The key under which the parameters have the T5's, beside a `lora` or a `prompt`.
            With None they are the T5's alone.
        t5: The pre-trained model.
    """

    config: T5Config
    decoding: QueryDecoding = QueryDecoding()
    body_name: str | None = None
    t5: Any = field(default=None, compare=False, kw_only=True, metadata=ON_HOST)
    offers = frozenset({"generate"})

    def loss(self, params: Params, batch: Any) -> Sums:
        inputs, targets, seeds = (batch[key] for key in ("inputs", "targets", "seeds"))
        total, tokens = teacher_forced_loss(self._bind(params), inputs, targets, seeds)
        return Sums({"tokens": total}, tokens)

    def generate(self, params: Params, rows: Any) -> jax.Array:
        """Returns tokens [rows, per_document, max_length] for `inputs`, drawn by their `seeds`."""
        how, t5, inputs = self.decoding, self._bind(params), rows["inputs"]
        if how.strategy == "beam":
            beams = beam_search(t5, inputs, how.max_length, max(how.beams, how.per_document))
            return beams.tokens[:, : how.per_document]
        keys = jax.vmap(jax.random.key)(rows["seeds"])
        return sample(
            t5, inputs, keys, how.max_length, how.per_document, how.temperature, how.top_k
        )

    def pretrained(self) -> Params:
        params = self.t5.load_params()
        return {self.body_name: params} if self.body_name else params

    def input_lengths(self, inputs: np.ndarray) -> np.ndarray:
        """Returns the length to which each padded row can be cut before it is read."""
        return fitted_lengths(inputs)

    def _bind(self, params: Params) -> T5:
        if not self.body_name:
            return bind_t5(self.config, params)
        t5 = bind_t5(self.config, with_lora(params[self.body_name], params.get("lora", {})))
        return with_prompt(t5, params["prompt"]) if "prompt" in params else t5


def fitted_lengths(inputs: np.ndarray, shortest: int = 128) -> np.ndarray:
    """Returns the least of its length, half that, a quarter and so on that holds each padded row.

    Each length is compiled anew, so there are few, and none is halved to below `shortest`.
    """
    lengths = [inputs.shape[1]]
    while lengths[0] // 2 >= shortest:
        lengths.insert(0, lengths[0] // 2)
    return np.array(lengths)[np.searchsorted(lengths, (inputs != PAD).sum(axis=1))]
