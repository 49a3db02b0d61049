"""From gin files and bindings to an `Experiment`."""

import ast
import contextlib
import difflib
import functools
import importlib.util  # noqa: F401  (gin uses it without importing it)
import inspect
import itertools
import logging
import os
import re
import tokenize
import types
import typing
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import gin

from lljax import configurables, packaged
from lljax.errors import UserError, require
from lljax.flags import Override
from lljax.packaged import PACKAGED

logger = logging.getLogger(__name__)

_MACRO_DEFINITION = re.compile(r"^(\w+) *=", re.MULTILINE)
_STATEMENT = re.compile(r"^(?:\w+/)*(?:lljax\.)?(\w+)[\w.]* *=(.*(?:\n .*)*)", re.MULTILINE)
# A reference, a macro, or brackets that hold one. A bracket that never closes is gin's to report.
_GIN_VALUE = re.compile(r"@[\w./]+(\(\))?|%[\w./]+|[\[({](.*[@%]\w.*[\])}]|[^\])}]*)", re.DOTALL)
_PLAIN = {int: "a whole number", float: "a number", str: "quoted text", bool: "True or False"}

_search_paths: list[Path] = []


def load_experiment(
    files: Sequence[str], bindings: Sequence[str | Override] = (), search_paths: Sequence[str] = ()
) -> tuple[configurables.Experiment, str]:
    """Parses files, then bindings; later ones win. Also returns the whole config as gin text."""
    require(not isinstance(files, str), "Give a list of gin files, even of one.")
    _register()
    gin.clear_config()
    _search_paths[:] = [Path(), *map(Path, search_paths), PACKAGED]
    with _as_user_error():
        for file in files:
            gin.parse_config_file(file)
        statements = [_statement(*b) if isinstance(b, Override) else b for b in bindings]
        added = _macros("\n".join(statements)) - _macros(gin.config_str())
        for statement in statements:
            gin.parse_config(statement)
        text = gin.config_str()
        require(
            "Experiment.study" in text,
            "These gin files are only overlays. Give a whole config first, such as "
            "--gin_file=dsi_pp_demo.gin.",
        )
        included = (re.findall(r"include ['\"](.+)['\"]", str(each)) for each in bindings)
        _check_overlays(text, [*files, *itertools.chain(*included)])
        _check_macros(text, added)
        return gin.get_configurable("lljax.Experiment")(), text


def _statement(name: str, value: str) -> str:
    """The gin statement for `--gin.NAME=VALUE`. A value that gin could not read is a string."""
    if not _GIN_VALUE.fullmatch(value.strip()):
        try:
            ast.literal_eval(value.strip())
        except (ValueError, SyntaxError):
            value = repr(value)
    return f"{name} = {value}"


@functools.cache
def _register() -> None:
    for name in configurables.__all__:
        gin.external_configurable(_checked(getattr(configurables, name)), name, module="lljax")
    # Gin first looks for each file among Python's packages, and logs an error if it isn't there.
    logging.getLogger().addFilter(lambda record: record.module != "resource_reader")
    gin.config.register_file_reader(lambda name: _find(name).open(encoding="utf-8-sig"), _exists)


def _checked(target: Callable[..., Any]) -> Callable[..., Any]:
    """`target`, refusing a plain argument of the wrong type, such as text for a number of steps."""
    signature = inspect.signature(target, eval_str=True)

    def call(*args: Any, **kwargs: Any) -> Any:
        for name, value in kwargs.items():
            hint = signature.parameters[name].annotation
            kinds = _members(hint)
            require(
                type(value) not in (int, float) or str not in kinds or {int, float} & {*kinds},
                f"{target.__name__}.{name} takes text, but is set to the number {value!r}. "
                """In a shell, quote it twice, as in "'2024'".""",
            )
            if all(kind in _PLAIN or kind is types.NoneType for kind in kinds):
                require(
                    type(value) in kinds or (type(value) is int and float in kinds),
                    f"{target.__name__}.{name} takes {_PLAIN[kinds[0]]}, but is set to {value!r}.",
                )
            elif not any(kind is str or kind is os.PathLike for kind in kinds):
                require(
                    not isinstance(value, str) and not inspect.isfunction(value),
                    f"{target.__name__}.{name} takes no text or bare reference, but is set to "
                    f"{getattr(value, '__name__', value)!r}. Write an object as @Name(), and a "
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


def _members(hint: Any) -> Sequence[Any]:
    union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return typing.get_args(hint) if union else (hint,)


def _exists(name: str) -> bool:
    return bool(_find(name))


def _find(name: str) -> Path:
    for folder in _search_paths:
        if (folder / name).is_file():
            return folder / name
    raise UserError(f"There is no gin file {name}.{_hint(os.fspath(name), packaged.names())}")


def _check_macros(config: str, added: set[str]) -> None:
    """Refuses a macro that nothing reads, which is most likely misspelt, or that nothing sets.

    `added` are those that bindings set, and the files do not.
    """
    used, defined = set(re.findall(r"[=\[(,\s]%(\w+)", _code(config))), _macros(config)
    known = {name for path in PACKAGED.rglob("*.gin") for name in _macros(path.read_text("utf-8"))}
    quoted = set(re.findall(r"%(\w+)", config))  # A sweep's statements are strings.
    for name in sorted(defined - quoted - known):
        raise UserError(f"No config uses the macro {name}.{_hint(name, known | used)}")
    for name in sorted(used - defined):
        raise UserError(f"The macro {name} is used but not set.{_hint(name, defined)}")
    for name in sorted(added - quoted):
        logger.warning("%s has no effect: it is a macro of other configs.", name)


def _check_overlays(config: str, files: Sequence[str]) -> None:
    """Refuses a packaged method or starting point that sets nothing which the experiment reads."""
    statements, read = _STATEMENT.findall(_code(config)), ["Experiment"]
    for name in read:  # It grows on the way.
        values = " ".join(value for target, value in statements if target == name)
        read += set(re.findall(r"[@%](?:\w+/)*(?:lljax\.)?(\w+)", values)).difference(read)
    for file in map(os.fspath, files):
        if file.startswith(("methods/", "init/", "models/")) and (PACKAGED / file).is_file():
            targets = {target for target, _ in _STATEMENT.findall(_find(file).read_text("utf-8"))}
            # An initialization turns PRETRAINED off as well, which alone is not what was asked for.
            targets = targets - {"PRETRAINED"} or targets
            require(
                not targets or targets.intersection(read),
                f"{file} is for another kind of study, and would do nothing here. Leave it out.",
            )


def _macros(config: str) -> set[str]:
    return set(_MACRO_DEFINITION.findall(config))


def _code(config: str) -> str:
    return re.sub(r"""'(\\.|[^'\\])*'|"(\\.|[^"\\])*"|#.*""", "", config)


def _hint(name: str, choices: typing.Iterable[str]) -> str:
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(name.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[close[0]]}?" if close else ""


@contextlib.contextmanager
def _as_user_error() -> Iterator[None]:
    try:
        yield
    except tokenize.TokenError:
        raise UserError("A bracket or a quotation mark in the config is never closed.") from None
    except (UserError, ValueError, TypeError, SyntaxError, ImportError, NameError) as error:
        # Gin appends the chain of calls, with addresses of objects, to any error that it passes on.
        message = re.split(r"\n\s*(In call to configurable|No values supplied)", str(error))[0]
        raise UserError(message) from None
