"""JSON and JSON Lines."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from etils import epath

from lljax.data.formats.lines import is_fence, read_lines
from lljax.data.formats.records import Fraction, Record, error_at, excerpt, suffix
from lljax.errors import UserError

_JSON = json.JSONDecoder(parse_float=Fraction)
_VALUE = re.compile(r"\S")


def read_json_lines(path: epath.Path) -> Iterator[Record]:
    """The objects of a file: one on each line, or else indented or in a list.

    Only the first kind is read as a stream.
    """
    fix, is_json = "Write one whole JSON object on each line.", suffix(path) == ".json"
    lines = ("\n" if is_fence(line) else line for line in read_lines(path, any_length=is_json))
    filled = ((number, text) for number, line in enumerate(lines, 1) if (text := line.rstrip()))
    for count, (number, line) in enumerate(filled):
        fields: Any = None
        try:
            if count or line.lstrip()[0] != "[":
                fields = _JSON.decode(line)
        except json.JSONDecodeError as error:
            if count or not (is_json or line.strip() == "{"):
                problem = f"not valid JSON at column {error.colno} ({error.msg})"
                raise error_at(path, number, f"{problem}. {fix}") from None
        except (ValueError, RecursionError) as error:
            raise error_at(path, number, f"unreadable JSON ({error}). {fix}") from None
        if fields is None and not count:
            yield from _whole(path, itertools.chain(["\n" * (number - 1), line, "\n"], lines))
        elif isinstance(fields, dict):
            yield Record(path, number, fields)
        else:
            raise error_at(path, number, f"{excerpt(line)} is not an object. {fix}")


def _whole(path: epath.Path, lines: Iterable[str]) -> Iterator[Record]:
    """Records here may share a line, so each is known by its position."""
    text, end, objects = re.sub(r"\r\n?", "\n", "".join(lines)), 0, []
    try:
        while start := _VALUE.search(text, end):
            value, end = _JSON.raw_decode(text, start.start())
            objects += value if isinstance(value, list) else [value]
    except json.JSONDecodeError as error:
        problem = f"not valid JSON at column {error.colno} ({error.msg})"
        raise error_at(
            path, error.lineno, f"{problem}. Fix it there, unless the file is cut short."
        ) from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} has unreadable JSON ({error}). Save it again.") from None
    for number, fields in enumerate(objects, 1):
        record = Record(path, number, fields, "record")
        if not isinstance(fields, dict):
            raise record.error("expected an object, or a list of objects.")
        yield record
