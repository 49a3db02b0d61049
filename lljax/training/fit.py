"""The description of a fit."""

import dataclasses
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import optax

from lljax.errors import require
from lljax.fingerprint import describe
from lljax.models.trees import Params
from lljax.run_folder import Artifact
from lljax.training.batches import Batches
from lljax.training.budget import Budget
from lljax.training.objective import Loss, Problem

# Batches, or what makes them when the fit starts. None, as of an empty memory, leaves them out.
Source = Batches | Callable[[], Batches | None]


@dataclass(frozen=True)
class Callback:
    """Work between steps that needs the model, such as choosing examples for a memory.

    Its state is checkpointed with the fit. One that has a transform's name works on that
    transform's state, and needs no `init`.

    Attributes:
        steps: The numbers of finished steps at which it works.
        update: (the step, the parameters, the state) -> the next state.
        init: Makes the first state: a dict of NumPy arrays, which stays on the host.
        watch: Is shown the state whenever the fit starts or goes on. Batches may depend on it.
    """

    steps: Container[int]
    update: Callable[[Any, Params, Any], Any]
    init: Callable[[], Any] | None = None
    watch: Callable[[Any], None] | None = None

    def __post_init__(self) -> None:
        is_set = isinstance(self.steps, Container)
        require(is_set, f"A callback's steps are a set or a range, and not {self.steps!r}.")


