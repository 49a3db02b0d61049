"""What a language model learns from: conversations, prompts with responses, and documents."""

from lljax.data.conversations.benchmarks import GeneratedLanguageTasks, StandardSequence
from lljax.data.conversations.files import OwnLanguageTasks, read_prompts, read_texts
from lljax.data.conversations.task import LanguageTask, Text, Texts

__all__ = [
    "GeneratedLanguageTasks",
    "LanguageTask",
    "OwnLanguageTasks",
    "StandardSequence",
    "Text",
    "Texts",
    "read_prompts",
    "read_texts",
]
