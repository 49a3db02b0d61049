"""Our side of continual.py."""

import os
import sys
import tempfile
from dataclasses import replace

from harness import serve, with_compile_time

from lljax import process

os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
process.set_up()

import numpy as np  # noqa: E402

from lljax import config  # noqa: E402
from lljax.data.tasks import Benchmark, Task  # noqa: E402
from lljax.training.stepper import Stepper  # noqa: E402


def loop(case, data_dir, images, epochs):
    def run(seeds):
        with tempfile.TemporaryDirectory() as folder:
            settings = {
                "DATA_DIR": data_dir,
                "MODEL_DIR": folder,
                "SEED": seeds.start,
                "SplitMnist.dev_share": 0.0,
                "SplitMnist.images": images,
                "EPOCHS": int(epochs),
            } | ({"EWC_LAMBDA": 1} if case == "ewc" else {})
            files = ["small/split_mnist.gin", f"methods/{case}.gin"]
            experiment, _ = config.load_experiment(
                files, [f"{k} = {v!r}" for k, v in settings.items()]
            )
            with experiment.run as run:
                return {"accuracy": experiment.study.run(run)["metrics"]["accuracy"]["average"]}

    return run


def steps(case, dtype):
    generator = np.random.default_rng(0)
    if case == "resnet18":
        file, inputs = (
            "five_dataset_cv.gin",
            generator.integers(256, size=(64, 32, 32, 3), dtype=np.uint8),
        )
    else:
        file, inputs = "five_dataset_nlp.gin", ["river " * 200] * 32
    examples = inputs, np.arange(len(inputs)) % 10
    experiment, _ = config.load_experiment([file], ["IMAGE_SIZE = 32", f"DTYPE = {dtype!r}"])
    study = replace(
        experiment.study, tasks=Benchmark(case, [Task.of(case, examples, examples, dev_share=0)])
    )
    fit, partitioner = study.stages(experiment.run)[0].plain_fit(), experiment.run.partitioner
    stepper = Stepper(fit, partitioner)
    return lambda steps: {"loss": float(stepper.advance(stepper.prepare(steps))["loss"][0])}


if __name__ == "__main__":
    case, *settings = sys.argv[1:]
    if case in ("resnet18", "distilbert"):
        serve(with_compile_time(steps(case, *settings)), dtype=settings[0])
    else:
        serve(with_compile_time(loop(case, *settings)))
