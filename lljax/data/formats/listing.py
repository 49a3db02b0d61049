"""What a user's folder holds, less what is hidden or was left by an archive, Office or Python."""

import re
from collections.abc import Iterable
from pathlib import Path


def folders_in(folder: Path) -> list[Path]:
    names = (path.name for path in folder.iterdir() if path.is_dir())
    return [folder / name for name in in_natural_order(names) if not is_hidden(name)]


def files_in(folder: Path) -> list[Path]:
    """Those at any depth. A link to a folder is listed, and not followed."""
    shown = (f for f in folder.rglob("*") if not any(map(is_hidden, f.relative_to(folder).parts)))
    return sorted(file for file in shown if file.is_symlink() or not file.is_dir())


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Sorted so that task2 comes before task10."""
    return sorted(
        names, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name.casefold()), name)
    )


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "__pycache__")
