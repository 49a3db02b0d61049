"""What makes a run folder a `LanguageModel`'s: the record of its settings and finished stages."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import filelock
from etils import epath

from lljax import store
from lljax.errors import UserError, require
from lljax.run_folder import RunFolder
from lljax.run_folder.ledger import write_ledger
from lljax.store.kinds import refuse_another_kind

_FILE, _FORMAT_VERSION = "language_model.json", 1


class ModelFolder:
    """The stages that its record lists are the model. Any other in the run is work under way.

    The record is replaced in one step, so a `learn` or an `undo` takes effect wholly or not at all.
    It has the `settings`, a digest of the `base` model, the summaries of the `stages`, and the
    `attempt` that a `learn` has begun.
    """

    def __init__(self, folder: epath.PathLike):
        self.path = store.resolve(folder)
        require(store.is_local(self.path), f"{folder} must be a folder on this machine.")

    def read(self) -> dict[str, Any]:
        """Returns the record. That of a new folder has only an empty list of stages."""
        if not (self.path / _FILE).exists():
            refuse_another_kind(self.path, "language_model")
            return {"stages": []}
        record = store.read_json(self.path / _FILE)
        require(
            record["format_version"] <= _FORMAT_VERSION,
            f"{self.path} was made by a later lljax. Upgrade lljax to open it.",
        )
        return record

    def existing(self) -> dict[str, Any]:
        """Returns the record, and refuses a folder that has none."""
        require(
            "settings" in (record := self.read()),
            f"{self.path} is not a language model's folder. `lljax lm learn` makes one.",
        )
        return record

    def stages(self) -> list[dict[str, Any]]:
        """Returns the finished stages' summaries, and refuses a folder that has none."""
        require(stages := self.existing()["stages"], f"{self.path} has learnt nothing.")
        return stages

    def update(self, **changes: Any) -> None:
        record = {"format_version": _FORMAT_VERSION} | self.read() | changes
        store.write_json(self.path / _FILE, record)

    def keep_only(self, stages: Sequence[dict[str, Any]]) -> None:
        """Drops all other stages: from the record, then from the run's ledger, then their files."""
        self.update(stages=stages, attempt=None)
        names = {each["stage"] for each in stages}
        entries = RunFolder(self.path).entries
        write_ledger(self.path, [entry for entry in entries if entry.stage in names])
        for part in ("artifacts", "checkpoints", "tensorboard"):
            for stage in (self.path / part).glob("*"):
                if stage.name not in names:
                    store.remove(stage)
        rows = [row for _, row in RunFolder(self.path).log() if row["stage"] in names]
        store.write_text(
            self.path / "metrics.jsonl", "".join(json.dumps(row) + "\n" for row in rows)
        )
        if (self.path / "manifest.json").exists():
            manifest = store.read_json(self.path / "manifest.json")
            tasks = [task for task in manifest["tasks"] if task["name"] in names]
            kept = {"tasks": tasks, "benchmark": " + ".join(task["name"] for task in tasks)}
            store.write_json(self.path / "manifest.json", manifest | kept)
        for stale in ("results.json", "report.html"):
            (self.path / stale).unlink(missing_ok=True)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        try:
            with filelock.FileLock(self.path / f"{_FILE}.lock", blocking=False):
                yield
        except filelock.Timeout:
            raise UserError(f"Another process is changing {self.path}. Try again later.") from None
