"""Reads a note's front matter, which is YAML between dashes or TOML between plus signs."""

import contextlib
import functools
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from lljax.data.corpus import MAX_DEPTH, is_deeper
from lljax.errors import UserError, require

_FENCED = re.compile(r"(---|\+\+\+)[ \t]*\n((?:.*\n)*?)(?:\1|\.\.\.)[ \t]*(?:\n|$)(?:[ \t]*\n)*")
_ENTRY = re.compile(r"^(\w[\w .-]*+)[:=](.*(?:\n[ \t-].*)*)", re.MULTILINE)
# The most characters that YAML's aliases may add. A few lines of them can expand to billions.
_MAX_ALIASED = 50_000
_PARSE_ERRORS = (ValueError, yaml.YAMLError, RecursionError)


def split(text: str, path: Path) -> tuple[dict[str, Any], int]:
    """Returns the fields of the front matter, and the offset of the first line after it."""
    if not (found := _FENCED.match(text)):
        return {}, 0
    matter = found[2]
    parse = tomllib.loads if found[1] == "+++" else _Yaml(path, _MAX_ALIASED).parse
    try:
        fields = parse(matter)
    except _PARSE_ERRORS:
        fields = _entry_by_entry(matter, parse)
    require(
        not is_deeper(fields, MAX_DEPTH),
        f"The front matter of {path} is nested more than {MAX_DEPTH} deep. Flatten it.",
    )
    return fields, found.end()


def _entry_by_entry(matter: str, parse: Callable[[str], dict[str, Any]]) -> dict[str, Any]:
    """Parses invalid front matter one entry at a time, and keeps an invalid value as text.

    People write "title: Tea: green", and templates put their own tags in fields.
    """
    if matter.startswith("\n") and not _ENTRY.match(matter.lstrip()):
        return {}  # It is prose between two horizontal rules.
    fields: dict[str, Any] = {}
    for entry in _ENTRY.finditer(matter):
        try:
            fields |= parse(entry[0])
        except _PARSE_ERRORS:
            value = " ".join(entry[2].split())
            fields[entry[1].rstrip()] = re.sub(r"^([\"'])(.*)\1$", r"\2", value)
    return fields


@dataclass
class _Yaml:
    """A YAML parser that limits how far aliases may expand."""

    path: Path
    room: int  # How many more characters aliases may repeat.

    def parse(self, matter: str) -> dict[str, Any]:
        root = yaml.compose(matter, yaml.SafeLoader)
        if not isinstance(root, yaml.MappingNode):
            raise ValueError("no fields")
        return self._value(root, (), set())

    def _value(
        self, node: yaml.Node, ancestors: tuple[yaml.Node, ...], seen: set[yaml.Node]
    ) -> Any:
        if node in ancestors:
            raise ValueError("a value that holds itself")
        if node in seen:
            self.room -= 1 + len(node.value)
        if self.room < 0:
            raise UserError(
                f"The aliases (*name) in the front matter of {self.path} repeat more than "
                f"{_MAX_ALIASED:,} characters. Remove them."
            )
        seen.add(node)
        if isinstance(node, yaml.ScalarNode):
            return _scalar(node)
        value = functools.partial(self._value, ancestors=(*ancestors, node), seen=seen)
        if isinstance(node, yaml.SequenceNode):
            return [*map(value, node.value)]
        if not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
            raise ValueError("a template's {{ tag }}")
        for key, _ in node.value:
            value(key)  # A key counts towards the limit too, but is kept as it is written.
        return {key.value: value(item) for key, item in node.value}


def _scalar(node: yaml.ScalarNode) -> Any:
    """Converts a scalar only if that loses nothing, or if it is null or a date.

    YAML would turn 1.10, 007 and 12:30 into numbers, and Norway's NO into False. They stay text.
    """
    kind = node.tag.rpartition(":")[2]
    if not node.style and kind in ("null", "timestamp", "bool", "int", "float"):
        with contextlib.suppress(*_PARSE_ERRORS):
            value = yaml.safe_load(node.value)
            if kind in ("null", "timestamp") or str(value).lower() == node.value.lower():
                return value
    # JSON writes an emoji as two escapes, and PyYAML leaves them apart.
    return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
