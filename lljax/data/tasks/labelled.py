"""A user's table of texts and their labels."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from etils import epath

from lljax.data import formats

# The ways in which spreadsheets and databases write a missing value or an error.
_NO_VALUE = re.compile(r"|NaN|\\N|#N/A|#[A-Z/0]+[!?]")


def read_texts(
    path: epath.PathLike, columns: Sequence[str], label_column: str, skipped: Counter[str]
) -> tuple[list[Any], list[str], list[str]]:
    """Reads a table. Returns the texts or pairs of texts, the labels, and each id or line."""
    texts, labels, ids = [], [], []
    for row in formats.read_rows(epath.Path(path), [*columns, label_column]):
        cells = [row.text(row.named(column)) for column in columns]
        if not any(cells):
            skipped["rows with no text"] += 1
            continue
        label = row.label(column := row.named(label_column))
        if _NO_VALUE.fullmatch(label):
            problem = f'"{column}" is {label or "empty"}'
            raise row.error(f"{problem}. Give it a label, or remove the line.")
        texts.append(cells if len(cells) > 1 else cells[0])
        labels.append(label)
        ids.append(row.text(row.named("id"), required=False) or f"line {row.line}")
    return texts, labels, ids
