"""The loss of a T5 that writes one text from another."""

import jax
import jax.numpy as jnp
import optax

from lljax.models.layers.dropout import token_seeds
from lljax.models.t5.model import PAD, T5, Encoded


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
    loss = target_loss(t5, t5.encode(inputs, input_seeds), targets, target_seeds)
    return loss, (targets != PAD).sum(dtype=jnp.float32)


def target_loss(
    t5: T5, encoded: Encoded, targets: jax.Array, seeds: jax.Array | None = None
) -> jax.Array:
    """That sum, for inputs that are encoded already. `seeds` has one for each target token."""
    shifted = jnp.pad(targets[:, :-1], [(0, 0), (1, 0)], constant_values=PAD)
    logits = t5.logits(t5.decode(encoded, shifted, seeds))
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, targets)
    return losses.sum(where=targets != PAD)
