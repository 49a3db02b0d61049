"""The models and losses of a classification run."""

import functools
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from jax.tree_util import Partial

from lljax.continual.samples import sample_splits
from lljax.data import SPLITS
from lljax.data.tasks import TaskSource, sources
from lljax.errors import require
from lljax.memory import Rows
from lljax.methods.supervised_init import PHASE, STAGE
from lljax.models import trees
from lljax.models.trees import Params
from lljax.problems import stored
from lljax.problems.classify import label_losses
from lljax.run_folder import RunFolder

_CHUNK = 32  # Examples whose activations are held at once.
_EXAMPLES = 256  # Of each split, where the run has kept none.


class FinishedRun:
    """A run's models, and each task's loss as a function of them. `lljax analyze` measures these.

    A loss is on the examples that the run has kept, or else on a fixed sample of its data.

    Args:
        run_dir: The run folder, of which only JSON and arrays are read.
        tasks: The run's source of tasks, or the folder where its DATA_DIR is now. By default, the
            data is read where the run read it.
        model: The study's own model, or where its MODEL is now.
        accept_changed_code: Whether your own may have been edited since.

    Attributes:
        stages: The tasks that have been learnt and scored.
    """

    def __init__(
        self,
        run_dir: epath.PathLike,
        tasks: TaskSource | str | None = None,
        model: Any = None,
        accept_changed_code: bool = False,
    ):
        self._run, self._tasks = RunFolder(run_dir, "classification"), tasks
        self.folder, self.manifest = self._run.folder, self._run.manifest
        self.stages = self._run.scored_stages()
        require(
            f"{self.stages[0]}/features" not in self._run.phases,
            f"{self.folder} fitted a head to frozen features, so it has no loss landscape.",
        )
        require(
            self._run.predictor()["predictor"]["kind"] != "Encoded",
            f"{self.folder} has a method with an encoder of its own, such as prompts. A run folder "
            "does not hold that code, so its loss cannot be measured.",
        )
        self._has_initial = f"{STAGE}/{PHASE}" in self._run.phases
        runtime = stored.load_runtime(self._run, model, accept_changed_code)
        self._is_drawn = (
            self.manifest.get("pretrained") is False and self.manifest["body"]["kind"] != "nnx"
        )
        body = runtime.problem.body
        if body.config:  # A bfloat16 body would round away the small steps that the measures take.
            body = replace(body, config=replace(body.config, dtype="float32"))
        self.problem = replace(runtime.problem, body=body)
        self._format: Any = runtime.format
        self._sample = functools.cache(self._read_sample)

    def stage(self, name: str) -> str:
        """Returns the task of this name, or at this place from 1."""
        places = {str(place): stage for place, stage in enumerate(self.stages, 1)}
        require(
            name in self.stages or name in places,
            f"There is no finished task {name!r}. Give one of {', '.join(self.stages)}, or its "
            f"place from 1 to {len(places)}.",
        )
        return name if name in self.stages else places[name]

    def model(self, name: str) -> str:
        """Returns what `stage` does, or "initial" for the model before the first task."""
        is_initial = name == STAGE and (self._has_initial or self._is_drawn)
        return name if is_initial else self.stage(name)

    def params(self, model: str) -> Params:
        """Returns the model after a stage. Its variances are logarithms, so any blend is valid."""
        whole = self.stored_params(model)
        return _on_variances(lambda variance: np.log(np.maximum(variance, 1e-30)), whole)

    def stored_params(self, model: str) -> Params:
        """Returns the model after a stage, as the problem takes it."""
        initial = self._run.artifact(STAGE, PHASE).load() if self._has_initial else None
        if model in self.stages:
            return self.problem.allocate(self._run.scored_model(model).params(), initial)
        params = initial or {"body": self._format.backbone.params()}
        if adapters := self._run.scored_model(self.stages[0]).params().get("lora"):
            params = params | {"lora": jax.tree.map(np.zeros_like, adapters)}
        return self.problem.allocate(params, initial)

    def split(self, task: str, wanted: str | None) -> str:
        """Returns the split `wanted`, or else "dev" if the task has one and "test" if not."""
        kept = self._sample(task)
        require(wanted in (None, *kept), f"{task} has no {wanted} data. Use {' or '.join(kept)}.")
        return wanted or ("dev" if "dev" in kept else "test")

    def loss(self, task: str, split: str, after: str) -> Partial:
        """Returns the mean loss on a task's examples, as a function of what `params` returns.

        An example may have the classes that it could `after` that stage.
        """
        own, later = map(self.stages.index, (task, after))
        class_mask = self._format.outputs.class_masks(max(own, later))[own]
        rows = self._sample(task)[split]
        rows = rows | {"inputs": self.problem.body.without_padding(np.asarray(rows["inputs"]))}
        count = len(rows["labels"])
        places = np.arange(count + -count % _CHUNK).reshape(-1, _CHUNK)
        chunks = {key: array[places % count] for key, array in rows.items()}
        chunks["weights"] = ((places < count) / count).astype(np.float32)
        return Partial(self._mean_loss, *jax.device_put((chunks, class_mask)))

    def minimum(self, task: str, split: str) -> tuple[Partial, Params]:
        """Returns the task's loss over the trained parameters, and their values after the task."""
        statistics, trained = trees.split(self.params(task), self.problem.is_statistic)
        return Partial(_with_statistics, self.loss(task, split, task), statistics), trained

    def _mean_loss(self, chunks: Any, class_mask: jax.Array, params: Params) -> jax.Array:
        params = _on_variances(jnp.exp, params)

        @jax.checkpoint
        def of(rows: Any) -> jax.Array:
            scores = self.problem.logits(params, rows)
            return label_losses(scores, rows | {"class_mask": class_mask}) @ rows["weights"]

        return jax.lax.map(of, chunks).sum()

    def _read_sample(self, name: str) -> dict[str, Rows]:
        if f"{name}/sample" in self._run.phases:
            return self._run.artifact(name, "sample").load()
        place, task = self.stages.index(name), self._source.get(name)
        digests = task and {split: getattr(task, split).fingerprint for split in SPLITS}
        require(
            task and digests == self.manifest["tasks"][place].get("digests", digests),
            f"The data of {name} is gone, or is not what {self.folder} learnt. Give the folder "
            "where it is now as --data-dir.",
        )
        splits = {split: self._format.labelled(getattr(task, split), place) for split in SPLITS}
        return sample_splits(name, splits, _EXAMPLES)

    @functools.cached_property
    def _source(self) -> dict[str, Any]:
        source: Any = self._tasks
        if not hasattr(source, "load"):
            require(
                self.manifest.get("tasks_from"),
                f"{self.folder} does not say where its data is, since that came from Python. Give "
                "the tasks to lljax.continual.FinishedRun, or run the study again with "
                "kept_examples=256, which trains nothing anew.",
            )
            source = sources.from_json(self.manifest["tasks_from"], source)
        load = getattr(source, "load_after", lambda _: source.load())
        return {task.name: task for task in load(self.stages).tasks}


def _on_variances(function: Any, params: Params) -> Params:
    variances, rest = trees.split(params, lambda path: path.endswith("/var"))
    return trees.merge(rest, jax.tree.map(function, variances))


def _with_statistics(loss: Partial, statistics: Params, trained: Params) -> jax.Array:
    return loss(trees.merge(statistics, trained))
