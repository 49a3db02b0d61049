"""The scikit-learn interface of `Classifier`. It imports scikit-learn only when that is needed."""

import abc
import contextlib
import math
import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from lljax.classifier.inputs import as_labels
from lljax.classifier.labels import key_of
from lljax.errors import UserError, require

# A few fractional labels, such as 3.5 stars, are classes. Many more suggest a regression problem.
_MAX_FRACTIONAL_LABELS = 20


@contextlib.contextmanager
def _as_value_error() -> Iterator[None]:
    """Raises a `UserError` as one that is also a `ValueError`, which scikit-learn expects."""
    try:
        yield
    except UserError as error:
        from lljax.classifier.sklearn_errors import InputError

        raise error if isinstance(error, ValueError) else InputError(*error.args) from None


class Estimator(abc.ABC):
    """scikit-learn's methods of a classifier, in terms of the few that `Classifier` provides."""

    folder: Any
    model: Any

    @abc.abstractmethod
    def learn(self, examples: Any, labels: Any = None) -> Any: ...

    @abc.abstractmethod
    def evaluate(self, examples: Any, labels: Any = None) -> dict[str, Any]: ...

    @abc.abstractmethod
    def _probabilities(self, examples: Any) -> tuple[np.ndarray, list[Any]]: ...

    @abc.abstractmethod
    def _labels(self) -> list[Any]: ...

    @abc.abstractmethod
    def _declare(self, labels: list[Any]) -> None:
        """Stores labels that get a column of `predict_proba` even while they have no example."""

    @abc.abstractmethod
    def _declared(self) -> list[Any]: ...

    @abc.abstractmethod
    def _width(self) -> int | None:
        """Returns the length of the vectors that it reads, or None if it does not read vectors."""

    @abc.abstractmethod
    def _open_folder(self) -> None:
        """Opens `folder`, or a new temporary folder if that is None."""

    @_as_value_error()
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learns more examples, as `learn` does.

        Args:
            X: The examples, which are texts, images or vectors.
            y: The label of each example.
            classes: Labels to add to `classes_` now. Each has a probability of 0 until one of its
                examples is learnt.

        Returns:
            This classifier.
        """
        declared = [] if classes is None else as_labels(classes)
        self.learn(X, _checked_labels(y))
        if declared:
            self._declare(declared)
        return self

    @_as_value_error()
    def fit(self, X: Any, y: Any) -> Self:
        """Learns examples from scratch. It refuses a named `folder` that has learnt something.

        Args:
            X: The examples, which are texts, images or vectors.
            y: The label of each example.

        Returns:
            This classifier.
        """
        require(
            self.folder is None or not self._labels(),
            f"fit would discard what {self.folder} has learnt. Use partial_fit, or name no folder.",
        )
        self._open_folder()
        return self.partial_fit(X, y)

    @_as_value_error()
    def predict(self, X: Any) -> np.ndarray:
        """Predicts the label of each example in `X`. Unlike `classify`, it never abstains.

        Returns:
            An array with the most probable label of each example.
        """
        self._check_fitted()
        probabilities, labels = self._probabilities(X)
        return _label_array(labels)[probabilities.argmax(1)]

    @_as_value_error()
    def predict_proba(self, X: Any) -> np.ndarray:
        """Computes the probability of each class, assuming that every example in `X` has one.

        Returns:
            An array of shape [examples, classes], with its columns in the order of `classes_`.
        """
        self._check_fitted()
        probabilities, learnt = self._probabilities(X)
        labels = self._with_declared(learnt)
        padded = np.pad(probabilities, [(0, 0), (0, len(labels) - len(learnt))])
        return padded[:, _sort_order(labels)]

    @_as_value_error()
    def score(self, X: Any, y: Any) -> float:
        """Measures the accuracy on the examples `X`, whose true labels are `y`.

        Returns:
            The share of the examples that `predict` gets right, from 0 to 1.
        """
        self._check_fitted()
        return self.evaluate(X, _checked_labels(y))["accuracy"] / 100

    @property
    def classes_(self) -> np.ndarray:
        """The labels of all classes, sorted."""
        labels = self._with_declared(self._labels())
        return _label_array(labels)[_sort_order(labels)]

    @property
    def n_features_in_(self) -> int:
        """The length of an input vector. Only a classifier of vectors has this attribute."""
        if (width := self._width()) is None:
            raise AttributeError("Only a classifier that has learnt vectors has n_features_in_.")
        return width

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"folder": self.folder, "model": self.model}

    def set_params(self, **params: Any) -> Self:
        require(params.keys() <= self.get_params().keys(), "The parameters are folder and model.")
        vars(self).update(params)
        if params:
            self._open_folder()
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self._labels())

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        inputs = InputTags(string=True)
        return Tags("classifier", TargetTags(True), None, ClassifierTags(), input_tags=inputs)

    def _with_declared(self, learnt: list[Any]) -> list[Any]:
        """Returns the learnt labels, followed by the declared ones that have no example yet."""
        keys = {*map(key_of, learnt)}
        return learnt + [label for label in self._declared() if key_of(label) not in keys]

    def _check_fitted(self) -> None:
        if not self._labels():
            from lljax.classifier.sklearn_errors import NotFittedError

            where = "The classifier" if self.folder is None else self.folder
            raise NotFittedError(f"{where} has no classes. Give it examples with `fit` or `learn`.")


def _checked_labels(y: Any) -> list[Any]:
    """Returns the labels in `y` as a list, after the checks that scikit-learn expects."""
    require(y is not None, "Classifier requires y to be passed, but the target y is None.")
    if hasattr(y, "__array__"):
        y = np.asarray(y)
    if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        y = y[:, 0]
    labels = as_labels(y)
    floats = {label for label in labels if isinstance(label, float)}
    require(all(map(math.isfinite, floats)), "A label is infinite. Fix it, or drop the example.")
    require(
        sum(not each.is_integer() for each in floats)
        <= max(_MAX_FRACTIONAL_LABELS, len(labels) / 2),
        "The labels are continuous, as a regression's are. Cut them into classes.",
    )
    return labels


def _label_array(labels: list[Any]) -> np.ndarray:
    """Returns the labels as an array, in which numbers stay numbers even among strings."""
    has_strings = any(isinstance(label, str) for label in labels)
    return np.array(labels, dtype=object if has_strings else None)


def _sort_order(labels: list[Any]) -> list[int]:
    """Returns the positions that sort the labels, with numbers before strings."""
    return sorted(range(len(labels)), key=lambda n: (isinstance(labels[n], str), labels[n]))
