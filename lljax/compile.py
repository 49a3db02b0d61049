"""`python -m lljax.compile --gin_file=CONFIG`: whether a config fits a TPU, found without one."""

import argparse
import dataclasses
import functools
import json
import os
import sys
from collections.abc import Sequence
from typing import Any

from lljax import process
from lljax.errors import exit_on_user_error, require
from lljax.flags import parse_with_gin_flags

_LINE = "{:36}{:>10}{:>13}{:>10}{:>16}{:>6}"
_ONLY_LOWERED = (
    "The programs are lowered, not compiled, so their peak memory is not known.\n"
    "To compile them for a v4: pip install --constraint constraints.txt '.[tpu]'"
)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m lljax.compile",
        description="Compile each phase of a config for a TPU slice, and report its peak memory "
        "and FLOPs. It needs no TPU. Without libtpu, phases are only lowered. The exit status is 1 "
        "if one does not fit.",
    )
    parser.add_argument("--topology", default="v4-8", help="v4-8 (four chips), v4-16, v5e-8, ...")
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="the phases with this in their name"
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    flags = parse_with_gin_flags(parser, argv)
    os.environ.update(JAX_PLATFORMS="cpu", JAX_ENABLE_COMPILATION_CACHE="false")
    os.environ.update(process.WITHOUT_TPU, TPU_WORKER_ID="0", ALLOW_MULTIPLE_LIBTPU_LOAD="1")
    process.set_up()
    with exit_on_user_error():
        from lljax import config
        from lljax.training import tpu

        chips = tpu.Slice.named(flags.topology)
        devices = chips.devices()
        # Data is read where its sizes are not set. Only a flag may have it downloaded for that.
        bindings = ["DOWNLOAD = False", *flags.gin_bindings]
        experiment, _ = config.load_experiment(flags.gin_file, bindings, flags.gin_search_paths)
        partitioner = dataclasses.replace(experiment.run.partitioner, devices=devices)
        programs = list(experiment.study.programs(partitioner))
        names = ", ".join(program.name for program in programs)
        programs = [program for program in programs if flags.only in program.name]
        require(programs, f"No phase has {flags.only!r} in its name. They are: {names}.")

        say = functools.partial(print, file=sys.stderr if flags.json else sys.stdout, flush=True)
        say(f"{flags.topology}: {partitioner.mesh.size} chips of {chips.hbm_bytes >> 30} GiB")
        if not (compiles := chips.has_compiler):
            say(_ONLY_LOWERED)
        say(_LINE.format("Phase", "GiB held", "GiB at peak", "TFLOPs", "Host transfers", "Fits"))
        cost_of, costs = tpu.compiled_cost if compiles else tpu.lowered_cost, []
        for program in programs:
            costs.append(cost := cost_of(program, chips.hbm_bytes))
            say(_row(cost))

    steps = (cost for cost, program in zip(costs, programs, strict=True) if program.is_step)
    peak = max(cost.hbm_bytes_per_chip or 0 for cost in costs)
    summary = {
        "topology": flags.topology,
        "compiled": compiles,
        "fits": False if any(cost.fits is False for cost in costs) else compiles or None,
        "hbm_bytes_per_chip": peak if compiles else None,
        "flops_per_step": next((cost.flops for cost in steps), None),
        "phases": [cost._asdict() for cost in costs],
    }
    if flags.json:
        print(json.dumps(summary))
    if summary["fits"] is False:
        sys.exit(
            "It does not fit. Raise MODEL_SHARDS or the microbatches, turn on remat, or take a "
            "larger topology."
        )


def _row(cost: Any) -> str:
    return _LINE.format(
        cost.name,
        _figure(cost.argument_bytes_per_chip, 2**30),
        _figure(cost.hbm_bytes_per_chip, 2**30),
        _figure(cost.flops, 1e12),
        "-" if cost.host_transfers is None else cost.host_transfers,
        {True: "yes", False: "NO", None: "-"}[cost.fits],
    )


def _figure(value: float | None, unit: float) -> str:
    return "-" if value is None else f"{value / unit:.2f}"


if __name__ == "__main__":
    main()
