"""Refuses a setting that was given to a study or to one of its parts, and would have no effect.

A class says which of its settings, or of the study's, are idle: its `_unused(study)` yields their
owner, their names, and a clause with the reason. A setting that only some methods need is not among
them, since a comparison gives the same settings to all. `_unused_flags` yields those that a gin
flag may not set all the same, because a config has chosen the method for the user.
"""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from lljax.errors import UserError
from lljax.fingerprint import is_packaged
from lljax.models.backbone import Backbone
from lljax.models.bodies import MlpBody, T5Body
from lljax.training import Method

Unused = tuple[Any, str, str]


def refuse_unused(study: Any, rules: Iterable[Unused] | None = None) -> None:
    """Raises a `UserError` for the first such setting of the study, or the first in `rules`."""
    if study.allow_unused:
        return
    for owner, name, reason in _one_by_one(_rules(study, "_unused") if rules is None else rules):
        if _is_given(owner, name):
            raise UserError(
                f"{type(owner).__name__}.{name} has no effect: {reason}. Leave it out, or give "
                "the study allow_unused=True."
            )


def unused_by_flags(study: Any) -> Iterator[Unused]:
    """Yields each setting that a gin flag would set in vain, whether or not one does."""
    return _one_by_one([*_rules(study, "_unused"), *_rules(study, "_unused_flags")])


def unused_by_model(study: Any, backbone: Backbone, data: str) -> Iterator[Unused]:
    """The settings of other kinds of model than `backbone`, and of other kinds of `data`."""
    if not isinstance(study.model, str):
        yield study, "dtype max_length hidden_sizes tokenizer", "your own model is taken as it is"
    if not isinstance(backbone.body, MlpBody):
        yield study, "hidden_sizes", "the model is not an MLP"
    if not isinstance(backbone.body, T5Body):
        yield study, "tokenizer", "the model is not a T5"
    if data != "text":
        yield study, "max_length", f"the tasks have {data}"
    if data != "images":
        yield study, "image_size", f"the tasks have {data}"


def _rules(study: Any, hook: str) -> Iterator[Unused]:
    for part in (study, *filter(is_packaged, _parts(study))):
        if hasattr(part, hook):
            yield from getattr(part, hook)(study)


def _one_by_one(rules: Iterable[Unused]) -> Iterator[Unused]:
    for owner, names, reason in rules:
        fields = {field.name for field in dataclasses.fields(owner)}
        yield from ((owner, name, reason) for name in names.split() if name in fields)


def _parts(owner: Any) -> Iterator[Any]:
    """The methods and other objects of settings within `owner`, at any depth."""
    for field in dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ():
        value = getattr(owner, field.name, None)
        for part in value if isinstance(value, tuple) else [value]:
            if isinstance(part, Method) or hasattr(part, "_unused"):
                yield part
                yield from _parts(part)


def _is_given(owner: Any, name: str) -> bool:
    """A rate that the caller wrote is another object than the default, even where it is equal."""
    (default,) = (field.default for field in dataclasses.fields(owner) if field.name == name)
    value = getattr(owner, name)
    return value is not default if isinstance(value, float) else value != default
