"""Sequences of tasks for a language model: O-LoRA's standard one, and made-up ones."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from lljax.data.conversations.task import LanguageTask, Text
from lljax.data.tasks import TextSets
from lljax.data.tasks.generated import generated_order
from lljax.data.tasks.task import Benchmark, Examples
from lljax.errors import require, require_positive

# Each set's question, and its answers in the order of the set's classes.
_QUESTIONS = {
    "DBPedia": (
        "What is this text about?",
        "company, school, artist, athlete, politician, vehicle, building, natural place, village, "
        "animal, plant, album, film, book",
    ),
    "Amazon": (
        "What is the sentiment of this review?",
        "very negative, negative, neutral, positive, very positive",
    ),
    "YahooQA": (
        "What is the topic of this question?",
        "society, science, health, education, computers, sports, business, entertainment, family, "
        "politics",
    ),
    "AGNews": ("What is the topic of this article?", "world, sports, business, science"),
}
_ORDERS = [
    ("DBPedia", "Amazon", "YahooQA", "AGNews"),
    ("DBPedia", "Amazon", "AGNews", "YahooQA"),
    ("YahooQA", "Amazon", "AGNews", "DBPedia"),
]


@dataclass(frozen=True)
class StandardSequence:
    """DBPedia, Amazon, Yahoo and AG News, each as a question with a choice of answers.

    This is the standard benchmark of O-LoRA, with its three orders. The questions' wording is ours.

    Attributes:
        data_dir: The folder with the sets' files, as for `TextSets`.
        order: Which of the three orders, from 1.
        train_size: The most training examples of each set.
        test_size: The most dev and test examples of each.
        words: How many of each text's first words are in its prompt. Those cut short are counted.
        download: Whether a set that is not in `data_dir` may be downloaded.
        seed: Decides the samples.

    Reference:
        Wang et al., Orthogonal Subspace Learning for Language Model Continual Learning, 2023.
    """

    data_dir: str | None = None
    order: int = 1
    train_size: int | None = None
    test_size: int | None = None
    words: int = 200
    download: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        require(1 <= self.order <= len(_ORDERS), f"The ORDER is 1, 2 or 3, not {self.order}.")
        require_positive(self, "words")

    def load(self) -> Benchmark[LanguageTask]:
        sizes, names = (self.train_size, self.test_size), _ORDERS[self.order - 1]
        read = TextSets(self.data_dir, 0, self.download, self.seed, *sizes, names).load()
        skipped = Counter(read.skipped)

        def asked(name: str, split: Examples) -> list[Text]:
            question, answers = _QUESTIONS[name]
            texts = []
            for text, label in zip(split.inputs, split.labels, strict=True):
                words = text.split()
                skipped[f"ends of texts of more than {self.words} words"] += len(words) > self.words
                prompt = f"{question} Choose from: {answers}.\n\n{' '.join(words[: self.words])}"
                texts.append(Text.pair(prompt, answers.split(", ")[label]))
            return texts

        tasks = []
        for task in read.tasks:
            train, test, dev = (
                asked(task.name, each) for each in (task.train, task.test, task.dev)
            )
            tasks.append(LanguageTask.of(task.name, train, test, dev))
        return Benchmark("O-LoRA's standard sequence", tasks, self.order, +skipped)


@dataclass(frozen=True)
class GeneratedLanguageTasks:
    """Made-up tasks for dry runs and tests. In each, the response follows from one of the letters.

    Attributes:
        tasks: The number of tasks.
        examples: The training examples of each. There are a quarter as many for dev and for test.
        order: 0 keeps the tasks in order, and any other number is a fixed shuffle.

    Example:
        >>> from lljax.data.conversations import GeneratedLanguageTasks
        >>> [task.name for task in GeneratedLanguageTasks(2).load().tasks]
        ['task1', 'task2']
    """

    tasks: int = 2
    examples: int = 64
    order: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "tasks", "examples")

    def load(self) -> Benchmark[LanguageTask]:
        names = generated_order([f"task{number + 1}" for number in range(self.tasks)], self.order)
        return Benchmark("generated conversations", [*map(self._task, names)], self.order)

    def _task(self, name: str) -> LanguageTask:
        generator, number = np.random.default_rng(list(name.encode())), name.removeprefix("task")
        answers = dict(zip("abcd", generator.permutation([*"stuvwxyz"]), strict=False))

        def draw(count: int) -> list[Text]:
            words = ["".join(generator.choice([*answers], 5)) for _ in range(count)]
            return [Text.pair(f"{number}{word}?", answers[word[0]] + number) for word in words]

        few = max(1, self.examples // 4)
        return LanguageTask.of(name, draw(self.examples), draw(few), draw(few))
