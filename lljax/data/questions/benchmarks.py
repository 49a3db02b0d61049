"""The thesis's four domains (section 2.3.2), and a user's own."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from etils import epath

from lljax.data import formats
from lljax.data.questions.domain import Domain, Questions
from lljax.data.questions.files import read_questions
from lljax.data.tasks.folders import find_splits
from lljax.data.tasks.task import Benchmark, in_order
from lljax.errors import require, require_positive
from lljax.store import buckets

logger = logging.getLogger(__name__)

# The published dev sets are our test sets, since the real test sets are not public.
_FILES = {
    "SQuAD": ("squad/train-v1.1.json", "squad/dev-v1.1.json"),
    "TrWeb": ("triviaqa/qa/web-train.json", "triviaqa/qa/web-dev.json"),
    "TrWik": ("triviaqa/qa/wikipedia-train.json", "triviaqa/qa/wikipedia-dev.json"),
    "QuAC": ("quac/train_v0.2.json", "quac/val_v0.2.json"),
}
_ORDERS = [
    "SQuAD TrWeb TrWik QuAC",
    "QuAC TrWeb TrWik SQuAD",
    "SQuAD TrWik QuAC TrWeb",
    "TrWeb TrWik SQuAD QuAC",
    "TrWik QuAC TrWeb SQuAD",
]


@dataclass(frozen=True)
class _Files:
    """The settings that all benchmarks of question files share.

    Attributes:
        data_dir: The folder with the files.
        order: 0 keeps the domains as they are listed. Numbers from 1 choose other fixed orders.
        seed: The random seed that chooses which questions are sampled and held out.
        dev_share: The share of the training contexts that is held out if there is no dev file.
        train_size: The largest number of training questions in a domain. None sets no limit.
        test_size: The largest number of dev questions in a domain, and of test questions.
        evidence_characters: The number of characters of its documents that a TriviaQA question
            gets as its context.
        context_words: If set, every context is cut to this many words around its answer, in the
            test data too. That makes a run on long documents cheaper, and its task easier.
    """

    data_dir: str | None = None
    order: int = 0
    seed: int = 0
    dev_share: float = 0.1
    train_size: int | None = None
    test_size: int | None = None
    evidence_characters: int = 10_000
    context_words: int | None = None

    def __post_init__(self) -> None:
        require_positive(self, "train_size", "test_size", "evidence_characters", "context_words")

    def _domain(
        self, name: str, files: Mapping[str, epath.PathLike], skipped: Counter[str]
    ) -> Domain:
        require("test" in files, f"The domain {name} has no test data. Add test.json or test.csv.")
        splits = {
            split: read_questions(file, skipped, evidence_characters=self.evidence_characters)
            for split, file in files.items()
        }
        answerable = [question for question in splits["train"] if question.spans()]
        lacking = len(splits["train"]) - len(answerable)
        skipped["training questions whose evidence lacks the answer"] += lacking
        if unanswerable := sum(not question.spans() for question in splits["test"]):
            line = "%s: the evidence of %d test questions lacks the answer. They are still scored."
            logger.warning(line, name, unanswerable)
        whole = Domain.of(
            name, answerable, splits["test"], splits.get("dev"), self.dev_share, self.seed
        )

        def shrink(questions: Questions, count: int | None) -> Questions:
            kept, words = questions.sample(count, self.seed), self.context_words
            return Questions(each.cut(words) for each in kept) if words else kept

        return replace(
            whole,
            train=shrink(whole.train, self.train_size),
            dev=shrink(whole.dev, self.test_size),
            test=shrink(whole.test, self.test_size),
        )


@dataclass(frozen=True)
class FourDomainQa(_Files):
    """The thesis's four domains: SQuAD 1.1, TriviaQA's Web and Wikipedia parts, and QuAC.

    The orders 1 to 4 are those of section 4.2.2.

    Example:
        >>> from lljax.data.questions import FourDomainQa
        >>> source = FourDomainQa("data", order=1, train_size=2000)
        >>> [domain.name for domain in source.load().tasks]  # doctest: +SKIP
        ['QuAC', 'TrWeb', 'TrWik', 'SQuAD']
    """

    dev_share: float = 0.02

    def load(self) -> Benchmark[Domain]:
        require(
            0 <= self.order < len(_ORDERS),
            f"ORDER is {self.order}. The thesis's are 1 to 4, and 0 is the order of its list.",
        )
        root, skipped = buckets.path(self.data_dir or "."), Counter[str]()
        found = {file: formats.find_file(root / file) for pair in _FILES.values() for file in pair}
        missing = [file for file, path in found.items() if not path]
        require(
            not missing,
            f"Put these in {self.data_dir or 'a folder, DATA_DIR'}: {', '.join(missing)}. They are "
            "on the sites of SQuAD, QuAC and TriviaQA (triviaqa-rc.tar.gz, with its evidence).",
        )
        domains = []
        for name in _ORDERS[self.order].split():
            train, test = (str(found[file]) for file in _FILES[name])
            domains.append(self._domain(name, {"train": train, "test": test}, skipped))
        return Benchmark("Question answering", domains, self.order, +skipped)


@dataclass(frozen=True)
class OwnDomains(_Files):
    r"""Your own domains, read from DATA_DIR/DOMAIN/train, test and, if it exists, dev.

    Each `order` from 1 is a fixed shuffle of the domains.

    Attributes:
        names: The names of the domains to read, in order. None reads all, sorted by name.

    Example:
        >>> from pathlib import Path
        >>> from lljax.data.questions import OwnDomains
        >>> Path("domains/tea").mkdir(parents=True)
        >>> table = "context,question,answer\nIt is green.,Which colour?,green\n"
        >>> for split in ("train", "test"):
        ...     _ = Path(f"domains/tea/{split}.csv").write_text(table)
        >>> OwnDomains("domains").load().tasks[0].test[0].answers
        ('green',)
    """

    names: Sequence[str] | None = None

    def load(self) -> Benchmark[Domain]:
        return self.load_after(())

    def load_after(self, learnt: Collection[str]) -> Benchmark[Domain]:
        """Loads the domains for a run that goes on, whose old domains' files may be gone.

        Args:
            learnt: The names of the domains that the run has already trained on.

        Returns:
            The benchmark, without any of those domains whose training data is gone.
        """
        folders = find_splits(self.data_dir, self.names, "OwnDomains.names", learnt)
        skipped, names = Counter[str](), in_order([*folders], self.order)
        domains = [self._domain(name, folders[name], skipped) for name in names]
        return Benchmark(" + ".join(folders), domains, self.order, +skipped)
