"""The names of a sweep's folders.

Each run is in ARM/seed_N or ARM/order_K_seed_N. An arm is a variant at one point of its grid of
settings, and is named VARIANT[,KEY=VALUE...].
"""

import re
from collections.abc import Iterable
from typing import Any

from etils import epath


def arm_name(variant: str, point: Iterable[tuple[str, Any]]) -> str:
    """Returns the name of the folder for a variant at one point of its grid."""
    words = (re.sub(r"[^\w.+=-]", "_", f"{key}={value}") for key, value in point)
    return ",".join([variant, *words])


def split_arm(arm: str) -> tuple[str, str]:
    """Splits an arm's name into its variant and its point, as in ("ewc", "lr=0.1,steps=5")."""
    variant, _, point = arm.partition(",")
    return variant, point


def repeat_name(seed: int, order: int | None) -> str:
    """Returns the name of a run's folder within its arm, given its seed and its order of tasks."""
    return f"seed_{seed}" if order is None else f"order_{order}_seed_{seed}"


def runs_of_arm(folder: epath.Path, holding: str = "phases.json") -> list[epath.Path]:
    """Returns the folders of an arm's runs that contain the file `holding`, sorted."""
    return sorted(file.parent for file in folder.glob(f"*seed_*/{holding}"))


def runs_of_sweep(folder: epath.Path, holding: str = "phases.json") -> list[epath.Path]:
    """Returns the folders of a sweep's runs that contain the file `holding`, sorted."""
    return sorted(file.parent for file in folder.glob(f"*/*seed_*/{holding}"))
