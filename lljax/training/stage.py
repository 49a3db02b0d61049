"""What a method works with: one task, domain or corpus, and the phases that it may run."""

import abc
import contextlib
import functools
import inspect
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, final

import numpy as np
import optax

from lljax.errors import require
from lljax.fingerprint import describe, digest, is_packaged, sealed, seed_for
from lljax.memory import MemoryPolicy, Rows
from lljax.models.trees import Params
from lljax.run_folder import Artifact
from lljax.training.artifacts import Unwritten
from lljax.training.budget import Budget
from lljax.training.dataset import Split, Table
from lljax.training.fit import Callback, Fit
from lljax.training.memories import Annotation, OnlineMemory, written_memory
from lljax.training.run import Run
from lljax.training.sources import Epochs, Source

logger = logging.getLogger(__name__)


class StagePlan(abc.ABC):
    """What a stage asks of the study that made it, beside its `seed` and `eval_batch_size`."""

    seed: int
    eval_batch_size: int

    @abc.abstractmethod
    def plain_fit(self, stage: "Stage") -> Fit:
        """Returns the fit that learns the stage's data, with nothing against forgetting."""

    def finalize_fit(self, stage: "Stage", fit: Fit) -> Fit:
        """Returns the fit as it is trained, after all methods have configured it."""
        return fit

    def other_inputs(self, stage: "Stage") -> dict[str, Any]:
        """Returns a description of the data that a hook can read and the plain fit does not."""
        return {}


class _Hook(NamedTuple):
    """A method's hook that is running."""

    method: object
    state: Any
    given: Fit | None  # The fit that it was given to train.
    first_phase: int  # How many phases the run had gone through when it began.


