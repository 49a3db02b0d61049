"""Any value as JSON data, and the differences between two such descriptions."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import numbers
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any

from lljax.fingerprint import code
from lljax.fingerprint.digests import digest, plain

GONE = "data whose files are gone"  # In its own run folder, this matches what is on record.


def describe(value: Any, _within: tuple[int, ...] = ()) -> Any:
    """Returns `value` as JSON data.

    An object with a `fingerprint` is described by that, an array by a digest, and a function by
    its name and what it closes over. A user's own function or class has a digest of its `code` too.
    A dataclass has all its fields, defaults included. lljax's own leave out a field that has
    `compare=False`, or that has the value of its metadata's "earlier": a new setting names there
    what runs did before it, and so does not turn them away.
    """
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, numbers.Real | os.PathLike):
        return describe(plain(value))
    if id(value) in _within:
        return "itself"
    inner = functools.partial(describe, _within=(*_within, id(value)))
    if isinstance(value, type | ModuleType):
        return {"kind": stored_name(value)} | _code_of(value, inner)
    if hasattr(value, "fingerprint"):
        return value.fingerprint
    if isinstance(value, Mapping):
        return {str(key): inner(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [*map(inner, value)]
    if isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=str)
    if hasattr(value, "__array__"):
        return _array(value)
    if isinstance(value, MethodType):
        return [inner(value.__self__), value.__name__]
    if isinstance(value, functools.partial):
        return inner([value.func, value.args, value.keywords])
    if isinstance(value, FunctionType) or hasattr(value, "__wrapped__"):
        return _function(value, inner)
    settings = {name: inner(item) for name, item in _settings(value).items()}
    return {"kind": stored_name(type(value))} | settings | _code_of(type(value), inner)


def stored_name(kind: type | ModuleType) -> str:
    """Returns the name under which run folders record a class.

    That is its own name, unless it sets `stored_name`. A class that is renamed sets that to its
    first name, so that stored runs still match. A subclass does not inherit it.
    """
    return vars(kind).get("stored_name", kind.__name__)


def sealed(value: Any) -> dict[str, str] | None:
    """Returns a description that shows none of the content, which may be a user's text."""
    if value is None:
        return None
    whole = describe(value)
    return {"digest": digest([without_code(whole)]), "code": digest(_codes(whole))}


def without_code(description: Any) -> Any:
    if isinstance(description, dict):
        return {k: without_code(item) for k, item in description.items() if k != "code"}
    return [*map(without_code, description)] if isinstance(description, list) else description


def without_defaults(settings: Any) -> dict[str, Any]:
    """Returns the description of a flat dataclass, less the fields that have their default."""
    usual = {field.name: describe(field.default) for field in dataclasses.fields(settings)}
    return {key: item for key, item in describe(settings).items() if usual.get(key, ...) != item}


def differences(
    old: Any, new: Any, excused: Callable[[str, Any, Any], bool], path: str = ""
) -> Iterator[str]:
    """Yields a line for each place where two descriptions differ, unless that is `excused`."""
    if old == new or excused(path, old, new):
        return
    if isinstance(old, dict) and isinstance(new, dict) and old.get("kind") == new.get("kind"):
        for key in old | new:
            was, now = old.get(key, ...), new.get(key, ...)  # Left out is not the same as None.
            yield from differences(was, now, excused, f"{path}.{key}".lstrip("."))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for place, (was, now) in enumerate(zip(old, new, strict=True)):
            yield from differences(was, now, excused, f"{path}[{place}]")
    elif path.endswith(".code"):
        yield f"{path} has been edited. To go on all the same, set Run.accept_changed_code."
    else:
        was, now = ("not set" if side is ... else json.dumps(side) for side in (old, new))
        yield f"{path}: was {was}, is now {now}"


def _codes(description: Any) -> Iterator[Any]:
    if isinstance(description, dict):
        yield from [description["code"]] if "code" in description else ()
        description = [*description.values()]
    for item in description if isinstance(description, list) else ():
        yield from _codes(item)


def _settings(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value) and code.is_packaged(value):
        return {
            field.name: getattr(value, field.name)
            for field in dataclasses.fields(value)
            if field.compare and not _is_as_earlier(value, field)
        }
    if dataclasses.is_dataclass(value):  # A subclass may have attributes that are no fields.
        fields = dataclasses.fields(value)
        earlier = {field.name for field in fields if _is_as_earlier(value, field)}
        own = {field.name: getattr(value, field.name) for field in fields} | _attributes(value)
        return {name: item for name, item in own.items() if name not in earlier}
    if hasattr(value, "bit_generator"):  # One of NumPy's, whose state moves as it is used.
        return {"seed": value.bit_generator.seed_seq.entropy}
    if not hasattr(value, "__dict__"):
        return {"value": re.sub(r" at 0x\w+", "", repr(value))}
    return _attributes(value)


def _is_as_earlier(value: Any, field: dataclasses.Field[Any]) -> bool:
    return "earlier" in field.metadata and getattr(value, field.name) == field.metadata["earlier"]


def _attributes(value: Any) -> dict[str, Any]:
    cached = functools.cached_property
    return {
        name: item
        for name, item in getattr(value, "__dict__", {}).items()
        if not isinstance(getattr(type(value), name, None), cached)
    }


def _array(value: Any) -> Any:
    import jax
    import numpy as np

    is_key = isinstance(value, jax.Array) and jax.dtypes.issubdtype(
        value.dtype, jax.dtypes.prng_key
    )
    array = np.asarray(jax.random.key_data(value) if is_key else value)
    if not array.ndim and array.dtype.kind in "biuf":
        return describe(array.item())
    content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
    return f"{array.dtype}{list(array.shape)} of digest {hashlib.sha256(content).hexdigest()[:16]}"


def _function(function: Any, inner: Callable[[Any], Any]) -> dict[str, Any]:
    """Describes a function by its closure, so an optax transform counts by its settings."""
    home = getattr(function, "__globals__", {}).get("__name__") or ""
    if hasattr(function, "__wrapped__") and (not home or code.is_library(home)):  # As of `jax.jit`.
        bindings = sys.modules["gin"].get_bindings(function) if home.startswith("gin.") else {}
        return inner([function.__wrapped__, bindings] if bindings else function.__wrapped__)
    held = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            held[name] = cell.cell_contents
    found = {"kind": function.__qualname__.partition(".<locals>")[0]} | inner(held)
    if code.is_library(home):
        return found
    read = [function.__defaults__, function.__kwdefaults__, code.named(function)]
    return found | {"code": digest([code.syntax(function), inner(read)])}


def _code_of(kind: Any, inner: Callable[[Any], Any]) -> dict[str, str]:
    if code.is_packaged(kind) or not isinstance(kind, type):
        return {}
    bases = [stored_name(base) for base in kind.__mro__ if code.is_packaged(base)]
    return {"code": digest([bases, inner(code.members(kind))])}
