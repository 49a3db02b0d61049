"""Tells whether a generated text repeats one of the user's."""

from collections import Counter
from collections.abc import Iterable

from lljax.data.conversations.task import Text
from lljax.problems.responses import words_of

_LONG_RUN, _SHORT_TEXT = 12, 5  # Words.


class CopyFinder:
    """A copy has the same words as a real text, has all of one within it, or has a long run of one.

    Args:
        examples: The user's examples. Their prompts and their documents are the real texts.
    """

    def __init__(self, examples: Iterable[Text]):
        texts = []
        for messages, document in examples:
            texts += [text for role, text in messages if role == "user"] or [document]
        self._whole = {*map(words_of, texts)}
        runs = Counter(run for words in self._whole for run in _runs(words, _LONG_RUN))
        # A run that most texts share is their instruction, which a new prompt needs too.
        most = max(_SHORT_TEXT, len(self._whole) // 2)
        self._parts = {run for run, times in runs.items() if times <= most}
        self._parts |= {words for words in self._whole if _SHORT_TEXT <= len(words) < _LONG_RUN}

    def __call__(self, text: str) -> bool:
        words, sizes = words_of(text), range(_SHORT_TEXT, _LONG_RUN + 1)
        return words in self._whole or any(self._parts & _runs(words, size) for size in sizes)


def _runs(words: tuple[str, ...], size: int) -> set[tuple[str, ...]]:
    return {words[n : n + size] for n in range(len(words) - size + 1)}
