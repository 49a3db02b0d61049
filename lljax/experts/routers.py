"""The ways of learning to tell domains apart."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from lljax.analysis.clusters import k_means
from lljax.errors import require_positive
from lljax.experts.generator import DomainGenerator, Writer, questions_in
from lljax.experts.routing import ByClusters, ByDiscriminator
from lljax.experts.tuning import Tuning
from lljax.fingerprint import seed_for
from lljax.memory import Rows
from lljax.streams.network import Network
from lljax.streams.predictors import first_rows
from lljax.streams.stream import Stream
from lljax.training import Artifact


@dataclass(frozen=True)
class Discriminator:
    """A classifier of domains, trained anew at each stage on samples from all so far.

    Attributes:
        generator: Writes the samples. With None they are real questions, as an upper bound.
        real_examples: The most of each domain, in that case.
        length: How many of an input's first tokens it reads. None reads all.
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

    def prepare(self, stream: Stream) -> Callable[[int], ByDiscriminator]:
        writer = Writer(self.generator, stream) if self.generator else None
        study, data, inputs = stream.study, [], []
        length = self.length or study.max_length

        def update(stage: int) -> ByDiscriminator:
            source = writer.write(stage) if writer else None
            real = (
                None if source else stream.tasks[stage].train.sample(self.real_examples, study.seed)
            )
            data.append(source or real)
            rows = stream.problem.rows(questions_in(source) if source else real)
            inputs.append(first_rows(rows)["inputs"][:, :length])
            if not stage:
                return ByDiscriminator(None, length)
            most = max(map(len, inputs))  # How many samples passed the filter must not sway it.
            rows = {
                "inputs": np.concatenate(
                    [np.resize(part, (most, part.shape[1])) for part in inputs]
                ),
                "labels": np.repeat(np.arange(stage + 1, dtype=np.int32), most)[:, None],
            }
            network = Network(stream.network.body, stage + 1, study.seed)
            model = self.tuning.fit(
                stream, stage, "router", network, rows, None, [data, length], {}
            )
            return ByDiscriminator(model, length)

        return update


@dataclass(frozen=True)
class ClusterRouter:
    """Keeps k-means centroids of each domain's mean states under the pre-trained model.

    Attributes:
        clusters: For each domain.
        examples: The most that are clustered.
    """

    clusters: int = 5
    examples: int = 4000
    name = "cluster_routing"

    def __post_init__(self) -> None:
        require_positive(self, "clusters", "examples")

    def prepare(self, stream: Stream) -> Callable[[int], ByClusters]:
        centroids: list[Artifact] = []

        def update(stage: int) -> ByClusters:
            domain, seed = stream.tasks[stage], stream.study.seed

            def compute() -> Rows:
                rows = first_rows(stream.problem.rows(domain.train.sample(self.examples, seed)))
                states = ByClusters.features(stream.runtime, rows["inputs"])
                return {"centroids": k_means(states, self.clusters, seed_for(seed) % 2**31)}

            inputs = stream.lineage(None) | {"router": self, "data": domain.train}
            centroids.append(stream.run.map(domain.name, "clusters", inputs, compute))
            return ByClusters(tuple(centroids))

        return update


@dataclass(frozen=True)
class OracleRouter:
    """Is told each example's domain, as an upper bound."""

    name = "oracle_routing"

    def prepare(self, stream: Stream) -> Callable[[int], None]:
        return lambda stage: None
