"""Episodic memories: which of the examples that have gone by are kept.

Each example draws a random priority when it arrives, and a policy keeps those with the lowest. So a
memory is a plain dict of arrays, and what it holds does not depend on how the stream was cut up.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lljax.errors import require, require_not_negative

Rows = dict[str, np.ndarray]


class MemoryPolicy(Protocol):
    def keeps(self, priorities: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """A mask over the examples in memory and the new ones, whose priorities are in [0, 1)."""
        ...


@dataclass(frozen=True)
class _Sized:
    size: int = 200

    def __post_init__(self) -> None:
        require_not_negative(self, "size")


@dataclass(frozen=True)
class PerClass(_Sized):
    """`size` examples of each class."""

    size: int = 1

    def keeps(self, priorities: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return _ranks_in_class(priorities, classes) < self.size


@dataclass(frozen=True)
class Reservoir(_Sized):
    """`size` examples in all, each of those so far being as likely as any other."""

    def keeps(self, priorities: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return priorities.argsort().argsort() < self.size


@dataclass(frozen=True)
class ClassBalanced(_Sized):
    """`size` examples in all, shared evenly between the classes so far."""

    def keeps(self, priorities: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return (_ranks_in_class(priorities, classes) + priorities).argsort().argsort() < self.size


@dataclass(frozen=True)
class WriteRate:
    """Each example with the probability `rate`."""

    rate: float = 0.01

    def __post_init__(self) -> None:
        require(0 <= self.rate <= 1, f"WriteRate.rate must be from 0 to 1, not {self.rate}.")

    def keeps(self, priorities: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return priorities < self.rate


def remember(
    policy: MemoryPolicy,
    memory: Rows | None,
    examples: Mapping[str, np.ndarray],
    classes: np.ndarray,
    generator: np.random.Generator,
) -> Rows:
    """The memory after `examples` have gone by. It has their keys, `priorities` and `classes`.

    Example:
        >>> import numpy as np
        >>> from lljax.memory import PerClass, remember
        >>> x, y = np.arange(6.0), np.array([0, 0, 0, 1, 1, 1])
        >>> remember(PerClass(2), None, {"x": x}, y, np.random.default_rng(0))["classes"]
        array([0, 0, 1, 1])
    """
    new = {**examples, "priorities": generator.random(len(classes)), "classes": classes}
    old = memory or {key: rows[:0] for key, rows in new.items()}
    kept = policy.keeps(
        *(np.concatenate([old[key], new[key]]) for key in ("priorities", "classes"))
    )
    of_old, of_new = np.split(kept, [len(old["classes"])])
    return {key: np.concatenate([old[key][of_old], new[key][of_new]]) for key in new}


def _ranks_in_class(priorities: np.ndarray, classes: np.ndarray) -> np.ndarray:
    order = np.lexsort((priorities, classes))
    ranks = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    return ranks[order.argsort()]
