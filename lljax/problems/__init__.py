"""What is asked of a model, how examples become its rows, and how a trained one answers."""

from lljax.problems.classify import Classify, Spans
from lljax.problems.next_tokens import NextTokens
from lljax.problems.predictors import Choices, Encoded, Plain, Predictor
from lljax.problems.routing import Routed
from lljax.training import Runtime

__all__ = [
    "Choices",
    "Classify",
    "Encoded",
    "NextTokens",
    "Plain",
    "Predictor",
    "Routed",
    "Runtime",
    "Spans",
]
