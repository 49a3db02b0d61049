"""What is asked of a model: its loss and its outputs, and how data and weights reach them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from lljax.errors import UserError
from lljax.memory import Rows
from lljax.models.trees import Params

# Runs `function(params, batch)` over rows on the devices, as `Runtime.apply` does.
Apply = Callable[[Callable[[Params, Any], Any], Params, Any], Any]

# The metadata of a problem's field that only its methods on the host read. Such a field also has
# `compare=False`, so that stages which differ in it share their compiled programs.
ON_HOST = {"host": True}


class Sums(NamedTuple):
    """The loss on part of a batch. It is kept as sums, since those add up over devices.

    Attributes:
        terms: Each term of the loss by name, summed over the examples.
        count: How many examples, or tokens, there are. The loss is the terms' total over this.
        statistics: The model's running statistics as this batch moves them, if it has any.
    """

    terms: dict[str, jax.Array]
    count: jax.Array  # type: ignore[assignment]
    statistics: Params | None = None

    @property
    def total(self) -> jax.Array:
        return functools.reduce(jnp.add, self.terms.values())


class Problem:
    """A model and its plain loss. It holds no examples and no parameters.

    Subclass it as a frozen dataclass. A fit needs only `loss`, and a study also needs `pretrained`
    and `score`. The rest have defaults that suit a model whose shape never changes.

    The methods from `loss` to `token_weights` are pure functions, which are compiled. The others
    run on the host. Parameters are nested dicts of arrays, with the network under "body".

    Attributes:
        offers: What methods may rely on, in the words of `Method.needs`.
    """

    offers: ClassVar[frozenset[str]] = frozenset()

    def loss(self, params: Params, batch: Any) -> Sums:
        """Returns the plain loss, with dropout if the batch has `seeds`."""
        raise self._lacks("loss")

    def logits(self, params: Params, batch: Any, train: bool = True) -> jax.Array:
        """Returns the scores of all outputs, [examples, ..., outputs], with no class masked."""
        raise self._lacks("logits")

    def augment(self, batch: Any) -> Any:
        """Returns a training batch with its random changes. Every term of the loss is given it."""
        return batch

    def example_loss(self, params: Params, example: Any) -> jax.Array:
        """Returns the loss of one example, which has no batch axis, in evaluation mode."""
        return self.loss(params, jax.tree.map(lambda x: x[None], example)).total

    def paired_losses(self, params: Params, new: Any, replayed: Any) -> tuple[Sums, Sums] | None:
        """Returns `loss` on each of two batches, from one pass through the model, which is faster.

        It returns None if they cannot go together, as when examples affect each other.
        """
        return None

    def token_weights(self, batch: Any) -> jax.Array | None:
        """Returns each token's weight [examples, tokens], if `loss` is a mean over tokens."""
        return None

    def is_statistic(self, path: str) -> bool:
        """Returns whether the array at this path is a running statistic, and not a parameter."""
        return False

    def has(self, need: str) -> bool:
        """Returns whether it offers `need` with the model and the data that it has."""
        return need in self.offers

    @property
    def uses_seeds(self) -> bool:
        """Whether training is random, so that each example needs a seed."""
        return True

    @property
    def old_outputs(self) -> np.ndarray:
        """A mask, over the last axis of `logits`, of the outputs that earlier stages have."""
        return np.ones(1, bool)

    def pretrained(self) -> Params:
        """Returns the parameters before any training."""
        raise self._lacks("pretrained")

    def grow(self, stored: Params) -> Params:
        """Returns stored parameters as `loss` takes them, as with a head that has more rows."""
        return stored

    def trim(self, params: Params) -> Params:
        """Returns what is stored of the parameters. It is the inverse of `grow`."""
        return params

    def lineage(self, model: object | None) -> dict[str, Any]:
        """Returns what a phase records when it runs `model`, or with None the pre-trained one."""
        return {"problem": self, "model": model}

    def collate(self, rows: Rows) -> Rows:
        """Returns a dataset's rows with the columns that `loss` takes. Batches are cut from it."""
        return rows

    def draw_labels(
        self, apply: Apply, params: Params, rows: Rows, generator: np.random.Generator
    ) -> Rows:
        """Returns collated rows whose labels are drawn from the model's own distribution."""
        logits = apply(self.logits, params, rows)
        return rows | {"labels": (logits + generator.gumbel(size=logits.shape)).argmax(-1)}

    def score(self, apply: Apply, params: Params, rows: Rows) -> dict[str, float]:
        """Returns scores on held-out rows, by name. They are in percent, and higher is better."""
        raise self._lacks("score")

    def for_tracing(self) -> Self:
        """Returns a copy without its fields `ON_HOST`, which a compiled step must not read."""
        if not dataclasses.is_dataclass(self):
            return self
        names = [each.name for each in dataclasses.fields(self) if each.metadata.get("host")]
        return dataclasses.replace(self, **dict.fromkeys(names)) if names else self

    def _lacks(self, method: str) -> UserError:
        return UserError(f"This needs {type(self).__name__}.{method}, which is not defined.")
