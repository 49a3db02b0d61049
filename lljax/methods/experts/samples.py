"""A question with its context and answer as one text, and the filter on generated ones."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lljax.data.questions import Question
from lljax.models import Tokenizer
from lljax.models.t5.model import EOS

_COPIED_WORDS = 12  # So many words in a row, or a whole question of at least
_COPIED_QUESTION = 5  # so many, count as a copy.


@dataclass(frozen=True)
class SampleFormat:
    """The context, a marker, the question, another marker and the answer, in `length` tokens."""

    tokenizer: Tokenizer
    markers: Sequence[str]
    length: int

    def encode(self, questions: Sequence[Question]) -> np.ndarray:
        """A long context is cut down around the answer. What has no room is left out."""
        first, second = self.tokenizer.encode(self.markers)
        rows, generator = [], np.random.default_rng(0)
        for each in questions:
            (start, end), reach = each.spans()[0], 16 * self.length
            # The answer's whole words, so that the three parts are tokenized as the whole is.
            left = max(each.context.rfind(" ", 0, start + 1), 0)
            right = (each.context + " ").find(" ", end)
            texts = (
                each.context[:left][-reach:],
                each.context[left:right],
                each.context[right:][:reach],
            )
            before, around, after, question, answer = self.tokenizer.encode(
                [text.strip() for text in (*texts, each.question, each.context[start:end])]
            )
            tail = [*first, *question, *second, *answer, EOS]
            if (room := self.length - len(tail) - len(around)) < 0:
                continue
            lead = len(before)
            if lead > room:
                lead = max(int(generator.integers(room + 1)), room - len(after))
            tokens = [*before[len(before) - lead :], *around, *after[: room - lead], *tail]
            rows.append(np.pad(tokens, (0, self.length - len(tokens))))
        return np.array(rows, np.int32).reshape(-1, self.length)

    def decode(
        self, rows: np.ndarray, min_length: int, dropped: Counter[str]
    ) -> Iterator[Question]:
        """The samples that pass the thesis's filter. `dropped` counts the rest, by reason."""
        first, second = self.tokenizer.encode(self.markers)
        for row in rows.tolist():
            tokens = row[: row.index(EOS)] if EOS in row else []
            match _places(first, tokens), _places(second, tokens):
                case [one], [two] if one + len(first) <= two:
                    parts = (
                        tokens[:one],
                        tokens[one + len(first) : two],
                        tokens[two + len(second) :],
                    )
                    context, question, answer = self.tokenizer.decode(parts)
                case _:
                    context = question = answer = ""
            sample = Question(context, question, (answer,))
            if EOS not in row:
                dropped["did not end"] += 1
            elif not (context and question and answer):
                dropped["had not exactly one question and answer"] += 1
            elif len(tokens) < min_length:
                dropped["were too short"] += 1
            elif not sample.spans():
                dropped["had an answer that is not in the context"] += 1
            else:
                yield sample._replace(span=sample.spans()[0])


def without_copies(
    samples: Sequence[Question], real: Iterable[Question], dropped: Counter[str]
) -> list[Question]:
    """The samples that repeat no real question, and no long stretch of real text."""
    marks = [{*_stretches(each.context), *_asked(each.question)} for each in samples]
    wanted, copied = set().union(*marks), set[tuple[str, ...]]()
    for context in {each.context for each in real}:
        copied |= wanted.intersection(_stretches(context))
    for each in real:
        copied |= wanted.intersection(_asked(each.question))
    kept = [each for each, own in zip(samples, marks, strict=True) if not own & copied]
    dropped["copied real text"] += len(samples) - len(kept)
    return kept


def _stretches(text: str) -> Iterator[tuple[str, ...]]:
    """Each run of words that would count as a copy, or the whole of a shorter text."""
    words = re.findall(r"\w+", text.casefold())
    starts = range(max(len(words) - _COPIED_WORDS, 0) + 1)
    return (tuple(words[start : start + _COPIED_WORDS]) for start in starts)


def _asked(question: str) -> list[tuple[str, ...]]:
    return [words for words in _stretches(question) if len(words) >= _COPIED_QUESTION]


def _places(marker: list[int], tokens: list[int]) -> list[int]:
    return [at for at in range(len(tokens)) if tokens[at : at + len(marker)] == marker]
