"""The lower bound: plain fine-tuning."""

from dataclasses import dataclass

from lljax.training import Method


@dataclass(frozen=True)
class Finetune(Method):
    """Goes on training, with nothing against forgetting.

    Example:
        >>> from lljax.methods import Finetune
        >>> Finetune().name
        'finetune'
    """
