"""Refuses a user's gin bindings and overlays that would have no effect."""

import copy
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import gin

from lljax.config import statements
from lljax.config.parsing import parse
from lljax.config.statements import MACRO, Binding, Key
from lljax.config.usage import EXPERIMENT, OVERLAYS, Usage
from lljax.errors import UserError, hint, require
from lljax.packaged import PACKAGED
from lljax.study.unused import unused_by_flags
from lljax.sweep import Sweep

# DOWNLOAD only permits something, and the launcher sets it for every config, so it may go unread.
_PERMISSION = Key.of_macro("DOWNLOAD")


def check_complete(bindings: Sequence[Binding]) -> None:
    """Checks that gin's config is whole, and that each packaged overlay is one for its study."""
    usage = Usage.now()
    require(
        usage.is_whole,
        "These gin files are only overlays. Give a whole config first, such as "
        "--gin_file=dsi_pp_demo.gin.",
    )
    macros = {scope for scope, selector in gin.config._CONFIG if selector == MACRO}
    for name, selector in sorted(usage.called):
        if selector == MACRO and name not in macros:
            raise UserError(
                f"The macro {name} is used but not set.{hint(name, macros)} Set it, or check that "
                "each overlay is one for this config: those of different studies do not mix."
            )
    for file in dict.fromkeys(each.file for each in bindings):
        if file and file.startswith(OVERLAYS) and (PACKAGED / file).is_file():
            keys = {each.key for each in bindings if each.file == file}
            # An initialization's overlay also turns PRETRAINED off. That alone is not its effect.
            require(
                (keys - {Key.of_macro("PRETRAINED")} or keys) & usage.read,
                f"{file} is for another kind of study, and would do nothing here. Leave it out.",
            )


def check_effects(files: Sequence[str], lines: Sequence[str], search_paths: Sequence[str]) -> None:
    """Refuses a binding of the user's that no run reads.

    It parses each variant of a sweep in turn, so the caller must parse its own config afterwards.
    """

    def usage_of(variant: Sequence[str]) -> Usage:
        # A smoke run replaces the data and the model, and has to take the real command's flags.
        real = [file for file in files if PurePath(file).name != "smoke.gin"]
        usage = Usage()
        for chosen in [real, files] if len(real) < len(files) else [files]:
            if variant or chosen is not files:
                parse(chosen, [*variant, *lines], search_paths)
                now = Usage.now()
            else:
                now = as_given
            usage = Usage(usage.called | now.called, usage.read | now.read)
        return usage

    bindings = parse(files, lines, search_paths)
    check_complete(bindings)
    as_given = Usage.now()
    # A deep copy of one of gin's references evaluates it, so this builds the Sweep alone.
    sweep = copy.deepcopy(gin.config._CONFIG["", EXPERIMENT].get("sweep"))
    variants = sweep.arms if isinstance(sweep, Sweep) else {"": ((), [])}
    # The last binding of Sweep.variants wins. A packaged sweep's variants may bind what is unused.
    variants_are_own = [
        each.is_own for each in bindings if each.key[1:] == ("lljax.Sweep", "variants")
    ]
    # These are applied after a variant's statements, and so would override them.
    overrides = {
        each.key: "the command line" for line in lines for each in statements.in_text(line)
    }
    repeats = _repeats(sweep) if isinstance(sweep, Sweep) else {}
    overrides |= {key: f"Sweep.{name}" for key, (name, _) in repeats.items()}

    anywhere = Usage()
    for name, (variant, point) in variants.items():
        usage = usage_of([*variant, *point])
        tried = {each.key for line in point for each in statements.in_text(line)}
        anywhere = Usage(anywhere.called | usage.called, anywhere.read | usage.read)
        for each in (each for line in (*variant, *point) for each in statements.in_text(line)):
            if each.file:
                bindings.append(each)
            elif each.key in tried or variants_are_own[-1]:
                place = f" in the variant {name!r}"
                _require_read(each.key, place, usage)
                require(
                    each.key not in overrides,
                    f"{each.key}{place} has no effect: {overrides.get(each.key)} sets it for all "
                    "runs.",
                )
    for each in bindings:
        # An overlay may replace the method or the data of a user's whole config, as of ours.
        if each.is_own and not each.is_read:
            _require_read(each.key, f" in {each.file}" if each.file else "", anywhere)
    for key, (name, values) in repeats.items():
        require(
            len(values) == 1 or (key.scope, MACRO) in anywhere.called,
            f"Sweep.{name} has no effect: nothing in this experiment reads the macro {key}, so its "
            f"runs would be equal. Give one value, or bind %{key} where it belongs.",
        )


def check_flags(study: Any, files: Sequence[str], lines: Sequence[str]) -> None:
    """Refuses a flag that reaches only settings which the study says it does not use.

    Gin must still hold the study's config. A smoke run is exempt, since it has to accept the flags
    of the real run.
    """
    flags = {each.key for line in lines for each in statements.in_text(line) if not each.file}
    is_allowed = any(key.parameter == "allow_unused" for key in flags)
    is_smoke = any(PurePath(file).name == "smoke.gin" for file in files)
    if is_allowed or is_smoke or not hasattr(study, "allow_unused"):
        return
    read = Usage.now().read
    for owner, name, reason in unused_by_flags(study):
        # Only the study's own settings are checked, since a part may be unused in one scope and
        # used in another. TRAIN_STEPS is always accepted, to shorten a trial of any run.
        if owner is study and name != "steps":
            # A flag has no effect if it is read only through this unused setting.
            still_read = Usage.now(idle=(f"lljax.{type(study).__name__}", name)).read
            for key in sorted(flags & read - still_read):
                raise UserError(f"{key} has no effect: {reason}. Leave it out.")


def _repeats(sweep: Sweep) -> dict[Key, tuple[str, Sequence[int]]]:
    """Returns the macros that a sweep sets, each with the name and values of the sweep's field."""
    orders = {Key.of_macro("ORDER"): ("orders", sweep.orders)} if sweep.orders else {}
    return {Key.of_macro("SEED"): ("seeds", sweep.seeds), **orders}


def _require_read(key: Key, place: str, usage: Usage) -> None:
    if key not in usage.read and key != _PERMISSION:
        raise UserError(f"{key}{place} has no effect: {usage.why_not(key)}")
