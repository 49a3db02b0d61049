"""A body with a linear head that chooses a class or a span, as pure functions.

Parameters are `body`, `head` and, where there are adapters, `lora`. Rows are a dict of arrays:
`inputs` and `labels` (the right outputs), and perhaps `class_mask` (those that may be chosen),
`weights` (0 for padding) and, in training, `seeds`.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lljax.fingerprint import seed_for
from lljax.models import with_lora
from lljax.models.layers import MASKED
from lljax.models.trees import Params
from lljax.training import Problem, Sums


@dataclass(frozen=True, eq=False)
class Classify(Problem):
    """Chooses a class for each input.

    The head has rows for all tasks from the start, but only those that have arrived are stored.

    Attributes:
        body: The network under the head.
        outputs: How many rows the head has.
        seed: Of their first values, each of which depends on its own number alone.
    """

    body: Any
    outputs: int
    seed: int = 0

    def __eq__(self, other: Any) -> bool:
        """No compiled program reads the seed, so the seeds of a sweep share theirs."""
        return type(other) is type(self) and (other.body, other.outputs) == (
            self.body,
            self.outputs,
        )

    def __hash__(self) -> int:
        return hash((self.body, self.outputs))

    def allocate(self, stored: Params, initial: Params | None = None) -> Params:
        """`stored` with a whole head. Rows that it lacks are those of `initial`, or else new."""
        width = self.body.width
        generator = np.random.default_rng(seed_for(self.seed, "head"))
        rows = (generator.uniform(-1, 1, (self.outputs, width)) * width**-0.5).astype(np.float32)
        whole = {"rows": rows, "bias": np.zeros(self.outputs, np.float32)}
        for model in (initial or {}, stored):
            for name, array in model.get("head", {}).items():
                whole[name][: len(array)] = array
        return stored | {"head": whole}

    def scores(self, params: Params, rows: Any) -> tuple[jax.Array, Params | None]:
        """The logits, and the running statistics as these rows move them."""
        features, moved = self.body.features(_body(params), rows["inputs"], rows.get("seeds"))
        return _head(params, features), {"body": moved} if moved else None

    def logits(self, params: Params, batch: Any, train: bool = True) -> jax.Array:
        return self.scores(params, batch if train else batch | {"seeds": None})[0]

    def loss(self, params: Params, batch: Any) -> Sums:
        scores, moved = self.scores(params, batch)
        losses = label_losses(scores, batch)
        if "weights" not in batch:
            return Sums({"label": losses.sum()}, jnp.float32(len(losses)), moved)
        weights = batch["weights"]
        return Sums({"label": (losses * weights).sum()}, jnp.float32(weights > 0).sum(), moved)

    def is_statistic(self, path: str) -> bool:
        return path.startswith("body/") and self.body.is_statistic(path.removeprefix("body/"))

    def is_trained(self, path: str) -> bool:
        return not self.is_statistic(path)

    def predict(self, params: Params, rows: Any) -> jax.Array:
        return masked(self.logits(params, rows), rows).argmax(-1)

    def judge(self, params: Params, rows: Any) -> dict[str, jax.Array]:
        """Each row's loss, and whether its choices are all right."""
        scores = self.logits(params, rows)
        chosen, labels = (
            x.reshape(len(x), -1) for x in (masked(scores, rows).argmax(-1), rows["labels"])
        )
        return {"losses": label_losses(scores, rows), "right": (chosen == labels).all(1)}

    def features(self, params: Params, rows: Any) -> jax.Array:
        return self.body.features(_body(params), rows["inputs"], None)[0]

    def mean_state(self, params: Params, rows: Any) -> jax.Array:
        """Of a BERT's tokens."""
        states = self.body.states(_body(params), rows["inputs"])
        return states.mean(1, where=(rows["inputs"] != self.body.config.pad)[..., None])


@dataclass(frozen=True, eq=False)
class Spans(Classify):
    """Chooses an answer's first and last token in a BERT's input: logits are [rows, 2, tokens].

    The input's first token stands for no answer here.
    """

    outputs: int = 2

    def scores(self, params: Params, rows: Any) -> tuple[jax.Array, None]:
        inputs = rows["inputs"]
        scores = _head(params, self.body.states(_body(params), inputs, rows.get("seeds")))
        allowed = self.in_context(inputs) | (jnp.arange(inputs.shape[1]) == 0)
        return jnp.where(allowed[:, None], scores.swapaxes(1, 2), MASKED), None

    def in_context(self, inputs: Any) -> Any:
        body = self.body
        return body.is_second(inputs) & (inputs != body.separator) & (inputs != body.config.pad)


def label_losses(scores: jax.Array, rows: Any) -> jax.Array:
    """Each row's cross-entropy among the outputs that it may have."""
    labels = rows["labels"].reshape(scores.shape[:-1])
    losses = optax.softmax_cross_entropy_with_integer_labels(masked(scores, rows), labels)
    return losses if losses.ndim == 1 else losses.mean(1)


def masked(scores: Any, rows: Any) -> jax.Array:
    is_class = "class_mask" in rows and scores.ndim == 2
    return jnp.where(rows["class_mask"], scores, MASKED) if is_class else scores


def trim(params: Params, outputs: int) -> Params:
    """What is stored: all that is not empty, with the head's first rows."""
    stored = {name: part for name, part in params.items() if jax.tree.leaves(part)}
    return stored | {"head": jax.tree.map(lambda x: x[:outputs], params["head"])}


def _body(params: Params) -> Params:
    body = params.get("body", {})  # An MLP with no hidden layer has no parameters.
    return with_lora(body, params["lora"]) if "lora" in params else body


def _head(params: Params, features: jax.Array) -> jax.Array:
    rows, bias = params["head"]["rows"], params["head"]["bias"]
    return jnp.matmul(features.astype(jnp.float32), rows.T, precision="highest") + bias
