"""Where a sweep's runs lie: in ARM/[order_K_]seed_N, where an arm is VARIANT[,KEY=VALUE...]."""

import re
from collections.abc import Iterable
from typing import Any

from etils import epath


def arm_name(variant: str, point: Iterable[tuple[str, Any]]) -> str:
    """The folder of a variant at one point in its grid."""
    words = (re.sub(r"[^\w.+=-]", "_", f"{key}={value}") for key, value in point)
    return ",".join([variant, *words])


def split_arm(arm: str) -> tuple[str, str]:
    """The variant, and its point in the grid as that is spelt there."""
    return arm.partition(",")[::2]


def repeat_name(seed: int, order: int | None) -> str:
    return f"seed_{seed}" if order is None else f"order_{order}_seed_{seed}"


def runs_of_arm(folder: epath.Path, holding: str = "phases.json") -> list[epath.Path]:
    return sorted(file.parent for file in folder.glob(f"*seed_*/{holding}"))


def runs_of_sweep(folder: epath.Path, holding: str = "phases.json") -> list[epath.Path]:
    return sorted(file.parent for file in folder.glob(f"*/*seed_*/{holding}"))
