"""A user's own tasks, a folder for each."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lljax.data.tasks import images, labelled
from lljax.data.tasks.folders import find_splits
from lljax.data.tasks.task import Benchmark, Task, in_order
from lljax.errors import require_positive

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class OwnTasks:
    r"""Your own tasks, read from DATA_DIR/TASK/train and, where they exist, test and dev.

    Each split is a table, a JSON Lines file, or a folder with a folder of images for each class.

    Attributes:
        data_dir: The folder that has a folder for each task.
        name: The name of a single task to read. It takes the place of `names`.
        names: The names of the tasks to read, in order. None reads all, sorted by name.
        order: 0 keeps the tasks in order, and any other number is a fixed shuffle.
        text_column: The column that holds the text.
        pair_column: The column that holds the second text, if the inputs are pairs.
        label_column: The column that holds the label.
        image_size: The side in pixels to which images are resized as they are read.
        dev_share: The share of the training examples that is held out if a task has no dev split.
        seed: The random seed that chooses the held-out examples.

    Example:
        >>> from pathlib import Path
        >>> from lljax.data.tasks import OwnTasks
        >>> Path("tasks/mood").mkdir(parents=True, exist_ok=True)
        >>> for split in ("train", "test"):
        ...     _ = Path(f"tasks/mood/{split}.csv").write_text("text,label\nfine,good\nugh,bad\n")
        >>> OwnTasks("tasks").load().tasks[0].classes
        ('bad', 'good')
    """

    data_dir: str | None = None
    names: Sequence[str] | None = None
    order: int = 0
    text_column: str = "text"
    pair_column: str | None = None
    label_column: str = "label"
    image_size: int = 224
    dev_share: float = 0.1
    seed: int = 0
    name: str | None = None

    def __post_init__(self) -> None:
        require_positive(self, "image_size")

    def load(self) -> Benchmark:
        return self.load_after(())

    def load_after(self, learnt: Collection[str]) -> Benchmark:
        """Loads the tasks for a run that goes on, whose old tasks' files may be gone.

        Args:
            learnt: The names of the tasks that the run has already trained on.

        Returns:
            The benchmark, without any of those tasks whose training data is gone.
        """
        skipped, tasks = Counter[str](), []
        folders = find_splits(
            self.data_dir,
            [self.name] if self.name else self.names,
            "TASK" if self.name else "OwnTasks.names",
            learnt,
        )
        for name in in_order([*folders], self.order):
            read = {split: self._read(path, skipped) for split, path in folders[name].items()}
            splits, ids = {split: each[:2] for split, each in read.items()}, read["train"][2]
            tasks.append(Task.of(name, **splits, dev_share=self.dev_share, seed=self.seed, ids=ids))
            if not len(tasks[-1].test.labels):
                logger.info("%s has no test data and none is held out, so it is not scored.", name)
            elif "test" not in splits:
                source = "its dev data" if "dev" in splits else "held-out training examples"
                logger.info("%s has no test data, so it is scored on %s.", name, source)
        return Benchmark(" + ".join(folders), tasks, self.order, +skipped)

    def _unused(self, study: Any) -> Iterator[tuple[Any, str, str]]:
        if self.name:
            yield self, "names", "name is set in its place"

    def _read(self, path: Path, skipped: Counter[str]) -> Any:
        """Reads one split. Returns the inputs, the labels, and each example's file, id or line."""
        if path.is_dir():
            files, _ = images.labelled_files(path, Counter())
            names = [
                os.fsencode(f.relative_to(path)).decode(errors="backslashreplace") for f in files
            ]
            return *images.read_folders(path, self.image_size, skipped), names
        columns = [self.text_column, *filter(None, [self.pair_column])]
        return labelled.read_texts(path, columns, self.label_column, skipped)
