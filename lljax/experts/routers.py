"""The ways of learning to tell domains apart."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lljax.analysis.clusters import k_means
from lljax.errors import require_positive
from lljax.experts.generator import DomainGenerator, Writer, questions_in
from lljax.experts.tuning import Tuning
from lljax.fingerprint import seed_for
from lljax.memory import Rows
from lljax.problems import Classify, Predictor, Routed
from lljax.problems.predictors import first_rows
from lljax.problems.routing import ByClusters, ByDiscriminator
from lljax.study.unused import Unused
from lljax.training import Artifact, Method


@dataclass(frozen=True)
class OracleRouter(Method):
    """Is told each example's domain, as an upper bound.

    Example:
        >>> from lljax.experts import Experts, OracleRouter
        >>> Experts(OracleRouter()).name
        'oracle_routing'
    """

    name = "oracle_routing"

    def predictor(self, stage: Any, predictor: Predictor, state: Any) -> Routed:
        return _routed(stage, None)


@dataclass(frozen=True)
class Discriminator(Method):
    """A classifier of domains, trained anew at each stage on samples from all so far.

    Attributes:
        generator: Writes the samples. With None they are real questions, as an upper bound.
        tuning: How the classifier is trained.
        real_examples: The most of each domain, where they are real.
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

    def __post_init__(self) -> None:
        require_positive(self, "real_examples", "length")

    @property
    def name(self) -> str:
        return "g2d" if self.generator else "real_text_routing"

    def check(self, stage: Any) -> None:
        if self.generator and not stage.index:
            Writer(self.generator, stage)

    def consolidate(self, stage: Any, model: Artifact, state: list[Any] | None) -> list[Any]:
        """Each domain's samples."""
        if self.generator:
            return [*(state or ()), Writer(self.generator, stage).write()]
        return [
            *(state or ()),
            stage.examples("train").sample(self.real_examples, stage.study.seed),
        ]

    def predictor(self, stage: Any, predictor: Predictor, state: list[Any]) -> Routed:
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
        fit = self.tuning.of(stage, fit, "router", None, rows, most * len(samples))
        return _routed(stage, ByDiscriminator(stage.run.fit(stage.name, "router", fit), length))

    def _unused(self, study: Any) -> Iterator[Unused]:
        if self.generator:
            yield self, "real_examples", "the samples are written by its generator"


@dataclass(frozen=True)
class ClusterRouter(Method):
    """Keeps k-means centroids of each domain's mean states under the pre-trained model.

    Attributes:
        clusters: For each domain.
        examples: The most that are clustered.

    Example:
        >>> from lljax.experts import ClusterRouter, Experts
        >>> method = Experts(ClusterRouter(clusters=10))
    """

    clusters: int = 5
    examples: int = 4000
    name = "cluster_routing"

    def __post_init__(self) -> None:
        require_positive(self, "clusters", "examples")

    def consolidate(self, stage: Any, model: Artifact, state: Any) -> tuple[Artifact, ...]:
        seed = stage.study.seed

        def compute() -> Rows:
            rows = stage.runtime.format.rows(stage.examples("train").sample(self.examples, seed))
            states = ByClusters.features(stage.runtime, first_rows(rows)["inputs"])
            return {"centroids": k_means(states, self.clusters, seed_for(seed) % 2**31)}

        inputs = stage.lineage(None) | {"router": self, "data": stage.digest("train")}
        return (*(state or ()), stage.run.map(stage.name, "clusters", inputs, compute))

    def predictor(self, stage: Any, predictor: Predictor, state: tuple[Artifact, ...]) -> Routed:
        return _routed(stage, ByClusters(state))


def _routed(stage: Any, router: ByDiscriminator | ByClusters | None) -> Routed:
    return Routed(tuple(each.model for each in stage.so_far), router)
