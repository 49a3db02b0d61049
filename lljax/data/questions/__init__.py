"""Sequences of domains for extractive question answering."""

from lljax.data.questions.benchmarks import FourDomainQa, OwnDomains
from lljax.data.questions.domain import Domain, Question, Questions
from lljax.data.questions.files import read_questions
from lljax.data.questions.generated import GeneratedDomains

__all__ = [
    "Domain",
    "FourDomainQa",
    "GeneratedDomains",
    "OwnDomains",
    "Question",
    "Questions",
    "read_questions",
]
