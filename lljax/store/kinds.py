"""Telling a folder that was given to the wrong command."""

from etils import epath

from lljax.errors import UserError
from lljax.store.sweep_layout import runs_of_arm, runs_of_sweep

_NOUNS = {"index": "an index", "classifier": "a classifier", "run": "a run"}
_PRODUCTS = {
    "index": "an index. It is for `lljax index`, `lljax serve` and `lljax mcp`.",
    "classifier": "a classifier. It is for `lljax classifier` and `lljax serve`.",
}


def refuse_another_kind(folder: epath.PathLike, wanted: str) -> None:
    """If lljax made the folder, and it is not of the kind `wanted`, says what it is and is for.

    Args:
        folder: One that the caller could not open.
        wanted: "index", "classifier" or "run".
    """
    try:
        kind, about = _recognised(epath.Path(folder))
    except OSError:  # The caller's own message is left to say it.
        return
    if kind not in (None, wanted):
        raise UserError(f"{folder} is not {_NOUNS[wanted]}, but {about}")


def _recognised(folder: epath.Path) -> tuple[str | None, str]:
    for kind, about in _PRODUCTS.items():
        if (folder / f"{kind}.json").exists() and (folder / f"{kind}.parts").exists():
            return kind, about
    if (folder / "phases.json").exists():
        predicts = " and `lljax predict`" * (folder / "predictor.json").exists()
        return "run", f"a run. It is for `lljax report`{predicts}."
    for what, find in (("a sweep", runs_of_sweep), ("a sweep's variant", runs_of_arm)):
        if runs := find(folder):
            return "sweep", (
                f"{what}. It is for `lljax report`. "
                f"Other commands take one of its runs, such as {runs[0]}"
            )
    return None, ""
