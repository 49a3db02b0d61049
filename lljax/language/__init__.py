"""Fine-tuning a decoder-only language model in stages, without losing what it knew."""

from lljax.language.model import LanguageModel
from lljax.language.study import LanguageStudy
from lljax.methods import SelfRehearsal

__all__ = ["LanguageModel", "LanguageStudy", "SelfRehearsal"]
