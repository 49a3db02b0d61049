"""Our side of language.py."""

import os
import sys

from harness import serve, with_compile_time

from lljax import process

os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
process.set_up()

import numpy as np  # noqa: E402

from lljax import Run  # noqa: E402
from lljax.data.conversations import LanguageTask, Text  # noqa: E402
from lljax.data.tasks import Benchmark  # noqa: E402
from lljax.language import LanguageStudy  # noqa: E402
from lljax.problems import writing  # noqa: E402
from lljax.training.stepper import Stepper  # noqa: E402

from language import PAIRS, RESPONSE_TOKENS, STORIES  # isort: skip  # noqa: E402


def first_stage(model, dtype):
    task = LanguageTask.of("pairs", [Text.pair(*pair) for pair in PAIRS], [])
    study = LanguageStudy(Benchmark("pairs", [task]), model, dtype=dtype, row_length=256)
    return study.stages(Run(os.devnull))[0]


def lora_step(stage):
    assert stage.data.row_count == 1, "Each side must have all the pairs in each step."
    fit = stage.plain_fit()
    stepper, size = Stepper(fit, stage.run.partitioner), fit.execution.steps_per_call

    def run(steps):
        for start in steps[::size]:
            losses = stepper.advance(stepper.prepare(range(start, min(start + size, steps.stop))))
        return {"loss": float(np.asarray(losses["loss"])[0])}

    return run


def decode(stage):
    params = stage.runtime.place(stage.load(None))
    prompts = [stage.data.chat.prompt([("user", text)]) for text in STORIES]

    def run(_):
        written = writing.write(stage.runtime, params, prompts, RESPONSE_TOKENS)
        return {"tokens": sum(len(each.ids) for each in written)}

    return run


if __name__ == "__main__":
    case, model, dtype = sys.argv[1:]
    run = {"lora_step": lora_step, "decode": decode}[case](first_stage(model, dtype))
    serve(with_compile_time(run), dtype=dtype)
