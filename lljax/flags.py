"""The gin flags, which behave as T5X's do. Parsing them imports neither gin nor JAX."""

import argparse
import re
import sys
from collections.abc import Sequence
from typing import NamedTuple


class Override(NamedTuple):
    """The name and the value that were given as `--gin.NAME=VALUE`."""

    name: str
    value: str


def parse_with_gin_flags(
    parser: argparse.ArgumentParser, argv: Sequence[str] | None
) -> argparse.Namespace:
    """Adds the gin flags to `parser`, and parses the command line.

    Args:
        parser: A parser that already has the command's own flags.
        argv: The arguments to parse, or None for those of the process.

    Returns:
        The parsed flags. Their `gin_bindings` holds both gin statements and `Override`s, in the
        order in which they were given.
    """
    parser.allow_abbrev = False
    group = parser.add_argument_group(
        "gin", "--gin.NAME=VALUE sets one macro or parameter. A bare word is taken as a string."
    )
    group.add_argument(
        "--gin_file",
        action="append",
        required=True,
        metavar="FILE",
        help="a path or a packaged config's name; repeat it to lay one over another",
    )
    group.add_argument(
        "--gin_bindings", action="append", default=[], metavar="STATEMENT", help="a line of gin"
    )
    group.add_argument(
        "--gin_search_paths",
        action="extend",
        type=lambda text: text.split(","),
        default=[],
        metavar="FOLDERS",
        help="folders to look for gin files in, separated by commas",
    )

    def override(text: str) -> Override:
        name, equals, value = text.partition("=")
        if not equals:
            parser.error(f"--gin.{name} needs a value, as in --gin.{name}=VALUE")
        return Override(name, value)

    group.add_argument(
        "--gin.", dest="gin_bindings", action="append", type=override, help=argparse.SUPPRESS
    )
    # argparse has no flags with variable names, so --gin.NAME=VALUE is rewritten as the hidden flag
    # "--gin." with the value NAME=VALUE.
    words = sys.argv[1:] if argv is None else argv
    return parser.parse_args([re.sub(r"^--gin\.", "--gin.=", word) for word in words])
