"""Sharpness-aware minimization, as a method."""

from collections.abc import Iterator
from dataclasses import dataclass, is_dataclass
from typing import Any

from lljax.errors import require_not_negative
from lljax.training import Fit, Method, Stage


@dataclass(frozen=True)
class Sam(Method):
    """Takes each gradient of the whole objective a step uphill, as a study's `sam_rho` does.

    Attributes:
        rho: The length of the step uphill. `lljax.transforms.sam` has the maths.

    Example:
        >>> from lljax.methods import DarkReplay, Sam, chain
        >>> chain(DarkReplay(), Sam(rho=0.1)).name
        'der_pp+sam'

    Reference:
        Foret et al., Sharpness-Aware Minimization for Efficiently Improving Generalization, 2021.
    """

    rho: float = 0.05

    def __post_init__(self) -> None:
        require_not_negative(self, "rho")

    def configure(self, stage: Stage, fit: Fit, state: None) -> Fit:
        return fit.replace(sam_rho=self.rho)

    def _unused(self, study: Any) -> Iterator[tuple[Any, str, str]]:
        trainings = [getattr(study, name, None) for name in ("first", "update")]
        for owner in filter(is_dataclass, [study, *trainings]):
            yield owner, "sam_rho", "the method Sam sets the radius"
