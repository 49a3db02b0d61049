"""Optax gradient transformations for lifelong learning.

Each one ignores the extra arguments of `update` that it does not use. Inside `optax.masked` or
`optax.partition`, those that call a gradient function also need the extra argument
`all_params=params`.
"""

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
