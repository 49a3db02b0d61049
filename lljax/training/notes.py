"""Arrays that a fit carries beside its optimizer's state, so that they are checkpointed with it."""

from collections.abc import Callable

import optax

from lljax.memory import Rows
from lljax.training.artifact import Artifact


def with_notes(
    first: Callable[[], Rows], optimizer: optax.GradientTransformation
) -> optax.GradientTransformation:
    """Its state is the pair of the notes and `optimizer`'s."""
    return optax.chain(optax.identity()._replace(init=lambda _: first()), optimizer)


def notes_in(model: Artifact) -> Rows:
    """The last notes of a fit that `keeps_optimizer`."""
    stored = model.load()["optimizer"]
    return {path[2:]: array for path, array in stored.items() if path.startswith("0.")}
