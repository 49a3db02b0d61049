"""The names that gin configs may use. They stay the same wherever the code behind them moves."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from lljax.continual import (
    AGem,
    ClassificationStudy,
    DarkReplay,
    ExperienceReplay,
    Finetune,
    McSgd,
    MetaInit,
    MultiTask,
    StableSgd,
    SupervisedInit,
)
from lljax.data import (
    ApiDocs,
    BeirFolders,
    BeirSplit,
    GeneratedCorpora,
    MsMarco,
    NaturalQuestions,
    SeqioMixtures,
)
from lljax.data.conversations import GeneratedLanguageTasks, OwnLanguageTasks, StandardSequence
from lljax.data.questions import FourDomainQa, GeneratedDomains, OwnDomains
from lljax.data.tasks import (
    FifteenDatasetNlp,
    FiveDatasetCv,
    FiveDatasetNlp,
    GeneratedTasks,
    ImageNet,
    ImageSets,
    OwnTasks,
    SplitCifar,
    SplitImages,
    SplitMnist,
    SplitYahoo,
    TextSets,
)
from lljax.data.texts import GeneratedText, TextFiles
from lljax.dsi import (
    ContinualIndexing,
    DsiStudy,
    EpisodicMemory,
    Ewc,
    FastRecipe,
    FromScratch,
    GenerativeMemory,
    ImprintAndRefit,
    NaiveDocids,
    PooledRecipe,
    QueryDecoding,
    QueryGenerator,
    Refit,
    SemanticDocids,
    ThesisRecipe,
    Training,
)
from lljax.experts import (
    ClusterRouter,
    Discriminator,
    DomainGenerator,
    Experts,
    GenerativeReplay,
    OracleRouter,
    Tuning,
)
from lljax.language import LanguageStudy, SelfRehearsal
from lljax.memory import ClassBalanced, PerClass, Reservoir, WriteRate
from lljax.methods import Adapters, LogisticHead, NearestMean, RanPac, Sam, SingleTask
from lljax.models import Augmentation, Lora, PromptTuning
from lljax.models.bert.crammed import CrammedConfig
from lljax.pretraining import (
    ContinuedPretraining,
    DynaMs,
    EarlyScores,
    ForgettingCurve,
    ForgettingEvents,
    HeldOutPruning,
    MaskedFirst,
    PruningStudy,
    RandomPruning,
    Reweighting,
    SamaPruning,
    Tartan,
)
from lljax.streams import (
    Diversity,
    Forgettable,
    LocalAdaptation,
    Mbpa,
    MbpaPlusPlus,
    MetaLoss,
    MetaMbpa,
    StreamStudy,
    Uncertainty,
    Windows,
)
from lljax.sweep import Sweep
from lljax.training import Budget, MeshPartitioner, Partitioner, PmapPartitioner, Run, share
from lljax.training.method import Chain
from lljax.training.programs import Program

__all__ = [
    "AGem",
    "Adapters",
    "ApiDocs",
    "Augmentation",
    "BeirFolders",
    "BeirSplit",
    "Budget",
    "Chain",
    "ClassBalanced",
    "ClassificationStudy",
    "ClusterRouter",
    "ContinualIndexing",
    "ContinuedPretraining",
    "CrammedConfig",
    "DarkReplay",
    "Discriminator",
    "Diversity",
    "DomainGenerator",
    "DsiStudy",
    "DynaMs",
    "EarlyScores",
    "EpisodicMemory",
    "Ewc",
    "ExperienceReplay",
    "Experiment",
    "Experts",
    "FastRecipe",
    "FifteenDatasetNlp",
    "Finetune",
    "FiveDatasetCv",
    "FiveDatasetNlp",
    "Forgettable",
    "ForgettingCurve",
    "ForgettingEvents",
    "FourDomainQa",
    "FromScratch",
    "GeneratedCorpora",
    "GeneratedDomains",
    "GeneratedLanguageTasks",
    "GeneratedTasks",
    "GeneratedText",
    "GenerativeMemory",
    "GenerativeReplay",
    "HeldOutPruning",
    "ImageNet",
    "ImageSets",
    "ImprintAndRefit",
    "LanguageStudy",
    "LocalAdaptation",
    "LogisticHead",
    "Lora",
    "MaskedFirst",
    "Mbpa",
    "MbpaPlusPlus",
    "McSgd",
    "MeshPartitioner",
    "MetaInit",
    "MetaLoss",
    "MetaMbpa",
    "MsMarco",
    "MultiTask",
    "NaiveDocids",
    "NaturalQuestions",
    "NearestMean",
    "OracleRouter",
    "OwnDomains",
    "OwnLanguageTasks",
    "OwnTasks",
    "PerClass",
    "PmapPartitioner",
    "PooledRecipe",
    "PromptTuning",
    "PruningStudy",
    "QueryDecoding",
    "QueryGenerator",
    "RanPac",
    "RandomPruning",
    "Refit",
    "Reservoir",
    "Reweighting",
    "Run",
    "Sam",
    "SamaPruning",
    "SelfRehearsal",
    "SemanticDocids",
    "SeqioMixtures",
    "SingleTask",
    "SplitCifar",
    "SplitImages",
    "SplitMnist",
    "SplitYahoo",
    "StableSgd",
    "StandardSequence",
    "StreamStudy",
    "SupervisedInit",
    "Sweep",
    "Tartan",
    "TextFiles",
    "TextSets",
    "ThesisRecipe",
    "Training",
    "Tuning",
    "Uncertainty",
    "Windows",
    "WriteRate",
    "share",
]


class Study(Protocol):
    def run(self, run: Run) -> dict[str, Any]: ...

    def check(self, run: Run) -> Any: ...

    def programs(self, partitioner: Partitioner) -> Iterator[Program]: ...


@dataclass(frozen=True)
class Experiment:
    """The root of every config, which `lljax.config.load_experiment` returns.

    Attributes:
        study: What to run.
        run: Where, and on which devices.
        sweep: Its variants, seeds and orders, if it is to run several times.
        needs_accelerator: Whether `python -m lljax.train` stops if it finds only a CPU, unless
            `JAX_PLATFORMS=cpu` has chosen that.
    """

    study: Study
    run: Run
    sweep: Sweep | None = None
    needs_accelerator: bool = False
