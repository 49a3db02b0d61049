"""Every method against forgetting. Any of them can be chained with others.

A method runs on each study that offers what it `needs`.
"""

from lljax.methods.adapters import Adapters
from lljax.methods.dark_replay import DarkReplay
from lljax.methods.dsi.imprint_and_refit import ImprintAndRefit
from lljax.methods.dsi.indexing import (
    ContinualIndexing,
    EpisodicMemory,
    FromScratch,
    GenerativeMemory,
)
from lljax.methods.ewc import Ewc
from lljax.methods.experts.experts import Experts
from lljax.methods.experts.generative_replay import GenerativeReplay
from lljax.methods.finetune import Finetune
from lljax.methods.frozen import LogisticHead, NearestMean, RanPac
from lljax.methods.language_memory import SelfRehearsal
from lljax.methods.masked_text import MaskedFirst, Tartan
from lljax.methods.mc_sgd import McSgd
from lljax.methods.meta_init import MetaInit
from lljax.methods.multitask import MultiTask, SingleTask
from lljax.methods.replay import AGem, ExperienceReplay
from lljax.methods.sam import Sam
from lljax.methods.stable_sgd import StableSgd
from lljax.methods.streams.mbpa import Mbpa, MbpaPlusPlus, MetaMbpa
from lljax.methods.streams.meta_loss import MetaLoss
from lljax.methods.supervised_init import SupervisedInit
from lljax.training import Method, chain

__all__ = [
    "AGem",
    "Adapters",
    "ContinualIndexing",
    "DarkReplay",
    "EpisodicMemory",
    "Ewc",
    "ExperienceReplay",
    "Experts",
    "Finetune",
    "FromScratch",
    "GenerativeMemory",
    "GenerativeReplay",
    "ImprintAndRefit",
    "LogisticHead",
    "MaskedFirst",
    "Mbpa",
    "MbpaPlusPlus",
    "McSgd",
    "MetaInit",
    "MetaLoss",
    "MetaMbpa",
    "Method",
    "MultiTask",
    "NearestMean",
    "RanPac",
    "Sam",
    "SelfRehearsal",
    "SingleTask",
    "StableSgd",
    "SupervisedInit",
    "Tartan",
    "chain",
]
