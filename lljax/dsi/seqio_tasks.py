"""Importing this module registers DSI++'s tasks and mixtures with SeqIO, for T5X and its kin.

Nothing is read or fetched until a dataset is asked for. The built-in benchmarks take their folders
from LLJAX_DATA_DIR, LLJAX_DOCIDS_FROM and LLJAX_QUERIES_FROM, as they are at import.
"""

import functools
import itertools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import seqio
import tensorflow as tf
from etils import epath

from lljax.data import CorpusSource, MsMarco, NaturalQuestions
from lljax.dsi.seqio_benchmark import Benchmark, T5Vocabulary
from lljax.dsi.tasks import Task, members
from lljax.errors import require
from lljax.retrieval.inputs.sources import Mixture, old_and_new, with_queries
from lljax.retrieval.recipes.thesis import ThesisRecipe

__all__ = ["T5Vocabulary", "register"]

_SPLITS = ("train", "validation", "test")


def register(
    name: str,
    corpora: CorpusSource,
    updates: int,
    *,
    vocabulary: seqio.Vocabulary | None = None,
    ratios: Sequence[int] = (2, 32),
    seed: int = 0,
    docids_from: epath.PathLike | None = None,
    queries_from: epath.PathLike | None = None,
) -> None:
    """Registers a benchmark's tasks and mixtures, all with `inputs` and `targets` features.

    Args:
        name: How their names begin.
        corpora: The benchmark. It is loaded when a dataset is first asked for.
        updates: How many corpora follow D0.
        vocabulary: Of both features. None is `T5Vocabulary()`.
        ratios: The numbers of indexing examples to each retrieval example that get mixtures.
        seed: The docids are the naive ones of a study with this seed, unless `docids_from` is set.
        docids_from: The folder of a run with string docids, of either kind, to take them from.
        queries_from: The folder of a run with generative memory, to take pseudo-queries from.
    """
    require(updates >= 0, f"register()'s updates cannot be negative: {updates}.")
    require(
        all(ratio > 0 for ratio in ratios), f"register()'s ratios must be above zero: {ratios}."
    )
    benchmark = Benchmark(corpora, vocabulary or T5Vocabulary(), seed, docids_from, queries_from)

    def tasks(kind: str, prompt: str, splits: Sequence[str]) -> Mixture:
        """A task for each corpus, which weighs as much as the corpus has documents."""
        found: Mixture = []
        for n in range(updates + 1):
            read = functools.partial(benchmark.rows, getattr(benchmark, kind), n, prompt)
            task = _DocidTask(f"{name}_{kind}_D{n}", read, splits, benchmark)
            seqio.TaskRegistry.add_provider(task.name, task)
            found.append((task, lambda _, n=n: len(benchmark.corpus(n).documents)))
        return found

    indexing = tasks("indexing", ThesisRecipe.indexing_prompt, _SPLITS)
    retrieval = tasks("retrieval", ThesisRecipe.retrieval_prompt, _SPLITS)
    pseudo_queries = tasks("pseudo_queries", ThesisRecipe.retrieval_prompt, ["train"])

    def add(method: str, mixture: Mixture) -> None:
        seqio.MixtureRegistry.add(f"{name}_{method}", members(f"{name}_{method}", mixture))

    for n in range(updates + 1):
        seen, new = slice(n + 1), slice(n, n + 1)
        seqio.MixtureRegistry.add(f"{name}_eval_U{n}", [*indexing[seen], *retrieval[seen]])
        methods = {"scratch": (indexing[seen], retrieval[seen])}
        if n:
            documents = old_and_new(indexing[:n], indexing[new])
            add(f"cl_U{n}", documents)
            methods["epsmem"] = documents, retrieval[:1]
            methods["genmem"] = documents, old_and_new(pseudo_queries[:n], pseudo_queries[new])
        for (method, parts), r in itertools.product(methods.items(), ratios):
            add(f"{method}_U{n}_r{r}", with_queries(*parts, r))


class _DocidTask(Task):
    """Refuses to cut docids short. A preprocessor that did would keep `Evaluator` from running."""

    def __init__(self, name: str, read: Any, splits: Sequence[str], benchmark: Benchmark):
        texts = "inputs_pretokenized", "relevant", "docid"
        super().__init__(
            name,
            read,
            splits,
            benchmark.vocabulary,
            texts,
            metric_fns=[_hits],
            postprocess_fn=_docids,
        )
        self._benchmark = benchmark

    def get_dataset(
        self, sequence_length: Mapping[str, int] | None = None, *args: Any, **kwargs: Any
    ) -> tf.data.Dataset:
        longest = self._benchmark.codes.shape[1]
        length = (sequence_length or {}).get("targets", longest)
        require(
            length >= longest,
            f"A length of {length} for `targets` would cut docids short. "
            f"Give {self.name} {longest} or more.",
        )
        return super().get_dataset(sequence_length, *args, **kwargs)


def _docids(output: Any, example: Mapping[str, Any], is_target: bool = False) -> list[str]:
    """All the relevant docids, or the predicted ones: a list of decodes, or the only one."""
    if is_target:
        return example["relevant"].decode().split(",")
    return [output] if isinstance(output, str) else output


def _hits(targets: Sequence[list[str]], predictions: Sequence[list[str]]) -> dict[str, float]:
    """Hits@1 and, given ten decodes or more, Hits@10. As in T5X, the best decode comes last."""
    pairs = list(zip(targets, predictions, strict=True))
    return {
        f"hits@{k}": 100 * float(np.mean([bool({*ours[-k:]} & {*right}) for right, ours in pairs]))
        for k in (1, 10)
        if pairs and k <= len(predictions[0])
    }


def _register_the_thesis() -> None:
    """The benchmarks of dsi_pp_nq.gin, dsi_pp_msmarco.gin and dsi_pp_msmarco_full.gin."""
    data, docids, queries = (
        os.environ.get(f"LLJAX_{name}") or None
        for name in ("DATA_DIR", "DOCIDS_FROM", "QUERIES_FROM")
    )
    sources = {
        "nq": NaturalQuestions(data, shrink_to_fit=True),
        "msmarco": MsMarco(data, shrink_to_fit=True),
        "msmarco_full": MsMarco(data, 8_000_000, 841_823, updates=1, cut_for=1, shrink_to_fit=True),
    }
    for name, source in sources.items():
        register(f"lljax_{name}", source, source.updates, docids_from=docids, queries_from=queries)


_register_the_thesis()
