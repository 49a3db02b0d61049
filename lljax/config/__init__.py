"""Builds an `Experiment` from gin files and bindings."""

from collections.abc import Sequence

import gin

from lljax import configurables
from lljax.config import effects, parsing
from lljax.config.usage import EXPERIMENT
from lljax.configurables import Experiment
from lljax.flags import Override

__all__ = ["Experiment", "load_experiment", "load_sweep"]


def load_experiment(
    files: Sequence[str], bindings: Sequence[str | Override] = (), search_paths: Sequence[str] = ()
) -> tuple[Experiment, str]:
    """Builds the `Experiment` that some gin files and bindings configure.

    A binding that has no effect is refused, unless it comes from a packaged file.

    Args:
        files: The gin files, with a whole config first and any overlays after it. Later ones win.
        bindings: Gin statements, which win over the files.
        search_paths: Folders to look for files in, after the working folder and before the
            packaged configs.

    Returns:
        The `Experiment`, and its whole config as gin text.

    Example:
        >>> from lljax.config import load_experiment
        >>> experiment, text = load_experiment(["small/split_mnist.gin"], ["ORDER = 3"])
        >>> experiment.study.tasks.order
        3
    """
    lines = _lines(bindings)
    with parsing.as_user_error():
        effects.check_effects(files, lines, search_paths)
    experiment, text = _build(files, lines, search_paths)
    if not experiment.sweep:  # In a sweep, it is enough that one variant reads a flag.
        effects.check_flags(experiment.study, files, lines)
    return experiment, text


def load_sweep(
    whole: Experiment,
    files: Sequence[str],
    bindings: Sequence[str | Override] = (),
    search_paths: Sequence[str] = (),
) -> list[tuple[Experiment, str]]:
    """Builds the `Experiment` of each run of a sweep.

    Args:
        whole: The experiment that `load_experiment` returned for the same files and bindings.
        files: The gin files, with a whole config first and any overlays after it. Later ones win.
        bindings: Gin statements, which win over the files.
        search_paths: Folders to look for files in, after the working folder and before the
            packaged configs.

    Returns:
        The `Experiment` and the gin text of each run. The list is empty if `whole` is not a sweep.

    Example:
        >>> from lljax.config import load_experiment, load_sweep
        >>> gin = ["small/split_mnist.gin"], ["Experiment.sweep = @Sweep()", "Sweep.seeds = [0, 1]"]
        >>> [each.run.folder.name for each, _ in load_sweep(load_experiment(*gin)[0], *gin)]
        ['seed_0', 'seed_1']
    """
    plan = whole.sweep.runs(whole.run.folder, whole.run.reuse) if whole.sweep else ()
    lines = _lines(bindings)
    return [_build(files, [*variant, *lines, *own], search_paths) for variant, own in plan]


def restore(text: str) -> None:
    """Loads a run's config into gin again, for the user's configurables that the run will call."""
    gin.clear_config()
    gin.parse_config(text)


def _lines(bindings: Sequence[str | Override]) -> list[str]:
    return [parsing.statement(*each) if isinstance(each, Override) else each for each in bindings]


def _build(
    files: Sequence[str], lines: Sequence[str], search_paths: Sequence[str]
) -> tuple[Experiment, str]:
    with parsing.as_user_error():
        effects.check_complete(parsing.parse(files, lines, search_paths))
        text = gin.config_str()
        # A whole config binds the settings of every method and model that may be laid over it.
        for name in configurables.__all__:
            if hasattr(getattr(configurables, name), "allow_unused"):
                gin.bind_parameter(f"lljax.{name}.allow_unused", True)
        return gin.get_configurable(EXPERIMENT)(), text
