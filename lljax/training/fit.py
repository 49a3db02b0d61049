"""The description of a fit."""

import dataclasses
import functools
import math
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
from lljax.training.objective import Loss
from lljax.training.problem import Problem
from lljax.training.sources import Epochs, Source
from lljax.transforms import replay_mixing

# A source, batches that are ready, or a function that makes them when the fit starts.
AnyBatches = Source | Batches | Callable[[], Batches | None]

_mixing = functools.lru_cache(maxsize=8)(replay_mixing)  # One object shares one compiled step.


@dataclass(frozen=True)
class Callback:
    """Work between steps that needs the model, such as choosing examples for a memory.

    Its state is checkpointed with the fit, and shown to the fit's batches by `Batches.follow`. A
    callback that has the name of a transform works on that transform's state, and needs no `init`.

    Attributes:
        steps: The numbers of finished steps at which it works. With None it works after each
            interval of a stream, and `update` is given the interval's positions for the step.
        update: `update(step, params, state)` returns the next state.
        init: Makes the first state: a dict of NumPy arrays, which stays on the host.
    """

    steps: Container[int] | None
    update: Callable[[Any, Params, Any], Any]
    init: Callable[[], Any] | None = None

    def __post_init__(self) -> None:
        is_set = isinstance(self.steps, Container | None)
        require(is_set, f"A callback's steps are a set or a range, and not {self.steps!r}.")


