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
    """Yields the objects of a JSON Lines file, or of a file of indented objects or a list.

    Only JSON Lines is read as a stream. The other forms are read into memory whole.
    """
    fix = "Write one whole JSON object on each line."
    is_json = suffix(path) == ".json"
    lines = ("\n" if is_fence(line) else line for line in read_lines(path, any_length=is_json))
    filled = ((number, text) for number, line in enumerate(lines, 1) if (text := line.rstrip()))
    for index, (number, line) in enumerate(filled):
        # The first line tells the form. If it opens a list or is only the start of an object,
        # `fields` stays None, and the whole file is parsed at once.
        is_first = index == 0
        opens_list = is_first and line.lstrip().startswith("[")
        fields: Any = None
        try:
            if not opens_list:
                fields = _JSON.decode(line)
        except json.JSONDecodeError as error:
            may_be_indented = is_first and (is_json or line.strip() == "{")
            if not may_be_indented:
                problem = f"not valid JSON at column {error.colno} ({error.msg})"
                raise error_at(path, number, f"{problem}. {fix}") from None
        except (ValueError, RecursionError) as error:
            raise error_at(path, number, f"unreadable JSON ({error}). {fix}") from None
        if fields is None and is_first:
            already_read = ["\n" * (number - 1), line, "\n"]  # The blanks keep the line numbers.
            yield from _read_whole(path, itertools.chain(already_read, lines))
        elif isinstance(fields, dict):
            yield Record(path, number, fields)
        else:
            raise error_at(path, number, f"{excerpt(line)} is not an object. {fix}")


def _read_whole(path: epath.Path, lines: Iterable[str]) -> Iterator[Record]:
    """Parses a whole file. Records may share a line, so errors name them by position."""
    text = re.sub(r"\r\n?", "\n", "".join(lines))
    objects = []
    end = 0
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
