"""`python -m lljax.train --gin_file=CONFIG`: runs an experiment, or resumes it."""

from __future__ import annotations

import argparse
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from lljax import process
from lljax.errors import Diverged, exit_on_user_error
from lljax.flags import parse_with_gin_flags

if TYPE_CHECKING:
    from etils import epath

logger = logging.getLogger("lljax")


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the experiment or the sweep that the flags describe, and prints its results."""
    parser = argparse.ArgumentParser(
        prog="python -m lljax.train",
        description="Run an experiment. The same command resumes it.",
        epilog="Try: --gin_file=dsi_pp_demo.gin, or add --gin_file=smoke.gin for a dry run.",
    )
    parser.add_argument(
        "--profile", action="store_true", help="record a profiler trace of a few steps of each fit"
    )
    group = parser.add_argument_group("several hosts", "Run the same command on each.")
    group.add_argument("--multiprocess", action="store_true", help="join the hosts of a TPU slice")
    group.add_argument(
        "--coordinator_address", metavar="HOST:PORT", help="without a TPU: the address of host 0"
    )
    group.add_argument(
        "--process_count", type=int, metavar="N", help="without a TPU: the number of hosts"
    )
    group.add_argument(
        "--process_index", type=int, metavar="I", help="without a TPU: this host's number, from 0"
    )
    flags = parse_with_gin_flags(parser, argv)
    cluster = (flags.coordinator_address, flags.process_count, flags.process_index)
    if cluster.count(None) not in (0, 3):
        parser.error("give all of --coordinator_address, --process_count and --process_index")
    if flags.coordinator_address and not 0 <= flags.process_index < flags.process_count:
        parser.error("--process_index counts from 0, and must be below --process_count")

    process.set_up()
    with exit_on_user_error():
        if flags.multiprocess or flags.coordinator_address:
            process.join_hosts(*cluster)
        else:
            process.open_devices()
        _run_and_report(flags)


def _run_and_report(flags: argparse.Namespace) -> None:
    from lljax import config, report, store
    from lljax.report.sweeps import of_sweep
    from lljax.store.sweep_layout import split_arm
    from lljax.training import devices, hosts

    logger.info("Devices: %s", devices.summary())
    source = (flags.gin_file, flags.gin_bindings, flags.gin_search_paths)
    top_level, text = config.load_experiment(*source)
    if top_level.needs_accelerator:
        devices.require_accelerator()
    root = top_level.run.folder
    if not store.is_local(root):
        # If this machine is preempted, the one that replaces it finds the compiled programs.
        process.keep_programs_in(str(root / "cache" / "xla"))

    # A sweep has a run for each arm (a variant at one point of its grid) and each seed. A single
    # experiment is treated as a sweep of one run with no arms.
    runs = config.load_sweep(top_level, *source) or [(top_level, text)]
    arms = [*top_level.sweep.arms] if top_level.sweep else []
    # Every arm is checked now, so that a mistake in the last shows before the first is trained.
    for experiment, text in runs[: len(arms)]:
        config.restore(text)
        experiment.study.check(experiment.run)
    if top_level.sweep:
        top_level.run.claim()

    folders: list[epath.Path] = []
    diverged: set[str] = set()
    for experiment, text in runs:
        folders.append(experiment.run.folder)
        if top_level.sweep:
            logger.info("\nRun %d of %d: %s", len(folders), len(runs), folders[-1])
        config.restore(text)
        experiment.run.profile |= flags.profile
        arm = folders[-1].parent.name if top_level.sweep else ""
        try:
            with experiment.run as run:
                run.publish("config.gin", text)
                if top_level.sweep:
                    run.publish("sweep.json", {"place": arms.index(arm), "runs": len(runs)})
                experiment.study.run(run)
        except Diverged as error:
            diverged.add(arm)
            variant, _ = split_arm(arm)
            arms_of_variant = {each for each in arms if split_arm(each)[0] == variant}
            if arms_of_variant <= diverged:
                raise  # Every point of this variant's grid has diverged.
            logger.warning("The grid's %s is passed over. %s", arm, str(error).splitlines()[0])
            continue
        hosts.on_writer(report.write_html)(run.folder)

    if top_level.sweep:
        comparisons = report.compare(of_sweep(folders))
        hosts.on_writer(store.write_text)(root / "report.html", report.comparison_page(comparisons))
        report.print_comparisons(comparisons)
    else:
        report.print_run(root)
    print(f"\nThe results are in {root}. Open report.html there for the curves.")


if __name__ == "__main__":
    main()
