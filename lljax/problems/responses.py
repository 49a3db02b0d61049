"""Compares what a language model wrote with what it should have written."""

import re
from collections.abc import Sequence

import numpy as np


def response_scores(responses: Sequence[str], references: Sequence[str]) -> dict[str, float]:
    """Scores a language model's responses, each against one reference.

    Args:
        responses: What the model wrote for each prompt.
        references: What it should have written.

    Returns:
        A dict of means in percent. `exact_match` ignores only white space at either end. `rouge_l`
        is the F1 of the longest common subsequence of words, in lower case and without stemming.
        `contains_answer` counts the responses that have their reference's words in a row.

    Example:
        >>> from lljax.problems.responses import response_scores
        >>> response_scores(["It is Paris.", "4"], ["Paris", "4"])
        {'exact_match': 50.0, 'rouge_l': 75.0, 'contains_answer': 100.0}
    """
    scores = []
    for response, reference in zip(responses, references, strict=True):
        ours, theirs = words_of(response), words_of(reference)
        is_exact = response.strip() == reference.strip()
        common = 2 * _longest_common_subsequence(ours, theirs) / max(1, len(ours) + len(theirs))
        is_within = bool(theirs) and f" {' '.join(theirs)} " in f" {' '.join(ours)} "
        scores.append([is_exact, is_exact or common, is_exact or is_within])
    means = 100 * np.mean(scores, axis=0)
    return dict(zip(("exact_match", "rouge_l", "contains_answer"), means.tolist(), strict=True))


def words_of(text: str) -> tuple[str, ...]:
    """Returns the words of a `text` in lower case. In a script with no spaces, each sign is one.

    Example:
        >>> from lljax.problems.responses import words_of
        >>> words_of("It is 北京.")
        ('it', 'is', '北', '京')
    """
    unspaced = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
    return tuple(re.findall(f"[{unspaced}]|[^\\W_{unspaced}]+", text.casefold()))


def _longest_common_subsequence(first: Sequence[str], second: Sequence[str]) -> int:
    lengths, words = np.zeros(len(second) + 1, int), np.array(second, object)
    for word in first:
        extended = np.where(words == word, lengths[:-1] + 1, lengths[1:])
        lengths[1:] = np.maximum.accumulate(extended)
    return int(lengths[-1])
