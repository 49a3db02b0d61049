"""Sequences of classification tasks. Importing them loads neither JAX nor TensorFlow."""

from lljax.data.tasks.benchmarks import (
    FifteenDatasetNlp,
    FiveDatasetCv,
    FiveDatasetNlp,
    ImageSets,
    SplitCifar,
    SplitImages,
    SplitMnist,
    SplitYahoo,
    TextSets,
)
from lljax.data.tasks.generated import GeneratedTasks
from lljax.data.tasks.imagenet import ImageNet
from lljax.data.tasks.own import OwnTasks
from lljax.data.tasks.task import Benchmark, Examples, Task, TaskSource

__all__ = [
    "Benchmark",
    "Examples",
    "FifteenDatasetNlp",
    "FiveDatasetCv",
    "FiveDatasetNlp",
    "GeneratedTasks",
    "ImageNet",
    "ImageSets",
    "OwnTasks",
    "SplitCifar",
    "SplitImages",
    "SplitMnist",
    "SplitYahoo",
    "Task",
    "TaskSource",
    "TextSets",
]
