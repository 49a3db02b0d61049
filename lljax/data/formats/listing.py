"""Lists a user's folder, without hidden files or those left by an archive, Office or Python."""

import re
from collections.abc import Iterable
from pathlib import Path


def folders_in(folder: Path) -> list[Path]:
    """Returns the visible folders directly inside `folder`, in natural order."""
    names = (path.name for path in folder.iterdir() if path.is_dir())
    return [folder / name for name in in_natural_order(names) if not is_hidden(name)]


def files_in(folder: Path) -> list[Path]:
    """Returns the visible files at any depth. A link to a folder is listed, and not followed."""
    files = []
    for path in folder.rglob("*"):
        is_visible = not any(map(is_hidden, path.relative_to(folder).parts))
        if is_visible and (path.is_symlink() or not path.is_dir()):
            files.append(path)
    return sorted(files)


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Sorts names with their numbers compared by value, so that task2 comes before task10."""

    def key(name: str) -> tuple[str, str]:
        padded = re.sub(r"\d+", lambda number: number[0].zfill(20), name.casefold())
        return padded, name

    return sorted(names, key=key)


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "__pycache__")
