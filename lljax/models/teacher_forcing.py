"""The loss of a T5 that writes one text from another."""

import jax
import jax.numpy as jnp
import optax

from lljax.models.dropout import token_seeds
from lljax.models.t5 import PAD, T5


def teacher_forced_loss(
    t5: T5, inputs: jax.Array, targets: jax.Array, seeds: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The summed cross-entropy of the padded targets' tokens, and their number.

    `seeds` has one for each example's dropout.
    """
    input_seeds, target_seeds = (
        token_seeds(each[:, None], jnp.arange(tokens.shape[1]))
        for each, tokens in ((seeds, inputs), (~seeds, targets))
    )
    shifted = jnp.pad(targets[:, :-1], [(0, 0), (1, 0)], constant_values=PAD)
    logits = t5.logits(t5.decode(t5.encode(inputs, input_seeds), shifted, target_seeds))
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, targets)
    weights = (targets != PAD).astype(jnp.float32)
    return (losses * weights).sum(), weights.sum()
