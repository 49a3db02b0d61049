"""Taking in a corpus without training the body: imprint its rows, then refit to cached features."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from lljax.errors import require
from lljax.models.trees import Params
from lljax.retrieval.inputs.sources import QuerySet, documents, real_queries
from lljax.retrieval.recipes.fast import FastRecipe
from lljax.retrieval.refitting.feature_cache import CachedFeatures, FeatureTable, raw_features
from lljax.retrieval.refitting.refit import Refit
from lljax.training import Artifact, Fit, Method, Runtime, Stage
from lljax.training.logs import progress_bar
from lljax.training.method import overrides


@dataclass(frozen=True)
class ImprintAndRefit(Method):
    """Takes in a corpus as the live index does, with the body frozen. It needs `FastRecipe`.

    `PooledRecipe` is one too. The cached features are those of every document's windows, and of
    D0's training queries.

    Attributes:
        refit: How the new rows and their neighbours are moved apart.

    Example:
        >>> from lljax.dsi import ImprintAndRefit, Refit
        >>> ImprintAndRefit(Refit(steps=8)).name
        'imprint+refit'
    """

    refit: Refit = Refit()  # noqa: RUF009  (it is frozen)
    name = "imprint+refit"
    needs = ("docids",)

    def check(self, stage: Stage) -> None:
        study = stage.study
        require(
            isinstance(study.recipe, FastRecipe),
            f"{self.name} needs imprinted rows. Set RECIPE to @FastRecipe().",
        )
        require(
            not getattr(study.recipe, "window_rows", False),
            f"{self.name} refits one row for each document. Set PooledRecipe.window_rows to False.",
        )
        require(
            not study.update.sam_rho and not any(overrides(m, "configure") for m in study.methods),
            f"{self.name} trains no body, so other methods have nothing to act on in its updates. "
            "Leave out methods/ewc.gin and methods/sam.gin. first/Training.sam_rho is SAM for D0.",
        )

    def train(self, stage: Stage, fit: Fit, state: list[Artifact] | None) -> Artifact:
        if not stage.previous:
            return stage.fit("train", fit)
        features = [*(state or ()), *_cached_features(stage)]
        return stage.map("train", _refitted, stage.runtime, stage.previous, features, self.refit)

    def consolidate(
        self, stage: Stage, model: Artifact, state: list[Artifact] | None
    ) -> list[Artifact] | None:
        """Returns the cached features of each corpus so far."""
        return [*(state or ()), *_cached_features(stage)] if stage.index else None


def _cached_features(stage: Stage) -> Iterator[Artifact]:
    """Yields the features of the new corpus. The first update takes D0's too."""
    for each in stage.so_far if stage.index == 1 else [stage]:
        corpus = each.data.corpus
        queries = None if corpus.first_docid else real_queries(corpus)
        given = stage.runtime, stage.previous, [documents(corpus)], queries
        yield stage.map(f"features_{corpus.name}", _features, *given)


def _features(
    runtime: Runtime, model: Artifact, documents: list[QuerySet], queries: QuerySet | None
) -> Params:
    indexing, corpus, asked = runtime.problem.indexing, documents[0].corpus, defaultdict(list)
    for text, docid in queries.pairs() if queries else ():
        asked[docid].append(text)
    params = model.params()
    features = partial(runtime.apply, runtime.problem.features, runtime.place(params))
    texts = [(d.content, asked[n]) for n, d in enumerate(corpus.documents, corpus.first_docid)]
    cached = []
    with progress_bar(f"features of {corpus.name}", len(texts), "doc") as bar:
        for raw in raw_features(indexing.recipe, indexing.t5.tokenizer, features, texts):
            cached += CachedFeatures.of(params["head"], [raw])
            bar.update()
    return vars(FeatureTable.of(cached))


def _refitted(runtime: Runtime, model: Artifact, features: list[Artifact], refit: Refit) -> Params:
    """Returns `model` with an imprinted row for each new document, moved apart from the rest."""
    params, tables = model.params(), [FeatureTable(**each.load()) for each in features]
    cached = [table[index] for table in tables for index in range(len(table))]
    old = params["head"]["rows"]
    imprints = np.stack([each.imprint() for each in cached[len(old) :]])
    rows = np.concatenate([old.reshape(-1, *imprints.shape[1:]), imprints])
    refit(rows, range(len(old), len(rows)), cached.__getitem__, runtime.problem.cosine_scale)
    return params | {"head": params["head"] | {"rows": rows.reshape(len(rows), -1)}}
