"""The ways of learning to tell domains apart."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lljax.analysis.clusters import k_means
from lljax.errors import require_positive
from lljax.fingerprint import seed_for
from lljax.memory import Rows
from lljax.methods.experts.generator import DomainGenerator, WithGenerator, Writer, questions_in
from lljax.methods.experts.tuning import Tuning
from lljax.problems import Classify, Predictor, Routed
from lljax.problems.predictors import first_rows
from lljax.problems.routing import ByClusters, ByDiscriminator
from lljax.problems.task_data import TaskData
from lljax.study.unused import Unused
from lljax.training import Artifact, Method, Runtime, Stage, Table


@dataclass(frozen=True)
class OracleRouter(Method):
    """Is told each example's domain, as an upper bound.

    Example:
        >>> from lljax.experts import Experts, OracleRouter
        >>> Experts(OracleRouter()).name
        'oracle_routing'
    """

    name = "oracle_routing"

    def predictor(self, stage: Stage, predictor: Predictor, state: Any) -> Routed:
        return _routed(stage, None)


@dataclass(frozen=True)
class Discriminator(WithGenerator):
    """Routes by a classifier of domains, which each stage trains on samples from all so far.

    Attributes:
        generator: Writes the samples. With None they are real questions, as an upper bound.
        tuning: How the classifier is trained.
        real_examples: The most real questions of each domain, if there is no generator.
        length: How many of an input's first tokens it reads. None reads all.

    Example:
        >>> from lljax.experts import Discriminator
        >>> Discriminator(generator=None).name
        'real_text_routing'
    """

    generator: DomainGenerator | None = field(default_factory=DomainGenerator)
    tuning: Tuning = field(default_factory=lambda: Tuning(epochs=5))
    real_examples: int = 4000
    length: int | None = None
    needs = ("questions",)

    def __post_init__(self) -> None:
        require_positive(self, "real_examples", "length")

    @property
    def name(self) -> str:
        return "g2d" if self.generator else "real_text_routing"

    def consolidate(self, stage: Stage, model: Artifact, state: list[Any] | None) -> list[Any]:
        """Returns the samples of each domain so far."""
        if self.generator:
            return [*(state or ()), Writer(self.generator, stage).write()]
        return [
            *(state or ()),
            stage.data.examples("train").sample(self.real_examples, stage.study.seed),
        ]

    def predictor(self, stage: Stage, predictor: Predictor, state: list[Any]) -> Routed:
        length = self.length or stage.study.max_length
        if not stage.index:
            return _routed(stage, ByDiscriminator(None, length))
        samples = [questions_in(each) if self.generator else each for each in state]
        most = max(map(len, samples))  # How many samples passed the filter must not sway it.

        def rows() -> Rows:
            each = (first_rows(stage.runtime.format.rows(part))["inputs"] for part in samples)
            inputs = [np.resize(x[:, :length], (most, x[:, :length].shape[1])) for x in each]
            labels = np.arange(len(samples), dtype=np.int32).repeat(most)
            return {"inputs": np.concatenate(inputs), "labels": labels}

        problem = Classify(stage.problem.body, len(samples), stage.study.seed)
        fit = stage.plain_fit().replace(problem=problem).record(data=[state, length])
        fit = self.tuning.of(
            stage, fit, "router", None, Table("router", {"train": rows}), most * len(samples)
        )
        return _routed(stage, ByDiscriminator(stage.run.fit(stage.name, "router", fit), length))

    def _unused(self, study: Any) -> Iterator[Unused]:
        if self.generator:
            yield self, "real_examples", "the samples are written by its generator"


@dataclass(frozen=True)
class ClusterRouter(Method):
    """Keeps k-means centroids of each domain's mean states under the pre-trained model.

    Attributes:
        clusters: The number of centroids for each domain.
        examples: The most questions of a domain that are clustered.

    Example:
        >>> from lljax.experts import ClusterRouter, Experts
        >>> Experts(ClusterRouter(clusters=10)).name
        'cluster_routing'
    """

    clusters: int = 5
    examples: int = 4000
    name = "cluster_routing"
    needs = ("questions",)

    def __post_init__(self) -> None:
        require_positive(self, "clusters", "examples")

    def consolidate(self, stage: Stage, model: Artifact, state: Any) -> tuple[Artifact, ...]:
        centroids = stage.map("clusters", _centroids, self, stage.runtime, stage.data)
        return (*(state or ()), centroids)

    def predictor(self, stage: Stage, predictor: Predictor, state: tuple[Artifact, ...]) -> Routed:
        return _routed(stage, ByClusters(state))


def _centroids(router: ClusterRouter, runtime: Runtime, data: TaskData) -> Rows:
    seed = runtime.problem.seed
    rows = runtime.format.rows(data.examples("train").sample(router.examples, seed))
    states = ByClusters.features(runtime, first_rows(rows)["inputs"])
    return {"centroids": k_means(states, router.clusters, seed_for(seed) % 2**31)}


def _routed(stage: Stage, router: ByDiscriminator | ByClusters | None) -> Routed:
    return Routed(tuple(each.model for each in stage.so_far if each.model), router)
