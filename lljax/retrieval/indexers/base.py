"""What every indexer offers."""

import abc
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lljax.memory import Rows
from lljax.models.trees import Params
from lljax.retrieval.inputs.packing import Packed, as_packed
from lljax.training import Problem, Sums
from lljax.training.problem import ON_HOST, Apply

DEPTH = 10  # How many documents a ranking has.


@dataclass(frozen=True)
class Indexer(Problem, abc.ABC):
    """A model from text to docids. Its parameters are a T5's `body` and a `head`.

    Whatever stands for a docid within, it takes and gives documents' positions. A batch is either
    `Packed`, or has a row for each example: `inputs`, with the docids as `labels`.

    Attributes:
        indexing: The study's `Indexing`, with its pre-trained T5 and its recipe.
        corpus: The latest corpus that has arrived.
    """

    indexing: Any = field(default=None, compare=False, kw_only=True, metadata=ON_HOST)
    corpus: Any = field(default=None, compare=False, kw_only=True, metadata=ON_HOST)
    offers = frozenset({"docids"})

    @abc.abstractmethod
    def losses(self, params: Params, batch: Packed) -> jax.Array:
        """Returns each example's loss, with dropout."""

    @abc.abstractmethod
    def body_of(self, t5_params: Params) -> Params:
        """Returns the part of a T5 that this indexer uses."""

    @abc.abstractmethod
    def head_shapes(self, documents: int) -> Params:
        """Returns an allocated head for so many documents, as a tree of `jax.ShapeDtypeStruct`."""

    @abc.abstractmethod
    def allocate(self, params: Params) -> Params:
        """Returns stored parameters ready for use, in one of a small set of shapes."""

    @abc.abstractmethod
    def draw(self, params: Params, batch: tuple[jax.Array, jax.Array]) -> jax.Array:
        """Returns a docid from the model's own distribution, for each (inputs, seed)."""

    @abc.abstractmethod
    def rank(self, params: Params, inputs: jax.Array) -> jax.Array:
        """Returns the best docids [batch, DEPTH], and -1 where there are no more."""

    def loss(self, params: Params, batch: Any) -> Sums:
        losses = self.losses(params, as_packed(batch))
        if isinstance(batch, Packed) or "weights" not in batch:
            return Sums({"docid": losses.sum()}, jnp.float32(len(losses)))
        return Sums({"docid": losses @ batch["weights"]}, batch["weights"].sum())

    def pretrained(self) -> Params:
        return self.indexing.load(None)

    def grow(self, stored: Params) -> Params:
        return self.allocate(stored) if "head" in stored else stored

    def lineage(self, model: object | None) -> dict[str, Any]:
        return self.indexing.lineage(model)

    def draw_labels(
        self, apply: Apply, params: Params, rows: Rows, generator: np.random.Generator
    ) -> Rows:
        seeds = generator.integers(2**31, size=len(rows["inputs"]))
        return rows | {"labels": apply(self.draw, params, (rows["inputs"], seeds))}
