"""Masked language modelling before a task, or beside it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np

from lljax.data.texts import TextSource
from lljax.errors import require_not_negative, require_positive
from lljax.fingerprint import checksums, digest
from lljax.methods.reweighting import Reweighting, anchor, entropy, weigh
from lljax.models import trees
from lljax.models.trees import Params
from lljax.problems.masked_text import TwoHeads, row_means, token_losses
from lljax.problems.token_rows import describe_rows
from lljax.study.unused import Unused
from lljax.training import Fit, Method, Stage, Table
from lljax.training.sources import Paired


@dataclass(frozen=True)
class _OnText(Method):
    corpus: TextSource | None = field(default=None, compare=False)  # Its text is recorded instead.
    needs = ("masked_text",)

    def check(self, stage: Stage) -> None:
        _ = stage.data.token_head, self._text(stage)  # Each is checked as it is read.

    def _text(self, stage: Stage) -> np.ndarray:
        return stage.data.text(self.corpus, stage.study.batch_size)

    def _with_text(self, stage: Stage, fit: Fit) -> Fit:
        """Returns `fit` with the head for hidden tokens, and with text in its main batch."""
        text = self._text(stage)
        source = stage.study.epochs_of(Table("text", {"train": {"tokens": text}}), "text")
        fit = fit.train_on(Paired({**fit.main.parts, "text": source}))
        return _with_token_head(stage, fit).record(text=describe_rows(text))

    def _stand_in(self) -> Method:
        return replace(self, corpus=None)


def _with_token_head(stage: Stage, fit: Fit) -> Fit:
    """Returns `fit` with the pre-trained head for hidden tokens, unless its parameters have one."""
    head = stage.data.token_head
    headed = fit.replace(params=lambda: trees.merge({"base": {"token_head": head}}, fit.params()))
    return headed.record(token_head=f"weights of digest {digest(checksums(jax.tree.leaves(head)))}")


@dataclass(frozen=True)
class MaskedFirst(_OnText):
    """Trains by masked language modelling first, and then fine-tunes.

    Attributes:
        corpus: Text of the task's domain, for DAPT. With None it is TAPT, on the task's own text.
        epochs: How many times that text is gone through.
        steps: The number of steps on that text, in place of `epochs`.
        learning_rate: AdamW's peak rate on that text.

    Example:
        >>> from lljax.data.texts import TextFiles
        >>> from lljax.pretraining import MaskedFirst
        >>> MaskedFirst().name, MaskedFirst(TextFiles("papers"), epochs=1).name
        ('tapt', 'dapt')

    Reference:
        Gururangan et al., Don't Stop Pretraining, 2020.
    """

    epochs: float = 100
    steps: int | None = None
    learning_rate: float = 1e-4

    def __post_init__(self) -> None:
        require_positive(self, "epochs", "steps", "learning_rate")

    @property
    def name(self) -> str:
        return "dapt" if self.corpus else "tapt"

    def configure(self, stage: Stage, fit: Fit, state: None) -> Fit:
        start = stage.fit("pretrain", self.masked_fit(stage))
        started = fit.replace(params=lambda: trees.merge(fit.params(), start.params()))
        return _with_token_head(stage, started).record(start=start)

    def masked_fit(self, stage: Stage) -> Fit:
        """Returns the fit on text alone."""
        rows = len(self._text(stage))
        steps = self.steps or math.ceil(self.epochs * rows / stage.study.batch_size)
        fit = stage.study.adamw_fit(stage, self.learning_rate, steps)
        fit = self._with_text(stage, fit.add_batches("main", Paired({}), TwoHeads.text_loss))
        return fit.with_execution(if_diverged="Lower MaskedFirst.learning_rate.")

    def _unused(self, study: Any) -> Iterator[Unused]:
        if self.steps:
            yield self, "epochs", "steps is set in its place"


@dataclass(frozen=True)
class Tartan(_OnText):
    """Adds to each step the masked loss of a batch of text. It is logged as `loss/masked_text`.

        loss = mean(task loss) + weight * mean(2 w * masked loss)

    A text's w is a half, or what `reweighting` gives it, which is a half at first.

    Attributes:
        corpus: The unlabelled text. None takes the task's own.
        weight: The weight of the masked loss.
        reweighting: Learns a weight for each text, so as to lower the task's loss.

    Example:
        >>> from lljax.pretraining import Tartan
        >>> Tartan(weight=0.5).name
        'tartan'

    Reference:
        Dery et al., Should We Be Pre-training? An Argument for End-task Aware Training as an
        Alternative, 2022.
    """

    weight: float = 1.0
    reweighting: Reweighting | None = None

    def __post_init__(self) -> None:
        require_not_negative(self, "weight")

    @property
    def name(self) -> str:
        return "tartan_sama" if self.reweighting else "tartan"

    def configure(self, stage: Stage, fit: Fit, state: None) -> Fit:
        fit = self._with_text(stage, fit).add_loss("masked_text", self.text_losses)
        if not self.reweighting:
            return fit
        meta = Paired({"task": stage.study.epochs_of(stage.data, "meta")})
        fit = self.reweighting.add_to(fit, stage.study.seed, meta)
        problem: Any = fit.problem
        return fit.record(head=problem.classifier)

    def text_losses(self, problem: TwoHeads, params: Params, batch: Any) -> jax.Array:
        def judge(base: Params) -> list[jax.Array]:
            logits, masked = problem.fill_in(base, batch["text"])
            return [row_means(x, masked) for x in (token_losses(logits, masked), entropy(logits))]

        losses, entropies = judge(params["base"])
        if self.reweighting:
            seen, doubts = judge(still) if (still := anchor(params)) else (losses, entropies)
            losses *= 2 * weigh(params["meta"], seen, doubts)
        return self.weight * losses
