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
    for whole, title in ((True, "Configs"), (False, "Overlays, to give after a config")):
        if names := [name for name in found if packaged.is_whole(name) == whole]:
            print(f"{title}:\n")
        for name in names:
            print(name, textwrap.indent(textwrap.fill(found[name], 76), "    "), "", sep="\n")
    print(f"The files are in {packaged.PACKAGED}.")
