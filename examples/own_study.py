"""A study of one's own: a tiny language model learns to copy, then to reverse, then to sort."""

from dataclasses import dataclass

import numpy as np
import optax

from lljax import Method, Run
from lljax.memory import Reservoir
from lljax.methods import ExperienceReplay, Finetune
from lljax.models.decoder import tiny_decoder
from lljax.problems import NextTokens
from lljax.study import Study
from lljax.training import Epochs, Table

SKILLS = {"copy": list, "reverse": lambda digits: digits[::-1], "sort": sorted}
PROBLEM, ADAM = NextTokens(tiny_decoder(vocab_size=16)), optax.adam(3e-3)


def examples(number, skill, count, seed):
    """Each prompt is three digits, as the tokens 1 to 10, and then a token that names the skill."""
    prompts = np.random.default_rng([number, seed]).integers(1, 11, (count, 3)).tolist()
    return PROBLEM.encode([([*digits, 11 + number], skill(digits)) for digits in prompts], 8)


@dataclass(frozen=True)
class Skills(Study):
    method: Method
    steps: int = 400
    optimizer: optax.GradientTransformation = ADAM
    seed: int = 0
    problem_types = (NextTokens,)

    def stages(self, run):
        parts = []
        for number, (name, skill) in enumerate(SKILLS.items()):
            train, test = examples(number, skill, 500, 0), examples(number, skill, 100, 1)
            parts.append((Table(name, {"train": train, "test": test}), PROBLEM))
        return self.stages_of(run, parts)

    def plain_fit(self, stage):
        source = Epochs([stage.data], batch_size=32, steps_each=self.steps)
        return stage.fit_on(source, self.optimizer)


if __name__ == "__main__":
    for method in (Finetune(), ExperienceReplay(Reservoir(200))):
        with Run(f"runs/skills/{method.name}") as run:
            print(method.name, Skills(method).run(run)["metrics"]["exact_match"]["average"])
