"""All that is known of the earlier formats of a run folder, in a module for each format.

A stored phase is never rewritten, since later phases name its digest. To compare it with a phase
of today, today's inputs are translated back, one format at a time.
"""

from collections.abc import Collection, Iterable
from typing import Any

from lljax.run_folder.migrations import format_1, format_2

Inputs = dict[str, Any]


def comparable(version: int, phase: str, stored: Inputs, today: Inputs) -> tuple[Inputs, Inputs]:
    """Returns a stored phase's inputs and today's, in a form in which they can be compared."""
    if version <= 2:
        today = format_2.as_recorded(phase, today, stored)
    if version == 1:
        stored, today = format_1.with_defaults(stored), format_1.as_recorded(phase, today)
    return stored, today


def fault(version: int, phase: str, inputs: Inputs) -> str | None:
    """Returns why no other run may take over a stored phase, if its result is known to be wrong."""
    return format_1.fault(phase, inputs) if version == 1 else None


def manifest(stored: Any) -> Any:
    """Returns the content of `manifest.json` as it would be written today."""
    if not isinstance(stored, dict) or stored.get("format_version") != 1:
        return stored
    if "recipe" in stored:
        return stored | {"recipe": format_1.with_defaults(stored["recipe"])}
    return format_1.with_outputs(stored)


def training_windows(phases: Iterable[Any], windows: Any) -> dict[str, Any]:
    """Returns the changes to a stream's `Windows` under which its run goes on as it began."""
    begun = next(iter(phases), None)
    if not begun or begun.format != 1:
        return {}
    return format_1.training_windows(begun.inputs, windows.without_answer)


def stored_paths(
    wanted: Collection[str], stored: Collection[str], names: Collection[str]
) -> dict[str, str]:
    """Returns, for each path of a fit's state, the path under which a checkpoint has it."""
    if set(wanted) == set(stored):
        return {path: path for path in wanted}
    return format_1.matched(wanted, stored, names)


def carried_states(
    wanted: Collection[str], stored: dict[str, Any], names: Collection[str]
) -> dict[str, Any]:
    """Returns the states that a fit kept for the next one, under today's paths."""
    if not any(path[0].isdigit() for path in stored):
        return stored
    return {path: stored[old] for path, old in format_1.matched(wanted, stored, names).items()}
