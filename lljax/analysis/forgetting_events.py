"""Forgetting events (Toneva et al., An empirical study of example forgetting, 2019)."""

import numpy as np
import numpy.typing as npt


def count_forgetting_events(correct: npt.ArrayLike) -> np.ndarray:
    """Counts how often each example went from being classified right to being classified wrong.

    Args:
        correct: Booleans [times, examples] that say whether the model got each example right at
            each evaluation, in order of time.

    Returns:
        The number of forgetting events for each example, or -1 for one that was never right.

    Example:
        >>> from lljax.analysis import count_forgetting_events
        >>> count_forgetting_events([[1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 1, 0]])
        array([ 2,  0, -1])
    """
    right = np.asarray(correct, bool)
    forgotten = right[:-1] & ~right[1:]
    return np.where(right.any(axis=0), forgotten.sum(axis=0), -1)
