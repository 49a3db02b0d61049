"""Checks the values that gin passes against the annotations of what it calls."""

import inspect
import os
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any

from lljax.errors import require

_PLAIN = {int: "a whole number", float: "a number", str: "quoted text", bool: "True or False"}


def checked(target: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps `target` to refuse an argument of the wrong type, such as text for a number."""
    signature = inspect.signature(target, eval_str=True)

    def call(*args: Any, **kwargs: Any) -> Any:
        for name, value in kwargs.items():
            hint = signature.parameters[name].annotation
            kinds = _union_members(hint)
            if type(value) is float and value.is_integer() and int in kinds and float not in kinds:
                kwargs[name] = value = int(value)  # As in TRAIN_STEPS = 1e3.
            takes_only_text = str in kinds and int not in kinds and float not in kinds
            require(
                not (takes_only_text and type(value) in (int, float)),
                f"{target.__name__}.{name} takes text, but is set to the number {value!r}. "
                """In a shell, quote it twice, as in "'2024'".""",
            )
            # A bare @Name would read its bindings only when called, so no fingerprint has them.
            require(
                not inspect.isfunction(value),
                f"{target.__name__}.{name} takes no bare reference. Write an object as "
                f"@{getattr(value, '__name__', '')}(), with the brackets.",
            )
            if all(kind in _PLAIN or kind is types.NoneType for kind in kinds):
                require(
                    type(value) in kinds or (type(value) is int and float in kinds),
                    f"{target.__name__}.{name} takes {_PLAIN[kinds[0]]}, but is set to {value!r}.",
                )
            elif not any(kind is str or kind is os.PathLike for kind in kinds):
                require(
                    not isinstance(value, str),
                    f"{target.__name__}.{name} takes no text, but is set to "
                    f"{value!r}. Write an object as @Name(), and a "
                    "list in brackets, with any text in quotes. Methods are also chosen by "
                    "--gin_file=methods/NAME.gin.",
                )
        for name, parameter in [*signature.parameters.items()][len(args) :]:
            require(
                name in kwargs or parameter.default is not parameter.empty,
                f"{target.__name__}.{name} is not set. Set it, or check that each overlay is one "
                "for this config: those of different studies do not mix.",
            )
        return target(*args, **kwargs)

    call.__name__, call.__signature__ = target.__name__, signature  # type: ignore[attr-defined]
    return call


def _union_members(hint: Any) -> Sequence[Any]:
    union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return typing.get_args(hint) if union else (hint,)
