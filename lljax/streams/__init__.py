"""Lifelong learning from a stream: the thesis's chapter 6."""

from lljax.memory.selection import Diversity, Forgettable, Uncertainty
from lljax.methods import Mbpa, MbpaPlusPlus, MetaLoss, MetaMbpa
from lljax.problems.adaptation import LocalAdaptation
from lljax.problems.windows import Windows
from lljax.streams.study import StreamStudy

__all__ = [
    "Diversity",
    "Forgettable",
    "LocalAdaptation",
    "Mbpa",
    "MbpaPlusPlus",
    "MetaLoss",
    "MetaMbpa",
    "StreamStudy",
    "Uncertainty",
    "Windows",
]
