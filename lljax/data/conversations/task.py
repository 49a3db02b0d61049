"""A language model's examples, and a task of them."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lljax.data.tasks.task import check_name
from lljax.errors import require
from lljax.fingerprint import digest

ROLES = ("system", "user", "assistant")
_FEWEST_TO_HOLD_OUT, _MOST_HELD_OUT = 50, 100  # Different prompts.


class Text(NamedTuple):
    """One example: a conversation that ends with the assistant's turn, or else a document.

    Attributes:
        messages: Pairs of a role, which is "system", "user" or "assistant", and its text.
        document: Plain text, all of which is learnt.

    Example:
        >>> from lljax.data.conversations import Text
        >>> Text.pair("2 + 2?", "4").messages
        (('user', '2 + 2?'), ('assistant', '4'))
    """

    messages: tuple[tuple[str, str], ...] = ()
    document: str = ""

    @classmethod
    def pair(cls, prompt: str, response: str, system: str = "") -> "Text":
        """Returns the conversation of one prompt and its response, after any system prompt."""
        opening = [("system", system)] if system else []
        return cls((*opening, ("user", prompt), ("assistant", response)))


class Texts(tuple[Text, ...]):
    """The examples of one split."""

    @functools.cached_property
    def fingerprint(self) -> str:
        return digest(self)


@dataclass(frozen=True)
class LanguageTask:
    """What a language model learns in one stage, and what it is scored on.

    Attributes:
        name: The name of the stage.
        train: The examples that are trained on.
        dev: The examples by which settings are chosen.
        test: The examples that are scored.
        parts: If `train` is a mixture, the number of examples and the rate of each part, in order.
    """

    name: str
    train: Texts
    dev: Texts
    test: Texts
    parts: tuple[tuple[int, float], ...] = ()
    kind = "conversations"

    @classmethod
    def of(
        cls,
        name: str,
        train: Iterable[Text],
        test: Iterable[Text] | None = None,
        dev: Iterable[Text] = (),
        test_share: float = 0.1,
        seed: int = 0,
    ) -> "LanguageTask":
        """Returns a task, with some training examples held back if it has no others to score.

        Examples with the same prompt are held back together, and at most 100 prompts are. Of fewer
        than 50 prompts none is, since each may be the only one that teaches its fact.

        Args:
            name: The name of the stage.
            train: The training examples.
            test: The test examples. With None, they are `dev`, or else held back from `train`.
            dev: The dev examples.
            test_share: The share of the prompts that is held back.
            seed: Decides which.
        """
        check_name(name)
        require(
            0 <= test_share < 1, f"The share to hold back is from 0 to below 1, not {test_share}."
        )
        train, dev = Texts(train), Texts(dev)
        require(train, f"{name} has no training examples.")
        if test is not None or dev:
            return cls(name, train, dev, dev if test is None else Texts(test))
        keys = [(text.messages[:-1], text.document) for text in train]
        prompts = sorted({*keys})
        count = round(test_share * len(prompts)) if len(prompts) >= _FEWEST_TO_HOLD_OUT else 0
        chosen = np.random.default_rng(seed).permutation(len(prompts))[: min(count, _MOST_HELD_OUT)]
        held = {prompts[n] for n in chosen}
        kept = Texts(text for text, key in zip(train, keys, strict=True) if key not in held)
        test = Texts(text for text, key in zip(train, keys, strict=True) if key in held)
        return cls(name, kept, dev, test)
