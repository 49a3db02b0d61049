"""How experts answer: each example goes to that of the domain which it seems to be from."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lljax.memory import Rows
from lljax.memory.rows import sample, take
from lljax.problems.classify import Classify
from lljax.problems.predictors import Choices, Choose, Predictor, first_rows
from lljax.training import Artifact
from lljax.training.runtime import Runtime

_PLOTTED = 200  # Test examples of each domain.

# Each example's first input -> the stage of its domain
Route = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class ByDiscriminator:
    """A classifier of the first `length` tokens. With one domain, there is none."""

    model: Artifact | None
    length: int

    def start(self, runtime: Runtime) -> Route:
        if not self.model:
            return lambda inputs: np.zeros(len(inputs), int)
        problem, run = self._load(runtime, self.model)
        return lambda inputs: run(problem.predict, inputs)

    def features(self, runtime: Runtime, inputs: np.ndarray) -> np.ndarray:
        assert self.model
        problem, run = self._load(runtime, self.model)
        return run(problem.features, inputs)

    def _load(self, runtime: Runtime, model: Artifact) -> tuple[Classify, Callable[..., Any]]:
        params = runtime.pretrained | runtime.place(model.load())
        problem = Classify(runtime.problem.body, len(params["head"]["bias"]))

        def run(function: Callable[..., Any], inputs: np.ndarray) -> np.ndarray:
            return runtime.apply(function, params, {"inputs": inputs[:, : self.length]})

        return problem, run


@dataclass(frozen=True)
class ByClusters:
    """The domain of the nearest of the `centroids`, which each domain has committed."""

    centroids: tuple[Artifact, ...]

    def start(self, runtime: Runtime) -> Route:
        from scipy.spatial.distance import cdist

        each = [artifact.load()["centroids"] for artifact in self.centroids]
        stages, all_ = np.repeat(np.arange(len(each)), [*map(len, each)]), np.concatenate(each)
        return lambda inputs: stages[cdist(self.features(runtime, inputs), all_).argmin(1)]

    @staticmethod
    def features(runtime: Runtime, inputs: np.ndarray) -> np.ndarray:
        return runtime.apply(runtime.problem.mean_state, runtime.pretrained, {"inputs": inputs})


@dataclass(frozen=True)
class Routed(Predictor):
    """Answers each example with one of several models.

    Attributes:
        experts: A model for each stage.
        router: Chooses among them. With None, the predictor is told each example's task.
    """

    experts: tuple[Artifact, ...]
    router: ByDiscriminator | ByClusters | None = None

    @property
    def needs_task(self) -> bool:
        return self.router is None

    def start(self, runtime: Runtime) -> Choose:
        route = self.router.start(runtime) if self.router else None
        load = functools.lru_cache(1)(runtime.load)

        def choose(rows: Rows, task: int | None) -> Choices:
            inputs = first_rows(rows)["inputs"]
            stages = route(inputs) if route else np.full(len(inputs), task)
            owners = stages[rows["examples"]]
            parts = [
                runtime.logits(load(self.experts[stage]), take(rows, owners == stage))
                for stage in np.unique(stages)
            ]
            return Choices(np.concatenate(parts)[owners.argsort(kind="stable").argsort()], stages)

        return choose

    def plots(self, runtime: Runtime, tests: dict[str, Rows]) -> Sequence[dict[str, Any]]:
        """Returns a t-SNE plot of the test questions as the router sees them (Figure 4.2)."""
        from sklearn.manifold import TSNE

        if not self.router:
            return []
        generator = np.random.default_rng(0)
        parts = [sample(first_rows(rows), _PLOTTED, generator)["inputs"] for rows in tests.values()]
        features = self.router.features(runtime, np.concatenate(parts))
        embedding = TSNE(perplexity=min(30, len(features) - 1), init="random", random_state=0)
        points = np.split(embedding.fit_transform(features), np.cumsum([*map(len, parts)])[:-1])
        values = [part.astype(float).round(2).tolist() for part in points]
        title = "Test questions as the router sees them (t-SNE)"
        return [{"kind": "scatter", "title": title, "names": [*tests], "values": values}]
