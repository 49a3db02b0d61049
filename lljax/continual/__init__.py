"""Continual classification: the thesis's chapters 2, 3 and 5."""

from lljax.continual.classifier import cross_entropy
from lljax.continual.finished_run import FinishedRun
from lljax.continual.initialization import MetaInit, SupervisedInit
from lljax.continual.learner import Learner
from lljax.continual.methods import (
    AGem,
    DarkReplay,
    ExperienceReplay,
    Finetune,
    McSgd,
    Method,
    MultiTask,
    StableSgd,
)
from lljax.continual.study import ClassificationStudy
from lljax.training import Ewc

__all__ = [
    "AGem",
    "ClassificationStudy",
    "DarkReplay",
    "Ewc",
    "ExperienceReplay",
    "Finetune",
    "FinishedRun",
    "Learner",
    "McSgd",
    "MetaInit",
    "Method",
    "MultiTask",
    "StableSgd",
    "SupervisedInit",
    "cross_entropy",
]
