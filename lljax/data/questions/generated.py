"""Made-up domains, for dry runs and tests."""

from dataclasses import dataclass

import numpy as np

from lljax.data.questions.domain import Domain, Question
from lljax.data.tasks.generated import generated_order
from lljax.data.tasks.task import Benchmark
from lljax.errors import require, require_positive

_CONSONANTS = "bdfgklmnprstv"


@dataclass(frozen=True)
class GeneratedDomains:
    """Made-up domains, each with five words of its own. The answer is a context's third word.

    Attributes:
        domains: The number of domains.
        questions: The number of training questions in each. There are half as many for testing.
        order: 0 keeps the domains in order, and any other number is a fixed shuffle.

    Example:
        >>> from lljax.data.questions import GeneratedDomains
        >>> [domain.name for domain in GeneratedDomains().load().tasks]
        ['domain1', 'domain2']
    """

    domains: int = 2
    questions: int = 72
    order: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "domains", "questions")
        require(self.domains <= len(_CONSONANTS), f"There are at most {len(_CONSONANTS)} domains.")

    def load(self) -> Benchmark[Domain]:
        names = [f"domain{number + 1}" for number in range(self.domains)]
        made = [self._domain(n, names.index(n)) for n in generated_order(names, self.order)]
        return Benchmark("generated questions", made, self.order)

    def _domain(self, name: str, number: int) -> Domain:
        generator = np.random.default_rng(number)
        words = [_CONSONANTS[number] + vowel for vowel in "aeiou"]

        def draw(count: int) -> list[Question]:
            rows = generator.choice(words, (count, 8)).tolist()
            return [Question(" ".join(row[1:]), f"{row[0]}?", (row[3],), (6, 8)) for row in rows]

        return Domain.of(name, draw(self.questions), draw(max(1, self.questions // 2)))
