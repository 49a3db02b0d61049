"""A BERT that chooses a class or a span, as pure functions of parameters and rows.

Both are choices in slots: a class fills one, and a span two, its first and last token. Rows have
`inputs`, `labels` [rows, slots] and `competing` (a mask over the head's outputs) and, in training,
`weights` and `seeds`.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax

from lljax.continual.bodies import BertBody
from lljax.continual.classifier import Classifier, among_competing
from lljax.models import with_lora
from lljax.models.t5_layers import MASKED
from lljax.training.trees import Params


@dataclass(frozen=True)
class Network(Classifier):
    """Chooses a class. Parameters are `body`, `head` and, where there are adapters, `lora`."""

    body: BertBody

    def logits(self, params: Params, rows: Any) -> jax.Array:
        """[rows, slots, choices]"""
        return among_competing(self.scores(_adapted(params), rows)[0], rows)[:, None]

    def losses(self, params: Params, rows: Any) -> jax.Array:
        logits = self.logits(params, rows)
        return optax.softmax_cross_entropy_with_integer_labels(logits, rows["labels"]).mean(1)

    def objective(self, params: Params, rows: Any) -> tuple[jax.Array, jax.Array]:
        """The weighted sum of the losses, and the number of rows that are not padding."""
        return self.losses(params, rows) @ rows["weights"], jnp.float32(rows["weights"] > 0).sum()

    def example_loss(self, params: Params, row: Any) -> jax.Array:
        return self.losses(params, jax.tree.map(lambda x: x[None], row))[0]

    def judge(self, params: Params, rows: Any) -> dict[str, jax.Array]:
        """Each row's loss, and whether its choices are all right."""
        right = (self.predict(params, rows) == rows["labels"]).all(1)
        return {"losses": self.losses(params, rows), "right": right}

    def first_state(self, params: Params, rows: Any) -> jax.Array:
        return self.body.features(_adapted(params)["body"], rows["inputs"], None)[0]

    def mean_state(self, params: Params, rows: Any) -> jax.Array:
        states = self.body.states(_adapted(params)["body"], rows["inputs"])
        return states.mean(1, where=(rows["inputs"] != self.body.config.pad)[..., None])


@dataclass(frozen=True)
class SpanNetwork(Network):
    """Chooses among a context's tokens. The input's first token stands for no answer here."""

    def logits(self, params: Params, rows: Any) -> jax.Array:
        params, inputs = _adapted(params), rows["inputs"]
        states = self.body.states(params["body"], inputs, rows.get("seeds"))
        scores = states.astype(jnp.float32) @ params["head"]["rows"].T + params["head"]["bias"]
        allowed = self.in_context(inputs) | (jnp.arange(inputs.shape[1]) == 0)
        return jnp.where(allowed[:, None], scores.swapaxes(1, 2), MASKED)

    def in_context(self, inputs: Any) -> Any:
        body = self.body
        return body.is_second(inputs) & (inputs != body.separator) & (inputs != body.config.pad)


def _adapted(params: Params) -> Params:
    return params | {"body": with_lora(params["body"], params.get("lora", {}))}
