"""From a declared fit to its step, its first state and its data. The one place that applies SAM."""

from collections.abc import Hashable
from typing import Any

import jax
import numpy as np
import optax

from lljax.errors import require
from lljax.fingerprint import digest
from lljax.models import trees
from lljax.models.trees import BATCH_AXIS, Params
from lljax.run_folder import Artifact
from lljax.training.batches import Batches
from lljax.training.fit import Fit
from lljax.training.objective import Objective
from lljax.training.partitioning import Partitioner, by_value
from lljax.training.sources import FitContext, Source
from lljax.training.step import Constants, TrainStep
from lljax.transforms import sam


def laid_out(fit: Fit, partitioner: Partitioner) -> Fit:
    """Returns `fit` with the layout of the devices among its settings, if that counts for it."""
    if not _is_per_shard(fit, partitioner):
        return fit
    return fit.record(sam_shards=partitioner.shards, sam_microbatches=fit.microbatches)


def step_of(fit: Fit, partitioner: Partitioner) -> TrainStep:
    shaping = optax.named_chain(*fit.transforms.items())
    per_shard = _is_per_shard(fit, partitioner)
    axis_name = BATCH_AXIS if per_shard else None
    optimizer = sam(fit.optimizer, fit.sam_rho or 0, objective=shaping, axis_name=axis_name)
    objective = Objective(fit.problem.for_tracing(), fit.losses, fit.view)
    weight = fit.replay_weight if fit.only_mixes_replay else 0.0
    return TrainStep(objective, optimizer, fit.held_out, per_shard=per_shard, replay_weight=weight)


def step_key(fit: Fit) -> Hashable:
    """Returns a key that fits share if their steps are one program for arrays of one shape."""
    methods = [record["method"] for record in fit.settings.get("methods", ())]
    methods = [method for method in methods if "code" in method]
    return (
        by_value(fit.problem),
        *((name, by_value(function), *rest) for name, (function, *rest) in fit.losses.items()),
        *((name, by_value(transform.update)) for name, transform in fit.transforms.items()),
        *(by_value(fit.optimizer.update), by_value(fit.view), fit.sam_rho or 0, fit.held_out),
        fit.only_mixes_replay,
        digest(methods),  # A user's method's functions read its settings, which may not be frozen.
    )


def arrays_of(fit: Fit) -> tuple[Params, Params | None, Constants]:
    """Returns the trained parameters, the running statistics that move, and all that is fixed."""
    changing, frozen = trees.split(fit.params(), fit.trainable)
    require(changing, "The fit's `trainable` accepts no parameter's path.")
    statistics, trained = trees.split(changing, fit.problem.is_statistic)
    require(
        not statistics or fit.microbatches == 1,
        "Batch statistics are of the whole batch, so this model cannot have microbatches.",
    )
    extras = jax.tree.map(_loaded, {name: dict(each) for name, each in fit.extras.items()})
    return trained, statistics or None, Constants(frozen, extras)


def open_batches(fit: Fit) -> dict[str, Batches]:
    """Reads the fit's data. A source that has no rows, such as an empty memory, is left out."""
    opened: dict[str, Batches] = {}
    for name in sorted(fit.batches, key=lambda name: name != "main"):
        # Where the main batches were given ready or as a function, they tell their own size.
        main = fit.main if isinstance(fit.main, Source) else opened.get("main")
        source = fit.batches[name]
        if isinstance(source, Source):
            batches = source.open(FitContext(fit.problem, fit.seed, main, fit.budget.steps))
        else:
            batches = source() if callable(source) else source
        require(
            not isinstance(batches, dict),
            f"The batches {name!r} are rows. Make a source of them with stage.batches(rows, name).",
        )
        if batches is not None:
            opened[name] = batches
    require("main" in opened, "The fit has no training rows.")
    return opened


def _is_per_shard(fit: Fit, partitioner: Partitioner) -> bool:
    return bool(fit.sam_rho) and partitioner.sam_per_shard and partitioner.shards > 1


def _loaded(extra: Any) -> Any:
    tree = extra.params() if isinstance(extra, Artifact) else extra() if callable(extra) else extra
    return jax.tree.map(lambda x: x if hasattr(x, "shape") else np.asarray(x), tree)
