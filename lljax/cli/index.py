"""`lljax index`: building, changing and scoring a live search index."""

import argparse
import json
import os
import sys
from collections.abc import Callable
from typing import Any

import lljax
from lljax.cli import commands, search
from lljax.cli.commands import one_line
from lljax.errors import require
from lljax.packaged import SENTENCE_ENCODER

_RANKINGS = ("hybrid", "model", "bm25")
_SETTINGS: dict[str, tuple[type, str]] = {
    "steps": (int, "of tuning (default: one for every four documents or lessons, up to 200)"),
    "batch_size": (int, "examples in a step (default: 64)"),
    "tuned_documents": (int, "the most documents to tune on; all are indexed (default: 2048)"),
    "generated_documents": (int, "the most documents to write pseudo-queries for (default: 384)"),
    "dtype": (str, "of a T5: float32 (default), or bfloat16 on hardware that has it"),
    "seed": (int, "default: 0"),
    "generator": (str, "the T5 that writes pseudo-queries (default: google/flan-t5-small)"),
}
_MODEL = f"a sentence encoder or a T5 (default: {SENTENCE_ENCODER})"
_ROOT = "a file's id is its path in this (default: the folder given)"
_IGNORED = "index the files that git ignores too; later syncs keep the choice"
_PAIRS = "a table or JSON Lines with the columns query and id"


def add_to(subparsers: argparse._SubParsersAction) -> None:
    add = commands.group(subparsers, "index", "build, change and search an index of your documents")

    def command(name: str, action: Callable[[Any], None], about: str) -> argparse.ArgumentParser:
        own = add(name, action, about)
        if name != "build":
            own.add_argument("index", metavar="INDEX", help="the index's folder")
        if name in ("search", "eval", "info", "sync", "lessons"):
            own.add_argument("--json", action="store_true", help="print JSON")
        return own

    own = command("sync", _sync, "make the index match a folder, and make it if there is none")
    own.add_argument("folder", metavar="FOLDER", help="text, Markdown, HTML, PDF, Word or .rst")
    own.add_argument("--model", metavar="NAME", help=f"of a new index: {_MODEL}")
    own.add_argument("--root", metavar="FOLDER", help=f"{_ROOT}; later syncs keep it")
    own.add_argument("--include-ignored", action=argparse.BooleanOptionalAction, help=_IGNORED)
    _add_replace(own)

    own = command("build", _build, "make an index of a table, a folder or a BEIR corpus")
    _add_corpus(own)
    own.add_argument("--out", required=True, metavar="INDEX", help="a new or empty folder")
    own.add_argument("--model", metavar="NAME", help=_MODEL)
    for name, (kind, about) in _SETTINGS.items():
        own.add_argument(f"--{name.replace('_', '-')}", type=kind, help=about)

    own = command("add", _add, "index more documents, and update those with known ids")
    _add_corpus(own)
    _add_replace(own)
    command("remove", _remove, "take documents out").add_argument("ids", nargs="+", metavar="ID")

    own = command("search", search.run, "search for a query, a file of them, or at a prompt")
    # With nargs="?", argparse would find no query after a flag.
    query = own.add_argument("query", metavar="[QUERY]", help="with none, queries are asked for")
    query.required = False
    own.add_argument(
        "--queries", metavar="FILE", help="one to a line, or JSON Lines or a table of id and text"
    )
    own.add_argument("--k", type=int, default=10, help="documents to show (default: 10)")
    own.add_argument("--ranking", choices=_RANKINGS, default="hybrid", help="default: hybrid")
    own.add_argument(
        "--where", action="append", metavar="KEY=VALUE", help="only documents with this metadata"
    )
    _add_rerank(own)

    for name, action, about in (
        ("teach", _teach, "say which document answers a query"),
        ("unteach", _unteach, "undo lessons"),
    ):
        own = command(name, action, about)
        own.add_argument("query", metavar="[QUERY]").required = False
        own.add_argument("id", metavar="[ID]", help="the document's").required = False
        own.add_argument("--queries", metavar="FILE", help=_PAIRS)
    command("lessons", _lessons, "list what was taught")

    own = command("eval", _evaluate, "score the model, BM25 and both on judged queries")
    own.add_argument("judged", metavar="QUERIES", help=f"a BEIR folder, or {_PAIRS}")
    own.add_argument("--ranks", action="store_true", help="list each query's rank, as for a table")
    _add_rerank(own)
    own.add_argument("--split", default="test", help="train, dev or test (default)")
    own.add_argument("--trec-run", metavar="FILE", help="write one ranking in TREC's format")
    own.add_argument("--ranking", choices=_RANKINGS, default="hybrid", help="to write and list")

    command("consolidate", _consolidate, "tune the model on the lessons, if that is better")
    own = command("upgrade", _upgrade, "index all documents anew with another model")
    own.add_argument("--model", metavar="NAME", help=_MODEL)
    command("info", _info, "show what an index holds")


def _add_replace(parser: argparse.ArgumentParser) -> None:
    about = "let a file replace another one with the same id"
    parser.add_argument("--replace", action="store_true", help=about)


def _add_rerank(parser: argparse.ArgumentParser) -> None:
    about = "have a cross-encoder read the best ten again, which is slower"
    parser.add_argument("--rerank", action="store_true", help=about)


