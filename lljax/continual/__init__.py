"""Continual classification: the thesis's chapters 2, 3 and 5."""

from lljax.continual.finished_run import FinishedRun
from lljax.continual.study import ClassificationStudy
from lljax.methods import (
    AGem,
    DarkReplay,
    Ewc,
    ExperienceReplay,
    Finetune,
    McSgd,
    MetaInit,
    Method,
    MultiTask,
    StableSgd,
)
from lljax.methods.supervised_init import SupervisedInit

__all__ = [
    "AGem",
    "ClassificationStudy",
    "DarkReplay",
    "Ewc",
    "ExperienceReplay",
    "Finetune",
    "FinishedRun",
    "McSgd",
    "MetaInit",
    "Method",
    "MultiTask",
    "StableSgd",
    "SupervisedInit",
]