@dataclass(frozen=True)
class Fit:
    """What to train, on what, and how. Nothing is loaded until it starts.

    It never changes: `replace` and the `add_` methods return another.

    Attributes:
        problem: The model and its plain loss.
        params: A function that loads the first parameters.
        batches: By name. `main` gives the gradient. Any other reaches the transforms as
            `NAME_grad_fn`, a function from parameters to the gradient on that batch.
        optimizer: Any optax transform, at its peak learning rate.
        budget: The steps and the schedule.
        settings: All that the result depends on, beside the budget and the methods.
        losses: What methods have added to the problem's loss, or put in its place.
        extras: For each of those, the frozen arrays that it is given.
        transforms: By name. They shape the gradient in turn, before the optimizer and in both of
            SAM's passes.
        penalties: For a transform that stands for a loss term, that term as a function of its
            state and the parameters. It is logged.
        sam_rho: SAM's radius, or None for the optimizer alone.
        trainable: Says, by an array's path, whether it may change.
        view: Maps the parameters to those that the losses see, and that are stored in the end.
        callbacks: By name.
        keep: The transforms and callbacks, or "optimizer", whose last state the artifact keeps.
        carry: An artifact from which the kept states of the optimizer and the callbacks go on.
        held_out: Batches that only inform a transform. They are not logged, and move no statistics.
        microbatches: In how many parts each batch's gradient is accumulated.
        dev_score: Scores parameters on dev data. Higher is better.
        observe: Gives more values to log, whenever the budget says to score.
        finish: Turns the selected parameters into those that are stored.
        steps_per_call: The most steps that the devices take without the host.
        if_diverged: What the user is told to do when the loss is not finite.
        is_extensible: Whether its last state is saved, so that it can be given more steps.
        prepare_scoring: Runs on a thread during the first steps, as to tokenise dev data.
    """

    problem: Problem
    params: Callable[[], Params]
    batches: Mapping[str, Source]
    optimizer: optax.GradientTransformation
    budget: Budget
    settings: Mapping[str, Any] = field(default_factory=dict)
    losses: Mapping[str, Loss] = field(default_factory=dict)
    extras: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    transforms: Mapping[str, optax.GradientTransformation] = field(default_factory=dict)
    penalties: Mapping[str, Callable[[Any, Params], jax.Array]] = field(default_factory=dict)
    sam_rho: float | None = None
    trainable: Callable[[str], bool] = lambda path: True
    view: Callable[[Params], Params] | None = None
    callbacks: Mapping[str, Callback] = field(default_factory=dict)
    keep: tuple[str, ...] = ()
    carry: Artifact | None = None
    held_out: tuple[str, ...] = ()
    microbatches: int = 1
    dev_score: Callable[[Params], float] | None = None
    observe: Callable[[Params], dict[str, Any]] = lambda params: {}
    finish: Callable[[Params], Params] = lambda params: params
    steps_per_call: int = 10
    if_diverged: str = "Lower LEARNING_RATE, or the method's strength."
    is_extensible: bool = False
    prepare_scoring: Callable[[], object] = lambda: None

    @property
    def fingerprint(self) -> Any:
        return describe({**self.settings, "sam_rho": self.sam_rho or None})

    def replace(self, **changes: Any) -> "Fit":
        """A copy with these attributes changed."""
        return dataclasses.replace(self, **changes)

    def record(self, **settings: Any) -> "Fit":
        """A copy whose `settings` have these too. A method's own fields are recorded without it."""
        return self.replace(settings={**self.settings, **settings})

    def add_loss(
        self, name: str, function: Callable[..., Any], /, on: str = "main", **extras: Any
    ) -> "Fit":
        """Adds a term to the loss. It is logged as `loss/NAME`.

        Args:
            name: The term's.
            function: `function(problem, params, batch, **extras)` gives a loss for each example,
                or their sum. The engine divides by their number, so a mean is refused, and so is
                a term that does not read the batch: that is for `add_penalty`.
            on: The batch.
            **extras: Trees of arrays, which stay frozen. An `Artifact`, or a function such as
                `fit.params`, is loaded when the fit starts.
        """
        return self._with_loss(name, Loss(function, on, "term"), extras)

    def add_penalty(self, name: str, function: Callable[..., Any], /, **extras: Any) -> "Fit":
        """Adds a term on the parameters alone to the loss. It is logged as `loss/NAME`.

        It counts once in each step, whatever the batch size, the microbatches and the devices.

        Args:
            name: The term's.
            function: `function(params, **extras)` gives one number.
            **extras: As for `add_loss`.
        """
        return self._with_loss(name, Loss(function, "main", "penalty"), extras)

    def wrap_loss(
        self, name: str, function: Callable[..., Any], /, on: str = "main", **extras: Any
    ) -> "Fit":
        """Puts `function(loss, params, batch, **extras)` in place of a batch's whole loss.

        `loss(params, batch)` is that loss, with its terms but no penalty. Both return `Sums`. The
        other arguments are those of `add_loss`.
        """
        return self._with_loss(name, Loss(function, on, "wrapper"), extras)

    def add_batches(
        self,
        name: str,
        batches: Source,
        loss: Callable[..., Any] | None = None,
        held_out: bool = False,
    ) -> "Fit":
        """Adds a batch to each step. A transform then has to use its `NAME_grad_fn`.

        Args:
            name: The batch's.
            batches: Its source, or a function that makes one.
            loss: `loss(problem, params, batch)` gives its `Sums`, in place of the problem's loss.
            held_out: Whether it only informs a transform, and is not trained on.
        """
        fit = self._adding("batches", name, batches)
        fit = fit.replace(held_out=self.held_out + (name,) * held_out)
        return fit._with_loss(name, Loss(loss, name, "base"), {}) if loss else fit

    def add_transform(
        self,
        name: str,
        transform: optax.GradientTransformation,
        keep: bool = False,
        penalty: Callable[[Any, Params], jax.Array] | None = None,
    ) -> "Fit":
        """Adds a transform of the gradient, after those so far.

        Args:
            name: The transform's.
            transform: Any optax transform. Make it once, and its step is compiled once.
            keep: Whether its last state is stored, for `model.kept(name)`.
            penalty: The loss term that it stands for, from its state and the parameters.
        """
        fit = self._adding("transforms", name, transform).replace(keep=self.keep + (name,) * keep)
        return fit._adding("penalties", name, penalty) if penalty else fit

    def add_callback(self, name: str, callback: Callback, keep: bool = False) -> "Fit":
        """Adds work between steps. With `keep`, its last state is stored for `model.kept(name)`."""
        return self._adding("callbacks", name, callback).replace(keep=self.keep + (name,) * keep)

    def add_params(self, name: str, make: Callable[[Params], Any]) -> "Fit":
        """Adds `make(params)` to the first parameters as `name`. They are trained and stored."""
        load = self.params
        return self.replace(params=lambda: (params := load()) | {name: make(params)})

    def _with_loss(self, name: str, loss: Loss, extras: Mapping[str, Any]) -> "Fit":
        require(
            loss.batch in self.batches,
            f"The loss {name} is on the batch {loss.batch!r}, and this fit has "
            f"{', '.join(self.batches)}. Chain the method that adds that batch first.",
        )
        return self._adding("losses", name, loss).replace(extras={**self.extras, name: extras})

    def _adding(self, kind: str, name: str, item: Any) -> "Fit":
        items = getattr(self, kind)
        require(
            name not in items,
            f"Two methods add {name!r} to a fit's {kind}. Leave one out, or rename it.",
        )
        return self.replace(**{kind: {**items, name: item}})
