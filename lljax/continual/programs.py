"""The device programs of a classification study, from two made-up tasks."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lljax.data.tasks import Benchmark, Task
from lljax.data.tasks.task import input_shape
from lljax.models.checkpoints.published import stand_in
from lljax.training import Ewc, Partitioner
from lljax.training.programs import FitPrograms, Program, ShapesRun, first

_CLASSES = 50  # In each task. No benchmark of the thesis has more than 100 in all.


def programs(study: Any, partitioner: Partitioner) -> Iterator[Program]:
    """Those of the first task, and of a later one, in which the methods are at work."""
    shape = getattr(study.tasks, "planned_shape", None)
    if shape is None:
        shape = input_shape(study.tasks.load().tasks)
    if shape:
        inputs = np.zeros((_CLASSES, *shape), np.uint8 if len(shape) == 3 else np.float32)
    else:
        inputs = np.array(["a " * study.max_length] * _CLASSES, object)
    tasks = []
    for name in ("First task", "Later task"):
        split = inputs, [f"{name} {label}" for label in range(_CLASSES)]
        tasks.append(Task.of(name, split, split, split))
    changes = {"model": stand_in(study.model), "match_domains_by": "position", "allow_unused": True}
    study = replace(study, tasks=Benchmark("", tasks), initialization=None, **changes)
    study.rehearse(stages := study.check(run := ShapesRun(partitioner)))

    for name, fit in run.fits.items():
        yield from (shapes := FitPrograms(fit, partitioner)).training(name.removesuffix("/train"))
    if not run.fits:  # The method only runs the model.
        shapes = FitPrograms(stages[-1].plain_fit(), partitioner)
    row = first(stages[-1].ready(stages[-1].rows()))
    if any(isinstance(method, Ewc) for method in study.methods):
        yield shapes.fisher("Fisher", row)
    logits, size = stages[-1].problem.logits, study.eval_batch_size
    evaluation = shapes.mapping("Evaluation", logits, {"inputs": row["inputs"]}, size)
    yield evaluation if run.fits else evaluation._replace(bytes_beside=0)
