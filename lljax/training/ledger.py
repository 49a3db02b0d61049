"""`phases.json`: the phases that a run has begun, in order, with what each was made from."""

from dataclasses import dataclass, field
from typing import Any

from etils import epath

from lljax.errors import UserError, require
from lljax.fingerprint import differences, digest
from lljax.run_format import FORMAT_VERSION, WRITTEN
from lljax.training import storage


@dataclass
class Entry:
    stage: str
    phase: str
    inputs: dict[str, Any]
    budget: dict[str, Any] | None = None  # A fit has one, a map has none.
    outgrown: list[dict[str, Any]] = field(default_factory=list)  # Its earlier budgets.
    done: bool = False

    @property
    def name(self) -> str:
        return f"{self.stage}/{self.phase}"

    @property
    def fingerprint(self) -> str:
        return digest([self.name, self.inputs, self.budget, self.outgrown])

    def changes(self, new: "Entry") -> list[str]:
        """How the phase that is now asked for differs from this one."""
        if new.name != self.name:
            return [f"the phase at this point was {self.name}, and is now {new.name}"]
        return [
            *differences(self.inputs, new.inputs),
            *differences(self.budget, new.budget, "budget"),
        ]

    def can_go_on_as(self, new: "Entry") -> bool:
        """Whether `new` is this fit with more steps or, while it is unfinished, another rate."""
        if not self.budget or not new.budget or (self.name, self.inputs) != (new.name, new.inputs):
            return False
        keys = self.budget | new.budget
        changed = {key for key in keys if self.budget.get(key) != new.budget.get(key)}
        free = {"steps"} if self.done else {"steps", "rate"}
        return changed <= free and new.budget["steps"] >= self.budget["steps"]


def read_ledger(run_dir: epath.Path) -> list[Entry]:
    path = run_dir / "phases.json"
    if not path.exists():
        return []
    stored = storage.read_json(path)
    try:
        require(
            stored["format_version"] <= FORMAT_VERSION,
            f"{run_dir} has format version {stored['format_version']}. Upgrade lljax to open it.",
        )
        return [Entry(**entry) for entry in stored["phases"]]
    except (KeyError, TypeError) as error:
        raise UserError(f"{path} is malformed ({error}). Restore it, or train again.") from None


def require_own(run_dir: epath.Path) -> None:
    """Refuses a folder that is not a run's or a sweep's, if a run would replace something in it."""
    names = sorted(each.name for each in run_dir.iterdir()) if run_dir.is_dir() else []
    at_risk = [name for name in names if WRITTEN.fullmatch(name)]
    require(
        not at_risk
        or (run_dir / "phases.json").exists()
        or (at_risk == ["report.html"] and any(run_dir.glob("*/*seed_*/phases.json"))),
        f"{run_dir} is no run folder, and a run would write over its {', '.join(at_risk)}. "
        "Choose another MODEL_DIR.",
    )


def open_run(run_dir: epath.Path, *studies: str) -> tuple[list[Entry], dict[str, Any]]:
    """The finished phases and the manifest of a run of one of these `studies`."""
    finished = [entry for entry in read_ledger(run_dir) if entry.done]
    require(finished, f"{run_dir} is no run folder, or has finished no phase. Give one MODEL_DIR.")
    manifest = storage.read_json(run_dir / "manifest.json")
    require(
        manifest.get("study") in studies,
        f"{run_dir} is a run of {manifest.get('study')!r}, and this command takes one of "
        f"{' or '.join(map(repr, studies))}.",
    )
    return finished, manifest


def write_ledger(run_dir: epath.Path, entries: list[Entry]) -> None:
    phases = [vars(entry) for entry in entries]
    storage.write_json(
        run_dir / "phases.json", {"format_version": FORMAT_VERSION, "phases": phases}
    )
