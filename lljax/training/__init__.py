"""The engine: a study's phases, run once each and resumed exactly."""

from lljax.training.artifact import Artifact
from lljax.training.budget import Budget, share
from lljax.training.ewc import Ewc
from lljax.training.fisher import diagonal_fisher
from lljax.training.fit import Batches, Fit
from lljax.training.mesh import MeshPartitioner
from lljax.training.partitioning import Partitioner
from lljax.training.pmap import PmapPartitioner
from lljax.training.run import Run
from lljax.training.sampling import MixtureSampler

__all__ = [
    "Artifact",
    "Batches",
    "Budget",
    "Ewc",
    "Fit",
    "MeshPartitioner",
    "MixtureSampler",
    "Partitioner",
    "PmapPartitioner",
    "Run",
    "diagonal_fisher",
    "share",
]
