"""Lifelong language learning from a stream: the thesis's chapter 6."""

from lljax.streams.adaptation import LocalAdaptation
from lljax.streams.meta import MetaLoss
from lljax.streams.methods import Mbpa, MbpaPlusPlus, MetaMbpa, StreamMethod
from lljax.streams.selection import Diversity, Forgettable, Uncertainty
from lljax.streams.spans import Windows
from lljax.streams.stream import Stream
from lljax.streams.study import StreamStudy

__all__ = [
    "Diversity",
    "Forgettable",
    "LocalAdaptation",
    "Mbpa",
    "MbpaPlusPlus",
    "MetaLoss",
    "MetaMbpa",
    "Stream",
    "StreamMethod",
    "StreamStudy",
    "Uncertainty",
    "Windows",
]
