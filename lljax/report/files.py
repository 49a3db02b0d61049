"""Reads and writes the reports' files, with failures as errors that a user can fix."""

import csv
import io
import os
import stat
from collections.abc import Iterable, Sequence

from etils import epath

from lljax.data.formats import no_formula
from lljax.errors import UserError, require
from lljax.report.text import printable
from lljax.run_folder import WRITTEN
from lljax.store import buckets, files, outputs


def read_text(path: epath.Path) -> str:
    try:
        return buckets.attempt("read", path, path.read_bytes).decode("utf-8")
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(printable(f"Cannot read {path}: {error}.")) from error


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """No text in it is a formula to a spreadsheet."""
    safe = ([no_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(output := io.StringIO(), lineterminator="\n").writerows([header, *safe])
    return output.getvalue()


def write_text(path: epath.PathLike, text: str) -> None:
    write_bytes(path, text.encode("utf-8"))


def write_bytes(path: epath.PathLike, content: bytes) -> None:
    """Writes a file, and makes its folder if there is none."""
    require(
        not (_is_record(buckets.path(path)) or _is_record(files.follow_links(path))),
        printable(f"{path} is one of a run's own files. Name another."),
    )
    outputs.write(path, content)


def identity(name: epath.PathLike) -> object:
    """Returns what is equal for any two names of one file, through links of either kind."""
    path = buckets.path(name)
    if not (buckets.is_local(path) and os.path.exists(path)):
        return files.follow_links(path)
    status = os.stat(path)
    # A terminal or a pipe takes one output after another, under each of its names.
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else files.resolve(path)


def _is_record(path: epath.Path) -> bool:
    is_named = path.name == "phases.json" or bool(WRITTEN.fullmatch(path.name))
    return is_named and path.suffix != ".html" and (path.parent / "phases.json").exists()
