"""Greedy, sampling and beam decoding with a key-value cache, all traceable by `jax.jit`.

Each takes padded `inputs` [batch, length], and returns tokens [batch, hypotheses, max_length]
that are padded after the end token. Those that follow a trie return indices of its sequences.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from lljax.models.layers import MASKED
from lljax.models.t5.model import EOS, PAD, T5
from lljax.models.t5.trie import Trie

# (tokens so far [batch, hypotheses, max_length], position, cache) -> (logits, cache)
_Step = Callable[[jax.Array, jax.Array, Any], tuple[jax.Array, Any]]


def _start(model: T5, inputs: jax.Array, count: int, length: int) -> tuple[_Step, jax.Array, Any]:
    encoded = model.encode(inputs)
    cross = model.cross_keys_and_values(encoded)

    def step(tokens: jax.Array, position: jax.Array, cache: Any) -> tuple[jax.Array, Any]:
        last = jnp.where(position > 0, tokens[:, :, position - 1], PAD)
        outputs, cache = model.decode_next(encoded, cross, last, position, cache)
        return model.logits(outputs), cache

    tokens = jnp.full((len(inputs), count, length), PAD, jnp.int32)
    return step, tokens, model.empty_cache(len(inputs), count, length)


def _decode(
    model: T5,
    inputs: jax.Array,
    count: int,
    max_length: int,
    choose: Callable[[jax.Array, jax.Array], jax.Array],
) -> jax.Array:
    step, tokens, cache = _start(model, inputs, count, max_length)

    def extend(state: tuple[Any, ...]) -> tuple[Any, ...]:
        position, tokens, ended, cache = state
        logits, cache = step(tokens, position, cache)
        token = jnp.where(ended, PAD, choose(logits, position))
        return position + 1, tokens.at[:, :, position].set(token), ended | (token == EOS), cache

    start = (0, tokens, jnp.zeros(tokens.shape[:2], bool), cache)
    return jax.lax.while_loop(lambda s: (s[0] < max_length) & ~s[2].all(), extend, start)[1]


def greedy_search(model: T5, inputs: jax.Array, max_length: int) -> jax.Array:
    """Takes the likeliest token at each position.

    Args:
        model: A T5.
        inputs: Padded tokens [batch, length].
        max_length: The most tokens of an output.

    Example:
        >>> import numpy as np
        >>> from lljax.models import greedy_search, load_t5
        >>> model = load_t5("random:tiny").module()
        >>> greedy_search(model, np.array([[7, 8, 1]]), max_length=3).shape
        (1, 1, 3)
    """
    return _decode(model, inputs, 1, max_length, lambda logits, _: logits.argmax(-1))


def sample(
    model: T5,
    inputs: jax.Array,
    keys: jax.Array,
    max_length: int,
    num_samples: int = 1,
    temperature: float = 1.0,
    top_k: int | None = None,
) -> jax.Array:
    """Draws outputs [batch, num_samples, max_length].

    Args:
        model: A T5.
        inputs: Padded tokens [batch, length].
        keys: A random key for each example, so no draw depends on the rest of the batch.
        max_length: The most tokens of an output.
        num_samples: For each example.
        temperature: Divides the logits.
        top_k: If given, only so many of the likeliest tokens may be drawn.

    Example:
        >>> import jax, numpy as np
        >>> from lljax.models import load_t5, sample
        >>> model = load_t5("random:tiny").module()
        >>> keys = jax.random.split(jax.random.key(0), 1)
        >>> sample(model, np.array([[7, 8, 1]]), keys, max_length=3, num_samples=2).shape
        (1, 2, 3)
    """

    def draw(key: jax.Array, logits: jax.Array, position: jax.Array) -> jax.Array:
        key = jax.random.fold_in(key, position)
        if top_k is None:
            return jax.random.categorical(key, logits / temperature)
        best, tokens = jax.lax.top_k(logits, min(top_k, logits.shape[-1]))
        return tokens[jnp.arange(num_samples), jax.random.categorical(key, best / temperature)]

    def choose(logits: jax.Array, position: jax.Array) -> jax.Array:
        return jax.vmap(draw, (0, 0, None))(keys, logits, position)

    return _decode(model, inputs, num_samples, max_length, choose)


class Beams(NamedTuple):
    """The hypotheses that `beam_search` returns, best first.

    Attributes:
        tokens: [batch, beams, max_length], padded after the end token.
        scores: [batch, beams].

    Example:
        >>> import numpy as np
        >>> from lljax.models import Beams
        >>> Beams(np.array([[[7, 1], [1, 0]]]), np.array([[-0.1, -2.0]])).tokens[:, 0]
        array([[7, 1]])
    """

    tokens: jax.Array
    scores: jax.Array


def _pick(tree: Any, indices: jax.Array) -> Any:
    return jax.tree.map(lambda x: jax.vmap(lambda rows, i: rows[i])(x, indices), tree)


def _best_of(first: Any, second: Any) -> Any:
    """As many hypotheses as `first` has: those of both with the highest `scores`."""
    pool = jax.tree.map(lambda *x: jnp.concatenate(x, axis=1), first, second)
    return _pick(pool, jax.lax.top_k(pool.scores, first.scores.shape[1])[1])


def beam_search(
    model: T5, inputs: jax.Array, max_length: int, num_beams: int = 4, length_penalty: float = 1.0
) -> Beams:
    """Searches for the outputs with the highest log-probability / length ** length_penalty.

    An example stops once none of its open beams can displace a finished one, so the result is
    that of transformers with `early_stopping="never"`.

    Args:
        model: A T5.
        inputs: Padded tokens [batch, length].
        max_length: The most tokens of an output.
        num_beams: How many hypotheses are kept, and returned.
        length_penalty: Above 0, it favours longer outputs.

    Example:
        >>> import numpy as np
        >>> from lljax.models import beam_search, load_t5
        >>> model = load_t5("random:tiny").module()
        >>> beam_search(model, np.array([[7, 8, 1]]), max_length=3, num_beams=2).tokens.shape
        (1, 2, 3)
    """
    step, tokens, cache = _start(model, inputs, num_beams, max_length)
    nothing = jnp.full(tokens.shape[:2], MASKED, jnp.float32)

    def promising(state: tuple[Any, ...]) -> jax.Array:
        position, alive, finished, _ = state
        best_length = max_length if length_penalty > 0 else jnp.maximum(position, 1)
        best_possible = alive.scores[:, 0] / best_length**length_penalty
        return (position < max_length) & (best_possible > finished.scores[:, -1]).any()

    def extend(state: tuple[Any, ...]) -> tuple[Any, ...]:
        position, alive, finished, cache = state
        logits, cache = step(alive.tokens, position, cache)
        totals = alive.scores[..., None] + jax.nn.log_softmax(logits)
        # Each beam can end in one way, so twice as many candidates leave enough that go on.
        scores, flat = jax.lax.top_k(totals.reshape(len(inputs), -1), 2 * num_beams)
        parent, token = jnp.divmod(flat, logits.shape[-1])
        tokens = _pick(alive.tokens, parent).at[:, :, position].set(token)
        ends = (token == EOS) | (position + 1 == max_length)

        counts = ends & (jnp.arange(2 * num_beams) < num_beams)
        ending = Beams(tokens, jnp.where(counts, scores / (position + 1) ** length_penalty, MASKED))
        finished = _best_of(finished, ending)

        scores, kept = jax.lax.top_k(jnp.where(ends, MASKED, scores), num_beams)
        alive = Beams(_pick(tokens, kept), scores)
        return position + 1, alive, finished, _pick(cache, _pick(parent, kept))

    start = (0, Beams(tokens, nothing.at[:, 0].set(0)), Beams(tokens, nothing), cache)
    return jax.lax.while_loop(promising, extend, start)[2]


class Matches(NamedTuple):
    """Sequences of a trie, best first. Where there are no more, -1 and minus infinity."""

    indices: jax.Array  # [batch, beams]
    scores: jax.Array  # [batch, beams]


def trie_search(
    model: T5, inputs: jax.Array, trie: Trie, max_length: int, num_beams: int
) -> Matches:
    """Searches the trie's sequences, none longer than `max_length`, for the likeliest.

    A score is the log-probability under the softmax over the whole vocabulary, as teacher forcing
    gives it. A sequence that has ended takes up no beam, so the search is exact when no level of
    the trie has more than `num_beams` prefixes that go on.
    """
    step, tokens, cache = _start(model, inputs, num_beams, max_length)
    nothing = jnp.full(tokens.shape[:2], -jnp.inf, jnp.float32)
    roots = jnp.zeros(tokens.shape[:2], jnp.int32)

    def promising(state: tuple[Any, ...]) -> jax.Array:
        position, alive, _, found, _ = state
        return (position < max_length) & (alive.scores[:, 0] > found.scores[:, -1]).any()

    def extend(state: tuple[Any, ...]) -> tuple[Any, ...]:
        position, alive, nodes, found, cache = state
        logits, cache = step(alive.tokens, position, cache)
        ways = trie.branches(nodes)
        chances = jnp.take_along_axis(jax.nn.log_softmax(logits), ways.tokens, axis=-1)
        totals = jnp.where(ways.real, alive.scores[..., None] + chances, -jnp.inf)
        ends = ways.sequences >= 0

        # Each beam can end in one way at most.
        ending = Matches(ways.sequences.max(-1), jnp.where(ends, totals, -jnp.inf).max(-1))
        found = _best_of(found, ending)

        going_on = jnp.where(ends, -jnp.inf, totals).reshape(len(inputs), -1)
        scores, flat = jax.lax.top_k(going_on, num_beams)
        token, nodes = _pick([jax.lax.collapse(x, 1) for x in (ways.tokens, ways.nodes)], flat)
        tokens, cache = _pick((alive.tokens, cache), flat // len(trie.slots))
        alive = Beams(tokens.at[:, :, position].set(token), scores)
        return position + 1, alive, nodes, found, cache

    start = (0, Beams(tokens, nothing.at[:, 0].set(0)), roots, Matches(roots - 1, nothing), cache)
    found = jax.lax.while_loop(promising, extend, start)[3]
    return Matches(jnp.where(found.scores > -jnp.inf, found.indices, -1), found.scores)


def trie_sample(
    model: T5, inputs: jax.Array, keys: jax.Array, trie: Trie, max_length: int
) -> jax.Array:
    """Draws one of the trie's sequences [batch], each token among those that the trie allows."""
    step, tokens, cache = _start(model, inputs, 1, max_length)

    def noise(key: jax.Array, position: jax.Array, tokens: jax.Array) -> jax.Array:
        # Each token's noise has a key of its own, so spare slots do not change the draw.
        key = jax.random.fold_in(key, position)
        return jax.vmap(lambda token: jax.random.gumbel(jax.random.fold_in(key, token)))(tokens)

    def extend(position: jax.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
        tokens, nodes, drawn, cache = state
        logits, cache = step(tokens, position, cache)
        ways = trie.branches(nodes)
        scores = jnp.take_along_axis(logits[:, 0], ways.tokens, axis=-1)
        scores += jax.vmap(noise, (0, None, 0))(keys, position, ways.tokens)
        way = _pick(ways, jnp.where(ways.real, scores, -jnp.inf).argmax(-1))
        drawn = jnp.where(drawn < 0, way.sequences, drawn)
        return tokens.at[:, 0, position].set(way.tokens), way.nodes, drawn, cache

    roots = jnp.zeros(len(inputs), jnp.int32)
    return jax.lax.fori_loop(0, max_length, extend, (tokens, roots, roots - 1, cache))[2]
