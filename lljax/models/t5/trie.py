"""A trie of token sequences as flat arrays, which a decoder can walk on the device."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lljax.models.t5.model import EOS, PAD


class Branches(NamedTuple):
    """The ways on from some nodes. Each array is [..., slots]."""

    real: jax.Array  # False in the slots that a node does not fill.
    tokens: jax.Array
    nodes: jax.Array  # Where each token leads.
    sequences: jax.Array  # The index of the sequence that the token ends, or -1.


class Trie(NamedTuple):
    """Nodes in breadth-first order, so that siblings are adjacent. The root is node 0."""

    # [nodes]: the children of node i are the nodes from offsets[i] up to offsets[i + 1].
    offsets: Any
    # [nodes]: the token that leads to a node or, if that is the end token, ~(the sequence's index).
    labels: Any
    # 0, 1, 2, ..., as many as any node has children. As a shape, that number is known under jit.
    slots: Any

    def branches(self, nodes: jax.Array) -> Branches:
        offsets = jnp.asarray(self.offsets)
        children = offsets[nodes][..., None] + self.slots
        real = children < offsets[nodes + 1][..., None]
        children = jnp.where(real, children, 0)
        labels = jnp.asarray(self.labels)[children]
        ends = labels < 0
        return Branches(real, jnp.where(ends, EOS, labels), children, jnp.where(ends, ~labels, -1))


def build_trie(sequences: np.ndarray, block: int = 1) -> Trie:
    """The trie of `sequences` [count, length], each of which has an end token and then padding.

    So that few shapes are compiled, nodes are allocated in multiples of `block`, and slots in
    powers of two.
    """
    order = np.lexsort(sequences.T[::-1]).astype(np.int32)
    differs = np.arange(len(order)) == 0  # Whether a prefix is not that of the row above.
    node = np.zeros(len(order), np.int32)  # Where each row's prefix leads.
    labels, parents, count = [np.array([PAD], np.int32)], [], 1
    for column in sequences.T:
        tokens = column[order]
        differs[1:] |= tokens[1:] != tokens[:-1]
        opens = differs & (tokens != PAD)
        labels.append(np.where(tokens == EOS, ~order, tokens)[opens].astype(np.int32))
        parents.append(node[opens])
        node = count - 1 + np.cumsum(opens, dtype=np.int32)
        count += len(parents[-1])
    if sum(np.count_nonzero(level < 0) for level in labels) != len(sequences):
        raise ValueError("A trie needs sequences that are distinct, and have one end token each.")

    size = -(-(count + 1) // block) * block  # The last node's offsets need one entry more.
    children = np.bincount(np.concatenate(parents), minlength=size)
    return Trie(
        offsets=(1 + np.cumsum(children) - children).astype(np.int32),
        labels=np.pad(np.concatenate(labels), (0, size - count)),
        slots=np.arange(1 << int(children.max() - 1).bit_length(), dtype=np.int32),
    )
