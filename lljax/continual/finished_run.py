"""The models and losses of a classification run, from its folder alone."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from jax.tree_util import Partial

from lljax.continual import bodies
from lljax.continual.classifier import Classifier, is_statistic, label_losses
from lljax.continual.initialization import PHASE, STAGE
from lljax.errors import require
from lljax.training import Artifact, storage, trees
from lljax.training.ledger import open_run
from lljax.training.trees import Params

_CHUNK = 32  # Examples whose activations are held at once.


class FinishedRun:
    """Reads JSON and arrays only. `stages` names the tasks that have been learnt and scored."""

    def __init__(self, run_dir: epath.PathLike):
        self.folder = storage.resolve(run_dir)
        finished, manifest = open_run(self.folder, "classification")
        self._done, self.manifest = {entry.name for entry in finished}, manifest
        self._outputs = {task["name"]: task["outputs"] for task in manifest["tasks"]}
        self.stages = [name for name in self._outputs if f"{name}/scores" in self._done]
        require(self.stages, f"{run_dir} has not finished a task yet.")
        self._has_initial = f"{STAGE}/{PHASE}" in self._done
        count = 1 + max(map(max, self._outputs.values()))
        self.classifier = Classifier(bodies.from_json(manifest["body"]), count, manifest["seed"])

    def stage(self, name: str) -> str:
        """The task of this name, or at this place from 1."""
        places = {str(place): stage for place, stage in enumerate(self.stages, 1)}
        require(
            name in self.stages or name in places,
            f"There is no finished task {name!r}. Give one of {', '.join(self.stages)}, or its "
            f"place from 1 to {len(places)}.",
        )
        return name if name in self.stages else places[name]

    def model(self, name: str) -> str:
        """As `stage`, or "initial" for the starting point of a run that has an initialization."""
        return name if name == STAGE and self._has_initial else self.stage(name)

    def params(self, model: str) -> Params:
        """The model after a stage. Running variances are as logarithms, so any blend is valid."""
        whole = self.stored_params(model)
        return _on_variances(lambda variance: np.log(np.maximum(variance, 1e-30)), whole)

    def stored_params(self, model: str) -> Params:
        """The model after a stage, as the classifier takes it."""
        initial = self._load(STAGE, PHASE) if self._has_initial else None
        stored = initial
        if model in self.stages or not stored:
            stored = self._load(model, self._load(model, "scores")["model"])
        return self.classifier.allocate(stored, initial)

    def split(self, task: str, wanted: str | None) -> str:
        """The split to use: `wanted`, or else dev where the task has one and test where not."""
        require(f"{task}/sample" in self._done, f"{self.folder} has kept no examples of {task}.")
        kept = self._sample(task)
        require(wanted in (None, *kept), f"{task} has no {wanted} data. Use {' or '.join(kept)}.")
        return wanted or ("dev" if "dev" in kept else "test")

    def loss(self, task: str, split: str, after: str) -> Partial:
        """The mean loss on a task's kept examples, as a function of what `params` returns.

        The classes that compete are those that did `after` that stage.
        """
        rows, outputs = self._sample(task)[split], np.arange(self.classifier.outputs)
        seen = self.stages[: 1 + max(map(self.stages.index, (task, after)))]
        among = [task] if self.manifest["scenario"] == "task-incremental" else seen
        competing = np.isin(outputs, np.concatenate([self._outputs[name] for name in among]))
        rows["inputs"] = bodies.without_padding(self.classifier.body, rows["inputs"])
        count = len(rows["labels"])
        places = np.arange(count + -count % _CHUNK).reshape(-1, _CHUNK)
        chunks = {key: array[places % count] for key, array in rows.items()}
        chunks["weights"] = ((places < count) / count).astype(np.float32)
        return Partial(self._mean_loss, *jax.device_put((chunks, competing)))

    def minimum(self, task: str, split: str) -> tuple[Partial, Params]:
        """The task's loss over the trained parameters alone, and their values after that task."""
        statistics, trained = trees.split(self.params(task), is_statistic)
        return Partial(_with_statistics, self.loss(task, split, task), statistics), trained

    def _mean_loss(self, chunks: Any, competing: jax.Array, params: Params) -> jax.Array:
        params = _on_variances(jnp.exp, params)

        @jax.checkpoint
        def of(rows: Any) -> jax.Array:
            scores, _ = self.classifier.scores(params, rows)
            return label_losses(scores, rows | {"competing": competing}) @ rows["weights"]

        return jax.lax.map(of, chunks).sum()

    def _sample(self, task: str) -> dict[str, dict[str, np.ndarray]]:
        return self._load(task, "sample")

    def _load(self, stage: str, phase: str) -> Any:
        return Artifact(self.folder / "artifacts" / stage / phase, "").load()


def _on_variances(function: Any, params: Params) -> Params:
    variances, rest = trees.split(params, lambda path: path.endswith("/var"))
    return trees.merge(rest, jax.tree.map(function, variances))


def _with_statistics(loss: Partial, statistics: Params, trained: Params) -> jax.Array:
    return loss(trees.merge(statistics, trained))