def _add_corpus(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "corpus",
        metavar="CORPUS",
        help="a BEIR folder, a folder of files, or a .jsonl, .csv, .tsv or .xlsx file",
    )
    parser.add_argument("--id-column", default="id", metavar="NAME", help="default: id or _id")
    parser.add_argument("--title-column", metavar="NAME", help="default: title, if there is one")
    parser.add_argument("--text-column", default="text", metavar="NAME", help="default: text")
    parser.add_argument("--root", metavar="FOLDER", help=_ROOT)
    parser.add_argument("--include-ignored", action="store_true", help=_IGNORED)
    queries = parser.add_mutually_exclusive_group()
    queries.add_argument("--queries", metavar="FILE", help=f"lessons: {_PAIRS}")
    queries.add_argument(
        "--no-queries", action="store_true", help="leave out a BEIR folder's train split"
    )


def _read_corpus(arguments: argparse.Namespace) -> dict[str, Any]:
    from lljax.data.documents.own_documents import read_documents, read_training_queries

    columns = arguments.id_column, arguments.title_column, arguments.text_column
    queries = None if arguments.queries is None else read_training_queries(arguments.queries)
    documents = read_documents(
        arguments.corpus, *columns, arguments.root, include_ignored=arguments.include_ignored
    )
    return {"documents": documents, "queries": {} if arguments.no_queries else queries}


def _build(arguments: argparse.Namespace) -> None:
    def given(*names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := vars(arguments)[name]) is not None}

    corpus = _read_corpus(arguments)
    settings = lljax.index.Settings(**given(*_SETTINGS))
    index = lljax.Index.build(out=arguments.out, settings=settings, **corpus, **given("model"))
    _say(f"Built {arguments.out}", index)


def _to_change(folder: str) -> Any:
    """A run folder is refused before it is opened, which has needs of its own."""
    from lljax.index.store import Store

    Store(folder).require_no_run()
    return lljax.Index(folder)


def _sync(arguments: argparse.Namespace) -> None:
    names = "root", "replace", "include_ignored", "model"
    options = {name: vars(arguments)[name] for name in names}
    done = lljax.index.sync(arguments.folder, arguments.index, **options)
    if arguments.json:
        print(json.dumps(vars(done)))
    _say(done.summary(), lljax.Index(arguments.index))


def _teach(arguments: argparse.Namespace) -> None:
    index, queries = _to_change(arguments.index), _lessons_given(arguments)
    require(queries or arguments.id is not None, "Give the id of the document after the query.")
    count = index.teach_many(queries or {arguments.id: [arguments.query]})
    print(f"Taught {count:,}. `lljax index unteach` undoes it.", file=sys.stderr)


def _unteach(arguments: argparse.Namespace) -> None:
    index, queries = _to_change(arguments.index), _lessons_given(arguments)
    count = index.unteach_many(queries) if queries else index.unteach(arguments.query, arguments.id)
    print(f"Undid {count:,}.", file=sys.stderr)


def _lessons_given(arguments: argparse.Namespace) -> dict[str, list[str]]:
    from lljax.data.documents.own_documents import read_training_queries

    is_one = (arguments.query is None) != (arguments.queries is None)
    require(is_one, "Give either a query and an id, or --queries FILE.")
    return {} if arguments.queries is None else read_training_queries(arguments.queries)


def _lessons(arguments: argparse.Namespace) -> None:
    lessons = lljax.Index(arguments.index).lessons()
    lines = (
        one_line(f"{each.query} -> {each.id}{' (missing)' * each.is_missing}") for each in lessons
    )
    listed = "\n".join(lines) or "Nothing has been taught."
    print(json.dumps([*map(vars, lessons)]) if arguments.json else listed)


def _upgrade(arguments: argparse.Namespace) -> None:
    index = _to_change(arguments.index)
    index.upgrade(*filter(None, [arguments.model]))
    _say(f"The model is now {index.info()['model']}", index)


def _add(arguments: argparse.Namespace) -> None:
    index = _to_change(arguments.index)
    counts = index.add(**_read_corpus(arguments), replace=arguments.replace)
    _say("Added {added:,} and replaced {replaced:,}".format(**counts), index)


def _remove(arguments: argparse.Namespace) -> None:
    index = _to_change(arguments.index)
    index.remove(arguments.ids)
    _say(f"Removed {len(set(arguments.ids)):,}", index)


def _consolidate(arguments: argparse.Namespace) -> None:
    index = _to_change(arguments.index)
    _say("Consolidated" if index.consolidate() else "The model stays as it was", index)


def _evaluate(arguments: argparse.Namespace) -> None:
    from lljax.report.text import display_name

    options = {name: vars(arguments)[name] for name in ("trec_run", "ranking", "rerank")}
    scores = lljax.Index(arguments.index).evaluate(arguments.judged, arguments.split, **options)
    ranks = scores.ranks if arguments.ranks or os.path.isfile(arguments.judged) else []
    if arguments.json:
        listed = [{"query": query, "rank": rank} for query, rank in ranks]
        print(json.dumps(scores | ({"ranks": listed} if listed else {})))
        return
    for query, rank in ranks:
        print(f"{rank or '>10':>4}  {one_line(query)}")
    print(f"{'':8}", *(f"{display_name(name):>8}" for name in scores["hybrid"]))
    for ranking, row in scores.items():
        print(f"{display_name(ranking):8}", *(f"{score:8.1f}" for score in row.values()))


def _info(arguments: argparse.Namespace) -> None:
    info = lljax.Index(arguments.index).info()
    lines = (f"{key}: {json.dumps(value)}" for key, value in info.items())
    print(json.dumps(info) if arguments.json else "\n".join(lines))


def _say(done: str, index: Any) -> None:
    print(f"{done}. Documents in the index: {len(index):,}.", file=sys.stderr)
