"""G2DfER and its kin: an expert for each domain, and a router between them (section 4.3)."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from lljax.errors import require
from lljax.methods.experts.routers import ClusterRouter, Discriminator, OracleRouter
from lljax.methods.experts.tuning import Tuning
from lljax.training import Method, Stage
from lljax.training.method import require_first


@dataclass(frozen=True)
class Experts(Method):
    """Trains an expert for each domain, from the one before it, and never changes that again.

    Attributes:
        router: Chooses the expert for a question.
        tuning: How an expert is trained.

    Example:
        >>> from lljax.experts import ClusterRouter, Experts
        >>> Experts().name, Experts(ClusterRouter()).name
        ('g2d', 'cluster_routing')
    """

    router: Discriminator | ClusterRouter | OracleRouter = field(default_factory=Discriminator)
    tuning: Tuning = field(default_factory=Tuning)
    needs = ("one_pass", "questions")

    @property
    def name(self) -> str:
        return self.router.name if self.tuning.lora else f"{self.router.name}, full"

    def check(self, stage: Stage) -> None:
        require(not stage.study.ewc, "Experts do not change, so EWC has nothing to hold.")
        require_first(self, stage)

    def parts(self) -> Sequence[Method]:
        return self, self.tuning, self.router
