"""The loss of a T5 that writes one text from another."""

import jax
import jax.numpy as jnp
import optax

from lljax.models.layers.dropout import token_seeds
from lljax.models.t5.model import PAD, T5, Encoded


def teacher_forced_loss(
    t5: T5, inputs: jax.Array, targets: jax.Array, seeds: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Returns the summed cross-entropy of the padded targets' tokens, and their number.

    `seeds` holds one dropout seed for each example.
    """
    decoder_seeds = ~seeds  # Flipping the bits gives the targets different seeds from the inputs.
    input_seeds = token_seeds(seeds[:, None], jnp.arange(inputs.shape[1]))
    target_seeds = token_seeds(decoder_seeds[:, None], jnp.arange(targets.shape[1]))
    loss = target_loss(t5, t5.encode(inputs, input_seeds), targets, target_seeds)
    return loss, (targets != PAD).sum(dtype=jnp.float32)


def target_loss(
    t5: T5, encoded: Encoded, targets: jax.Array, seeds: jax.Array | None = None
) -> jax.Array:
    """Returns the summed cross-entropy of the targets, for inputs that are already encoded.

    `seeds` holds one dropout seed for each target token.
    """
    shifted = jnp.pad(targets[:, :-1], [(0, 0), (1, 0)], constant_values=PAD)
    logits = t5.logits(t5.decode(encoded, shifted, seeds))
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, targets)
    return losses.sum(where=targets != PAD)
