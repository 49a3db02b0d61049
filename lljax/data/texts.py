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

_PLAIN_TEXT = (".txt", ".md", ".tokens", ".raw")


class TextSource(Protocol):
    """A corpus for pre-training, which is any object whose `texts` yields strings."""

    def texts(self) -> Iterator[str]: ...


@dataclass(frozen=True)
class TextFiles:
    """Text from the lines of plain text files, or from one column of tables and JSON Lines.

    Any of the files may be gzipped.

    Attributes:
        path: One file, or a folder whose files are read in order of name.
        column: The column or field that holds the text, in tables and JSON Lines.
    """

    path: str | None = None
    column: str = "text"

    def texts(self) -> Iterator[str]:
        require(
            self.path, "Set DATA_DIR, or DOMAIN_TEXT for dapt, to a text file or a folder of them."
        )
        root = Path(str(self.path)).expanduser()
        kinds: tuple[str, ...] = _PLAIN_TEXT + formats.JSON_LINES + formats.TABLES
        if root.is_dir():  # In a folder, an unsupported workbook is only counted, not refused.
            kinds = tuple(kind for kind in kinds if kind not in formats.UNREAD_WORKBOOKS)
        require(root.exists(), f"{root} does not exist.")
        found = files_in(root) if root.is_dir() else [root]
        files = [epath.Path(f) for f in found if formats.suffix(f) in kinds]
        require(files, f"{root} has no text. A file's name should end in {', '.join(kinds)}.")
        if others := len(found) - len(files):
            logger.warning("Left out: %s files whose names do not end as text does", f"{others:,}")
        for file in files:
            if formats.suffix(file) in _PLAIN_TEXT and not formats.holds_table(file, [self.column]):
                yield from (line for _, line in formats.filled_lines(file))
            else:
                yield from self._read_column(file)

    def _read_column(self, file: epath.Path) -> Iterator[str]:
        empty = 0
        for row in formats.read_rows(file, [self.column]):
            if text := row.text(row.named(self.column)):
                yield text
            else:
                empty += 1
        warn_of_skipped({f"rows with no text, in {file}": empty})


@dataclass(frozen=True)
class GeneratedText:
    """Made-up text for dry runs and tests. Each line is a stretch of the alphabet."""

    lines: int = 200

    def texts(self) -> Iterator[str]:
        for start in np.random.default_rng(0).integers(26, size=self.lines):
            yield " ".join(chr(ord("a") + (start + place) % 26) for place in range(15))
