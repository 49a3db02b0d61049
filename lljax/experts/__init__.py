"""Learning new domains while keeping no real text of the old ones: the thesis's chapter 4."""

from lljax.experts.experts import Experts
from lljax.experts.generative_replay import GenerativeReplay
from lljax.experts.generator import DomainGenerator
from lljax.experts.routers import ClusterRouter, Discriminator, OracleRouter
from lljax.experts.tuning import Tuning

__all__ = [
    "ClusterRouter",
    "Discriminator",
    "DomainGenerator",
    "Experts",
    "GenerativeReplay",
    "OracleRouter",
    "Tuning",
]
