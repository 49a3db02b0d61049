"""Turns conversations and documents into tokens, by a model's own chat template."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jinja2

from lljax.errors import UserError, reason, require

Messages = Sequence[tuple[str, str]]  # Each is a role and its text.

# Unicode keeps this code point out of all text. It is put within each control token that a user's
# text spells out, and the tokenizer is given the two sides apart, so that they stay text.
_BREAK = "\ufdd0"
# Without these, Qwen3's template would ask for reasoning, and Llama 3.2's would hold today's date.
TEMPLATE_SETTINGS = {"enable_thinking": False, "date_string": "26 Jul 2024"}


class Tokens(NamedTuple):
    """A text's tokens, and for each whether the model is to learn it."""

    ids: list[int]
    learnt: list[bool]


@dataclass(frozen=True)
class Chat:
    """A tokenizer with its chat template.

    Attributes:
        name: The model's name, for messages.
        tokenizer: The tokenizer from transformers.
        end_tokens: The tokens at which the model stops. The first is the tokenizer's own.
    """

    name: str
    tokenizer: Any
    end_tokens: tuple[int, ...]

    def prompt(self, messages: Messages) -> list[int]:
        """Returns the tokens of a conversation, up to where the assistant's next turn begins."""
        return self._ids(self._rendered(messages, add_generation_prompt=True))

    def conversation(self, messages: Messages) -> Iterator[Tokens]:
        """Yields a conversation's tokens, of which the assistant's turns are learnt.

        That is one sequence, unless the template rewrites earlier turns as later ones come.
        """
        text, tokens = "", Tokens([], [])
        roles = [role for role, _ in messages]
        # A greeting before the user's first turn is context.
        for turn in (
            n for n, role in enumerate(roles) if role == "assistant" and "user" in roles[:n]
        ):
            before = self._rendered(messages[:turn], add_generation_prompt=True)
            whole = self._rendered(messages[: turn + 1])
            require(
                whole.startswith(before),
                f"The chat template of {self.name} does not write a response after the prompt that "
                "it gives for one, as happens to one with <think> in it. The response is "
                f"{messages[turn][1]!r:.60}. Change it, or choose another model.",
            )
            if not before.startswith(text):
                yield tokens
                text, tokens = "", Tokens([], [])
            response = self._up_to_its_end(whole[len(before) :])
            for piece, is_learnt in ((before[len(text) :], False), (response, True)):
                ids = self._ids(piece)
                tokens.ids.extend(ids)
                tokens.learnt.extend([is_learnt] * len(ids))
            text = before + response
        yield tokens

    def document(self, text: str) -> Tokens:
        """Returns a document's tokens, after an opening one. All but that are learnt."""
        ids = [self.document_start, *self._ids(self._escaped(text)), self.end_tokens[0]]
        return Tokens(ids, [False] + [True] * (len(ids) - 1))

    @property
    def document_start(self) -> int:
        start = self.tokenizer.bos_token_id
        return self.end_tokens[0] if start is None else start

    def user_turn(self, text: str = "", ends: bool = True) -> Tokens:
        """Returns a conversation that stops in its first turn, of which the user's text is learnt.

        Args:
            text: What the user writes.
            ends: Whether an end token follows it. If not, the model can go on writing it.
        """
        opening = self._ids(self._rendered([("user", "\ufdd1")]).partition("\ufdd1")[0])
        written = [*self._ids(self._escaped(text)), *self.end_tokens[: 1 if ends else 0]]
        return Tokens(opening + written, [False] * len(opening) + [True] * len(written))

    def text(self, ids: Sequence[int]) -> tuple[str, bool]:
        """Returns the text of generated tokens, and whether an end token closed it."""
        end = next((n for n, token in enumerate(ids) if token in self.end_tokens), None)
        return self.tokenizer.decode(ids[:end], skip_special_tokens=True), end is not None

    def _rendered(self, messages: Messages, add_generation_prompt: bool = False) -> str:
        require(
            self.tokenizer.chat_template,
            f"{self.name} has no chat template, so it can learn only plain documents. Choose a "
            "model that was tuned to follow instructions.",
        )
        turns = [{"role": role, "content": self._escaped(text)} for role, text in messages]
        try:
            return self.tokenizer.apply_chat_template(
                turns,
                tokenize=False,
                add_generation_prompt=add_generation_prompt,
                **TEMPLATE_SETTINGS,
            )
        except jinja2.TemplateError as error:
            raise UserError(
                f"The chat template of {self.name} refuses a conversation: {reason(error)}"
            ) from None

    def _up_to_its_end(self, response: str) -> str:
        """A template may write more after a turn's end token, which the model never does."""
        ends = self.tokenizer.convert_ids_to_tokens([*self.end_tokens])
        found = re.search("|".join(map(re.escape, ends)), response)
        return response[: found.end()] if found else response + ends[0]

    def _escaped(self, text: str) -> str:
        return self._control_tokens.sub(lambda found: found[0][0] + _BREAK + found[0][1:], text)

    def _ids(self, text: str) -> list[int]:
        encode = functools.partial(self.tokenizer.encode, add_special_tokens=False, verbose=False)
        return [token for piece in text.split(_BREAK) for token in encode(piece)]

    @functools.cached_property
    def _control_tokens(self) -> re.Pattern[str]:
        added = self.tokenizer.added_tokens_decoder.values()
        controls = (each.content for each in added if each.special or each.content.startswith("<"))
        return re.compile("|".join(map(re.escape, controls)))
