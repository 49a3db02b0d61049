"""A decoder-only language model that learns to continue a prompt.

Parameters are `body` and, where there are adapters, `lora`. A batch has `inputs`, `labels` (the
token that follows each input) and `loss_mask` (the weight of each label, which is 0 in a prompt).
All three are [rows, tokens], padded on the right. Where a row holds several examples, `segments`
tells them apart. Rows may have `weights` too. Rows with `likeliest` and `log_shares`, an earlier
model's predictions, have the KL divergence from those as their loss.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lljax.errors import require
from lljax.fingerprint import seed_for
from lljax.memory import Rows
from lljax.models import Lora
from lljax.models.adapters.lora import with_adapters
from lljax.models.decoder import Decoder, DecoderConfig, PretrainedDecoder
from lljax.models.decoder.chat import Tokens
from lljax.models.decoder.decoding import continuations
from lljax.models.layers.binding import bind, fresh_params
from lljax.models.layers.linear import LINEAR_KERNELS
from lljax.models.trees import Params
from lljax.problems.packed_rows import by_example, packed
from lljax.training import Problem, Sums
from lljax.training.problem import ON_HOST, Apply

_LOGITS_AT_ONCE = 256  # Tokens of each row. A long row's logits would outgrow all else.
_FEWEST_SCORED = 32
LIKELIEST = 32  # So many tokens' probabilities are kept at each place, and the rest count as one.


@dataclass(frozen=True)
class NextTokens(Problem):
    """Predicts each token of a response from those before it. The loss is the mean over them.

    Attributes:
        config: The decoder's shape.
        seed: Decides the first adapters, and without a `model` the first weights.
        end_tokens: The tokens that end a response.
        model: The pre-trained model, or None for random weights.
        lora: The adapters that are trained in place of the model's own weights, if any.

    Example:
        >>> from lljax.models.decoder import tiny_decoder
        >>> from lljax.problems import NextTokens
        >>> rows = NextTokens(tiny_decoder(10)).encode([([7, 8], [9])], length=4)
        >>> rows["labels"].tolist(), rows["loss_mask"].tolist()
        ([[8, 9, 0, 0]], [[0.0, 1.0, 1.0, 0.0]])
    """

    config: DecoderConfig
    seed: int = field(default=0, compare=False, metadata=ON_HOST)
    end_tokens: tuple[int, ...] = (0,)
    model: PretrainedDecoder | None = field(default=None, compare=False, metadata=ON_HOST)
    lora: Lora | None = field(default=None, compare=False, metadata=ON_HOST)
    offers = frozenset({"generate", "adapters", "chat"})

    def encode(self, pairs: Sequence[tuple[Sequence[int], Sequence[int]]], length: int) -> Rows:
        """Returns a row of `length` tokens for each pair of a prompt's and a response's tokens."""
        texts = []
        for number, (prompt, response) in enumerate(pairs, 1):
            size = len(prompt) + len(response)
            require(len(prompt), f"Example {number} has an empty prompt.")
            require(size <= length, f"Example {number} has {size} tokens, and a row has {length}.")
            learnt = [False] * len(prompt) + [True] * (len(response) + 1)
            texts.append(Tokens([*prompt, *response, self.end_tokens[0]], learnt))
        return packed(texts, length, most_in_a_row=1)

    def logits(self, params: Params, batch: Any, train: bool = True) -> jax.Array:
        return self._decoder(params)(batch["inputs"], batch.get("segments"))

    def token_weights(self, batch: Any) -> jax.Array:
        mask = batch["loss_mask"]
        return mask * batch["weights"][:, None] if "weights" in batch else mask

    def loss(self, params: Params, batch: Any) -> Sums:
        decoder = self._decoder(params)
        return self._loss(decoder, decoder.states(batch["inputs"], batch.get("segments")), batch)

    def paired_losses(self, params: Params, new: Any, replayed: Any) -> tuple[Sums, Sums] | None:
        is_plain = type(self).loss is NextTokens.loss and "segments" in new.keys() & replayed.keys()
        if not is_plain or new["inputs"].shape[1] != replayed["inputs"].shape[1]:
            return None
        new, replayed = self.augment(new), self.augment(replayed)
        decoder, count = self._decoder(params), len(new["inputs"])
        both = (jnp.concatenate([new[key], replayed[key]]) for key in ("inputs", "segments"))
        first, second = jnp.split(decoder.states(*both), [count])
        return self._loss(decoder, first, new), self._loss(decoder, second, replayed)

    def for_each_token(
        self, function: Callable[..., Any], params: Params, batch: Any, *columns: jax.Array
    ) -> Any:
        """Returns `function(logits, *columns)` as arrays [rows, tokens, ...].

        Only the results of tokens that have a loss are meaningful. The other tokens' logits are
        mostly not computed, and those of a whole long row are never held at once.

        Args:
            function: Maps logits [rows, tokens, vocabulary], with the same tokens' part of each
                column, to arrays [rows, tokens, ...].
            params: The model's parameters.
            batch: Collated rows.
            *columns: Arrays [rows, tokens, ...] of the batch.
        """
        decoder = self._decoder(params)
        states = decoder.states(batch["inputs"], batch.get("segments"))
        return _for_each_token(function, decoder, states, batch, *columns)

    def predictions(self, params: Params, rows: Any) -> dict[str, jax.Array]:
        """Returns the `likeliest` tokens at each place, and their probabilities as `log_shares`."""

        def likeliest(logits: jax.Array) -> dict[str, jax.Array]:
            best, tokens = jax.lax.top_k(logits, min(LIKELIEST, logits.shape[-1] - 1))
            return {"likeliest": tokens, "log_shares": best - _normaliser(logits)}

        return self.for_each_token(likeliest, params, rows)

    def compare(self, params: Params, rows: Any) -> dict[str, jax.Array]:
        """Returns each token's `divergence` from the rows' `predictions`, and if it `is_same`."""

        def compared(logits: jax.Array, tokens: jax.Array, was: jax.Array) -> dict[str, jax.Array]:
            is_same = logits.argmax(-1) == tokens[..., 0]
            return {"divergence": _divergence(logits, tokens, was), "is_same": is_same}

        return self.for_each_token(compared, params, rows, rows["likeliest"], rows["log_shares"])

    def judge(self, params: Params, rows: Any) -> dict[str, jax.Array]:
        """Returns each token's loss as `losses`, and as `right` whether it is the likeliest."""

        def judged(logits: jax.Array, labels: jax.Array) -> dict[str, jax.Array]:
            return {"losses": _cross_entropy(logits, labels), "right": logits.argmax(-1) == labels}

        return self.for_each_token(judged, params, rows, rows["labels"])

    def generate(self, params: Params, rows: Any) -> jax.Array:
        """Returns the tokens that follow each prompt, for the rows that `prompt_rows` makes."""
        decoder = self._decoder(params)  # Merged into bfloat16 weights, adapters would be rounded.
        prompts = rows["inputs"], rows["segments"], rows["room"].shape[1]
        return continuations(
            decoder, *prompts, self.end_tokens, rows["temperatures"], rows["seeds"]
        )

    def has(self, need: str) -> bool:
        conditions = {"chat": self.model is not None, "adapters": self.lora is None}
        return need in self.offers and conditions.get(need, True)

    @property
    def uses_seeds(self) -> bool:
        return False

    def pretrained(self) -> Params:
        if not self.model:
            return {"body": fresh_params(Decoder, self.config, seed_for(self.seed, "body") % 2**31)}
        # Weights that are trained need float32. Small steps would be lost in bfloat16.
        return {"body": self.model.load_params() if self.lora else self.model.float32_params()}

    def grow(self, stored: Params) -> Params:
        if not self.lora or "lora" in stored:
            return stored
        return stored | {"lora": self.lora.init(stored["body"], seed_for(self.seed, "lora"))}

    def lineage(self, model: object | None) -> dict[str, Any]:
        if not self.model:
            return {"problem": self, "weights_seed": self.seed, "lora": self.lora, "model": model}
        return {"model": model or self.model, "dtype": self.config.dtype}

    def collate(self, rows: Rows) -> Rows:
        """Adds `scored`, the places of the tokens that have a loss, in one of a few sizes."""
        has_loss = rows["loss_mask"] > 0
        size = _FEWEST_SCORED
        while size < has_loss.sum(1).max():
            size *= 4
        return rows | {"scored": (~has_loss).argsort(1, kind="stable")[:, :size].astype(np.int32)}

    def draw_labels(
        self, apply: Apply, params: Params, rows: Rows, generator: np.random.Generator
    ) -> Rows:
        seeds = generator.integers(2**32, size=rows["labels"].shape, dtype=np.uint32)
        return rows | {"labels": apply(self._drawn, params, rows | {"seeds": seeds})}

    def score(self, apply: Apply, params: Params, rows: Rows) -> dict[str, float]:
        """Greedy decoding gives a response exactly if each of its tokens is the likeliest."""
        mistakes = by_example(~apply(self.judge, params, rows)["right"], rows)
        return {"exact_match": 100 * float((mistakes == 0).mean())}

    def _loss(self, decoder: Decoder, states: jax.Array, batch: Any) -> Sums:
        weights = self.token_weights(batch)
        if "likeliest" in batch:
            kept = batch["likeliest"], batch["log_shares"]
            name, losses = "divergence", _for_each_token(_divergence, decoder, states, batch, *kept)
        else:
            labels = batch["labels"]
            name, losses = "tokens", _for_each_token(_cross_entropy, decoder, states, batch, labels)
        return Sums({name: (losses * weights).sum()}, weights.sum())

    def _drawn(self, params: Params, rows: Any) -> jax.Array:
        def draw(logits: jax.Array, seed: jax.Array) -> jax.Array:
            return jax.random.categorical(jax.random.key(seed), logits)

        return self.for_each_token(jax.vmap(jax.vmap(draw)), params, rows, rows["seeds"])

    def _decoder(self, params: Params) -> Decoder:
        body = with_adapters(params["body"], params.get("lora"), LINEAR_KERNELS)
        return bind(Decoder, self.config, body)


