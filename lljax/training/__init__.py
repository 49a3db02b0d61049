"""The engine: data and fits as values, the methods that change them, and runs that store phases."""

import importlib
from typing import Any

from lljax.run_folder import Artifact
from lljax.training.batches import Batches, RowBatches
from lljax.training.budget import Budget, share
from lljax.training.dataset import Dataset, Table
from lljax.training.fisher import diagonal_fisher
from lljax.training.fit import Callback, Execution, Fit
from lljax.training.mesh import MeshPartitioner
from lljax.training.method import Method, chain
from lljax.training.partitioning import Partitioner
from lljax.training.pmap import PmapPartitioner
from lljax.training.problem import Problem, Sums
from lljax.training.run import Run
from lljax.training.runtime import Runtime
from lljax.training.sampling import MixtureSampler
from lljax.training.sources import Epochs, Source
from lljax.training.stage import Stage

__all__ = [
    "Artifact",
    "Batches",
    "Budget",
    "Callback",
    "Dataset",
    "Epochs",
    "Execution",
    "Fit",
    "MeshPartitioner",
    "Method",
    "MixtureSampler",
    "Partitioner",
    "PmapPartitioner",
    "Problem",
    "RowBatches",
    "Run",
    "Runtime",
    "Source",
    "Stage",
    "Sums",
    "Table",
    "chain",
    "diagonal_fisher",
    "share",
]


def __getattr__(name: str) -> Any:
    # `lljax.training.Ewc` is a public name. Like every method, it is defined in a higher layer.
    if name == "Ewc":
        return importlib.import_module("lljax.methods").Ewc
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
