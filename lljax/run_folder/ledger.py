"""`phases.json`: the phases that a run has begun, in order, with what each was made from."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from etils import epath

from lljax import store
from lljax.errors import UserError, require
from lljax.fingerprint import GONE, differences, digest
from lljax.run_folder import migrations

FORMAT_VERSION = 3


@dataclass
class Entry:
    """A phase as the run has recorded it."""

    stage: str
    phase: str
    inputs: dict[str, Any]
    budget: dict[str, Any] | None = None  # A fit has one, a map has none.
    outgrown: list[dict[str, Any]] = field(default_factory=list)  # Its earlier budgets.
    done: bool = False
    format: int = FORMAT_VERSION  # An entry stays as it was written, since others name its digest.

    @property
    def name(self) -> str:
        return f"{self.stage}/{self.phase}"

    @property
    def fingerprint(self) -> str:
        return digest([self.name, self.inputs, self.budget, self.outgrown])

    @property
    def missing_data(self) -> set[tuple[Any, ...]]:
        """The places in its inputs of the data whose files were gone."""
        return set(_places_of(GONE, self.inputs))

    def changes(self, new: "Entry", own: bool = False, any_code: bool = False) -> list[str]:
        """Returns a line for each way in which the phase that is now asked for differs from this.

        Args:
            new: The phase that is now asked for.
            own: Whether this is the run's own entry, which then stands for data that is gone.
            any_code: Whether edits to the user's code are passed over.
        """

        def excused(path: str, was: Any, now: Any) -> bool:
            return (own and GONE in (was, now)) or (any_code and path.endswith(".code"))

        was, now = self.inputs | {"budget": self.budget}, new.inputs | {"budget": new.budget}
        if not own and (fault := migrations.fault(self.format, self.phase, self.inputs)):
            return [f"an earlier lljax made it, {fault}"]
        was, now = migrations.comparable(self.format, new.phase, was, now)
        return [*differences(was, now, excused)]

    def can_go_on_as(self, new: "Entry", changes: list[str]) -> bool:
        """Whether `new` is this fit with more steps or, while it is unfinished, another rate."""
        free = ("budget.steps:",) if self.done else ("budget.steps:", "budget.rate:")
        if not (self.budget and new.budget and all(line.startswith(free) for line in changes)):
            return False
        return new.budget["steps"] >= self.budget["steps"] and not new.missing_data


def read_ledger(run_dir: epath.Path) -> list[Entry]:
    path = run_dir / "phases.json"
    if not path.exists():
        return []
    stored = store.read_json(path)
    try:
        version = stored["format_version"]
        require(
            version <= FORMAT_VERSION,
            f"{run_dir} has format version {version}. Upgrade lljax to open it.",
        )
        return [Entry(**{"format": version} | entry) for entry in stored["phases"]]
    except (KeyError, TypeError) as error:
        raise UserError(f"{path} is malformed ({error}). Restore it, or train again.") from None


def write_ledger(run_dir: epath.Path, entries: list[Entry]) -> None:
    """Writes `phases.json` with a line for each phase. Indented JSON is far slower to make."""
    phases = ",\n".join(json.dumps(vars(entry)) for entry in entries)
    text = f'{{"format_version": {FORMAT_VERSION}, "phases": [\n{phases}\n]}}\n'
    store.write_text(run_dir / "phases.json", text)


def _places_of(value: str, tree: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    if isinstance(tree, dict | list):
        for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _places_of(value, item, (*path, key))
    elif tree == value:
        yield path
