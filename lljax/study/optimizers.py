"""A study's `optimizer` setting: a name, a function of the learning rate, or a whole transform."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import optax

from lljax.errors import require

Optimizer = str | optax.GradientTransformation | Callable[..., optax.GradientTransformation]


def optimizer_names() -> list[str]:
    """Returns the names of optax's optimizers that need only a learning rate and gradients."""
    functions = inspect.getmembers(optax, inspect.isfunction)
    aliases = {name: f for name, f in functions if f.__module__ == optax.adam.__module__}
    needy = ("lbfgs", "polyak_sgd", "noisy_sgd", "optimistic_adam")
    return [name for name in aliases if name not in needy]


def check_optimizer(optimizer: Any) -> None:
    is_name = isinstance(optimizer, str)
    require(
        optimizer in optimizer_names() if is_name else is_whole(optimizer) or callable(optimizer),
        f"The optimizer is {optimizer!r}. Give an optax optimizer, or choose from "
        f"{', '.join(optimizer_names())}.",
    )


def is_whole(optimizer: Any) -> bool:
    """Returns whether the optimizer is a finished transform, with its own learning rate."""
    return hasattr(optimizer, "update")


def make_optimizer(optimizer: Any, learning_rate: float) -> optax.GradientTransformation:
    if isinstance(optimizer, str):
        return _named(optimizer, learning_rate)
    return optimizer if is_whole(optimizer) else optimizer(learning_rate)


@functools.lru_cache(maxsize=8)  # One object, so that its step is compiled once.
def _named(name: str, learning_rate: float) -> optax.GradientTransformation:
    return getattr(optax, name)(learning_rate)
