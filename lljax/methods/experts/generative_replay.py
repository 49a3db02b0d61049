"""Sparse replay of generated samples, in place of a memory of real ones."""

from dataclasses import dataclass, field
from typing import Any

from lljax.memory import Rows
from lljax.methods.experts.generator import DomainGenerator, WithGenerator, Writer, questions_in
from lljax.methods.replay import with_sparse_replay
from lljax.training import Artifact, Fit, Stage, Table


@dataclass(frozen=True)
class GenerativeReplay(WithGenerator):
    """Trains one model, which replays what the generators of the earlier domains wrote.

    Attributes:
        generator: Learns to write each domain's questions.

    Example:
        >>> from lljax.experts import DomainGenerator, GenerativeReplay
        >>> GenerativeReplay(DomainGenerator("google/flan-t5-small", samples=500)).name
        'generative_replay'
    """

    generator: DomainGenerator = field(default_factory=DomainGenerator)
    needs = ("one_pass", "questions")

    def configure(self, stage: Stage, fit: Fit, state: list[Artifact] | None) -> Fit:
        def rows() -> Rows:
            questions = [each for part in state or () for each in questions_in(part)]
            return stage.runtime.format.labelled(questions)

        generated = Table("samples", {"train": rows}) if state else None
        return with_sparse_replay(fit, 1.0, generated).record(replayed=state or [])

    def consolidate(self, stage: Stage, model: Any, state: list[Artifact] | None) -> list[Artifact]:
        return [*(state or ()), Writer(self.generator, stage).write()]
