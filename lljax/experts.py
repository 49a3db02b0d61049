"""Learning new domains while keeping no real text of the old ones: the thesis's chapter 4."""

from lljax.methods.experts.experts import Experts
from lljax.methods.experts.generative_replay import GenerativeReplay
from lljax.methods.experts.generator import DomainGenerator
from lljax.methods.experts.routers import ClusterRouter, Discriminator, OracleRouter
from lljax.methods.experts.tuning import Tuning

__all__ = [
    "ClusterRouter",
    "Discriminator",
    "DomainGenerator",
    "Experts",
    "GenerativeReplay",
    "OracleRouter",
    "Tuning",
]