@dataclass(frozen=True)
class Execution:
    """How a fit is run. Nothing here changes its result.

    Attributes:
        steps_per_call: The most steps that the devices take without returning to the host.
        if_diverged: What the user is told to do when the loss is not finite.
        is_extensible: Whether the last state is saved, so that the fit can be given more steps.
        prepare_scoring: Runs on a thread during the first steps, as to tokenise dev data.
    """

    steps_per_call: int = 10
    if_diverged: str = "Lower LEARNING_RATE, or the method's strength."
    is_extensible: bool = False
    prepare_scoring: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class Fit:
    """Says what to train, on which data and with which optimizer. It loads nothing until it starts.

    A fit never changes: `replace` and the `add_` methods return a new one.

    Attributes:
        problem: The model and its plain loss.
        params: A function that loads the first parameters.
        batches: The sources of its batches, by name. The batch `main` gives the gradient. Any other
            reaches the transforms as `NAME_grad_fn`, which maps parameters to its gradient.
        optimizer: Any optax transform, at its peak learning rate.
        budget: The number of steps, and the schedule of the learning rate.
        settings: All that the result depends on, beside the budget and the methods.
        losses: What methods have added to the problem's loss, or put in its place.
        extras: The frozen arrays that each of those losses is given.
        transforms: The optax transforms that shape the gradient, by name. They run in turn, before
            the optimizer and in both of SAM's passes.
        penalties: For a transform that stands for a loss term, a function that gives that term from
            its state and the parameters. The term is logged.
        sam_rho: SAM's radius, or None for the optimizer alone.
        trainable: Says, from an array's path, whether it may change. A part of the parameters in
            which nothing may change, such as "body", is stored once for all the run's fits.
        view: Maps the parameters to those that the losses see, and that are stored in the end.
        callbacks: The work between steps, by name.
        keep: The transforms and callbacks, or "optimizer", whose last state the artifact keeps.
        carry: An artifact from which the kept states of the optimizer and the callbacks go on.
        held_out: The batches that only inform a transform. They move no running statistics.
        microbatches: In how many parts each batch's gradient is accumulated.
        dev_score: Scores parameters on dev data, by which a checkpoint is chosen. Higher is better.
        observe: Gives more values to log, whenever the budget says to score.
        finish: Turns the chosen parameters into those that are stored.
        replay_weight: The weight that `add_replay` was given.
        seed: The parts from which its sources make their seeds. A stage sets them.
        execution: How it is run, which does not change the result.
    """

    problem: Problem
    params: Callable[[], Params]
    batches: Mapping[str, AnyBatches]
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
    replay_weight: float = 0.0
    seed: tuple[str | int, ...] = ()
    execution: Execution = field(default_factory=Execution)

    @property
    def fingerprint(self) -> Any:
        return describe({**self.settings, "sam_rho": self.sam_rho or None})

    @property
    def main(self) -> Any:
        """The source of the batch that gives the gradient."""
        return self.batches["main"]

    @property
    def only_mixes_replay(self) -> bool:
        # Then no transform asks for the two gradients apart, and one pass can give their sum.
        transforms = [*self.transforms.values()]
        return bool(self.replay_weight) and transforms == [_mixing(self.replay_weight)]

    def replace(self, **changes: Any) -> "Fit":
        """Returns a copy with these attributes changed."""
        return dataclasses.replace(self, **changes)

    def with_execution(self, **changes: Any) -> "Fit":
        """Returns a copy in whose `execution` these attributes are changed."""
        return self.replace(execution=dataclasses.replace(self.execution, **changes))

    def record(self, **settings: Any) -> "Fit":
        """Returns a copy whose `settings` have these too. A method's fields need no such call."""
        return self.replace(settings={**self.settings, **settings})

    def train_on(self, source: Source) -> "Fit":
        """Returns a copy with another main source, whose settings and length it takes over."""
        if isinstance(source, Epochs) and not source.batch_size:
            require("main" in self.batches, "A fit's first source needs a batch size.")
            source = dataclasses.replace(source, batch_size=self.main.batch_size)
        fit = self.replace(batches={**self.batches, "main": source}).record(**source.settings)
        if source.steps is None:
            return fit
        return fit.replace(budget=dataclasses.replace(fit.budget, steps=math.ceil(source.steps)))

    def add_loss(
        self,
        name: str,
        function: Callable[..., Any],
        /,
        on: str = "main",
        over: str | None = None,
        **extras: Any,
    ) -> "Fit":
        """Returns a copy with one more term in the loss, which is logged as `loss/NAME`.

        Args:
            name: The name of the term.
            function: `function(problem, params, batch, **extras)` returns a loss for each example
                or token, or their sum. The engine divides by their number over all devices, so it
                refuses a mean. A term that does not read the batch belongs in `add_penalty`.
            on: The name of the batch that the term is on.
            over: What the term is a mean over: "examples" or, for a language model, "tokens". By
                default it is tokens if the function gives a language model a loss for each.
            **extras: Trees of arrays, which stay frozen. An `Artifact`, or a function such as
                `fit.params`, is loaded when the fit starts.
        """
        require(
            over in (None, "examples", "tokens"),
            f"The loss {name!r} is a mean over 'examples' or 'tokens', and not over {over!r}.",
        )
        return self._with_loss(name, Loss(function, on, "term", over), extras)

    def add_penalty(self, name: str, function: Callable[..., Any], /, **extras: Any) -> "Fit":
        """Returns a copy with a term on the parameters alone, which is logged as `loss/NAME`.

        It counts once in each step, whatever the batch size, the microbatches and the devices.

        Args:
            name: The name of the term.
            function: `function(params, **extras)` returns one number.
            **extras: Trees of arrays, which stay frozen, as for `add_loss`.
        """
        return self._with_loss(name, Loss(function, "main", "penalty"), extras)

    def wrap_loss(
        self, name: str, function: Callable[..., Any], /, on: str = "main", **extras: Any
    ) -> "Fit":
        """Returns a copy in which a function stands in for a batch's whole loss.

        Args:
            name: The name of the change.
            function: `function(loss, params, batch, **extras)` returns `Sums`. `loss(params,
                batch)` is the loss that it replaces, with its terms but with no penalty.
            on: The name of the batch.
            **extras: Trees of arrays, which stay frozen, as for `add_loss`.
        """
        return self._with_loss(name, Loss(function, on, "wrapper"), extras)

    def add_batches(
        self,
        name: str,
        batches: AnyBatches,
        loss: Callable[..., Any] | None = None,
        held_out: bool = False,
    ) -> "Fit":
        """Returns a copy with one more batch in each step. A transform must use its gradient.

        Args:
            name: The name of the batch. Transforms are given its gradient as `NAME_grad_fn`.
            batches: Its source, such as `stage.batches(rows, name)`.
            loss: `loss(problem, params, batch)` returns its `Sums`, in place of the problem's loss.
            held_out: Whether it only informs a transform, and is not trained on.
        """
        fit = self._adding("batches", name, batches)
        if held_out:
            fit = fit.replace(held_out=(*self.held_out, name))
        return fit._with_loss(name, Loss(loss, name, "base"), {}) if loss else fit

    def add_replay(
        self, batches: AnyBatches, weight: float = 1.0, loss: Callable[..., Any] | None = None
    ) -> "Fit":
        """Returns a copy that also trains on a batch named "replay" in each step.

        Args:
            batches: Its source, such as `stage.batches(memory.load, "replay")`.
            weight: The weight of its loss, where that of the main batch is 1.
            loss: `loss(problem, params, batch)` returns its `Sums`, in place of the problem's loss.
        """
        fit = self.add_batches("replay", batches, loss).add_transform("replay", _mixing(weight))
        return fit.replace(replay_weight=weight)

    def add_transform(
        self,
        name: str,
        transform: optax.GradientTransformation,
        keep: bool = False,
        penalty: Callable[[Any, Params], jax.Array] | None = None,
    ) -> "Fit":
        """Returns a copy with one more transform of the gradient, after those so far.

        Args:
            name: The name of the transform.
            transform: Any optax transform. If you make it once, its step is compiled once.
            keep: Whether its last state is stored, for `model.kept(name)`.
            penalty: Gives the loss term that it stands for, from its state and the parameters.
        """
        fit = self._adding("transforms", name, transform)._keeping(name, keep)
        return fit._adding("penalties", name, penalty) if penalty else fit

    def add_callback(self, name: str, callback: Callback, keep: bool = False) -> "Fit":
        """Returns a copy with work between steps. With `keep`, `model.kept(name)` has its state."""
        return self._adding("callbacks", name, callback)._keeping(name, keep)

    def add_params(self, name: str, make: Callable[[Params], Any]) -> "Fit":
        """Returns a copy whose first parameters also have `make(params)`, under `name`.

        They are trained and stored, so the next stage starts with them.
        """

        def load() -> Params:
            params = self.params()
            return params | {name: make(params)}

        return self.replace(params=load)

    def _keeping(self, name: str, keep: bool) -> "Fit":
        return self.replace(keep=(*self.keep, name)) if keep else self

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
