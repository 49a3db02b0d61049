"""Pre-training as lifelong learning: the thesis's sections 8.2 and 8.4."""

from lljax.methods.masked_text import MaskedFirst, Tartan
from lljax.methods.pruning.baselines import EarlyScores, ForgettingEvents, RandomPruning
from lljax.methods.pruning.dynams import DynaMs
from lljax.methods.pruning.held_out import HeldOutPruning
from lljax.methods.pruning.sama import SamaPruning
from lljax.methods.pruning.trainer import commit_scores
from lljax.methods.reweighting import Reweighting
from lljax.pretraining.continued import ContinuedPretraining
from lljax.pretraining.forgetting_curve import ForgettingCurve
from lljax.pretraining.pruning import PruningStudy

__all__ = [
    "ContinuedPretraining",
    "DynaMs",
    "EarlyScores",
    "ForgettingCurve",
    "ForgettingEvents",
    "HeldOutPruning",
    "MaskedFirst",
    "PruningStudy",
    "RandomPruning",
    "Reweighting",
    "SamaPruning",
    "Tartan",
    "commit_scores",
]
