"""Text as rows of tokens, for masked language modelling."""

import itertools
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

_CHUNK = 1000  # Texts tokenized at once.


def token_blocks(
    tokenizer: Any, texts: Iterable[str], length: int, most: int | None = None
) -> np.ndarray:
    """The texts, each followed by a separator, cut into up to `most` full rows."""
    parts, source = [np.zeros(0, np.int32)], iter(texts)
    plain = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
    while chunk := [*itertools.islice(source, _CHUNK)]:
        rows = ([*row, tokenizer.sep_token_id] for row in tokenizer(chunk, **plain)["input_ids"])
        parts.append(np.fromiter(itertools.chain.from_iterable(rows), np.int32))
        if most and sum(map(len, parts)) >= most * length:
            break
    tokens = np.concatenate(parts)
    return tokens[: len(tokens) - len(tokens) % length].reshape(-1, length)[:most]


def describe_rows(rows: np.ndarray) -> str:
    return f"{len(rows):,} rows of {rows.shape[1]} tokens, of digest {zlib.crc32(rows.tobytes()):x}"
