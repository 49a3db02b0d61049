"""A run folder, open for reading."""

import functools
import json
import re
from collections.abc import Iterator
from typing import Any

from etils import epath

from lljax import store
from lljax.errors import UserError, require
from lljax.run_folder import migrations
from lljax.run_folder.artifact import Artifact
from lljax.run_folder.ledger import Entry, read_ledger
from lljax.store import buckets
from lljax.store.kinds import refuse_another_kind
from lljax.store.sweep_layout import runs_of_sweep

# All that a study writes into its folder, once `phases.json` is there.
WRITTEN = re.compile(
    r"artifacts|checkpoints|documents|tensorboard|config\.gin|metrics\.jsonl|report\.html"
    r"|(manifest|results|initial|predictor|sweep)\.json|(scores|kept_.*)\.csv"
)


class RunFolder:
    """Reads JSON and arrays of any format so far, and writes nothing. The run may be going on.

    Args:
        run_dir: A run's MODEL_DIR.
        *studies: The kinds of study that the caller can read. If any is given, a folder of another
            kind, or with no finished phase, is refused.
    """

    def __init__(self, run_dir: epath.PathLike, *studies: str):
        self.folder = store.resolve(run_dir)
        if studies:
            if not self.phases:
                refuse_another_kind(self.folder, "run")
            require(
                self.phases,
                f"{self.folder} is not a run folder, or has finished no phase. Give one MODEL_DIR.",
            )
            require(
                (study := self.manifest.get("study")) in studies,
                f"{self.folder} is a run of {study!r}, and this command takes one of "
                f"{' or '.join(map(repr, studies))}.",
            )

    @functools.cached_property
    def entries(self) -> list[Entry]:
        """All the phases that the run has begun, in order."""
        return read_ledger(self.folder)

    @functools.cached_property
    def phases(self) -> dict[str, Entry]:
        """The finished phases in order, by STAGE/PHASE."""
        return {entry.name: entry for entry in self.entries if entry.done}

    @functools.cached_property
    def manifest(self) -> dict[str, Any]:
        """What the study said of itself, in today's format."""
        return migrations.manifest(self.read("manifest.json"))

    def scored_stages(self) -> list[str]:
        """Returns the names of a run's tasks, up to the last that was scored."""
        names = [task["name"] for task in self.manifest["tasks"]]
        scored = [place for place, name in enumerate(names) if f"{name}/scores" in self.phases]
        require(scored, f"{self.folder} has not finished a task yet.")
        return names[: scored[-1] + 1]

    def scored_model(self, stage: str) -> Artifact:
        """Returns the model that was scored after a task."""
        return self.artifact(stage, self.artifact(stage, "scores").load()["model"])

    def predictor(self) -> dict[str, Any]:
        """Returns the `stages` that have been learnt and the latest `predictor`, as JSON data."""
        if (self.folder / "predictor.json").exists():
            return self.read("predictor.json")
        stages = self.scored_stages()  # Without that file, the last scored model answers.
        model = {"artifact": self.scored_model(stages[-1]).folder.parts[-2:]}
        return {"stages": stages, "predictor": {"kind": "Plain", "model": model}}

    def read(self, name: str) -> Any:
        """Returns the content of one of its JSON files."""
        return store.read_json(self.folder / name)

    def artifact(self, stage: str, phase: str) -> Artifact:
        """Returns what a phase committed."""
        return Artifact(self.folder / "artifacts" / stage / phase)

    def log(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yields the number and the row of each line of `metrics.jsonl`, if the run has one."""
        path = self.folder / "metrics.jsonl"
        try:
            content = buckets.attempt("read", path, path.read_bytes) if path.exists() else b""
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error}.") from None
        lines = content.split(b"\n")
        for number, line in enumerate(lines, 1):
            # A run that is going on, or was killed, may have written only part of its last line.
            if not line.strip() or (number == len(lines) and not line.endswith(b"}")):
                continue
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                row = None
            require(
                isinstance(row, dict), f"{path}, line {number}, is not a JSON object. Remove it."
            )
            yield number, row

    def require_own(self) -> None:
        """Refuses a folder that is not a run's or a sweep's, if a run would replace a part."""
        folder = self.folder
        names = sorted(each.name for each in folder.iterdir()) if folder.is_dir() else []
        at_risk = [name for name in names if WRITTEN.fullmatch(name)]
        require(
            not at_risk
            or (folder / "phases.json").exists()
            or (at_risk == ["report.html"] and runs_of_sweep(folder)),
            f"{folder} is not a run folder, and a run would write over its {', '.join(at_risk)}. "
            "Choose another MODEL_DIR.",
        )
