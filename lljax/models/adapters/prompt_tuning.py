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
    """Trains a soft prompt that goes before every input of a frozen T5.

    Attributes:
        length: The number of vectors in the prompt.

    Example:
        >>> from lljax.models import PromptTuning, load_t5
        >>> PromptTuning(length=5).init(load_t5("random:tiny").load_params()).shape
        (5, 32)
    """

    length: int = 400

    def __post_init__(self) -> None:
        require_positive(self, "length")

    def init(self, params: dict[str, Any], seed: int = 0) -> np.ndarray:
        """Draws an initial prompt, uniformly from -0.5 to 0.5.

        Args:
            params: The parameters of the T5, which give the width.
            seed: The seed from which the prompt is drawn.

        Returns:
            A float32 array of shape [length, width].
        """
        shape = (self.length, params["token_embedder"]["embedding"].shape[1])
        return np.random.default_rng(seed).uniform(-0.5, 0.5, shape).astype(np.float32)


def with_prompt(model: T5, prompt: jax.Array) -> T5:
    """Wraps a T5 so that its encoder reads a soft prompt before each input.

    Args:
        model: The T5 to wrap.
        prompt: An array of shape [length, width], as from `PromptTuning.init`.

    Returns:
        An object that the losses and decoders accept in place of `model`.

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
        self._model = model
        self._prompt = prompt

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def encode(self, tokens: jax.Array, seeds: jax.Array | None = None) -> Encoded:
        length = len(self._prompt)
        prompts = jnp.broadcast_to(self._prompt, (len(tokens), *self._prompt.shape))
        embedded = jnp.concatenate([prompts, self._model.token_embedder(tokens)], 1)
        if seeds is not None:
            seeds = jnp.concatenate([token_seeds(seeds[:, :1], jnp.arange(length)), seeds], 1)
        # With `embedded`, the tokens only mark the padding, so any other id serves for the prompt.
        with_placeholders = jnp.pad(tokens, [(0, 0), (length, 0)], constant_values=EOS)
        return self._model.encode(with_placeholders, seeds, embedded=embedded)
