"""Masked language modelling before a task, or beside it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import jax

from lljax.data.texts import TextSource
from lljax.errors import require_not_negative, require_positive
from lljax.models import trees
from lljax.models.trees import Params
from lljax.pretraining.reweighting import Reweighting, anchor, entropy, weigh
from lljax.pretraining.text_stage import TextStage
from lljax.pretraining.token_rows import describe_rows
from lljax.problems.masked_text import TwoHeads, row_means, token_losses
from lljax.study.unused import Unused
from lljax.training import Fit, Method
from lljax.training.batches import PairedBatches


@dataclass(frozen=True)
class _OnText(Method):
    corpus: TextSource | None = field(default=None, compare=False)  # Its text is recorded instead.
    studies = ("continued pre-training",)

    def check(self, stage: TextStage) -> None:
        _ = stage.token_head, stage.text(self.corpus)  # Each is checked as it is read.

    def _with_text(self, stage: TextStage, fit: Fit) -> Fit:
        """`fit` with the head for hidden tokens, and with rows of text in its main batch."""
        text, main = stage.text(self.corpus), fit.batches.get("main", PairedBatches({}))
        assert isinstance(main, PairedBatches)
        main = PairedBatches({**main.parts, "text": stage.batches({"tokens": text}, "text")})
        fit = fit.replace(batches={**fit.batches, "main": main})
        return stage.with_token_head(fit).record(text=describe_rows(text))


@dataclass(frozen=True)
class MaskedFirst(_OnText):
    """Masked language modelling, and then fine-tuning.

    Attributes:
        corpus: Text of the task's domain, for DAPT. With None it is TAPT, on the task's own text.
        epochs: Over that text.
        steps: In place of `epochs`.
        learning_rate: AdamW's peak, on that text.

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

    def configure(self, stage: TextStage, fit: Fit, state: None) -> Fit:
        start = stage.fit("pretrain", self.masked_fit(stage))
        started = fit.replace(params=lambda: trees.merge(fit.params(), start.params()))
        return stage.with_token_head(started).record(start=start)

    def masked_fit(self, stage: TextStage) -> Fit:
        """The fit on text alone."""
        rows = len(stage.text(self.corpus))
        steps = self.steps or math.ceil(self.epochs * rows / stage.study.batch_size)
        fit = stage.adamw_fit(self.learning_rate, steps)
        fit = self._with_text(stage, fit.add_batches("main", PairedBatches({}), TwoHeads.text_loss))
        return fit.replace(if_diverged="Lower MaskedFirst.learning_rate.")

    def _unused(self, study: Any) -> Iterator[Unused]:
        if self.steps:
            yield self, "epochs", "steps is set in its place"


@dataclass(frozen=True)
class Tartan(_OnText):
    """Adds to each step the masked loss of a batch of text. It is logged as `loss/masked_text`.

        loss = mean(task loss) + weight * mean(2 w * masked loss)

    A text's w is a half, or what `reweighting` gives it, which is a half at first.

    Attributes:
        corpus: That text. None takes the task's own.
        weight: Of the masked loss.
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

    def configure(self, stage: TextStage, fit: Fit, state: None) -> Fit:
        fit = self._with_text(stage, fit).add_loss("masked_text", self.text_losses)
        if not self.reweighting:
            return fit
        meta = PairedBatches({"task": stage.batches(stage.rows("train"), "meta")})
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
