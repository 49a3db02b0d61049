"""Times one of our steps for accelerator.py, and writes its shapes for the peer."""

import json
import statistics
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path

from lljax import process

process.set_up()

import jax  # noqa: E402
from accelerator_fits import decoder_fit, dsi_fit  # noqa: E402

from lljax.models import t5_config  # noqa: E402
from lljax.models.decoder import DecoderConfig, tiny_decoder  # noqa: E402
from lljax.training import MeshPartitioner, devices  # noqa: E402
from lljax.training.stepper import Stepper  # noqa: E402

STEPS, TURNS = 10, 5


def case_of(case, is_tiny):
    """Returns the fit, and its model's config and sizes."""
    if case == "dsi":
        config = t5_config("random:tiny" if is_tiny else "google-t5/t5-base", "bfloat16")
        sizes = (
            {"docids": 100, "batch_size": 8} if is_tiny else {"docids": 100_000, "batch_size": 128}
        )
        return dsi_fit(config, **sizes), config, sizes | {"length": 32}
    config = tiny_decoder(64) if is_tiny else DecoderConfig(128_256, 2048, 32, 8, 64, 8192, 16)
    config = replace(config, dtype="bfloat16")
    sizes = {"batch_size": 2, "length": 16} if is_tiny else {"batch_size": 4, "length": 512}
    return decoder_fit(config, **sizes), config, sizes


def main(case, folder, teraflops):
    if float(teraflops):
        devices.TERAFLOPS[jax.devices()[0].device_kind] = float(teraflops)
    fit, config, sizes = case_of(case, is_tiny=jax.default_backend() == "cpu")
    shapes = asdict(config) | sizes | {"platform": jax.default_backend()}
    Path(folder, f"{case}.json").write_text(json.dumps(shapes))
    stepper = Stepper(fit.with_execution(steps_per_call=STEPS), MeshPartitioner(num_devices=1))
    turns = []
    for turn in range(TURNS + 1):
        start = time.perf_counter()
        losses = stepper.advance(stepper.prepare(range(turn * STEPS, (turn + 1) * STEPS)))
        if not jax.numpy.isfinite(losses["loss"]).all():
            sys.exit(f"The losses are {losses['loss']}.")
        turns.append(time.perf_counter() - start)
    seconds = statistics.median(turns[1:])
    report = {"seconds": seconds / STEPS, "compiling": turns[0] - seconds}
    report["share"] = stepper.least_seconds and stepper.least_seconds / seconds
    report["about"] = f"width {config.width}, {sizes['batch_size']} × {sizes['length']} tokens"
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
