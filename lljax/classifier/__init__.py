"""A live classifier, which learns new classes without the old examples' texts or images.

Importing this package does not import JAX.
"""

from lljax.classifier.classifier import Classifier
from lljax.classifier.learning import Learnt

__all__ = ["Classifier", "Learnt"]
