"""Seeded choices that depend on neither the order of their input nor a library's version."""

import hashlib
from collections.abc import Iterable

import numpy as np

from lljax.errors import UserError


def shuffled(keys: Iterable[str], seed: int, purpose: str) -> list[str]:
    """Shuffles keys by sorting on a seeded hash. Each `purpose` gives an independent order."""
    listed = list(keys)
    return [listed[position] for position in shuffled_positions(listed, seed, purpose).tolist()]


def shuffled_positions(keys: Iterable[str], seed: int, purpose: str) -> np.ndarray:
    """Returns the indices that put `keys` in the order of `shuffled`, using 40 bytes a key."""
    hashes = (hashlib.sha256(f"{seed}/{purpose}/{key}".encode()).digest() for key in keys)
    return np.argsort(np.fromiter(hashes, "S32"), kind="stable")


def check_size(name: str, value: object, minimum: int = 1) -> None:
    """Raises a `UserError` unless the setting `name` is a whole number of at least `minimum`."""
    if not isinstance(value, int) or isinstance(value, bool) or value < minimum:
        raise UserError(f"{name} is {value!r}. Set it to a whole number, {minimum} or more.")
