"""Parses gin files and bindings, and turns gin's errors into `UserError`s."""

import ast
import contextlib
import functools
import itertools
import os
import re
import tokenize
from collections.abc import Iterator, Sequence

import gin
import optax

from lljax import configurables, packaged
from lljax.config import statements
from lljax.config.arguments import checked
from lljax.config.files import searching
from lljax.config.statements import Binding
from lljax.config.usage import Usage
from lljax.errors import UserError, require
from lljax.study.optimizers import optimizer_names

# A reference, a macro, or brackets that hold one. A bracket that never closes is gin's to report.
_GIN_VALUE = re.compile(r"@[\w./]+(\(\))?|%[\w./]+|[\[({](.*[@%]\w.*[\])}]|[^\])}]*)", re.DOTALL)


def parse(files: Sequence[str], lines: Sequence[str], search_paths: Sequence[str]) -> list[Binding]:
    """Replaces gin's config with these files and lines, and returns their bindings in order."""
    require(not isinstance(files, str), "Give a list of gin files, even of one.")
    _check_order(files)
    _register()
    gin.clear_config()
    bindings: list[Binding] = []
    is_whole = False
    with searching(search_paths):
        for file in files:
            gin.parse_config_file(file)
            bindings += statements.in_file(file)
            if not is_whole and (usage := Usage.now()).is_whole:
                # Record what the whole config reads now, before an overlay replaces parts of it.
                is_whole = True
                bindings = [each._replace(is_read=each.key in usage.read) for each in bindings]
        for line in lines:
            gin.parse_config(line)
            bindings += statements.in_text(line)
    return bindings


def _check_order(files: Sequence[str]) -> None:
    """Refuses a packaged overlay that the whole config after it would undo."""
    ours = [file for file in map(os.fspath, files) if file in packaged.names()]
    for first, second in itertools.combinations(ours, 2):
        require(
            packaged.is_whole(first) or first.startswith("base/") or not packaged.is_whole(second),
            f"{first} is an overlay, and {second} would undo it. Give {second} first.",
        )


def statement(name: str, value: str) -> str:
    """Returns the gin statement for `--gin.NAME=VALUE`, quoting a value that gin cannot parse."""
    if not _GIN_VALUE.fullmatch(value.strip()):
        try:
            ast.literal_eval(value.strip())
        except (ValueError, SyntaxError):
            value = repr(value)
    return f"{name} = {value}"


@contextlib.contextmanager
def as_user_error() -> Iterator[None]:
    try:
        yield
    except tokenize.TokenError:
        raise UserError("A bracket or a quotation mark in the config is never closed.") from None
    except (UserError, ValueError, TypeError, SyntaxError, ImportError, NameError) as error:
        # Gin appends the chain of calls, with addresses of objects, to any error that it passes on.
        message = re.split(r"\n\s*(In call to configurable|No values supplied)", str(error))[0]
        raise UserError(_missing_quotes_message(error) or message) from None


def _missing_quotes_message(error: Exception) -> str | None:
    """Explains a value that gin could not parse, or returns None for any other error."""
    if not isinstance(error, SyntaxError) or (error.filename or "").endswith(".py"):
        return None
    name, _, value = (part.strip() for part in (error.text or "").partition("="))
    if not value or statement(name, value) == f"{name} = {value}":
        return None
    place = f", in line {error.lineno} of {error.filename}" if error.filename else ""
    example = "['a', 'b']" if value.startswith("[") else repr(value)
    return (
        f"Cannot read {name} = {value}{place}. Text needs quotation marks: {name} = {example}. "
        "An object is written @Name(), a macro %NAME, and a switch True or False."
    )


@functools.cache
def _register() -> None:
    for name in configurables.__all__:
        gin.external_configurable(checked(getattr(configurables, name)), name, module="lljax")
    schedules = [name for name in optax.__all__ if name.endswith(("_schedule", "_decay"))]
    for name in {*optimizer_names(), *schedules}:
        gin.external_configurable(getattr(optax, name), name, module="optax")
