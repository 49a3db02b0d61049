"""A live classifier, which takes new classes with no old texts. Importing it loads no JAX."""

from lljax.classifier.classifier import Classifier
from lljax.classifier.learning import Learnt

__all__ = ["Classifier", "Learnt"]
