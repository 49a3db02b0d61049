"""Writes the reports' files, and turns failures into errors that a user can fix."""

import csv
import io
import os
import stat
from collections.abc import Iterable, Sequence

from etils import epath

from lljax.data.formats import no_formula
from lljax.errors import require
from lljax.report.text import printable
from lljax.run_folder import WRITTEN
from lljax.store import buckets, files, outputs


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Formats rows as CSV, with text escaped so that a spreadsheet does not run it as a formula."""
    safe = ([no_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(output := io.StringIO(), lineterminator="\n").writerows([header, *safe])
    return output.getvalue()


def write_text(path: epath.PathLike, text: str) -> None:
    write_bytes(path, text.encode("utf-8"))


def write_bytes(path: epath.PathLike, content: bytes) -> None:
    """Writes a file, and makes its folder if needed. A run's own files are never overwritten."""
    require(
        not (_is_run_file(buckets.path(path)) or _is_run_file(files.follow_links(path))),
        printable(f"{path} is one of a run's own files. Name another."),
    )
    outputs.write(path, content)


def identity(name: epath.PathLike) -> object:
    """Returns a key that is equal for all names of one file, including hard and symbolic links."""
    path = buckets.path(name)
    if not (buckets.is_local(path) and os.path.exists(path)):
        return files.follow_links(path)
    status = os.stat(path)
    # A terminal or a pipe takes one output after another, under each of its names.
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else files.resolve(path)


def _is_run_file(path: epath.Path) -> bool:
    """Tells whether a run wrote `path`. Its report.html does not count, and may be replaced."""
    is_named = path.name == "phases.json" or bool(WRITTEN.fullmatch(path.name))
    return is_named and path.suffix != ".html" and (path.parent / "phases.json").exists()
