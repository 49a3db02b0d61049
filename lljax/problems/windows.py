"""Extractive question answering, over windows of each context (Devlin et al. 2019)."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lljax.data.questions import Question
from lljax.errors import require, require_not_negative, require_positive
from lljax.memory import Rows
from lljax.metrics import answer_scores
from lljax.models.backbone import Backbone

logger = logging.getLogger(__name__)

_CHUNK = 1000  # Questions tokenized at once.


@dataclass(frozen=True)
class Windows:
    """How a question and its context are cut into the model's inputs.

    Attributes:
        stride: The number of tokens from the start of one window to that of the next.
        question_length: The most tokens of a question.
        answer_length: The most tokens of a predicted answer.
        without_answer: The most windows of a question that are trained on though the answer is not
            in them. None takes all.
        with_answer: The most windows of a question that hold the answer. By default it has one, so
            that long contexts neither swamp a stream nor fill its memory with one key.
    """

    stride: int = 128
    question_length: int = 64
    answer_length: int = field(default=30, compare=False)  # Training does not depend on it.
    without_answer: int | None = 0
    with_answer: int | None = field(default=1, metadata={"earlier": None})

    def __post_init__(self) -> None:
        require_positive(self, "stride", "question_length", "answer_length", "with_answer")
        require_not_negative(self, "without_answer")


class _Tokens(NamedTuple):
    opening: list[int]  # The first token, the question and a separator.
    context: list[int]
    offsets: np.ndarray  # [context's tokens, 2], in characters


@dataclass(frozen=True)
class Answers:
    """Question answering on the host, with the methods of `Labels`.

    A question may take several rows, whose column `examples` says whose they are. A row's `shifts`
    is what to add to a column to get the token's place in the context.
    """

    tokenizer: Any
    backbone: Backbone
    windows: Windows
    arrived = 2  # The head's rows score a span's first and last token, from the first stage on.

    @property
    def body(self) -> Any:
        return self.backbone.body

    @property
    def length(self) -> int:
        return self.backbone.input_shape[0]

    def __post_init__(self) -> None:
        require(
            self.windows.question_length + 3 < self.length,
            f"A question of {self.windows.question_length} tokens leaves no room for a context in "
            f"{self.length}. Raise MAX_LENGTH, or lower Windows.question_length.",
        )

    def labelled(self, questions: Sequence[Question], name: str = "Samples") -> Rows:
        """Each window is taught the first answer that is wholly in it, or else its first token."""
        inputs, labels = list[np.ndarray](), list[tuple[int, int]]()
        generator, lost = np.random.default_rng(0), 0
        for question, tokens in zip(questions, self._tokenize(questions), strict=True):
            starts, ends = np.reshape(question.spans(), (-1, 2)).T
            firsts = np.asarray(tokens.offsets[:, 1].searchsorted(starts, "right"))
            lasts = np.asarray(tokens.offsets[:, 0].searchsorted(ends)) - 1
            holding, empty = [], []
            for row, shift, held in self._windows(tokens):
                inside = (held.start <= firsts) & (firsts <= lasts) & (lasts < held.stop)
                if inside.any():
                    holding.append((row, (firsts[inside][0] - shift, lasts[inside][0] - shift)))
                else:
                    empty.append(row)
            if not holding:
                lost += 1
                continue
            if len(holding) > (most := self.windows.with_answer or len(holding)):
                holding = [holding[n] for n in generator.permutation(len(holding))[:most]]
            inputs += [row for row, _ in holding]
            labels += [span for _, span in holding]
            for place in generator.permutation(len(empty))[: self.windows.without_answer]:
                inputs.append(empty[place])
                labels.append((0, 0))
        fix = "Raise MAX_LENGTH, or lower Windows.stride."
        require(inputs, f"{name}: no answer fits in a window of {self.length} tokens. {fix}")
        if lost:
            line = "%s: left out %d training questions whose answer fits in no window. %s"
            logger.warning(line, name, lost, fix)
        return {"inputs": np.stack(inputs), "labels": np.array(labels, np.int32)}

    def class_masks(self, rows: Rows) -> Rows:
        return {}

    def rows(self, examples: Sequence[Question]) -> Rows:
        each = [
            (row, shift, example)
            for example, tokens in enumerate(self._tokenize(examples))
            for row, shift, _ in self._windows(tokens)
        ]
        columns = map(np.array, zip(*each, strict=True))
        return dict(zip(("inputs", "shifts", "examples"), columns, strict=True))

    def key_inputs(self, inputs: np.ndarray) -> np.ndarray:
        """Returns the question alone, which is what a memory's key network reads."""
        body, head = self.body, inputs[:, : self.windows.question_length + 2]
        return np.where(body.is_second(head), body.config.pad, head)

    def answers(
        self, examples: Sequence[Question], rows: Rows, logits: np.ndarray, *_: int
    ) -> list[dict[str, Any]]:
        """Returns the span whose two logits have the highest sum in any window of a question."""
        answers, most = [], self.windows.answer_length
        bounds = np.searchsorted(rows["examples"], np.arange(len(examples) + 1))
        for example, tokens in enumerate(self._tokenize(examples)):
            own = slice(*bounds[example : example + 2])
            allowed = self.body.in_second_text(rows["inputs"][own])[:, None]
            starts, ends = np.where(allowed, logits[own], -np.inf).swapaxes(0, 1)
            ends = np.pad(ends, [(0, 0), (0, most - 1)], constant_values=-np.inf)
            sums = starts[..., None] + sliding_window_view(ends, most, 1)
            window, column, extra = np.unravel_index(sums.argmax(), sums.shape)
            first, start, end = column + rows["shifts"][own][window], 0, 0
            if tokens.context:
                start, end = int(tokens.offsets[first, 0]), int(tokens.offsets[first + extra, 1])
            answers.append({"answer": examples[example].context[start:end], "answer_start": start})
        return answers

    def scores(
        self, examples: Sequence[Question], rows: Rows, logits: np.ndarray, *_: Any
    ) -> dict[str, float]:
        answers = [each["answer"] for each in self.answers(examples, rows, logits)]
        return answer_scores(answers, [question.answers for question in examples])

    def inputs(self, examples: Sequence[Question]) -> Sequence[Question]:
        return examples

    def _tokenize(self, questions: Sequence[Question]) -> Iterator[_Tokens]:
        tokenizer = self.tokenizer
        plain = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        for start in range(0, len(questions), _CHUNK):
            chunk = questions[start : start + _CHUNK]
            places = {text: n for n, text in enumerate(dict.fromkeys(q.context for q in chunk))}
            contexts = tokenizer([*places], return_offsets_mapping=True, **plain)
            offsets = [np.array(each, int).reshape(-1, 2) for each in contexts["offset_mapping"]]
            asked = tokenizer([each.question for each in chunk], **plain)["input_ids"]
            for each, tokens in zip(chunk, asked, strict=True):
                tokens, place = tokens[: self.windows.question_length], places[each.context]
                opening = [tokenizer.cls_token_id, *tokens, tokenizer.sep_token_id]
                yield _Tokens(opening, contexts["input_ids"][place], offsets[place])

    def _windows(self, tokens: _Tokens) -> Iterator[tuple[np.ndarray, int, slice]]:
        """Yields each input, its shift, and the part of the context that it holds."""
        body, room = self.body, self.length - len(tokens.opening) - 1
        stride = min(self.windows.stride, room)
        for start in range(0, max(len(tokens.context) - room, 0) + stride, stride):
            held = slice(start, start + room)
            whole = [*tokens.opening, *tokens.context[held], body.separator]
            row = np.full(self.length, body.config.pad, np.int32)
            row[: len(whole)] = whole
            yield row, start - len(tokens.opening), held
