"""The description of a fit."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import optax

from lljax.training.step import Objective
from lljax.training.trees import Params

STRETCH = 10


class Batches(Protocol):
    """A fit's data. A batch depends on the step alone, so resuming needs no iterator's state.

    A source whose batches all have one shape may offer `stacked` too, as `RowBatches` does.
    """

    @property
    def batch_size(self) -> int: ...

    def __call__(self, step: int, pieces: int, own: Sequence[int]) -> Any:
        """Cuts the batch into equal pieces. Returns this host's, as a tree of arrays [own, ...].

        Which examples the batch holds, and their dropout seeds, must not depend on `pieces`.
        """
        ...


class Interlude(Protocol):
    """Work between steps that needs the model, such as choosing examples for a memory.

    All that it has to remember goes in the optimizer's state, which is checkpointed. The batches
    that follow may depend on that.
    """

    @property
    def pauses(self) -> Container[int]:
        """The numbers of finished steps at which it works."""
        ...

    def __call__(self, step: int, params: Params, state: optax.OptState) -> optax.OptState:
        """Returns the state to go on with. It is also called where the fit starts or resumes."""
        ...


@dataclass(frozen=True)
class Fit:
    """What to train, on what, and how.

    Attributes:
        initial_params: Loads them. It is a function, so that no spare copy is held in training.
        objective: Gives (sum of losses, sum of weights) from all parameters and a piece.
        optimizer: Any optax transform, at its peak learning rate.
        batches: The data.
        replay_batches: Data for `replay_mixing` and its kin.
        microbatches: In how many parts each batch's gradient is accumulated.
        trainable: Says, by a parameter's path, whether it is trained.
        dev_score: Scores parameters on dev data. Higher is better.
        observe: Gives more values to log, whenever the budget says to score.
        finish: Turns the selected parameters into the artifact.
        is_statistic: Says, by its path, whether an array is a running statistic. The objective
            then returns all of these as a third value.
        stretch: The most steps that the devices take without the host.
        compiled: Where compiled steps are kept. Fits of the same objective and optimizer may share
            one dict, and then compile once.
        if_diverged: What the user is told to do when the loss is not finite.
        is_extensible: Whether its last state is saved, so that it can be given more steps. That
            is of no use where another fit follows.
        keeps_optimizer: Whether the artifact has the optimizer's last state too, under "optimizer".
        interlude: Work that the host does between steps.
    """

    initial_params: Callable[[], Params]
    objective: Objective
    optimizer: optax.GradientTransformation
    batches: Batches
    replay_batches: Batches | None = None
    microbatches: int = 1
    trainable: Callable[[str], bool] = lambda path: True
    dev_score: Callable[[Params], float] | None = None
    observe: Callable[[Params], dict[str, Any]] = lambda params: {}
    finish: Callable[[Params], Params] = lambda params: params
    is_statistic: Callable[[str], bool] = lambda path: False
    stretch: int = STRETCH
    compiled: dict[Any, Any] = field(default_factory=dict)
    if_diverged: str = (
        "Lower this fit's learning rate by its budget, as in --gin.first/Budget.rate=0.5 or "
        "--gin.update/Budget.rate=0.5."
    )
    is_extensible: bool = True
    keeps_optimizer: bool = False
    interlude: Interlude | None = None
