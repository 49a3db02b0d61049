"""DSI++: a differentiable search index that keeps taking in documents."""

from lljax.dsi.study import DsiStudy
from lljax.methods import Ewc
from lljax.methods.dsi.imprint_and_refit import ImprintAndRefit
from lljax.methods.dsi.indexing import (
    ContinualIndexing,
    EpisodicMemory,
    FromScratch,
    GenerativeMemory,
)
from lljax.problems.seq2seq import QueryDecoding
from lljax.retrieval.docids.schemes import NaiveDocids, SemanticDocids
from lljax.retrieval.indexing import Training
from lljax.retrieval.inputs.sources import QuerySet
from lljax.retrieval.queries.generator import QueryGenerator
from lljax.retrieval.recipes.fast import FastRecipe, PooledRecipe
from lljax.retrieval.recipes.thesis import ThesisRecipe
from lljax.retrieval.refitting.refit import Refit

__all__ = [
    "ContinualIndexing",
    "DsiStudy",
    "EpisodicMemory",
    "Ewc",
    "FastRecipe",
    "FromScratch",
    "GenerativeMemory",
    "ImprintAndRefit",
    "NaiveDocids",
    "PooledRecipe",
    "QueryDecoding",
    "QueryGenerator",
    "QuerySet",
    "Refit",
    "SemanticDocids",
    "ThesisRecipe",
    "Training",
]
