"""Methods that several studies share. Any of them can be chained with others."""

from lljax.methods.dark_replay import DarkReplay
from lljax.methods.finetune import Finetune
from lljax.methods.frozen import LogisticHead, NearestMean, RanPac
from lljax.methods.mc_sgd import McSgd
from lljax.methods.meta_init import MetaInit
from lljax.methods.multitask import MultiTask, SingleTask
from lljax.methods.replay import AGem, ExperienceReplay
from lljax.methods.sam import Sam
from lljax.methods.stable_sgd import StableSgd
from lljax.training import Ewc, Method, chain

__all__ = [
    "AGem",
    "DarkReplay",
    "Ewc",
    "ExperienceReplay",
    "Finetune",
    "LogisticHead",
    "McSgd",
    "MetaInit",
    "Method",
    "MultiTask",
    "NearestMean",
    "RanPac",
    "Sam",
    "SingleTask",
    "StableSgd",
    "chain",
]
