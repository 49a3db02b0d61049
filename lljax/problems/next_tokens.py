"""A decoder-only language model that learns to continue a prompt.

Parameters are `body` and, where there are adapters, `lora`. A batch has `inputs`, `labels` (the
token that follows each input) and `loss_mask` (1 where that token is part of the response). All
three are [examples, tokens], padded on the right. Rows may have `weights` too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lljax.errors import require
from lljax.fingerprint import seed_for
from lljax.memory import Rows
from lljax.models.adapters.lora import with_adapters
from lljax.models.decoder import Decoder, DecoderConfig
from lljax.models.layers.binding import bind, fresh_params
from lljax.models.layers.linear import LINEAR_KERNELS
from lljax.models.trees import Params
from lljax.training import Problem, Sums
from lljax.training.problem import Apply


@dataclass(frozen=True)
class NextTokens(Problem):
    """Predicts each token of a response from those before it. The loss is the mean over them.

    Attributes:
        config: The decoder's shape.
        seed: Decides its first weights, which are random.
        end_token: The token that ends a response. It pads the rows too.

    Example:
        >>> from lljax.models.decoder import tiny_decoder
        >>> from lljax.problems import NextTokens
        >>> rows = NextTokens(tiny_decoder(10)).encode([([7, 8], [9])], length=4)
        >>> rows["labels"].tolist(), rows["loss_mask"].tolist()
        ([[8, 9, 0, 0]], [[0.0, 1.0, 1.0, 0.0]])
    """

    config: DecoderConfig
    seed: int = 0
    end_token: int = 0
    offers = frozenset({"generate", "adapters"})

    def encode(self, pairs: Sequence[tuple[Sequence[int], Sequence[int]]], length: int) -> Rows:
        """Returns a row of `length` tokens for each pair of a prompt's and a response's tokens."""
        tokens = np.full((len(pairs), length + 1), self.end_token, np.int32)
        mask = np.zeros((len(pairs), length), np.float32)
        for row, (prompt, response) in enumerate(pairs):
            size = len(prompt) + len(response)
            require(len(prompt), f"Example {row + 1} has an empty prompt.")
            require(size <= length, f"Example {row + 1} has {size} tokens, and a row has {length}.")
            tokens[row, :size] = [*prompt, *response]
            mask[row, len(prompt) - 1 : size] = 1  # The end token is learnt too.
        return {"inputs": tokens[:, :-1], "labels": tokens[:, 1:], "loss_mask": mask}

    def logits(self, params: Params, batch: Any, train: bool = True) -> jax.Array:
        body = with_adapters(params["body"], params.get("lora"), LINEAR_KERNELS)
        return bind(Decoder, self.config, body)(batch["inputs"])

    def token_weights(self, batch: Any) -> jax.Array:
        mask = batch["loss_mask"]
        return mask * batch["weights"][:, None] if "weights" in batch else mask

    def loss(self, params: Params, batch: Any) -> Sums:
        logits, weights = self.logits(params, batch), self.token_weights(batch)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch["labels"])
        return Sums({"tokens": (losses * weights).sum()}, weights.sum())

    def generate(self, params: Params, rows: Any) -> jax.Array:
        """Returns `labels` as greedy decoding writes them. It reads only each row's prompt."""
        first = rows["loss_mask"].argmax(1)  # The place whose label is the response's first token.
        places = jnp.arange(rows["inputs"].shape[1] + 1)
        tokens = jnp.pad(rows["inputs"], [(0, 0), (0, 1)])
        tokens = jnp.where(places <= first[:, None], tokens, self.end_token)

        def write(place: jax.Array, tokens: jax.Array) -> jax.Array:
            best = self.logits(params, {"inputs": tokens[:, :-1]})[:, place].argmax(-1)
            has_ended = (place > first) & (tokens[:, place] == self.end_token)
            writes = (place >= first) & ~has_ended
            return tokens.at[:, place + 1].set(jnp.where(writes, best, tokens[:, place + 1]))

        return jax.lax.fori_loop(0, len(places) - 1, write, tokens)[:, 1:]

    @property
    def uses_seeds(self) -> bool:
        return False

    def pretrained(self) -> Params:
        return {"body": fresh_params(Decoder, self.config, seed_for(self.seed, "body") % 2**31)}

    def score(self, apply: Apply, params: Params, rows: Rows) -> dict[str, float]:
        is_right = (apply(self.generate, params, rows) == rows["labels"]).all(1)
        return {"exact_match": 100 * float(is_right.mean())}
