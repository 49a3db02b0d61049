"""`lljax index search`: one query, a file of them, or a prompt."""

import argparse
import contextlib
import json
import sys
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import lljax
from lljax.errors import UserError, require, show

_SHOWN_CHARACTERS = 200


def run(arguments: argparse.Namespace) -> None:
    from lljax.data.own_documents import read_queries
    from lljax.report.text import printable

    require(arguments.k > 0, f"--k must be above zero, not {arguments.k}.")
    require(None in (arguments.query, arguments.queries), "Give a query or --queries, not both.")
    how, index = (arguments.k, arguments.ranking), lljax.Index(arguments.index)
    if arguments.queries is None:
        for query in _prompted() if arguments.query is None else [arguments.query]:
            try:
                hits = index.search(query, *how)
            except UserError as error:
                if arguments.query is not None or not sys.stdin.isatty():
                    raise
                show(error)  # Someone at the prompt can try again.
                continue
            print(json.dumps([*map(asdict, hits)]) if arguments.json else _listed(hits), flush=True)
        return
    queries = read_queries(arguments.queries)
    found = index.search_many(list(queries.values()), *how)
    for (id_, query), hits in zip(queries.items(), found, strict=True):
        if arguments.json:
            print(json.dumps({"id": id_, "query": query, "hits": [*map(asdict, hits)]}))
        else:
            print(printable(f"{id_}: {query}"), _listed(hits), "", sep="\n")


def _prompted() -> Iterator[str]:
    """Lines of standard input, until its end or Ctrl-C."""
    prompt = "search> " if sys.stdin.isatty() else ""
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            print(prompt, end="", file=sys.stderr, flush=True)
            try:
                query = input().strip()
            except UnicodeDecodeError as error:
                raise UserError(
                    f"The queries are not {error.encoding} text. Convert them."
                ) from None
            if query:
                yield query


def _listed(hits: Sequence[Any]) -> str:
    from lljax.report.text import printable

    lines = []
    for rank, hit in enumerate(hits, 1):
        text = printable(hit.text[:_SHOWN_CHARACTERS]) + "..." * (len(hit.text) > _SHOWN_CHARACTERS)
        title = printable(hit.title) if hit.title != hit.id else ""
        lines.append(f"{rank:2}. {printable(hit.id)}  ({hit.score:.2f})  {title}".rstrip())
        lines += textwrap.wrap(text, 100, initial_indent=" " * 4, subsequent_indent=" " * 4)
    return "\n".join(lines) or "No document matches."
