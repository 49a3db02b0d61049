"""Naive and semantic string docids (Tay et al. 2022), which never change once they are given."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from lljax.data import Corpus
from lljax.errors import require, require_positive
from lljax.fingerprint import seed_for
from lljax.models.bert.model import BertConfig, bind_bert
from lljax.models.bert.pretrained import PretrainedBert, load_bert
from lljax.models.t5.model import EOS, PAD
from lljax.models.trees import Params
from lljax.retrieval.docids.cluster_tree import ClusterTree, fit_tree, number_points
from lljax.retrieval.indexers.base import DEPTH
from lljax.retrieval.indexing import Indexing
from lljax.retrieval.inputs.text import pad
from lljax.training import Artifact
from lljax.training.logs import progress_bar

# `Indexing.apply`: (function, parameters, rows) -> the function over all rows.
Apply = Callable[[Callable[[Params, Any], Any], Params, Any], np.ndarray]

_CHUNK = 16_384  # Texts that are tokenized at once.
_MAX_DIGITS = 8  # The numbers of a range are shuffled in memory.


@dataclass(frozen=True)
class NaiveDocids:
    """Each document's docid is an arbitrary number, written in decimal.

    Attributes:
        digits: Numbers are drawn from below 10 ** digits, and only when those run out from the next
            power of ten. None takes the fewest digits that suffice for the first corpus.
        beams: The width of beam search.
    """

    digits: int | None = None
    beams: int = DEPTH

    def __post_init__(self) -> None:
        _check_beams(self)
        require(
            self.digits is None or 0 < self.digits <= _MAX_DIGITS,
            f"NaiveDocids.digits must be from 1 to {_MAX_DIGITS}, or None, not {self.digits}.",
        )

    def inputs(self) -> dict[str, Any]:
        """The settings on which the docids depend."""
        return {"kind": "naive", "digits": self.digits}

    def assign(
        self, corpus: Corpus, state: Params | None, seed: int, apply: Apply | None = None
    ) -> tuple[list[str], Params]:
        """The docids of a corpus that arrives, and the `state` to number the next one from."""
        state = state or {
            "digits": np.array(self.digits or len(str(corpus.docids.stop - 1)), np.int32),
            "seed": np.array(seed % 2**31, np.int32),
        }
        # NumPy never changes this generator's stream, so a later corpus sees the same shuffle.
        generator = np.random.RandomState(int(state["seed"]))
        numbers = generator.permutation(10 ** int(state["digits"]))
        while len(numbers) < corpus.docids.stop:
            numbers = np.append(numbers, len(numbers) + generator.permutation(9 * len(numbers)))
        return [*map(str, numbers[corpus.first_docid : corpus.docids.stop].tolist())], state

    def estimate(self, documents: int) -> tuple[int, Params]:
        """The likely tokens in the longest docid of so many documents, and the state's shapes."""
        scalar = jax.ShapeDtypeStruct((), np.int32)
        digits = max(self.digits or 0, len(str(documents - 1)))
        return min(digits, digits // 2 + 2) + 1, {"digits": scalar, "seed": scalar}


@dataclass(frozen=True)
class SemanticDocids:
    """Each document's docid is its path through a tree of clusters, then its number in the leaf.

    The tree is fitted to the first corpus and then kept.

    Attributes:
        embedder: The BERT whose mean state stands for a document: a hub name or a folder.
        input_length: Tokens that it reads of each document.
        clusters: Into how many a cluster is split.
        leaf_size: A cluster of the first corpus is split while it has more documents than this.
        beams: The width of beam search.
    """

    embedder: str = "google-bert/bert-base-uncased"
    input_length: int = 128
    clusters: int = 10
    leaf_size: int = 100
    beams: int = DEPTH

    def __post_init__(self) -> None:
        _check_beams(self)
        require_positive(self, "input_length", "leaf_size")
        require(
            self.clusters > 1, f"SemanticDocids.clusters must be 2 or more, not {self.clusters}."
        )

    @cached_property
    def _bert(self) -> PretrainedBert:
        return load_bert(self.embedder, setting="embedder")

    def inputs(self) -> dict[str, Any]:
        """The settings on which the docids depend."""
        names = ("input_length", "clusters", "leaf_size")
        return {"kind": "semantic", "embedder": self._bert} | {n: getattr(self, n) for n in names}

    def assign(
        self, corpus: Corpus, state: Params | None, seed: int, apply: Apply
    ) -> tuple[list[str], Params]:
        """The docids of a corpus that arrives, and the `state` to number the next one from."""
        points = self._embed(corpus, apply)
        if state:
            tree = ClusterTree(**state)
        else:
            tree = fit_tree(points, self.clusters, self.leaf_size, seed_for(seed, "clusters"))
        names, tree = number_points(tree, points, seed_for(seed, corpus.first_docid))
        return names, tree._asdict()

    def estimate(self, documents: int) -> tuple[int, Params]:
        """The likely tokens in the longest docid of so many documents, and the state's shapes."""
        clusters = 1 + 4 * documents // self.leaf_size  # Leaves come out about a third full.
        levels = math.ceil(math.log(clusters, self.clusters)) + 1
        tree = {
            "centroids": jax.ShapeDtypeStruct((clusters, BertConfig.width), np.float32),
            "offsets": jax.ShapeDtypeStruct((clusters + 1,), np.int32),
            "taken": jax.ShapeDtypeStruct((clusters,), np.int32),
        }
        return levels + 3, tree  # The number in the leaf may take two tokens, and the end one.

    def _embed(self, corpus: Corpus, apply: Apply) -> np.ndarray:
        bert, count = self._bert, len(corpus.documents)
        params, embed = bert.load_params(), _Embed(bert.config)
        points = np.empty((count, bert.config.width), np.float16)
        with progress_bar(f"{corpus.name}/embed", count, "doc") as bar:
            for start in range(0, count, _CHUNK):
                texts = [document.content for document in corpus.documents[start : start + _CHUNK]]
                tokens = bert.tokenize(texts, self.input_length)
                points[start : start + _CHUNK] = apply(embed, params, tokens)
                bar.update(len(texts))
        return points


Docids = NaiveDocids | SemanticDocids


@dataclass(frozen=True)
class _Embed:
    config: BertConfig

    def __call__(self, params: Params, tokens: jax.Array) -> jax.Array:
        return bind_bert(self.config, params).embed(tokens)


def _check_beams(docids: Docids) -> None:
    require(
        docids.beams >= DEPTH,
        f"{type(docids).__name__}.beams is {docids.beams}, but Hits@{DEPTH} needs {DEPTH} or more.",
    )


def append_codes(
    codes: np.ndarray | None,
    names: Sequence[str],
    encode: Callable[[Sequence[str]], Sequence[Sequence[int]]],
) -> np.ndarray:
    """`codes` [documents, length] with a row for each name: its tokens, the end, and padding."""
    parts = [] if codes is None else [codes]
    for start in range(0, len(names), _CHUNK):
        rows = [[*tokens, EOS] for tokens in encode(names[start : start + _CHUNK])]
        parts.append(pad(rows, max(map(len, rows))))
    length = max(part.shape[1] for part in parts)
    widths = [[(0, 0), (0, length - part.shape[1])] for part in parts]
    return np.concatenate(
        [np.pad(p, width, constant_values=PAD) for p, width in zip(parts, widths, strict=True)]
    )


def assign_docids(
    docids: Docids,
    indexing: Indexing,
    stage: str,
    previous: Artifact | None,
    corpora: Sequence[Corpus],
) -> Artifact:
    """The phase that extends the head of the indexer `previous` to `corpora`.

    They are numbered one after another, so training from scratch arrives at the same docids.
    """
    tokenizer, seed = indexing.t5.tokenizer, docid_seed(indexing.seed)

    def compute() -> Params:
        digits = [tuple(tokens) for tokens in tokenizer.encode([*"0123456789"])]
        require(len(set(digits)) == 10, f"The tokenizer of {indexing.t5.name} lacks some digits.")
        head = previous.load()["head"] if previous else {}
        for corpus in corpora:
            names, state = docids.assign(corpus, head.get("state"), seed, indexing.apply)
            head = {
                "codes": append_codes(head.get("codes"), names, tokenizer.encode),
                "state": state,
            }
        return head

    seen = [corpus for corpus in indexing.corpora if corpus.first_docid <= corpora[-1].first_docid]
    inputs = {
        "docids": docids.inputs(),
        "documents": [corpus.documents_digest for corpus in seen],
        "tokenizer": tokenizer.digest,
        "seed": indexing.seed,
    }
    return indexing.run.map(stage, "docids", inputs, compute)


def docid_seed(study_seed: int) -> int:
    return seed_for(study_seed, "docids")
