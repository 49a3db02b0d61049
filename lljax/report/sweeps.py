"""Reads the runs of a sweep, and chooses among a variant's settings by their dev scores."""

import collections
import dataclasses
import logging
import statistics
from collections.abc import Iterable, Sequence

from etils import epath

from lljax.errors import UserError
from lljax.metrics import summarize
from lljax.report.runs import Run, load_run
from lljax.report.text import printable
from lljax.store import buckets
from lljax.store.sweep_layout import runs_of_arm, runs_of_sweep, split_arm

logger = logging.getLogger(__name__)


def load_runs(*folders: epath.PathLike) -> list[Run]:
    """The runs in `folders`. A sweep's folder, or a variant's, gives all its finished runs.

    Example:
        >>> from lljax.report import load_runs
        >>> len(load_runs("runs/example"))
        1
    """
    found = [(folder, _repeats_in(buckets.path(folder))) for folder in folders]
    repeats = [each for _, within in found for each in within]
    # A sweep whose runs do not record their places is set against fine-tuning, if it has that.
    swept = sorted(of_sweep(repeats), key=lambda run: (run.place, run.variant != "finetune"))
    runs = []
    for folder, within in found:
        if not within:
            runs.append(load_run(folder))
            continue
        own = [run for run in swept if run.folder in within]
        planned = max(
            (r.sweep_runs for r in own if r.folder.parent != buckets.path(folder)), default=0
        )
        if len(own) < planned:
            line = "%s has %d of its %d runs. Any that finish later may change its choices."
            logger.warning(line, printable(folder), len(own), planned)
        runs += own
    return runs


def _repeats_in(root: epath.Path) -> list[epath.Path]:
    if not root.is_dir() or (root / "manifest.json").exists():
        return []
    return sorted([*runs_of_arm(root, "manifest.json"), *runs_of_sweep(root, "manifest.json")])


def of_sweep(folders: Sequence[epath.Path]) -> list[Run]:
    runs = [load_run(each) for each in folders if (each / "results.json").exists()]
    finished = {run.folder: run for run in runs if run.is_finished}
    if folders and not finished:
        raise UserError(printable(f"No run in {folders[0].parent.parent} has finished."))
    if left := [printable(each) for each in folders if each not in finished]:
        logger.warning("Left out, since they diverged or have not finished: %s", ", ".join(left))
    return by_variant([*finished.values()])


def by_variant(runs: Sequence[Run]) -> list[Run]:
    """Renames the `runs` of a sweep, in VARIANT/seed_N, so that each variant gets its own row.

    Of the settings in a variant's grid, all but the best on dev data are marked `passed_over`.

    Example:
        >>> from lljax.report import by_variant, compare, load_run
        >>> comparisons = compare(by_variant([load_run("runs/example")]))
    """
    places = [split_arm(printable(run.folder.parent.name)) for run in runs]
    variants = {(run.method, variant) for run, (variant, _) in zip(runs, places, strict=True)}
    counts = collections.Counter(method for method, _ in variants)
    grids: dict[tuple[str, ...], dict[str, list[Run]]] = {}
    for run, (variant, settings) in zip(runs, places, strict=True):
        model = "" if ",MODEL=" in f",{settings}" else run.model
        grid = grids.setdefault((variant, run.setting, run.source, model), {})
        grid.setdefault(settings, []).append(run)
    named = []
    for (variant, *_), grid in grids.items():
        best = _best(grid)
        for settings, repeats in grid.items():
            for run in repeats:
                is_shared = counts[run.method] > 1 and variant != run.method
                parts = (run.method, variant * is_shared, settings)
                name, lost = ", ".join(filter(None, parts)), best not in (None, settings)
                # A grid over models has one table of dev scores, which is the chosen model's.
                model = grid[best][0].model if best and lost else run.model
                named.append(
                    dataclasses.replace(
                        run, method=name, variant=variant, passed_over=lost, model=model
                    )
                )
    return named


def _best(grid: dict[str, list[Run]]) -> str | None:
    """Only those with the most runs compete, so that none wins by its luckier seeds."""
    scores = {settings: [*_dev_averages(runs)] for settings, runs in grid.items()}
    if not any(scores.values()):
        return None
    return max(scores, key=lambda key: (len(scores[key]), statistics.fmean(scores[key] or [0])))


def _dev_averages(runs: Iterable[Run]) -> Iterable[float]:
    averages = (summarize(run.dev[run.dev_metric])["average"] for run in runs if run.dev_metric)
    return (average for average in averages if average is not None)
