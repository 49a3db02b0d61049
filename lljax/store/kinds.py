"""Recognises a folder that was given to the wrong command, and names the right one."""

from etils import epath

from lljax.errors import UserError
from lljax.store.sweep_layout import runs_of_arm, runs_of_sweep

_NOUNS = {"index": "an index", "classifier": "a classifier", "run": "a run"}
_NOUNS |= {"language_model": "a language model's folder"}
_PRODUCTS = {
    "index": "an index. It is for `lljax index`, `lljax serve` and `lljax mcp`.",
    "classifier": "a classifier. It is for `lljax classifier` and `lljax serve`.",
}


def refuse_another_kind(folder: epath.PathLike, wanted: str) -> None:
    """Raises a `UserError` if lljax made the folder, but as another kind than `wanted`.

    The message says what the folder is, and which commands take it.

    Args:
        folder: A folder that the caller could not open.
        wanted: The kind that the caller needs, such as "index", "classifier" or "run".
    """
    try:
        kind, about = _recognise(epath.Path(folder))
    except OSError:  # The caller reports a folder that cannot be read.
        return
    if kind not in (None, wanted):
        raise UserError(f"{folder} is not {_NOUNS[wanted]}, but {about}")


def _recognise(folder: epath.Path) -> tuple[str | None, str]:
    """Returns a folder's kind and a description of it, or (None, "") if lljax did not make it."""
    for kind, about in _PRODUCTS.items():
        if (folder / f"{kind}.json").exists() and (folder / f"{kind}.parts").exists():
            return kind, about
    if (folder / "language_model.json").exists():
        return "language_model", "a language model's folder. It is for `lljax lm`."
    if (folder / "phases.json").exists():
        if (folder / "predictor.json").exists():
            return "run", "a run. It is for `lljax report` and `lljax predict`."
        return "run", "a run. It is for `lljax report`."
    for what, find in (("a sweep", runs_of_sweep), ("a sweep's variant", runs_of_arm)):
        if runs := find(folder):
            return "sweep", (
                f"{what}. It is for `lljax report`. "
                f"Other commands take one of its runs, such as {runs[0]}"
            )
    return None, ""
