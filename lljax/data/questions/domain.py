"""Questions whose answers are spans of a context, and a domain of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from lljax.data.sampling import shuffled, shuffled_positions
from lljax.data.tasks.task import check_name
from lljax.errors import require
from lljax.fingerprint import digest, seed_for


class Question(NamedTuple):
    """A question whose answer is a span of its context.

    Attributes:
        context: The text that holds the answer.
        question: The text of the question.
        answers: The reference answers, any of which counts as right.
        span: The start and end of the answer that is trained on, in characters of the context.
            With None, every mention of an answer is trained on.
        id: The question's identifier in its file.

    Example:
        >>> from lljax.data.questions import Question
        >>> Question("Tea came from China.", "From where?", ("China",)).spans()
        [(14, 19)]
    """

    context: str
    question: str
    answers: tuple[str, ...] = ()
    span: tuple[int, int] | None = None
    id: str = ""

    def spans(self) -> list[tuple[int, int]]:
        """Returns `span` in a list, or with no `span`, every whole-word mention of an answer."""
        if self.span:
            return [self.span]
        longest_first = sorted(filter(None, self.answers), key=len, reverse=True)
        pattern = rf"(?<!\w)({'|'.join(map(re.escape, longest_first))})(?!\w)"
        found = re.finditer(pattern, self.context, re.IGNORECASE) if longest_first else ()
        return [match.span() for match in found]

    def cut(self, words: int) -> "Question":
        """Shortens the context to a window that holds the first mention of the answer.

        Args:
            words: The number of words to keep.

        Returns:
            The question with the shorter context, and with its `span` moved to match.
        """
        bounds = [match.span() for match in re.finditer(r"\S+", self.context)]
        if len(bounds) <= words:
            return self
        start, end = next(iter(self.spans()), (0, 1))
        # These are the indices of the answer's first and last words.
        first, last = (max(sum(left <= at for left, _ in bounds) - 1, 0) for at in (start, end - 1))
        # The answer's place in the window varies by question, so that it gives nothing away.
        lead = seed_for(self.question) % max(words - (last - first), 1)
        opening = max(min(first - lead, len(bounds) - words), 0)
        left = min(bounds[opening][0], start)
        right = max(bounds[opening + words - 1][1], end)
        span = self.span and (start - left, end - left)
        return self._replace(context=self.context[left:right], span=span)


class Questions(tuple[Question, ...]):
    """One split of a domain: a tuple of `Question`s.

    Example:
        >>> from lljax.data.questions import GeneratedDomains
        >>> len(GeneratedDomains().load().tasks[0].train.sample(5, seed=0))
        5
    """

    @cached_property
    def fingerprint(self) -> str:
        return f"{len(self):,} questions of digest {digest(each[:4] for each in self)}"

    def sample(self, count: int | None, seed: int) -> "Questions":
        """Draws a random sample of the questions.

        Args:
            count: The largest number of questions to take. None takes all.
            seed: The random seed of the sample.

        Returns:
            The chosen questions, in their original order.
        """
        chosen = shuffled_positions(map(str, range(len(self))), seed, "fewer")[:count]
        return Questions(self[position] for position in sorted(chosen))


@dataclass(frozen=True, eq=False)
class Domain:
    """A stage of question answering. Build one from your own questions with `Domain.of`.

    Attributes:
        name: The name of the domain's stage, which must be usable as a folder's name.
        train: The training questions.
        dev: The questions on which settings are chosen, which may be empty.
        test: The test questions.

    Example:
        >>> from lljax.data.questions import Domain, Question
        >>> train = [Question("Tea came from China.", "From where?", ("China",))]
        >>> domain = Domain.of("tea", train, test=[Question("It is green.", "How?", ("green",))])
        >>> len(domain.train), len(domain.dev), len(domain.test)
        (1, 0, 1)
    """

    name: str
    train: Questions
    dev: Questions
    test: Questions
    kind = "questions"

    def __post_init__(self) -> None:
        check_name(self.name)
        require(self.train, f"The domain {self.name} has no training questions.")
        require(self.test, f"The domain {self.name} has no test questions.")
        for each in (*self.train, *self.dev, *self.test):
            require(each.answers, f"In {self.name}, the question {each.question!r} has no answer.")
        for each in self.train:
            require(
                each.spans(),
                f"In {self.name}, no answer to {each.question!r} is in its context. Fix it, or "
                "remove the question.",
            )

    @classmethod
    def of(
        cls,
        name: str,
        train: Sequence[Question],
        test: Sequence[Question],
        dev: Sequence[Question] | None = None,
        dev_share: float = 0.1,
        seed: int = 0,
    ) -> "Domain":
        """Builds a domain from lists of questions.

        Args:
            name: The name of the domain, which must be usable as a folder's name.
            train: The training questions, each of which must have an answer in its context.
            test: The test questions.
            dev: The dev questions. With None, some training contexts are held out, each with all
                its questions.
            dev_share: The share of the training contexts that is held out if there is no `dev`.
            seed: The random seed that chooses the held-out contexts.

        Returns:
            The domain.
        """
        require(0 <= dev_share < 1, f"dev_share must be from 0 to below 1, not {dev_share}.")
        if dev is None:
            contexts = shuffled({each.context for each in train}, seed, "dev")
            held = set(contexts[: int(len(contexts) * dev_share)])
            dev = [each for each in train if each.context in held]
            train = [each for each in train if each.context not in held]
        return cls(name, Questions(train), Questions(dev), Questions(test))
