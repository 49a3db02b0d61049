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
    """Encodes the inputs. Returns the step, and empty tokens and cache for `count` hypotheses."""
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
    """Extends `count` hypotheses with `choose(logits, position)`, until all of them have ended."""
    step, tokens, cache = _start(model, inputs, count, max_length)

    def extend(state: tuple[Any, ...]) -> tuple[Any, ...]:
        position, tokens, ended, cache = state
        logits, cache = step(tokens, position, cache)
        token = jnp.where(ended, PAD, choose(logits, position))
        return position + 1, tokens.at[:, :, position].set(token), ended | (token == EOS), cache

    def is_unfinished(state: tuple[Any, ...]) -> jax.Array:
        position, _, ended, _ = state
        return (position < max_length) & ~ended.all()

    start = (0, tokens, jnp.zeros(tokens.shape[:2], bool), cache)
    _, tokens, _, _ = jax.lax.while_loop(is_unfinished, extend, start)
    return tokens


def greedy_search(model: T5, inputs: jax.Array, max_length: int) -> jax.Array:
    """Decodes by taking the likeliest token at each position.

    Args:
        model: The T5 to decode with.
        inputs: The padded input tokens, of shape [batch, length].
        max_length: The largest number of tokens in an output.

    Returns:
        Tokens of shape [batch, 1, max_length], padded after the end token.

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
    """Decodes by drawing each token from the model's distribution.

    Args:
        model: The T5 to decode with.
        inputs: The padded input tokens, of shape [batch, length].
        keys: A random key for each example, so that no draw depends on the rest of the batch.
        max_length: The largest number of tokens in an output.
        num_samples: The number of outputs to draw for each example.
        temperature: The number that the logits are divided by. Lower values favour likely tokens.
        top_k: The number of likeliest tokens that may be drawn at each position. None allows all.

    Returns:
        Tokens of shape [batch, num_samples, max_length], padded after the end token.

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
        tokens: The tokens, of shape [batch, beams, max_length], padded after the end token.
        scores: The score of each hypothesis, of shape [batch, beams].

    Example:
        >>> import numpy as np
        >>> from lljax.models import Beams
        >>> Beams(np.array([[[7, 1], [1, 0]]]), np.array([[-0.1, -2.0]])).tokens[:, 0]
        array([[7, 1]])
    """

    tokens: jax.Array
    scores: jax.Array


def _gather(tree: Any, indices: jax.Array) -> Any:
    """Selects hypotheses: each example's `indices` are taken along axis 1 of every array."""
    return jax.tree.map(lambda x: jax.vmap(lambda rows, i: rows[i])(x, indices), tree)


def _best_of(first: Any, second: Any) -> Any:
    """Returns the best-scoring hypotheses of both sets, as many as `first` has."""
    pool = jax.tree.map(lambda *x: jnp.concatenate(x, axis=1), first, second)
    return _gather(pool, jax.lax.top_k(pool.scores, first.scores.shape[1])[1])


def beam_search(
    model: T5, inputs: jax.Array, max_length: int, num_beams: int = 4, length_penalty: float = 1.0
) -> Beams:
    """Searches for the outputs with the highest log-probability / length ** length_penalty.

    An example stops once none of its open beams can displace a finished one, so the result is
    that of transformers with `early_stopping="never"`.

    Args:
        model: The T5 to decode with.
        inputs: The padded input tokens, of shape [batch, length].
        max_length: The largest number of tokens in an output.
        num_beams: The number of hypotheses that are kept at each position, and returned.
        length_penalty: The power of the length that a log-probability is divided by. Values above
            0 favour longer outputs.

    Returns:
        The tokens and scores of each example's `num_beams` best outputs, best first.

    Example:
        >>> import numpy as np
        >>> from lljax.models import beam_search, load_t5
        >>> model = load_t5("random:tiny").module()
        >>> beam_search(model, np.array([[7, 8, 1]]), max_length=3, num_beams=2).tokens.shape
        (1, 2, 3)
    """
    step, tokens, cache = _start(model, inputs, num_beams, max_length)
    no_scores = jnp.full(tokens.shape[:2], MASKED, jnp.float32)

    def can_improve(state: tuple[Any, ...]) -> jax.Array:
        position, alive, finished, _ = state
        best_length = max_length if length_penalty > 0 else jnp.maximum(position, 1)
        best_possible = alive.scores[:, 0] / best_length**length_penalty
        return (position < max_length) & (best_possible > finished.scores[:, -1]).any()

    def extend(state: tuple[Any, ...]) -> tuple[Any, ...]:
        position, alive, finished, cache = state
        logits, cache = step(alive.tokens, position, cache)
        totals = alive.scores[..., None] + jax.nn.log_softmax(logits)
        # Each beam can end in only one way, so twice as many candidates leave enough that go on.
        scores, flat = jax.lax.top_k(totals.reshape(len(inputs), -1), 2 * num_beams)
        parent, token = jnp.divmod(flat, logits.shape[-1])
        tokens = _gather(alive.tokens, parent).at[:, :, position].set(token)
        ends = (token == EOS) | (position + 1 == max_length)

        # As in transformers, a hypothesis may finish only if it is among the best `num_beams`.
        is_kept = ends & (jnp.arange(2 * num_beams) < num_beams)
        final_scores = jnp.where(is_kept, scores / (position + 1) ** length_penalty, MASKED)
        finished = _best_of(finished, Beams(tokens, final_scores))

        scores, kept = jax.lax.top_k(jnp.where(ends, MASKED, scores), num_beams)
        alive = Beams(_gather(tokens, kept), scores)
        return position + 1, alive, finished, _gather(cache, _gather(parent, kept))

    # Only the first beam starts alive, or else all of them would find the same hypotheses.
    start = (0, Beams(tokens, no_scores.at[:, 0].set(0)), Beams(tokens, no_scores), cache)
    _, _, finished, _ = jax.lax.while_loop(can_improve, extend, start)
    return finished


