"""Prompt tuning (Lester et al., The Power of Scale for Parameter-Efficient Prompt Tuning, 2021)."""

from dataclasses import dataclass
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from lljax.errors import require_positive
from lljax.models.layers.dropout import token_seeds
from lljax.models.t5.model import EOS, T5, Encoded


@dataclass(frozen=True)
class PromptTuning:
    """Trains `length` vectors that go before every input of a T5, which stays as it is.

    Attributes:
        length: The number of vectors.

    Example:
        >>> from lljax.models import PromptTuning, load_t5
        >>> PromptTuning(length=5).init(load_t5("random:tiny").load_params()).shape
        (5, 32)
    """

    length: int = 400

    def __post_init__(self) -> None:
        require_positive(self, "length")

    def init(self, params: dict[str, Any], seed: int = 0) -> np.ndarray:
        """A random prompt [length, width] for the T5 of `params`."""
        shape = (self.length, params["token_embedder"]["embedding"].shape[1])
        return np.random.default_rng(seed).uniform(-0.5, 0.5, shape).astype(np.float32)


def with_prompt(model: T5, prompt: jax.Array) -> T5:
    """What the losses and decoders take in place of `model`, so that it reads `prompt` first.

    Args:
        model: A T5.
        prompt: [length, width], as from `PromptTuning.init`.

    Example:
        >>> import jax, numpy as np
        >>> from lljax.models import load_t5, with_prompt
        >>> model = with_prompt(load_t5("random:tiny").module(), np.zeros((5, 32)))
        >>> jax.eval_shape(model.encode, np.array([[7, 8, 1]])).states.shape
        (1, 8, 32)
    """
    return cast(T5, _Prompted(model, prompt))


class _Prompted:
    def __init__(self, model: T5, prompt: jax.Array):
        self._model, self._prompt = model, prompt

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def encode(self, tokens: jax.Array, seeds: jax.Array | None = None) -> Encoded:
        length = len(self._prompt)
        prompts = jnp.broadcast_to(self._prompt, (len(tokens), *self._prompt.shape))
        embedded = jnp.concatenate([prompts, self._model.token_embedder(tokens)], 1)
        if seeds is not None:
            seeds = jnp.concatenate([token_seeds(seeds[:, :1], jnp.arange(length)), seeds], 1)
        unpadded = jnp.pad(tokens, [(0, 0), (length, 0)], constant_values=EOS)
        return self._model.encode(unpadded, seeds, embedded=embedded)
