"""Our side of sama.py."""

import sys

from harness import serve

from lljax import process

process.set_up()

import numpy as np  # noqa: E402

from lljax.data.tasks import Benchmark, Task  # noqa: E402
from lljax.pretraining import PruningStudy, SamaPruning  # noqa: E402
from lljax.training import Run  # noqa: E402
from lljax.training.stepper import Stepper  # noqa: E402

case, way = sys.argv[1:]
model, shape = ("mlp", (28, 28)) if case == "mlp" else ("timm/resnet18.a1_in1k", (32, 32, 3))
examples = (
    np.random.default_rng(0).integers(256, size=(3200, *shape), dtype="u1"),
    [*range(10)] * 320,
)
tasks = Benchmark(case, [Task.of(case, examples, examples, dev_share=0)])
trainer = PruningStudy(tasks, model, learning_rate=0.01, batch_size=64)._prepare(Run("unused"))
fit = trainer.plain_fit(10**6, trainer.batches("timing"))
fit = SamaPruning().search(trainer, 10**6) if way == "sama" else fit
stepper = Stepper(fit, trainer.stage.run.partitioner)


def run(steps):
    for start in steps[:: fit.execution.steps_per_call]:
        losses = stepper.advance(stepper.prepare(range(start, steps.stop)))
    return {"loss": float(losses["loss"][-1])}


serve(run)