def _for_each_token(
    function: Callable[..., Any],
    decoder: Decoder,
    states: jax.Array,
    batch: Any,
    *columns: jax.Array,
) -> Any:
    count, length = batch["inputs"].shape
    rows = jnp.arange(count)
    places = batch.get("scored", jnp.broadcast_to(jnp.arange(length), (count, length)))

    def at(places: jax.Array) -> Any:
        own_states, *own_columns = (x[rows[:, None], places] for x in (states, *columns))
        return function(decoder.logits(own_states), *own_columns)

    if places.shape[1] <= _LOGITS_AT_ONCE:
        results = at(places)
    else:
        places = jnp.pad(places, [(0, 0), (0, -places.shape[1] % _LOGITS_AT_ONCE)], "edge")
        chunks = places.reshape(count, -1, _LOGITS_AT_ONCE).swapaxes(0, 1)
        results = jax.tree.map(
            lambda x: x.swapaxes(0, 1).reshape(count, -1, *x.shape[3:]),
            jax.lax.map(jax.checkpoint(at), chunks),
        )

    def spread(x: jax.Array) -> jax.Array:
        return jnp.zeros((count, length, *x.shape[2:]), x.dtype).at[rows[:, None], places].set(x)

    return jax.tree.map(spread, results)


def _cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels)


def _divergence(logits: jax.Array, tokens: jax.Array, was: jax.Array) -> jax.Array:
    """Returns the KL divergence of the logits from `was`, the log probabilities of some tokens."""
    now = jnp.take_along_axis(logits, tokens, -1) - _normaliser(logits)
    was, now = _with_the_rest(was), _with_the_rest(now)
    return (jnp.exp(was) * (was - now)).sum(-1)


def _normaliser(logits: jax.Array) -> jax.Array:
    return jax.nn.logsumexp(logits, -1, keepdims=True)


def _with_the_rest(log_shares: jax.Array) -> jax.Array:
    """Appends the log probability of all other tokens together. The floor is float32's rounding."""
    rest = jnp.maximum(1 - jnp.exp(log_shares).sum(-1, keepdims=True), 1e-6)
    return jnp.concatenate([log_shares, jnp.log(rest)], -1)
