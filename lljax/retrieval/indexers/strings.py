"""The indexer with string docids: a T5 that writes a document's docid token by token.

Its parameters are `body`, the whole T5, and `head`, none of which is trained. The head has `codes`
[documents, length], the tokens of each docid, and the `state` from which more are given out. While
in use it also has spare rows of padding, `count` to say how many are live, and their `trie`.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lljax.models import T5Config, bind_t5
from lljax.models.layers.dropout import token_seeds
from lljax.models.t5.decoding import trie_sample, trie_search
from lljax.models.t5.model import PAD, T5, Encoded
from lljax.models.t5.teacher_forcing import target_loss
from lljax.models.t5.trie import Trie, build_trie
from lljax.models.trees import Params
from lljax.retrieval.indexers.base import DEPTH, Indexer
from lljax.retrieval.inputs.packing import Packed, as_packed, encode_packed

# A docid has a node of its own for its last token and for the end, and shares most of the others.
_NODES_PER_ROW = 3
_USUAL_SLOTS = 1024


class Docids(Protocol):
    """What the indexer needs to know of a kind of docid."""

    @property
    def beams(self) -> int: ...

    def estimate(self, documents: int) -> tuple[int, Params]: ...


@dataclass(frozen=True)
class StringIndexer(Indexer):
    """Scores a docid by the probability of its tokens, and ranks by beam search over a trie.

    Attributes:
        config: The body's shape.
        docids: The kind of docid.
        row_block: Rows are allocated in multiples of this, so that few shapes are compiled.
    """

    config: T5Config
    docids: Docids
    row_block: int = 1024

    def body_of(self, t5_params: Params) -> Params:
        return t5_params

    def head_shapes(self, documents: int) -> Params:
        """The shapes of an allocated head. Those that depend on the data are estimates."""

        def integers(*shape: int) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(shape, np.int32)

        rows = documents + -documents % self.row_block
        nodes = integers(_NODES_PER_ROW * rows)
        length, state = self.docids.estimate(documents)
        trie = Trie(nodes, nodes, integers(_USUAL_SLOTS))._asdict()
        return {"codes": integers(rows, length), "count": integers(), "state": state, "trie": trie}

    def allocate(self, params: Params) -> Params:
        """Makes stored parameters ready for use, by adding spare rows and the trie."""
        codes = params["head"]["codes"]
        padded = np.pad(codes, [(0, -len(codes) % self.row_block), (0, 0)], constant_values=PAD)
        trie = build_trie(codes, _NODES_PER_ROW * len(padded))
        in_use = {"codes": padded, "count": np.int32(len(codes)), "trie": trie._asdict()}
        return params | {"head": params["head"] | in_use}

    def trim(self, params: Params) -> Params:
        head = params["head"]
        return params | {"head": {"codes": head["codes"][: head["count"]], "state": head["state"]}}

    @property
    def old_outputs(self) -> np.ndarray:
        """Old and new docids are spelt with the same tokens."""
        return np.ones(self.config.vocab_size, bool)

    def logits(self, params: Params, batch: Any, train: bool = True) -> jax.Array:
        """Returns [examples, docid length, vocabulary] under teacher forcing. Padding is sure."""
        t5, encoded, codes, seeds = self._forcing(params, as_packed(batch), train)
        shifted = jnp.pad(codes[:, :-1], [(0, 0), (1, 0)], constant_values=PAD)
        logits = t5.logits(t5.decode(encoded, shifted, seeds))
        padding = jnp.where(jnp.arange(self.config.vocab_size) == PAD, 0.0, -1e9)
        return jnp.where(codes[..., None] == PAD, padding, logits)

    def losses(self, params: Params, batch: Packed) -> jax.Array:
        """Returns -log p(docid) for each example."""
        logits, codes = self.logits(params, batch), _codes(params, batch.docids)
        return optax.softmax_cross_entropy_with_integer_labels(logits, codes).sum(axis=1)

    def example_loss(self, params: Params, example: Any) -> jax.Array:
        t5, codes = bind_t5(self.config, params["body"]), _codes(params, example["labels"][None])
        return target_loss(t5, t5.encode(example["inputs"][None]), codes)

    def draw(self, params: Params, batch: tuple[jax.Array, jax.Array]) -> jax.Array:
        """A docid from the model's distribution within the trie, for each (inputs, seed)."""
        (inputs, seeds), t5 = batch, bind_t5(self.config, params["body"])
        trie, length = Trie(**params["head"]["trie"]), params["head"]["codes"].shape[1]
        return trie_sample(t5, inputs, jax.vmap(jax.random.key)(seeds), trie, length)

    def rank(self, params: Params, inputs: jax.Array) -> jax.Array:
        """The best docids [batch, DEPTH] that beam search finds, and -1 where there are no more."""
        t5 = bind_t5(self.config, params["body"])
        trie, length = Trie(**params["head"]["trie"]), params["head"]["codes"].shape[1]
        return trie_search(t5, inputs, trie, length, self.docids.beams).indices[:, :DEPTH]

    def _forcing(
        self, params: Params, batch: Packed, train: bool
    ) -> tuple[T5, Encoded, jax.Array, jax.Array | None]:
        t5, codes = bind_t5(self.config, params["body"]), _codes(params, batch.docids)
        seeds = token_seeds(~batch.seeds[:, None], jnp.arange(codes.shape[1])) if train else None
        return t5, encode_packed(t5, batch, train), codes, seeds


def _codes(params: Params, docids: jax.Array) -> jax.Array:
    return jnp.asarray(params["head"]["codes"])[docids]
