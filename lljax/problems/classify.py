"""A body with a linear head that chooses a class or a span.

Parameters are `body`, `head` and, where there are adapters, `lora`. A batch is a dict of arrays:
`inputs` and `labels` (the right outputs), and perhaps `class_mask` (those that may be chosen),
`weights` (0 for padding) and, in training, `seeds`.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lljax.fingerprint import digest, seed_for
from lljax.memory import Rows
from lljax.models import Augmentation
from lljax.models.adapters.lora import with_adapters
from lljax.models.bodies import BertBody, VitBody
from lljax.models.layers import MASKED
from lljax.models.trees import Params
from lljax.training import Problem, Sums
from lljax.training.partitioning import by_value
from lljax.training.problem import ON_HOST, Apply


@dataclass(frozen=True, eq=False)
class Classify(Problem):
    """Chooses a class for each input.

    The head has rows for all tasks from the start, but only those that have arrived are stored.

    Attributes:
        body: The network under the head.
        outputs: How many rows the head has.
        seed: Decides the rows' first values, each of which depends on its own number alone.
        augmentation: Changes each image in training, or None to leave them as they are.
        encoder: An object whose `features(body, params, inputs, seeds)` takes the place of the
            body's own. `with_encoder` sets it.
        format: Makes rows of examples and answers of logits, and knows which classes have arrived.
        settings: What its phases record, beside the backbone and the seed.
        first_head: The head's `rows` and `bias` before training, if they are not to be drawn.
    """

    body: Any
    outputs: int
    seed: int = 0
    augmentation: Augmentation | None = field(default=None, metadata={"earlier": None})
    encoder: Any = field(default=None, metadata={"earlier": None})
    format: Any = field(default=None, compare=False, kw_only=True, metadata=ON_HOST)
    settings: Mapping[str, Any] | None = field(
        default=None, compare=False, kw_only=True, metadata=ON_HOST
    )
    first_head: Mapping[str, np.ndarray] | None = field(
        default=None, compare=False, kw_only=True, metadata=ON_HOST
    )
    offers = frozenset({"classes", "predictors", "adapters", "dropout", "bert", "prompts"})

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._compiled_key() == self._compiled_key()  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash(self._compiled_key())

    def _compiled_key(self) -> Hashable:
        """No compiled program reads the seed, so the seeds of a sweep share theirs."""
        return self.body, self.outputs, self.augmentation, by_value(self.encoder)

    def with_encoder(self, encoder: Any) -> Self:
        """Returns a copy whose head reads `encoder.features(body, params, inputs, seeds)`.

        That is given all the parameters, so it can use a method's own, such as prompts. `seeds` is
        None in evaluation. It returns features [batch, width].
        """
        return replace(self, encoder=encoder)

    def with_dropout(self, rate: float) -> Self:
        """Returns a copy whose body has this rate of dropout."""
        return replace(self, body=self.body.with_dropout(rate))

    def scores(self, params: Params, rows: Any) -> tuple[jax.Array, Params | None]:
        """Returns the logits, and the running statistics as these rows move them."""
        features, moved = self._features(params, rows["inputs"], rows.get("seeds"))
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

    def augment(self, batch: Any) -> Any:
        if not self.augmentation:
            return batch
        return batch | {"inputs": self.augmentation(batch["inputs"], batch["seeds"])}

    def paired_losses(self, params: Params, new: Any, replayed: Any) -> tuple[Sums, Sums] | None:
        is_plain = type(self).loss is Classify.loss and not self.encoder and "weights" not in new
        layouts = [jax.tree.map(lambda x: (x.shape, x.dtype), batch) for batch in (new, replayed)]
        if not is_plain or self.body.couples_examples or layouts[0] != layouts[1]:
            return None
        both = self.augment(jax.tree.map(lambda *arrays: jnp.concatenate(arrays), new, replayed))
        halves = jnp.split(label_losses(self.logits(params, both), both), 2)
        first, second = (Sums({"label": each.sum()}, jnp.float32(len(each))) for each in halves)
        return first, second

    def predict(self, params: Params, rows: Any) -> jax.Array:
        """Returns the likeliest output of each row, among those that it may have."""
        return masked(self.logits(params, rows), rows).argmax(-1)

    def judge(self, params: Params, rows: Any) -> dict[str, jax.Array]:
        """Returns each row's loss as `losses`, and as `right` whether its choices are all right."""
        scores = self.logits(params, rows)
        is_right = masked(scores, rows).argmax(-1) == rows["labels"]
        return {
            "losses": label_losses(scores, rows),
            "right": is_right.reshape(len(scores), -1).all(1),
        }

    def features(self, params: Params, rows: Any) -> jax.Array:
        """Returns what the head reads of each row, in evaluation mode."""
        return self._features(params, rows["inputs"], None)[0]

    def mean_state(self, params: Params, rows: Any) -> jax.Array:
        """Returns the mean state of each row's tokens under a BERT."""
        states = self.body.states(self._body_params(params), rows["inputs"])
        return states.mean(1, where=(rows["inputs"] != self.body.config.pad)[..., None])

    def is_statistic(self, path: str) -> bool:
        return path.startswith("body/") and self.body.is_statistic(path.removeprefix("body/"))

    def is_parameter(self, path: str) -> bool:
        return not self.is_statistic(path)

    def has(self, need: str) -> bool:
        bodies = {"bert": BertBody, "prompts": VitBody}
        return need in self.offers and isinstance(self.body, bodies.get(need, object))

    @property
    def uses_seeds(self) -> bool:
        return bool(self.body.drops or self.augmentation or self.encoder)

    @property
    def old_outputs(self) -> np.ndarray:
        return np.arange(self.outputs) < self.format.arrived_before

    def pretrained(self) -> Params:
        return {"body": self.format.backbone.params()}

    def allocate(self, stored: Params, initial: Params | None = None) -> Params:
        """Returns `stored` with a whole head. Rows that it lacks are `initial`'s, or else new."""
        width = self.body.width
        generator = np.random.default_rng(seed_for(self.seed, "head"))
        rows = (generator.uniform(-1, 1, (self.outputs, width)) * width**-0.5).astype(np.float32)
        whole = {"rows": rows, "bias": np.zeros(self.outputs, np.float32)}
        for model in (initial or {}, stored):
            for name, array in model.get("head", {}).items():
                whole[name][: len(array)] = array
        return stored | {"head": whole}

    def grow(self, stored: Params) -> Params:
        return self.allocate(stored, {"head": self.first_head or {}})

    def trim(self, params: Params) -> Params:
        """Returns the parts that are not empty, with only those rows of the head that arrived."""
        stored = {name: part for name, part in params.items() if jax.tree.leaves(part)}
        return stored | {"head": jax.tree.map(lambda x: x[: self.format.arrived], params["head"])}

    def lineage(self, model: object | None) -> dict[str, Any]:
        return self.format.backbone.lineage(model) | {"seed": self.seed, **(self.settings or {})}

    def collate(self, rows: Rows) -> Rows:
        if not self.format:
            return rows
        inputs = self.body.without_padding(rows["inputs"])
        return rows | {"inputs": inputs} | self.format.class_masks(rows)

    def draw_labels(
        self, apply: Apply, params: Params, rows: Rows, generator: np.random.Generator
    ) -> Rows:
        logits = np.asarray(masked(apply(self.logits, params, {"inputs": rows["inputs"]}), rows))
        if "class_mask" in rows:  # So the draws do not depend on how many outputs are to come.
            logits = logits[:, : np.flatnonzero(rows["class_mask"].any(0))[-1] + 1]
        return rows | {"labels": (logits + generator.gumbel(size=logits.shape)).argmax(-1)}

    def _features(self, params: Params, inputs: jax.Array, seeds: jax.Array | None) -> Any:
        body = self._body_params(params)
        if self.encoder:
            return self.encoder.features(self.body, params | {"body": body}, inputs, seeds), None
        return self.body.features(body, inputs, seeds)

    def _body_params(self, params: Params) -> Params:
        body = params.get("body", {})  # An MLP with no hidden layer has no parameters.
        return with_adapters(body, params.get("lora"), self.body.adapted_in_layer)


