"""Masked language modelling. Rows of text have the columns `tokens` and `seeds`."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lljax.fingerprint import seed_for
from lljax.models.bert.crammed import CrammedBert, CrammedConfig
from lljax.models.bert.token_head import token_logits
from lljax.models.layers.binding import bind, fresh_params
from lljax.models.trees import Params
from lljax.problems.classify import Classify
from lljax.training import Problem, Sums
from lljax.training.problem import ON_HOST


@dataclass(frozen=True)
class Masking:
    """Chooses `rate` of a row's tokens: 80% become the mask, 10% a random token, and 10% stay.

    Attributes:
        rate: The share of the tokens that may be chosen.
        mask: The token that hides one.
        vocab_size: Random tokens are below it.
        spared: Tokens that are never chosen, such as padding.
    """

    rate: float
    mask: int
    vocab_size: int
    spared: tuple[int, ...]

    def __call__(self, tokens: jax.Array, seeds: jax.Array) -> dict[str, jax.Array]:
        """Returns `inputs`, and the `places`, `targets` and `weights` of the choices."""
        return jax.vmap(self._row)(tokens, seeds)

    def _row(self, tokens: jax.Array, seed: jax.Array) -> Any:
        most = max(1, round(self.rate * len(tokens)))
        order, way, other = jax.random.split(jax.random.key(seed), 3)
        open_ = ~jnp.isin(tokens, np.array(self.spared))
        draws = jnp.where(open_, jax.random.uniform(order, tokens.shape), -1)
        _, places = jax.lax.top_k(draws, most)
        wanted = jnp.maximum(1, jnp.round(self.rate * open_.sum()))
        used = open_[places] & (jnp.arange(most) < wanted)
        ways, targets = jax.random.uniform(way, (most,)), tokens[places]
        hidden = jnp.where(
            ways < 0.8, self.mask, jax.random.randint(other, (most,), 0, self.vocab_size)
        )
        inputs = tokens.at[places].set(jnp.where(used & (ways < 0.9), hidden, targets))
        return {
            "inputs": inputs,
            "places": places,
            "targets": targets,
            "weights": jnp.float32(used),
        }


@dataclass(frozen=True)
class MaskedModel(Problem):
    """A Crammed BERT that fills in hidden tokens. Its loss is the mean over those tokens.

    Attributes:
        shape: The network's.
        masking: Hides the tokens.
    """

    shape: CrammedConfig
    masking: Masking

    def fresh(self, seed: int) -> Params:
        return fresh_params(CrammedBert, self.shape, seed_for(seed, "body") % 2**31)

    def loss(self, params: Params, batch: Any) -> Sums:
        _, loss, count = self.judge(params, batch).sum(0)
        return Sums({"masked_text": loss}, count)

    def judge(self, params: Params, rows: Any) -> jax.Array:
        """Returns how many of a row's hidden tokens are right (Eq. 8.1), their loss and number."""
        masked = self.masking(rows["tokens"], rows["seeds"])
        logits = bind(CrammedBert, self.shape, params)(masked["inputs"], masked["places"])
        each = (logits.argmax(-1) == masked["targets"], token_losses(logits, masked), 1)
        return jnp.stack([(value * masked["weights"]).sum(1) for value in each], 1)


@dataclass(frozen=True)
class TwoHeads(Problem):
    """A BERT with a head for a task's classes, and perhaps another for hidden tokens.

    Parameters are {"base": {"body", "head", "token_head"}}. A batch has labelled rows as `task`,
    rows of text as `text`, or as many of both. The plain loss is the task's.

    Attributes:
        classifier: The BERT and the first head.
        masking: Hides the tokens.
        backbone: The BERT with its pre-trained weights.
    """

    classifier: Classify
    masking: Masking
    backbone: Any = field(default=None, compare=False, kw_only=True, metadata=ON_HOST)
    offers = frozenset({"masked_text"})

    def pretrained(self) -> Params:
        return {"base": self.classifier.allocate({"body": self.backbone.params()})}

    def loss(self, params: Params, batch: Any) -> Sums:
        return self.classifier.loss(params["base"], batch["task"])

    def logits(self, params: Params, batch: Any, train: bool = True) -> jax.Array:
        return self.classifier.logits(params["base"], batch["task"], train)

    def predict(self, params: Params, batch: Any) -> jax.Array:
        return self.logits(params, batch, train=False).argmax(-1)

    def text_loss(self, params: Params, batch: Any) -> Sums:
        """Each row of text counts the same, however many tokens it hides."""
        logits, masked = self.fill_in(params["base"], batch["text"])
        losses = row_means(token_losses(logits, masked), masked)
        return Sums({"masked_text": losses.sum()}, jnp.float32(len(losses)))

    def fill_in(self, base: Params, rows: Any) -> tuple[jax.Array, dict[str, jax.Array]]:
        """Returns the logits at the hidden tokens [rows, places, vocabulary], and the masking."""
        masked, body = self.masking(rows["tokens"], rows["seeds"]), self.classifier.body
        states = body.states(base["body"], masked["inputs"], rows["seeds"], paired=False)
        states = jnp.take_along_axis(states, masked["places"][..., None], 1)
        embedding = base["body"]["token_embedder"]["embedding"]
        return token_logits(body.config, base["token_head"], embedding, states), masked


def token_losses(logits: jax.Array, masked: Any) -> jax.Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits, masked["targets"])


def row_means(values: jax.Array, masked: Any) -> jax.Array:
    """Returns the mean of `values` [rows, places] over the tokens that each row hides."""
    return (values * masked["weights"]).sum(1) / jnp.maximum(masked["weights"].sum(1), 1)
