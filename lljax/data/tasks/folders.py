"""Finds a user's files, laid out as DATA_DIR/TASK/train, test and dev."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

from lljax.data import formats
from lljax.data.formats.listing import files_in, folders_in
from lljax.errors import require

logger = logging.getLogger(__name__)

_SPLITS = {"train": ("train",), "dev": ("dev", "val", "valid", "validation"), "test": ("test",)}


def find_splits(
    data_dir: str | None, names: Sequence[str] | None, setting: str, learnt: Collection[str] = ()
) -> dict[str, dict[str, Path]]:
    """Finds the file or folder of each split of each task.

    Args:
        data_dir: The folder that has a folder for each task.
        names: The tasks to find. None finds all of them.
        setting: The name of the setting that gave `names`, for error messages.
        learnt: The tasks that a run has already trained on. Such a task is left out, with no
            error, if its training data is gone.

    Returns:
        For each task's name, the path of each split that it has.
    """
    require(data_dir, "Set DATA_DIR to a folder that has a folder for each task.")
    require(not isinstance(names, str), f"{setting} is a list of names, even of one.")
    root = Path(str(data_dir)).expanduser()
    require(root.is_dir(), f"{root} is not a folder. Check DATA_DIR.")
    listed = names or [folder.name for folder in folders_in(root)]
    require(
        listed and (names or not _find(root, "train")),
        f"{root} has no folders of tasks. Use DATA_DIR/TASK/train.csv.",
    )
    require(len(set(listed)) == len(listed), f"{setting} names a task twice.")
    gone = [name for name in learnt if not _has_training_data(root / name)]
    return {name: _splits(root / name, setting) for name in listed if name not in gone}


def _has_training_data(folder: Path) -> bool:
    train = _find(folder, "train") if folder.is_dir() else None
    return bool(train and (train.is_file() or files_in(train)))


def _splits(folder: Path, setting: str) -> dict[str, Path]:
    require(folder.is_dir(), f"{folder} is not a folder. Check {setting}.")
    paths = {split: path for split in _SPLITS if (path := _find(folder, split, warn=True))}
    require(
        "train" in paths,
        f"{folder} has no train data. Add train.csv, .tsv, .xlsx, .json or .jsonl, or a folder "
        f"train of images. If it is not a task, list the tasks in {setting}.",
    )
    return paths


def _find(folder: Path, split: str, *, warn: bool = False) -> Path | None:
    found = [
        path
        for path in sorted(folder.iterdir())
        if path.name.lower().removesuffix(".gz").removesuffix(formats.suffix(path))
        in _SPLITS[split]
        and (path.is_dir() or formats.suffix(path) in formats.JSON_LINES + formats.TABLES)
    ]
    workbooks = formats.WORKBOOKS + formats.UNREAD_WORKBOOKS
    exported = [path for path in found if formats.suffix(path) not in workbooks]
    if len(exported) == 1 < len(found):  # People keep a workbook beside what they saved from it.
        if warn:
            logger.warning("Left out: the workbook beside %s, which is read instead", exported[0])
        found = exported
    require(len(found) < 2, f"{' and '.join(map(str, found))} could be the {split} data. Keep one.")
    return found[0] if found else None
