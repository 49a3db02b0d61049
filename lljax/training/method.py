"""The one protocol of every method against forgetting."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from lljax.errors import require
from lljax.fingerprint import is_packaged
from lljax.run_folder import Artifact
from lljax.training.fit import Fit

_HOOKS = ("check", "configure", "train", "consolidate", "predictor")


class Method:
    """Changes each stage's fit, adds phases, and says how to predict. It never loops over steps.

    Subclass it, best as a frozen dataclass, and override the hooks that you need. Its fields and
    its code are recorded with each phase that it changes, so an edit is never given old results.
    In each hook, `state` is what `consolidate` last returned, and at first None.

    Attributes:
        name: Its row in a table.
        studies: The kinds of study that it fits, or None for all.
        scenarios: Those of "task", "domain" and "class" that it fits, or None for all.

    Example:
        >>> from dataclasses import dataclass
        >>> import optax
        >>> from lljax import Method
        >>> @dataclass(frozen=True)
        ... class ClipLater(Method):
        ...     norm: float = 1.0
        ...     def configure(self, stage, fit, state):
        ...         clip = optax.clip_by_global_norm(self.norm)
        ...         return fit.add_transform("clip", clip) if stage.index else fit
        >>> ClipLater().name
        'clip_later'
    """

    studies: ClassVar[Any] = None
    scenarios: ClassVar[Any] = None

    @property
    def name(self) -> str:
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(self).__name__).lower()

    def check(self, stage: Any) -> None:
        """Raises a `UserError` if it cannot learn this stage. It is called before any training."""

    def configure(self, stage: Any, fit: Fit, state: Any) -> Fit:
        """Returns the stage's fit as it should be. One that is returned as it came is shared."""
        return fit

    def train(self, stage: Any, fit: Fit, state: Any) -> Artifact | None:
        """Runs the stage's fits, and returns its model. One method of a chain may override it."""
        return stage.fit("train", fit)

    def consolidate(self, stage: Any, model: Any, state: Any) -> Any:
        """Returns the next state, once `model` has learnt the stage.

        It is called again whenever a run resumes, so put costly work in `stage.map`.
        """
        return state

    def predictor(self, stage: Any, predictor: Any, state: Any) -> Any:
        """Returns how the model answers after this stage, given how it would otherwise."""
        return predictor

    def parts(self) -> Sequence["Method"]:
        """The methods whose hooks run for this one, in order. Each has a state of its own."""
        return (self,)


@dataclass(frozen=True)
class Chain(Method):
    """What `chain` makes. In gin: `METHOD = @Chain()` and `Chain.methods = [@A(), @B()]`."""

    methods: Sequence[Method]

    def __post_init__(self) -> None:
        require(self.methods, "A chain needs at least one method.")
        object.__setattr__(self, "methods", tuple(map(checked, self.methods)))

    @property
    def name(self) -> str:
        return "+".join(method.name for method in self.methods)

    def parts(self) -> Sequence[Method]:
        return [part for method in self.methods for part in method.parts()]


def chain(*methods: Method) -> Method:
    """One method that does what all of these do. Each hook runs for them in turn.

    Args:
        *methods: Any, of which at most one overrides `train`.

    Example:
        >>> from lljax import chain
        >>> from lljax.methods import ExperienceReplay, Sam
        >>> chain(ExperienceReplay(), Sam(0.05)).name
        'er+sam'
    """
    return Chain(methods)


def checked(method: Any) -> Method:
    require(
        isinstance(method, Method),
        f"{getattr(method, '__name__', method)!r} is not a method. Give an instance of a subclass "
        "of lljax.Method, such as ExperienceReplay(). docs/extending.md shows how to write one.",
    )
    own = {name for kind in type(method).__mro__ if not is_packaged(kind) for name in vars(kind)}
    unset = [hook for hook in _HOOKS if not overrides(method, hook)]
    for name in sorted(own):
        meant = ["configure"] * (name in ("prepare", "plan") and "configure" in unset)
        for hook in meant or difflib.get_close_matches(name, unset, 1, 0.9):
            require(
                not callable(getattr(method, name)) or name.startswith("_"),
                f"{type(method).__name__}.{name} is not a hook, and lljax would never call it. Did "
                f"you mean {hook}? docs/extending.md lists the hooks.",
            )
    return method


def require_first(method: Method, stage: Any) -> None:
    """For a method that replaces the fit's parameters or its data."""
    require(
        stage.study.methods[0] is method,
        f"{method.name} would undo what the methods before it do. Put it first in the chain.",
    )


def overrides(method: Method, hook: str) -> bool:
    return getattr(type(method), hook) is not getattr(Method, hook)
