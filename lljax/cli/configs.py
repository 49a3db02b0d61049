"""`lljax configs`: the packaged configs, and what each reproduces."""

import argparse
import textwrap

from lljax import packaged
from lljax.errors import require


def add_to(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "configs",
        help="list the packaged configs",
        description="Lists the configs and overlays that --gin_file takes by name, with what each "
        "reproduces.",
    )
    parser.add_argument("text", nargs="?", default="", help="list only those that mention this")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    found = {
        name: packaged.purpose(name)
        for name in packaged.names()
        if not name.startswith("base/")
        and arguments.text.casefold() in f"{name} {packaged.purpose(name)}".casefold()
    }
    require(found, f"No packaged config mentions {arguments.text!r}.")
    configs = [name for name in found if packaged.is_whole(name)]
    overlays = [name for name in found if not packaged.is_whole(name)]
    for title, names in (("Configs", configs), ("Overlays, to give after a config", overlays)):
        if names:
            print(f"{title}:\n")
        for name in names:
            purpose = textwrap.indent(textwrap.fill(found[name], 76), "    ")
            print(f"{name}\n{purpose}\n")
    print(f"The files are in {packaged.PACKAGED}.")
