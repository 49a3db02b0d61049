"""Episodic memories: which of the examples that have gone by are kept.

Each example draws a random priority when it arrives, and a policy keeps those with the lowest. So a
memory is a plain dict of arrays, and what it holds does not depend on how the stream was cut up.
"""

from lljax.memory.policies import (
    ClassBalanced,
    MemoryPolicy,
    PerClass,
    Reservoir,
    WriteRate,
    remember,
)
from lljax.memory.rows import Rows

__all__ = [
    "ClassBalanced",
    "MemoryPolicy",
    "PerClass",
    "Reservoir",
    "Rows",
    "WriteRate",
    "remember",
]
