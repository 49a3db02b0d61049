"""Lists the bindings in gin text, and tells which of them are the user's own."""

import functools
import os
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

import gin
from gin import config_parser

from lljax import packaged
from lljax.config.files import opened
from lljax.packaged import PACKAGED

MACRO = "gin.macro"


class Key(NamedTuple):
    """What a binding sets. Gin keeps a macro as the `value` of `gin.macro`, in a scope."""

    scope: str
    selector: str
    parameter: str

    @classmethod
    def of_macro(cls, name: str) -> "Key":
        return cls(name, MACRO, "value")

    def __str__(self) -> str:
        if self.selector == MACRO:
            return self.scope
        return f"{self.scope}/{self.selector.rpartition('.')[2]}.{self.parameter}".lstrip("/")


class Binding(NamedTuple):
    """One statement that sets a macro or a parameter.

    Attributes:
        key: What the statement sets.
        file: The file that holds the statement, or None if it was given directly.
        is_own: Whether the user wrote it, rather than lljax or gin.
        is_read: Whether the whole config read it before any overlay was applied.
    """

    key: Key
    file: str | None
    is_own: bool
    is_read: bool = False


class _Unresolved(config_parser.ParserDelegate):
    def configurable_reference(self, name: str, evaluate: bool) -> tuple[str, str]:
        return "@", name

    def macro(self, name: str) -> tuple[str, str]:
        return "%", name


def in_text(text: str, file: str | None = None) -> Iterator[Binding]:
    """Yields the bindings of text that gin has accepted, and of the files that it includes."""
    for statement in _parse(text):
        if isinstance(statement, config_parser.IncludeStatement):
            yield from in_file(statement.filename)
        elif isinstance(statement, config_parser.BindingStatement) and (key := _key(statement)):
            is_ours = file and (_is_packaged(statement, file) or _is_saved(statement, text))
            yield Binding(key, file, not is_ours)


def in_file(name: str) -> Iterator[Binding]:
    with opened(name) as file:
        return in_text(file.read(), os.fspath(name))


@functools.lru_cache(maxsize=512)
def _parse(text: str) -> list[tuple]:
    return list(config_parser.ConfigParser(text, _Unresolved()))


def _key(statement: config_parser.BindingStatement) -> Key | None:
    """Returns None for a name that only its file's imports resolve, under dynamic registration."""
    scope, selector, parameter = statement[:3]
    if not parameter:
        return Key.of_macro(f"{scope}/{selector}".lstrip("/"))
    matches = gin.config._REGISTRY.matching_selectors(selector)
    return Key(scope, matches[0], parameter) if len(matches) == 1 else None


@functools.cache
def _packaged(pattern: str) -> list[tuple]:
    """Lists the bindings of the packaged files with this name, or of all files for "*".

    Each is (scope, selector, parameter, value), without its location, so that copies compare equal.
    """
    names = [name for name in packaged.names() if pattern in ("*", PurePath(name).name)]
    statements = (each for name in names for each in _parse((PACKAGED / name).read_text("utf-8")))
    return [each[:4] for each in statements if isinstance(each, config_parser.BindingStatement)]


def _is_packaged(statement: config_parser.BindingStatement, file: str) -> bool:
    """Tells whether a packaged file of the same name has this binding.

    The launcher sends copies of configs to a TPU, so a copy's unchanged lines count as packaged.
    """
    return statement[:4] in _packaged(PurePath(file).name)


def _is_saved(statement: config_parser.BindingStatement, text: str) -> bool:
    """Tells whether gin wrote this binding into a run's config.gin, which lists unused ones too."""
    name = f"{statement.scope}/{statement.selector}".lstrip("/")
    if statement.arg_name:
        return f"# Parameters for {name}:\n" in text
    is_used = bool(re.search(rf"%{name}\b", text))
    return "# Macros:\n# ==" in text and (
        is_used or any(each[:3] == statement[:3] for each in _packaged("*"))
    )
