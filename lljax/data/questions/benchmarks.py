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

# Their dev sets are our test sets, since the real ones are secret.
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
    """What the benchmarks that are read from files share.

    Attributes:
        data_dir: Where the files are.
        order: 0 for the domains as they are listed, and from 1 for other sequences.
        seed: Of which questions are sampled and held out.
        dev_share: The share of the training contexts that is held out, where there is no dev file.
        train_size: The most training questions of a domain, for a smaller run.
        test_size: The most dev and test questions of a domain.
        evidence_characters: How much of its documents a TriviaQA question gets as context.
        context_words: Cuts every context, of test questions too, to that many words that hold its
            answer. That makes a run on long documents cheap, and its task easier.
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
        taught = [question for question in splits["train"] if question.spans()]
        lacking = len(splits["train"]) - len(taught)
        skipped["training questions whose evidence lacks the answer"] += lacking
        if hopeless := sum(not question.spans() for question in splits["test"]):
            line = "%s: the evidence of %d test questions lacks the answer. They are still scored."
            logger.warning(line, name, hopeless)
        whole = Domain.of(
            name, taught, splits["test"], splits.get("dev"), self.dev_share, self.seed
        )

        def fewer(questions: Questions, count: int | None) -> Questions:
            kept, words = questions.sample(count, self.seed), self.context_words
            return Questions(each.cut(words) for each in kept) if words else kept

        return replace(
            whole,
            train=fewer(whole.train, self.train_size),
            dev=fewer(whole.dev, self.test_size),
            test=fewer(whole.test, self.test_size),
        )


@dataclass(frozen=True)
class FourDomainQa(_Files):
    """SQuAD 1.1, TriviaQA's Web and Wikipedia parts, and QuAC, in the orders of section 4.2.2.

    Example:
        >>> from lljax.data.questions import FourDomainQa
        >>> source = FourDomainQa("data", order=1, train_size=2000)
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
    """Reads DATA_DIR/DOMAIN/train, test and, if there is one, dev. Each order is a fixed shuffle.

    Attributes:
        names: The domains to read, in order. None takes all, sorted by name.

    Example:
        >>> from lljax.data.questions import OwnDomains
        >>> source = OwnDomains("domains", names=["manuals", "tickets"])
    """

    names: Sequence[str] | None = None

    def load(self) -> Benchmark[Domain]:
        return self.load_after(())

    def load_after(self, learnt: Collection[str]) -> Benchmark[Domain]:
        """For a run that has `learnt` some domains, whose files may be gone."""
        folders = find_splits(self.data_dir, self.names, "OwnDomains.names", learnt)
        skipped, names = Counter[str](), in_order([*folders], self.order)
        domains = [self._domain(name, folders[name], skipped) for name in names]
        return Benchmark(" + ".join(folders), domains, self.order, +skipped)
