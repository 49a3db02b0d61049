"""Reads the runs of a sweep, and chooses among a variant's settings by their dev scores."""

import dataclasses
import logging
import statistics
from collections.abc import Iterable, Sequence

from etils import epath

from lljax.errors import UserError
from lljax.metrics import summarize
from lljax.report.runs import Run, load_run, variant_fields
from lljax.report.text import printable
from lljax.store import buckets
from lljax.store.files import resolve
from lljax.store.sweep_layout import runs_of_arm, runs_of_sweep

logger = logging.getLogger(__name__)


def load_runs(*folders: epath.PathLike) -> list[Run]:
    """Reads the runs in some folders, and chooses the best point of each sweep's grids.

    Args:
        *folders: Folders of single runs, of whole sweeps, or of single variants of a sweep. The
            unfinished runs of a sweep or a variant are left out with a warning.

    Returns:
        The runs, in the order of the folders. A sweep's are in the order of its variants.

    Example:
        >>> from lljax.report import load_runs
        >>> [run.name for run in load_runs("runs/example")]
        ['finetune']
    """
    found = [(folder, _run_folders_in(buckets.path(folder))) for folder in folders]
    swept = of_sweep([each for _, within in found for each in within])
    # Differences are measured from the first variant. An old sweep did not record the order of
    # its variants, so there fine-tuning goes first.
    swept.sort(key=lambda run: (run.place, run.variant != "finetune"))
    runs = []
    for folder, within in found:
        if not within:
            runs.append(load_run(folder))
            continue
        own = [run for run in swept if run.folder in within]
        # Only the folder of a whole sweep should hold all its runs, and not that of one variant.
        counts = [run.sweep_runs for run in own if run.folder.parent != buckets.path(folder)]
        planned = max(counts, default=0)
        if len(own) < planned:
            line = "%s has %d of its %d runs. Any that finish later may change its choices."
            logger.warning(line, printable(folder), len(own), planned)
        runs += own
    return runs


def _run_folders_in(root: epath.Path) -> list[epath.Path]:
    """Lists the runs in a sweep's or a variant's folder. Any other folder has none."""
    if not root.is_dir() or (root / "manifest.json").exists():
        return []
    return sorted([*runs_of_arm(root, "manifest.json"), *runs_of_sweep(root, "manifest.json")])


def of_sweep(folders: Sequence[epath.Path]) -> list[Run]:
    """Reads the finished runs among a sweep's run folders, and warns of the others."""
    runs = [load_run(each) for each in folders if (each / "results.json").exists()]
    finished = {run.folder: run for run in runs if run.is_finished}
    if folders and not finished:
        raise UserError(printable(f"No run in {folders[0].parent.parent} has finished."))
    if unfinished := [printable(each) for each in folders if each not in finished]:
        line = "Left out, since they diverged or have not finished: %s"
        logger.warning(line, ", ".join(unfinished))
    return by_variant([*finished.values()])


def by_variant(runs: Sequence[Run]) -> list[Run]:
    """Names runs after their variants, and chooses the best point of each variant's grid.

    Args:
        runs: Runs whose folders are laid out as a sweep's are, in VARIANT/seed_N.

    Returns:
        The runs, grouped by variant. Those at any point of a grid but the best on dev data are
        marked `passed_over`.

    Example:
        >>> import shutil
        >>> from lljax.report import by_variant, load_run
        >>> folder = shutil.copytree("runs/example", "by_hand/small_batches/seed_0")
        >>> [run.name for run in by_variant([load_run(folder)])]
        ['small_batches']
    """
    runs = [dataclasses.replace(run, **variant_fields(resolve(run.folder))) for run in runs]
    methods: dict[tuple[str, str], set[str]] = {}
    for run in runs:
        methods.setdefault((run.sweep, run.variant), set()).add(run.method)

    # Several sweeps share a variant's grid, unless they use its name for different methods.
    grids: dict[tuple[object, ...], dict[str, list[Run]]] = {}
    for run in runs:
        is_over_models = any(each.startswith("MODEL=") for each in run.grid_point.split(", "))
        model = "" if is_over_models else run.model
        variant = run.variant, frozenset(methods[run.sweep, run.variant])
        grid = grids.setdefault((variant, run.setting, run.source, model), {})
        grid.setdefault(run.grid_point, []).append(run)

    marked = []
    for grid in grids.values():
        best = _best_point(grid)
        for point, repeats in grid.items():
            if best is None or point == best:
                marked += repeats
            else:
                # A grid over models has one table of dev scores, which is the chosen model's.
                model = grid[best][0].model
                marked += [dataclasses.replace(r, passed_over=True, model=model) for r in repeats]
    return marked


def _best_point(grid: dict[str, list[Run]]) -> str | None:
    """Returns the point with the best mean dev score, or None if there are no dev scores.

    Only the points with the most runs compete, so that none wins by having only its lucky seeds.
    """
    scores = {point: [*_dev_averages(runs)] for point, runs in grid.items()}
    if not any(scores.values()):
        return None
    return max(scores, key=lambda key: (len(scores[key]), statistics.fmean(scores[key] or [0])))


def _dev_averages(runs: Iterable[Run]) -> Iterable[float]:
    averages = (summarize(run.dev[run.dev_metric])["average"] for run in runs if run.dev_metric)
    return (average for average in averages if average is not None)