class Matches(NamedTuple):
    """Sequences of a trie, best first. A spare place has index -1 and a score of minus infinity."""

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
    no_scores = jnp.full(tokens.shape[:2], -jnp.inf, jnp.float32)
    roots = jnp.zeros(tokens.shape[:2], jnp.int32)

    def can_improve(state: tuple[Any, ...]) -> jax.Array:
        position, alive, _, found, _ = state
        return (position < max_length) & (alive.scores[:, 0] > found.scores[:, -1]).any()

    def extend(state: tuple[Any, ...]) -> tuple[Any, ...]:
        position, alive, nodes, found, cache = state
        logits, cache = step(alive.tokens, position, cache)
        branches = trie.branches(nodes)
        log_probs = jnp.take_along_axis(jax.nn.log_softmax(logits), branches.tokens, axis=-1)
        totals = jnp.where(branches.real, alive.scores[..., None] + log_probs, -jnp.inf)
        ends = branches.sequences >= 0

        # Each beam can end in at most one way.
        ending = Matches(branches.sequences.max(-1), jnp.where(ends, totals, -jnp.inf).max(-1))
        found = _best_of(found, ending)

        open_totals = jnp.where(ends, -jnp.inf, totals).reshape(len(inputs), -1)
        scores, flat = jax.lax.top_k(open_totals, num_beams)
        candidates = [jax.lax.collapse(x, 1) for x in (branches.tokens, branches.nodes)]
        token, nodes = _gather(candidates, flat)
        tokens, cache = _gather((alive.tokens, cache), flat // len(trie.slots))
        alive = Beams(tokens.at[:, :, position].set(token), scores)
        return position + 1, alive, nodes, found, cache

    alive = Beams(tokens, no_scores.at[:, 0].set(0))
    start = (0, alive, roots, Matches(roots - 1, no_scores), cache)
    _, _, _, found, _ = jax.lax.while_loop(can_improve, extend, start)
    return Matches(jnp.where(found.scores > -jnp.inf, found.indices, -1), found.scores)


def trie_sample(
    model: T5, inputs: jax.Array, keys: jax.Array, trie: Trie, max_length: int
) -> jax.Array:
    """Draws one of the trie's sequences [batch], each token among those that the trie allows."""
    step, tokens, cache = _start(model, inputs, 1, max_length)

    def noise(key: jax.Array, position: jax.Array, tokens: jax.Array) -> jax.Array:
        # The largest logit plus Gumbel noise is a draw from the softmax.
        # Each token's noise has a key of its own, so spare slots do not change the draw.
        key = jax.random.fold_in(key, position)
        return jax.vmap(lambda token: jax.random.gumbel(jax.random.fold_in(key, token)))(tokens)

    def extend(position: jax.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
        tokens, nodes, drawn, cache = state
        logits, cache = step(tokens, position, cache)
        branches = trie.branches(nodes)
        scores = jnp.take_along_axis(logits[:, 0], branches.tokens, axis=-1)
        scores += jax.vmap(noise, (0, None, 0))(keys, position, branches.tokens)
        chosen = _gather(branches, jnp.where(branches.real, scores, -jnp.inf).argmax(-1))
        drawn = jnp.where(drawn < 0, chosen.sequences, drawn)
        return tokens.at[:, 0, position].set(chosen.tokens), chosen.nodes, drawn, cache

    roots = jnp.zeros(len(inputs), jnp.int32)
    _, _, drawn, _ = jax.lax.fori_loop(0, max_length, extend, (tokens, roots, roots - 1, cache))
    return drawn
