"""Sparse replay of generated samples, in place of a memory of real ones."""

from dataclasses import dataclass, field

from lljax.errors import UserError
from lljax.experts.generator import DomainGenerator, Writer, questions_in
from lljax.memory import Rows
from lljax.streams.methods import Update
from lljax.streams.online import Online, OnlineLearner
from lljax.streams.predictors import Plain
from lljax.streams.spans import Spans
from lljax.streams.stream import Stream
from lljax.training import Artifact


@dataclass(frozen=True)
class GenerativeReplay:
    """One model, which replays what the generators of the earlier domains wrote."""

    generator: DomainGenerator = field(default_factory=DomainGenerator)
    name = "generative_replay"

    def plan(self) -> "GenerativeReplay":
        return self

    def prepare(self, stream: Stream) -> Update:
        if not isinstance(problem := stream.problem, Spans):
            raise UserError(f"{self.name} is for domains of questions.")
        writer, learner = Writer(self.generator, stream), OnlineLearner(Online(replay=1.0), stream)
        samples: list[Artifact] = []

        def replayed() -> Rows:
            return problem.labelled([each for part in samples for each in questions_in(part)])

        def update(stage: int) -> Plain:
            if stage:
                samples.append(writer.write(stage - 1))
            return Plain(learner.fit(stage, replayed if samples else None, samples))

        return update