@dataclass(frozen=True, eq=False)
class Spans(Classify):
    """Chooses an answer's first and last token in a BERT's input: logits are [rows, 2, tokens].

    The input's first token stands for no answer.
    """

    outputs: int = 2
    offers = frozenset({"questions", "predictors", "adapters", "dropout", "bert"})

    def scores(self, params: Params, rows: Any) -> tuple[jax.Array, None]:
        inputs = rows["inputs"]
        states = self.body.states(self._body_params(params), inputs, rows.get("seeds"))
        allowed = self.body.in_second_text(inputs) | (jnp.arange(inputs.shape[1]) == 0)
        return jnp.where(allowed[:, None], _head(params, states).swapaxes(1, 2), MASKED), None

    @property
    def old_outputs(self) -> np.ndarray:
        return np.ones(1, bool)  # Any token may begin or end an answer.

    def lineage(self, model: object | None) -> dict[str, Any]:
        inputs = super().lineage(model)
        if self.first_head and not model:
            inputs["reader_head"] = digest(np.float32(x).tolist() for x in self.first_head.values())
        return inputs


def label_losses(scores: jax.Array, rows: Any) -> jax.Array:
    """Returns each row's cross-entropy among the outputs that it may have."""
    labels = rows["labels"].reshape(scores.shape[:-1])
    losses = optax.softmax_cross_entropy_with_integer_labels(masked(scores, rows), labels)
    return losses if losses.ndim == 1 else losses.mean(1)


def masked(scores: Any, rows: Any) -> jax.Array:
    is_class = "class_mask" in rows and scores.ndim == 2
    return jnp.where(rows["class_mask"], scores, MASKED) if is_class else scores


def _head(params: Params, features: jax.Array) -> jax.Array:
    rows, bias = params["head"]["rows"], params["head"]["bias"]
    return jnp.matmul(features.astype(jnp.float32), rows.T, precision="highest") + bias