@final
class Stage:
    """One of a study's tasks, domains or corpora, as every method's hooks are given it.

    Args:
        study: The study, with its settings.
        run: The run that stores its phases.
        data: The `Dataset` that it learns.
        problem: The model and its plain loss, as they are once this stage has arrived.
        earlier: The stages before it.

    Attributes:
        name: The name of its data, and of its folder of artifacts.
        index: Its place in the study, from 0.
        runtime: Runs the problem on the devices.
        interval: In a stream, the number of rows after which periodic work is done. Else None.
        is_scored: Whether the model is scored after it.
        previous: The model that it starts from. None stands for the pre-trained weights.
        model: The model that has learnt it, once there is one.
        predictor: How that model answers, once it has been scored.
        configured_fit: The fit as all methods have configured it, until the next stage begins.
        artifacts: The results of its phases so far, by name.
    """

    def __init__(
        self, study: Any, run: Run, data: Any, problem: Any, earlier: Sequence["Stage"] = ()
    ):
        self.study, self.run, self.data = study, run, data
        self.name: str = data.name
        self.earlier = tuple(earlier)
        self.index = len(earlier)
        self.later: list[Stage] = []  # For the study alone. No phase records their data.
        for each in earlier:
            each.later.append(self)
        if earlier:
            self.runtime: Any = earlier[-1].runtime.with_problem(problem)
        else:
            self.runtime = run.runtime(problem, study.eval_batch_size)
        self.interval: int | None = getattr(study, "interval", None)
        self.is_scored = True
        self.previous: Artifact | None = None
        self.model: Artifact | None = None
        self.predictor: Any = None
        self.configured_fit: Fit | None = None
        self.artifacts: dict[str, Artifact] = {}
        self.remembered = False  # Whether a method has called `remember`.
        self._hook: _Hook | None = None

    @property
    def fingerprint(self) -> str:
        return f"the stage {self.name}"

    @property
    def problem(self) -> Any:
        return self.runtime.problem

    @property
    def trained_runtime(self) -> Any:
        """The runtime of the problem as the methods have changed it, as by adding prompts."""
        assert self.configured_fit
        return self.runtime.with_problem(self.configured_fit.problem)

    @property
    def so_far(self) -> tuple["Stage", ...]:
        """The earlier stages and this one."""
        return (*self.earlier, self)

    @property
    def old_outputs(self) -> np.ndarray:
        """A mask, over the last axis of `problem.logits`, of the earlier stages' outputs."""
        return self.problem.old_outputs & bool(self.earlier)

    def seed_for(self, *purpose: str | int) -> int:
        """Returns a seed that depends on the study's seed, on this stage and on `purpose`."""
        return seed_for(self.study.seed, self.name, *purpose)

    def rows(self) -> Rows:
        """Returns the stage's training examples, as a dict of arrays."""
        return self.data.rows()

    def load(self, model: Artifact | None) -> Params:
        """Returns a model's parameters as the problem takes them, or with None the pre-trained."""
        return self.runtime.load_on_host(model)

    def apply(self, function: Callable[[Params, Any], Any], params: Params, rows: Any) -> Any:
        """Runs `function(params, batch)` over all `rows`, and returns its results as NumPy."""
        return self.runtime.apply(function, params, rows)

    def plain_fit(self) -> Fit:
        """Returns the fit that learns this stage's data, with nothing against forgetting."""
        return self.study.plain_fit(self)

    def fit_on(self, source: Source, optimizer: optax.GradientTransformation) -> Fit:
        """Returns a fit that goes on from the previous model, for a study's `plain_fit`.

        It records the problem, that model, the seed, the source and the optimizer. The source also
        decides the number of steps.
        """
        start = functools.partial(self.load, self.previous)
        fit = Fit(self.problem, start, {}, optimizer, Budget(0)).train_on(source)
        fit = fit.record(seed=self.study.seed, optimizer=optimizer)
        return fit.record(**self.problem.lineage(self.previous))

    def starting_from(self, fit: Fit, model: Artifact | None) -> Fit:
        """Returns `fit` from `model`, or with None from the pre-trained one, with no old state."""
        keep = tuple(name for name in fit.keep if name != "optimizer")
        fit = fit.replace(params=functools.partial(self.load, model), carry=None, keep=keep)
        return fit.record(**self.problem.lineage(model))

    def batches(
        self, rows: Rows | Callable[[], Rows], name: str, batch_size: int | None = None
    ) -> Epochs:
        """Returns a source for `fit.add_batches` that goes through `rows` in shuffled epochs.

        Args:
            rows: Rows such as the stage's own, or a function that loads them, as `memory.load`.
            name: Gives the source an order of its own.
            batch_size: Rows in a batch. None takes the size of the fit's main batch.
        """
        return Epochs([Table(name, {"train": rows})], batch_size, name=name)

    def online_memory(
        self, policy: MemoryPolicy, past: Artifact | None, batch_size: int | None = None
    ) -> OnlineMemory:
        """Returns a source for `fit.add_batches` whose memory is written after every step.

        Args:
            policy: Chooses what is kept, such as `lljax.memory.Reservoir(200)`.
            past: What `remember` returned for the stage before, or None.
            batch_size: Rows in a batch. None takes the size of the fit's main batch.
        """
        if self.earlier and not past:
            line = "%s starts with an empty memory. Return stage.remember(...) from `consolidate`."
            logger.warning(line, self.name)
        return OnlineMemory(self.data, checked_policy(policy), past, self._memory_seed, batch_size)

    def remember(
        self,
        policy: MemoryPolicy,
        past: Artifact | None,
        annotate: Callable[[Rows], Rows] | None = None,
    ) -> Artifact:
        """Writes this stage's examples to a memory, as the phase "memory".

        Args:
            policy: Chooses what is kept, such as `lljax.memory.Reservoir(200)`.
            past: What this returned for the stage before, or None.
            annotate: Maps the new rows that are kept to a dict of more columns. It may run this
                stage's model. If a column has grown wider, older rows are padded with zeros.

        Returns:
            The memory. Its `load()` gives rows such as the stage's own, or {} if it is empty.
        """
        require(
            not (self.configured_fit and getattr(self.configured_fit.main, "memory", None)),
            "A stream has one memory. Leave out one of the methods with one.",
        )
        require(
            not self.remembered, "A chain has one memory. Leave out one of the methods with one."
        )
        self.remembered = True
        arguments: dict[str, Any] = {
            "runtime": self.runtime,
            "data": self.data,
            "policy": checked_policy(policy),
            "past": past,
            "rng_seed": self._memory_seed,
            "annotation": annotate and Annotation(annotate, self.model, self._users_record()),
        }
        write = functools.partial(written_memory, **arguments)
        if (
            not self.data.may_be_stored
        ):  # It is chosen again from the data whenever the run resumes.
            return Unwritten(self.run.folder, digest([describe(arguments)]), functools.cache(write))
        return self._store("memory", arguments, write)

    def add_documents(self, fit: Fit, stages: Sequence["Stage"]) -> Fit:
        """Returns `fit` with the data of these earlier stages mixed into its main batches."""
        return fit.train_on(fit.main.including([each.data for each in stages]))

    def add_queries(self, fit: Fit, queries: Sequence[Any]) -> Fit:
        """Returns `fit` with these sets of queries mixed into its main batches."""
        return fit.train_on(fit.main.including(queries))

    def after_intervals(
        self,
        fit: Fit,
        name: str,
        update: Callable[[range, Params, Any], Any],
        init: Callable[[], Any] | None = None,
    ) -> Fit:
        """Returns `fit` with work after each interval of a stream, whose state runs on.

        Args:
            fit: A fit of one pass over a stream.
            name: The name of the callback, or of a transform whose state it is to change.
            update: `update(positions, params, state)` returns the next state.
            init: Makes the first state, a dict of NumPy arrays.
        """
        callback = Callback(None, update, init)
        return fit.add_callback(name, callback, keep=bool(init)).record(interval=self.interval)

    def fit(self, name: str, fit: Fit) -> Artifact:
        """Trains `fit` as the phase `name`, unless that has been done, and returns the model."""
        if self._hook and fit is not self._hook.given:
            fit = self.with_method_recorded(fit)
        fit = self.study.finalize_fit(self, fit.replace(seed=(self.study.seed, self.name, name)))
        self.artifacts[name] = self.run.fit(self.name, name, fit)
        return self.artifacts[name]

    def map(
        self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Artifact:
        """Stores `function(*args, **kwargs)` as the phase `name`, unless that has been done.

        The function returns JSON data or nested dicts of arrays. The phase is run again, or
        refused, if any of the arguments differs. A function of your own may also read its method's
        settings, and the models, training and dev data so far: a change to any of them is noticed.

        Returns:
            The artifact, whose `load()` gives what the function returned.
        """
        is_users = self._hook and not is_packaged(self._hook.method)
        if _reads_only_its_arguments(function) and not is_users:
            inputs = dict(inspect.signature(function).bind(*args, **kwargs).arguments)
        else:  # A user's arguments may hold text, so only their digest is recorded.
            inputs = {
                "function": sealed(function),
                "arguments": sealed((*args, kwargs) if kwargs else args),
                "methods": [self._record(with_context=True)],
            }
        return self._store(name, inputs, functools.partial(function, *args, **kwargs))

    @contextlib.contextmanager
    def running(self, method: object, state: Any, given: Fit | None = None) -> Iterator[None]:
        # The phases that a hook makes or changes record its method.
        self._hook = _Hook(method, state, given, len(self.run.committed))
        try:
            yield
        finally:
            self._hook = None

    def with_method_recorded(self, fit: Fit) -> Fit:
        record = self._users_record() or self._record(with_context=False)
        return fit.record(methods=[*fit.settings.get("methods", ()), record])

    def _store(self, name: str, inputs: dict[str, Any], compute: Callable[[], Any]) -> Artifact:
        self.artifacts[name] = self.run.map(self.name, name, inputs, compute)
        return self.artifacts[name]

    @property
    def _memory_seed(self) -> tuple[int, int]:
        return self.seed_for("memory"), self.index

    def _users_record(self) -> dict[str, Any] | None:
        """Returns all that the running hook may have read, if its method is the user's own."""
        if self._hook and not is_packaged(self._hook.method):
            return self._record(with_context=True)
        return None

    def _record(self, with_context: bool) -> dict[str, Any]:
        """Describes the running hook. lljax's own read no more than their state and settings."""
        hook = self._hook or _Hook(None, None, None, len(self.run.committed))
        made = self.run.committed[hook.first_phase :]
        record = {"method": hook.method, "state": hook.state, "made": made or None}
        if with_context:
            readable = {"fit": self.plain_fit(), "interval": self.interval, "model": self.model}
            other = self.study.other_inputs(self) | {"dev": Split(self.data, "dev")}
            record |= {
                "state": sealed(hook.state),
                "stage": readable | other,
            }
        return describe(record)


def _reads_only_its_arguments(function: Callable[..., Any]) -> bool:
    """Returns whether this is a function of lljax's that has no closure and no `self`."""
    is_ours = inspect.isfunction(function) and (function.__module__ or "").startswith("lljax.")
    return is_ours and not function.__closure__


def checked_policy(policy: MemoryPolicy) -> MemoryPolicy:
    require(
        hasattr(policy, "keeps") and not isinstance(policy, type),
        f"This memory cannot be {policy!r}. Give a policy such as Reservoir(200). In gin, set "
        "MEMORY to @PerClass(), @ClassBalanced(), @Reservoir() or @WriteRate(), and Reservoir.size "
        "or the like to its size.",
    )
    return policy
