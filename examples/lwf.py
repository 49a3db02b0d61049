"""Learning without Forgetting (Li and Hoiem 2016), as a method from outside lljax."""

from dataclasses import dataclass

import gin
import jax
import jax.numpy as jnp
import numpy as np

from lljax.continual import cross_entropy


@gin.register
@dataclass(frozen=True)
class Lwf:
    """On the new task's examples, the old outputs keep to what the last model says."""

    strength: float = 1.0
    temperature: float = 2.0
    name = "lwf"
    scenarios = ("task", "class", "domain")

    def prepare(self, learner):
        def update(stage, previous):
            if stage == 0:
                return learner.fit(stage, previous)
            old = np.arange(learner.classifier.outputs) < learner.outputs.sizes[stage - 1]
            return learner.fit(
                stage,
                previous,
                inputs={"method": self},
                objective=self.objective,
                begin=lambda params: params | {"teacher": params, "old": old},
            )

        return update

    def objective(self, classifier, params, rows):
        loss, count, *statistics = cross_entropy(classifier, params, rows)
        student = classifier.scores(params, rows)[0] / self.temperature
        teacher = classifier.scores(params["teacher"], rows | {"seeds": None})[0] / self.temperature
        student, teacher = (jnp.where(params["old"], each, -1e9) for each in (student, teacher))
        drift = -(jax.nn.softmax(teacher) * jax.nn.log_softmax(student)).sum()
        return loss + self.strength * drift, count, *statistics
