"""G2DfER and its kin: an expert for each domain, and a router between them (section 4.3)."""

from dataclasses import dataclass, field
from typing import Any

from lljax.errors import require
from lljax.experts.routers import ClusterRouter, Discriminator, OracleRouter
from lljax.experts.routing import Routed
from lljax.experts.tuning import Tuning
from lljax.streams.methods import Update
from lljax.streams.stream import Stream
from lljax.training import Artifact


@dataclass(frozen=True)
class Experts:
    """Each domain's expert goes on from the one before, and is never changed again."""

    router: Discriminator | ClusterRouter | OracleRouter = field(default_factory=Discriminator)
    tuning: Tuning = field(default_factory=Tuning)

    @property
    def name(self) -> str:
        return self.router.name if self.tuning.lora else f"{self.router.name}, full"

    def plan(self) -> "Experts":
        return self

    def prepare(self, stream: Stream) -> Update:
        require(stream.tasks[0].kind == "questions", f"{self.name} is for domains of questions.")
        require(not stream.study.ewc, "Experts do not change, so EWC has nothing to hold.")
        route, experts, compiled = self.router.prepare(stream), list[Artifact](), dict[Any, Any]()

        def update(stage: int) -> Routed:
            start, rows, data = (
                experts[-1] if experts else None,
                stream.rows(stage),
                stream.data(stage),
            )
            network = stream.network
            experts.append(
                self.tuning.fit(stream, stage, "expert", network, rows, start, data, compiled)
            )
            return Routed(tuple(experts), route(stage))

        return update
