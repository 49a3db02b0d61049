"""How documents and queries become the indexer's inputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lljax.errors import require
from lljax.models import Tokenizer
from lljax.models.t5.model import EOS, PAD


def pad(rows: Sequence[Sequence[int]], length: int) -> np.ndarray:
    """Rows of at most `length` tokens, as an array [rows, length]."""
    padded = np.full((len(rows), length), PAD, np.int32)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded


@dataclass(frozen=True)
class InputFormat:
    """A prompt, as much of a text as fits, and the end token, in `length` tokens."""

    tokenizer: Tokenizer
    length: int
    prompt: str = ""
    lower_case: bool = False
    words_only: bool = False

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Whole texts, without the prompt."""
        if self.words_only:
            texts = [re.sub(r"[\W_]+", " ", text).strip() for text in texts]
        return self.tokenizer.encode([text.lower() for text in texts] if self.lower_case else texts)

    def frame(self, bodies: Sequence[Sequence[int]]) -> np.ndarray:
        """Inputs [bodies, length] from spans of tokenized text."""
        prompt = self.tokenizer.encode([self.prompt])[0]
        room = self.length - len(prompt) - 1
        require(room > 0, f"The prompt {self.prompt!r} leaves no room in {self.length} tokens.")
        return pad([[*prompt, *body[:room], EOS] for body in bodies], self.length)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        # No token has nearly 32 characters, so this spares tokenizing the rest of a long text.
        return self.frame(self.tokenize([text[: 32 * self.length] for text in texts]))
