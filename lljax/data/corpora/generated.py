"""Made-up corpora for smoke runs and tests, which a tiny model can learn."""

import itertools
import random
from dataclasses import dataclass

from lljax.data.corpus import SPLITS, Corpora, Corpus, Document, Query
from lljax.data.sampling import check_size, shuffled

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_OWN_WORDS = 4
_COMMON_WORDS = 30
_QUERIES = {"train": 4, "dev": 1, "test": 2}  # For each document.


@dataclass(frozen=True)
class GeneratedCorpora:
    """A made-up benchmark of 20-word documents, which a tiny model can learn.

    Each document has four words of its own, three times each, among words that all documents share.
    Each of its queries is a different arrangement of three of those four. Raising `updates` leaves
    the earlier corpora as they were.

    Attributes:
        first_size: The number of documents in D0.
        update_size: The number of documents in each later corpus.
        updates: The number of corpora that follow D0.
        seed: The seed from which the words are drawn.

    Example:
        >>> from lljax.data import GeneratedCorpora
        >>> [corpus.docids for corpus in GeneratedCorpora(updates=1).load().corpora]
        [range(0, 24), range(24, 32)]
    """

    first_size: int = 24
    update_size: int = 8
    updates: int = 2
    seed: int = 0

    def load(self) -> Corpora:
        check_size("GeneratedCorpora.first_size", self.first_size)
        check_size("GeneratedCorpora.update_size", self.update_size)
        check_size("GeneratedCorpora.updates", self.updates, minimum=0)
        rng = random.Random(f"{self.seed}/generated")
        common = shuffled(_SYLLABLES, self.seed, "common")[:_COMMON_WORDS]
        used: set[str] = set()
        corpora = []
        first_docid = 0
        for n, size in enumerate([self.first_size] + [self.update_size] * self.updates):
            documents = []
            queries: dict[str, list[Query]] = {split: [] for split in SPLITS}
            for docid in range(first_docid, first_docid + size):
                own = [_new_word(rng, used) for _ in range(_OWN_WORDS)]
                body = own * 2 + rng.sample(common, 8)
                rng.shuffle(body)
                # The document's own words come first, where no truncation can cut them off.
                documents.append(Document(f"doc{docid}", "", " ".join(own + body)))
                phrases = [" ".join(words) for words in itertools.permutations(own, 3)]
                rng.shuffle(phrases)
                for split, count in _QUERIES.items():
                    queries[split] += [Query(phrases.pop(), (docid,)) for _ in range(count)]
            corpora.append(Corpus(f"D{n}", first_docid, documents, queries))
            first_docid += size
        return Corpora(corpora)


def _new_word(rng: random.Random, used: set[str]) -> str:
    word = "".join(rng.choices(_SYLLABLES, k=2))
    while word in used:
        word += rng.choice(_SYLLABLES)
    used.add(word)
    return word
