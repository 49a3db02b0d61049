"""Answers for new input, from a run folder."""

from lljax.prediction.trained_model import TrainedModel

__all__ = ["TrainedModel"]
