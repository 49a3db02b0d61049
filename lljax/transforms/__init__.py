"""Optax transforms for lifelong learning. Each ignores the extra arguments it doesn't use."""

from lljax.transforms._adafactor import AdafactorState, adafactor
from lljax.transforms._agem import agem
from lljax.transforms._ewc import (
    EwcState,
    ewc_consolidate,
    ewc_consolidate_in,
    ewc_penalty,
    ewc_resize,
)
from lljax.transforms._nudged import NudgedState, nudged_sgd
from lljax.transforms._replay import replay_mixing
from lljax.transforms._sam import SamState, sam
from lljax.transforms._sama import SamaState, sama, sama_gradient

__all__ = [
    "AdafactorState",
    "EwcState",
    "NudgedState",
    "SamState",
    "SamaState",
    "adafactor",
    "agem",
    "ewc_consolidate",
    "ewc_consolidate_in",
    "ewc_penalty",
    "ewc_resize",
    "nudged_sgd",
    "replay_mixing",
    "sam",
    "sama",
    "sama_gradient",
]
