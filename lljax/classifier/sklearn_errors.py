"""The user errors that scikit-learn can catch. Importing this module imports scikit-learn."""

from sklearn import exceptions

from lljax.errors import UserError


class InputError(UserError, ValueError):
    """The examples, labels or parameters that an estimator's method was given are wrong."""


class NotFittedError(UserError, exceptions.NotFittedError):
    """The classifier has no classes yet."""
