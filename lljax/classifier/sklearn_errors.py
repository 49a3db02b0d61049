"""User errors of the kinds that scikit-learn catches. Importing this imports scikit-learn."""

from sklearn import exceptions

from lljax.errors import UserError


class InputError(UserError, ValueError):
    """The examples, labels or parameters that an estimator's method was given are wrong."""


class NotFittedError(UserError, exceptions.NotFittedError):
    """The classifier has no classes yet."""
