"""A trie of token sequences as flat arrays, which a decoder can walk on the device."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lljax.models.t5.model import EOS, PAD


class Branches(NamedTuple):
    """The edges that leave some nodes of a trie. Each array is [..., slots]."""

    real: jax.Array  # False in the slots that a node does not fill.
    tokens: jax.Array
    nodes: jax.Array  # Where each token leads.
    sequences: jax.Array  # The index of the sequence that the token ends, or -1.


class Trie(NamedTuple):
    """A trie with its nodes in breadth-first order, so siblings are adjacent. The root is 0."""

    # [nodes]: the children of node i are the nodes from offsets[i] up to offsets[i + 1].
    offsets: Any
    # [nodes]: the token that leads to a node or, if that is the end token, ~(the sequence's index).
    labels: Any
    # 0, 1, 2, ..., as many as any node has children. As a shape, that number is known under jit.
    slots: Any

    def branches(self, nodes: jax.Array) -> Branches:
        """Returns the edges that leave each of `nodes`."""
        offsets = jnp.asarray(self.offsets)
        children = offsets[nodes][..., None] + self.slots
        real = children < offsets[nodes + 1][..., None]
        children = jnp.where(real, children, 0)
        labels = jnp.asarray(self.labels)[children]
        ends = labels < 0
        return Branches(real, jnp.where(ends, EOS, labels), children, jnp.where(ends, ~labels, -1))


def build_trie(sequences: np.ndarray, block: int = 1) -> Trie:
    """Builds the trie of `sequences` [count, length], each with an end token and then padding.

    To keep the number of compiled shapes small, nodes are allocated in multiples of `block`, and
    slots in powers of two.
    """
    # The trie is built one level at a time from the sorted rows. At each level, a row starts a new
    # node if its prefix differs from that of the row above.
    order = np.lexsort(sequences.T[::-1]).astype(np.int32)
    differs = np.arange(len(order)) == 0
    node = np.zeros(len(order), np.int32)  # The node that each row's prefix leads to.
    labels = [np.array([PAD], np.int32)]  # One array for each level, starting with the root's.
    parents = []
    count = 1
    for column in sequences.T:
        tokens = column[order]
        differs[1:] |= tokens[1:] != tokens[:-1]
        starts_node = differs & (tokens != PAD)
        labels.append(np.where(tokens == EOS, ~order, tokens)[starts_node].astype(np.int32))
        parents.append(node[starts_node])
        node = count - 1 + np.cumsum(starts_node, dtype=np.int32)
        count += len(parents[-1])
    if sum(np.count_nonzero(level < 0) for level in labels) != len(sequences):
        raise ValueError("A trie needs sequences that are distinct, and have one end token each.")

    size = math.ceil((count + 1) / block) * block  # The last node's offsets need one entry more.
    children = np.bincount(np.concatenate(parents), minlength=size)
    return Trie(
        offsets=(1 + np.cumsum(children) - children).astype(np.int32),
        labels=np.pad(np.concatenate(labels), (0, size - count)),
        slots=np.arange(1 << int(children.max() - 1).bit_length(), dtype=np.int32),
    )
