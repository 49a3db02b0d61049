"""A language model's task, as a dataset of packed rows."""

import functools
import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lljax.data.conversations import Text, Texts
from lljax.errors import require
from lljax.fingerprint import GONE, describe
from lljax.memory.rows import Rows, count, join
from lljax.models.decoder import Chat
from lljax.models.decoder.chat import Tokens
from lljax.problems.packed_rows import packed
from lljax.problems.task_data import GoneTask
from lljax.training import Dataset

logger = logging.getLogger(__name__)


class LanguageData(Dataset):
    """A `LanguageTask` in a model's tokens. Each row holds as many examples as fit.

    Args:
        task: The task, or what is left of one whose files are gone.
        chat: The model's tokenizer and chat template.
        row_length: The tokens in a row. It is doubled until the longest example fits.
        max_length: The most tokens of a conversation. A longer one is left out and counted, and a
            longer document is divided.
    """

    def __init__(self, task: Any, chat: Chat, row_length: int, max_length: int):
        self.task, self.chat = task, chat
        self.row_length, self.max_length = min(row_length, max_length), max_length
        self.name, self.is_gone = task.name, isinstance(task, GoneTask)
        if self.is_gone:  # It keeps the lengths that it was learnt with.
            self.row_length, self.max_length = task.entry["row_length"], task.entry["max_length"]
        self._fitting = functools.cache(self._tokenize)
        self._rows = functools.cache(self._pack)

    def texts(self, split: str = "train") -> Texts:
        """Returns a split's examples that are not too long. It raises if the files are gone."""
        return Texts(text for text, _ in self._fitting(split))

    def too_long(self, split: str) -> int:
        """Returns how many of a split's conversations are left out for their length."""
        return len(getattr(self.task, split)) - self.size(split)

    def rows(self, split: str = "train") -> Rows:
        return self._rows(split)

    def size(self, split: str = "train") -> int:
        return self.task.entry[split] if self.is_gone else len(self._fitting(split))

    @property
    def row_count(self) -> int:
        return self.task.entry["rows"] if self.is_gone else count(self.rows())

    @property
    def parts(self) -> list[tuple[int, float]]:
        return [(count(rows), rate) for rows, rate in self._mixed]

    def content(self, split: str) -> str:
        """Returns a digest of a split as it was read."""
        return GONE if self.is_gone else getattr(self.task, split).fingerprint

    def digest(self, split: str) -> Any:
        parts = getattr(self.task, "parts", ()) if split == "train" else ()
        rates = {"parts": parts} if parts else {}
        return describe({"texts": self.content(split)} | self.lengths | rates)

    @property
    def lengths(self) -> dict[str, int]:
        return {"row_length": self.row_length, "max_length": self.max_length}

    def pack(self, texts: Iterable[Tokens]) -> Rows:
        """Returns rows of any tokens, mixed so that a sorted file gives no sorted rows."""
        texts = [*texts]
        order = np.random.default_rng(0).permutation(len(texts))
        return packed([texts[n] for n in order], self.row_length) if texts else {}

    @functools.cached_property
    def _mixed(self) -> list[tuple[Rows, float]]:
        """Each part's rows, with its rate of examples turned into one of rows."""
        if not (parts := getattr(self.task, "parts", ())):
            return []
        found, start, pieces = [], 0, dict(self._fitting("train"))
        for size, rate in parts:
            own = [pieces[text] for text in self.task.train[start : start + size] if text in pieces]
            if rows := self.pack(piece for each in own for piece in each):
                found.append((rows, rate * count(rows) / len(own)))
            start += size
        return found

    def _pack(self, split: str) -> Rows:
        if split == "train" and self._mixed:
            return join([rows for rows, _ in self._mixed])
        return self.pack(piece for _, pieces in self._fitting(split) for piece in pieces)

    def _tokenize(self, split: str) -> list[tuple[Text, list[Tokens]]]:
        require(
            not self.is_gone,
            f"This needs the {split} data of {self.name}, whose files are gone. Put them back for "
            "this run.",
        )
        texts = getattr(self.task, split)
        tokenized = [(text, [*self._pieces(text)]) for text in texts]
        longest = [max(len(piece.ids) - 1 for piece in pieces) for _, pieces in tokenized]
        fitting = [each for each, n in zip(tokenized, longest, strict=True) if n <= self.max_length]
        if len(fitting) < len(texts):
            problem = (
                f"{len(texts) - len(fitting):,} of the {len(texts):,} {split} examples of "
                f"{self.name} have more than {self.max_length:,} tokens, and up to {max(longest):,}"
            )
            fix = "Raise MAX_LENGTH, or --max-length for `lljax lm`."
            require(fitting, f"{problem}. {fix}")
            logger.warning("%s. They are left out. %s", problem, fix)
        return fitting

    def _pieces(self, text: Text) -> Iterator[Tokens]:
        if text.messages:
            yield from self.chat.conversation(text.messages)
            return
        ids, _ = self.chat.document(text.document)
        # Each piece opens with the last token of the one before, so every token is learnt once.
        for start in range(0, len(ids) - 1, self.max_length):
            piece = ids[start : start + self.max_length + 1]
            yield Tokens(piece, [False] + [True] * (len(piece) - 1))
