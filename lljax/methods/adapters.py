"""Low-rank adaptation, as a method."""

from dataclasses import dataclass, field

from lljax.fingerprint import seed_for
from lljax.models import Lora
from lljax.models.trees import Params
from lljax.training import Fit, Method, Stage


@dataclass(frozen=True)
class Adapters(Method):
    """Freezes the body, and trains LoRA adapters in its place. They go on from stage to stage.

    It does nothing against forgetting, so chain it with a method that does. Each stage stores only
    its adapters and its head.

    Attributes:
        lora: The adapters' rank, and the matrices that get one.

    Example:
        >>> from lljax import chain
        >>> from lljax.methods import Adapters, ExperienceReplay
        >>> from lljax.models import Lora
        >>> chain(Adapters(Lora(rank=8)), ExperienceReplay()).name
        'lora+er'

    Reference:
        Hu et al., LoRA: Low-Rank Adaptation of Large Language Models, 2022.
    """

    lora: Lora = field(default_factory=Lora)
    name = "lora"
    needs = ("adapters",)

    def configure(self, stage: Stage, fit: Fit, state: None) -> Fit:
        def adapters(params: Params) -> Params:
            seed = seed_for(stage.study.seed, "lora")
            return params.get("lora") or self.lora.init(params.get("body", {}), seed)

        def is_trained(path: str) -> bool:
            return fit.trainable(path) and not path.startswith("body/")

        return fit.add_params("lora", adapters).replace(trainable=is_trained)
