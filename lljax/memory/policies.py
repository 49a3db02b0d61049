"""The policies that choose which examples a memory keeps, by a random priority for each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lljax.errors import require, require_not_negative
from lljax.memory.rows import Rows, join, take

NEVER = np.iinfo(np.int64).max  # The time of something that does not happen.


class MemoryPolicy(Protocol):
    """Chooses which examples stay in a memory. Any object with the method `keeps` is one.

    Example:
        >>> import numpy as np
        >>> from lljax.memory import remember
        >>> class FirstClass:
        ...     def keeps(self, priorities, classes):
        ...         return classes == 0
        >>> remember(FirstClass(), None, {}, np.array([0, 1]), np.random.default_rng(0))["classes"]
        array([0])
    """

    def keeps(self, priorities: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Returns a mask of the examples to keep, among those in memory and the new ones.

        Args:
            priorities: A random number in [0, 1) for each example, which it drew on arrival.
            classes: A number for each example, which those of one class share.
        """
        ...


@dataclass(frozen=True)
class _Sized:
    size: int = 200

    def __post_init__(self) -> None:
        require_not_negative(self, "size")


@dataclass(frozen=True)
class PerClass(_Sized):
    """Keeps a fixed number of examples of each class.

    Attributes:
        size: How many examples of each class are kept.

    Example:
        >>> import numpy as np
        >>> from lljax.memory import PerClass
        >>> PerClass(1).keeps(np.array([0.2, 0.1, 0.9]), np.array([0, 0, 1])).tolist()
        [False, True, True]
    """

    size: int = 1

    def keeps(self, priorities: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return _ranks_in_class(priorities, classes) < self.size


@dataclass(frozen=True)
class Reservoir(_Sized):
    """Keeps each example so far with the same probability, as reservoir sampling does.

    Attributes:
        size: The most examples that the memory holds.

    Example:
        >>> import numpy as np
        >>> from lljax.memory import Reservoir
        >>> Reservoir(2).keeps(np.array([0.2, 0.1, 0.9]), np.array([0, 0, 1])).tolist()
        [True, True, False]
    """

    def keeps(self, priorities: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return priorities.argsort().argsort() < self.size


@dataclass(frozen=True)
class ClassBalanced(_Sized):
    """Shares a memory of fixed size evenly between the classes so far.

    Attributes:
        size: The most examples that the memory holds.

    Example:
        >>> import numpy as np
        >>> from lljax.memory import ClassBalanced
        >>> ClassBalanced(2).keeps(np.array([0.2, 0.1, 0.9]), np.array([0, 0, 1])).tolist()
        [False, True, True]
    """

    def keeps(self, priorities: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return (_ranks_in_class(priorities, classes) + priorities).argsort().argsort() < self.size


@dataclass(frozen=True)
class WriteRate:
    """Keeps each example with a fixed probability, so the memory grows with the stream.

    Attributes:
        rate: The probability that an example is kept.

    Example:
        >>> import numpy as np
        >>> from lljax.memory import WriteRate
        >>> WriteRate(0.15).keeps(np.array([0.2, 0.1, 0.9]), np.array([0, 0, 1])).tolist()
        [False, True, False]
    """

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
    """Writes new examples to a memory.

    Args:
        policy: Chooses what stays.
        memory: What this function last returned, or None at first.
        examples: Arrays by name, with a row for each new example.
        classes: Each new example's class.
        generator: Draws the priorities.

    Returns:
        The new memory, with the columns of `examples`, and `priorities` and `classes`.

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
    return join([{key: old[key][of_old] for key in new}, take(new, of_new)])


def eviction_times(
    policy: MemoryPolicy, priorities: np.ndarray, classes: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Replays the writing of a memory, and returns the time at which each example is dropped.

    An example that is turned away at once is dropped at its own time, and one that stays `NEVER`.

    Args:
        policy: Chooses what stays.
        priorities: Each example's random priority.
        classes: Each example's class.
        times: When each example arrives, in rising order. Those of one time are written together.
    """
    if isinstance(policy, WriteRate):  # It drops nothing later, and its memory can be large.
        return np.where(policy.keeps(priorities, classes), NEVER, times)
    evicted, held = np.full(len(times), NEVER), np.zeros(0, int)
    for arriving in np.split(np.arange(len(times)), np.flatnonzero(np.diff(times)) + 1):
        if len(arriving):
            candidates = np.concatenate([held, arriving])
            stays = policy.keeps(priorities[candidates], classes[candidates])
            evicted[candidates[~stays]] = times[arriving[0]]
            held = candidates[stays]
    return evicted


def classes_for_memory(labels: np.ndarray | None, stages: np.ndarray) -> np.ndarray:
    """Numbers the classes that a policy balances. A class belongs to one stage, whatever its label.

    Examples whose label is a span, a text or a real number make one class for each stage.
    """
    has_classes = labels is not None and labels.ndim == 1 and labels.dtype.kind in "iub"
    return (stages.astype(np.int64) << 32) + (labels if has_classes else 0)  # type: ignore[operator]


def _ranks_in_class(priorities: np.ndarray, classes: np.ndarray) -> np.ndarray:
    order = np.lexsort((priorities, classes))
    ranks = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    return ranks[order.argsort()]
