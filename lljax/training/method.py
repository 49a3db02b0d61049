"""The one protocol of every method against forgetting."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from lljax.errors import require
from lljax.fingerprint import is_packaged
from lljax.run_folder import Artifact
from lljax.training.fit import Fit
from lljax.training.programs import FitPrograms, Program
from lljax.training.stage import Stage

_HOOKS = ("check", "configure", "train", "consolidate", "predictor")

# What a method can need. The first four are offered by sources, and the others by problems.
NEEDS = {
    "rows": "a sequence of stages whose training rows it can draw from",
    "passes": "training whose length follows from the amount of data",
    "epochs": "data that is gone through in epochs",
    "one_pass": "a stream that is gone through in one pass",
    "classes": "examples that each have a class",
    "questions": "domains of questions",
    "docids": "documents to index, as in DSI++",
    "masked_text": "a BERT that fills in masked text, as in continued pre-training",
    "generate": "a model that writes text",
    "chat": "a pre-trained language model with its tokenizer",
    "predictors": "scores that a method's own predictor can give",
    "adapters": "a model that takes LoRA adapters and has none yet",
    "dropout": "a model whose dropout can be set",
    "bert": "a BERT, DistilBERT or RoBERTa",
    "prompts": "a ViT or a DINOv2",
}


class Method:
    """Changes each stage's fit, adds phases, and says how to predict. It never loops over steps.

    Subclass it, best as a frozen dataclass, and override the hooks that you need. Its fields and
    its code are recorded with each phase that it changes, so an edit is never given old results.
    In each hook, `state` is what `consolidate` last returned, and at first None.

    Attributes:
        name: The name of its row in a table.
        needs: What it relies on, such as "classes" or "generate". A study that does not offer it
            refuses the method. docs/extending.md lists the words.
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

    needs: ClassVar[Sequence[str]] = ()
    scenarios: ClassVar[Sequence[str] | None] = None

    @property
    def name(self) -> str:
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(self).__name__).lower()

    def check(self, stage: Stage) -> None:
        """Raises a `UserError` if it cannot learn this stage. It is called before any training."""

    def configure(self, stage: Stage, fit: Fit, state: Any) -> Fit:
        """Returns the stage's fit as it should be.

        A fit that is returned as it came is shared with the runs of other methods.
        """
        return fit

    def train(self, stage: Stage, fit: Fit, state: Any) -> Artifact | None:
        """Runs the stage's fits, and returns its model. One method of a chain may override it."""
        return stage.fit("train", fit)

    def consolidate(self, stage: Stage, model: Any, state: Any) -> Any:
        """Returns the next state, once `model` has learnt the stage.

        It is called again whenever a run resumes, so put costly work in `stage.map`.
        """
        return state

    def predictor(self, stage: Stage, predictor: Any, state: Any) -> Any:
        """Returns how the model answers after this stage, given how it would otherwise."""
        return predictor

    def parts(self) -> Sequence["Method"]:
        """Returns the methods whose hooks run for this one, in order. Each has its own state."""
        return (self,)

    # `python -m lljax.compile` runs the hooks with no real data or weights, and asks these two.

    def _stand_in(self) -> "Method":
        """Returns a method with the same programs, which downloads and computes nothing."""
        return self

    def _programs(self, stage: Stage, shapes: FitPrograms) -> Iterator[Program]:
        """Yields its programs other than train steps, given those of the stage's fit."""
        yield from ()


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
    """Combines several methods into one. Each hook runs for them in turn.

    Args:
        *methods: Any methods, of which at most one overrides `train`.

    Returns:
        The combined method, whose name joins theirs with plus signs.

    Example:
        >>> from lljax import chain
        >>> from lljax.methods import ExperienceReplay, Sam
        >>> chain(ExperienceReplay(), Sam(0.05)).name
        'er+sam'
    """
    return Chain(methods)


def checked(method: Any) -> Method:
    """Returns `method`, unless it is not a method or has misspelt a hook."""
    require(
        isinstance(method, Method),
        f"{getattr(method, '__name__', method)!r} is not a method. Give an instance of a subclass "
        "of lljax.Method, such as ExperienceReplay(). docs/extending.md shows how to write one.",
    )
    own = {name for kind in type(method).__mro__ if not is_packaged(kind) for name in vars(kind)}
    unset = [hook for hook in _HOOKS if not overrides(method, hook)]
    for name in sorted(own):
        if name.startswith("_") or not callable(getattr(method, name)):
            continue
        meant = difflib.get_close_matches(name, unset, 1, 0.9)
        # With no hook at all, it would silently be plain fine-tuning.
        if not meant and len(unset) == len(_HOOKS) and not overrides(method, "parts"):
            meant = ["configure"]
        require(
            not meant,
            f"{type(method).__name__}.{name} is not a hook, and lljax would never call it. Did "
            f"you mean {''.join(meant)}? docs/extending.md lists the hooks.",
        )
    return method


def missing_need(method: Method, has: Callable[[str], bool]) -> str | None:
    """Returns, in words, the first thing that the method needs and `has` denies."""
    needs = [method.needs] if isinstance(method.needs, str) else [*method.needs]
    if overrides(method, "predictor"):
        needs.append("predictors")
    return next((NEEDS.get(need, repr(need)) for need in needs if not has(need)), None)


def require_first(method: Method, stage: Stage) -> None:
    """Refuses a method that replaces the fit's parameters or data, unless it comes first."""
    require(
        stage.study.methods[0] is method,
        f"{method.name} would undo what the methods before it do. Put it first in the chain.",
    )


def overrides(method: Method, hook: str) -> bool:
    return getattr(type(method), hook) is not getattr(Method, hook)
