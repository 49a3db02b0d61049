"""Unlabelled text, for pre-training."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from etils import epath

from lljax.data import formats
from lljax.data.formats.listing import files_in
from lljax.errors import require, warn_of_skipped

logger = logging.getLogger(__name__)

_PLAIN = (".txt", ".md", ".tokens", ".raw")


class TextSource(Protocol):
    def texts(self) -> Iterator[str]: ...


@dataclass(frozen=True)
class TextFiles:
    """The lines of plain text files, and the `column` of tables and JSON Lines. Any may be gzipped.

    Attributes:
        path: One file, or a folder whose files are read in order of name.
    """

    path: str | None = None
    column: str = "text"

    def texts(self) -> Iterator[str]:
        require(
            self.path, "Set DATA_DIR, or DOMAIN_TEXT for dapt, to a text file or a folder of them."
        )
        root = Path(str(self.path)).expanduser()
        kinds: tuple[str, ...] = _PLAIN + formats.JSON_LINES + formats.TABLES
        if root.is_dir():  # One that cannot be read is counted below, and stops nothing.
            kinds = tuple(kind for kind in kinds if kind not in formats.UNREAD_WORKBOOKS)
        require(root.exists(), f"{root} does not exist.")
        found = files_in(root) if root.is_dir() else [root]
        files = [epath.Path(f) for f in found if formats.suffix(f) in kinds]
        require(files, f"{root} has no text. A file's name should end in {', '.join(kinds)}.")
        if others := len(found) - len(files):
            logger.warning("Left out: %s files whose names do not end as text does", f"{others:,}")
        for file in files:
            if formats.suffix(file) in _PLAIN and not formats.holds_table(file, [self.column]):
                yield from (line for _, line in formats.filled_lines(file))
            else:
                yield from self._column(file)

    def _column(self, file: epath.Path) -> Iterator[str]:
        empty = 0
        for row in formats.read_rows(file, [self.column]):
            if text := row.text(row.named(self.column)):
                yield text
            else:
                empty += 1
        warn_of_skipped({f"rows with no text, in {file}": empty})


@dataclass(frozen=True)
class GeneratedText:
    """Runs of the alphabet from random letters, for dry runs and tests."""

    lines: int = 200

    def texts(self) -> Iterator[str]:
        for start in np.random.default_rng(0).integers(26, size=self.lines):
            yield " ".join(chr(97 + (start + place) % 26) for place in range(15))
