"""scikit-learn's interface. It imports scikit-learn only when scikit-learn asks."""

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

_MOST_FRACTIONS = 20  # Labels such as 3.5 stars are classes. Many more are measurements.


@contextlib.contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        from lljax.classifier.sklearn_errors import InputError

        raise error if isinstance(error, ValueError) else InputError(*error.args) from None


class Estimator(abc.ABC):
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
        """The size of the vectors that it reads, if it reads vectors."""

    @abc.abstractmethod
    def _attach(self) -> None:
        """To `folder`, or to a new temporary one."""

    @_as_value_error()
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """`learn`. Any `classes` join `classes_`, with a probability of 0 until they are learnt."""
        declared = [] if classes is None else as_labels(classes)
        self.learn(X, _targets(y))
        if declared:
            self._declare(declared)
        return self

    @_as_value_error()
    def fit(self, X: Any, y: Any) -> Self:
        """`learn` from nothing. It refuses a `folder` that has learnt something."""
        require(
            self.folder is None or not self._labels(),
            f"fit would discard what {self.folder} has learnt. Use partial_fit, or name no folder.",
        )
        self._attach()
        return self.partial_fit(X, y)

    @_as_value_error()
    def predict(self, X: Any) -> np.ndarray:
        """The best label for each input. It never abstains, as `classify` does."""
        self._check_fitted()
        chances, labels = self._probabilities(X)
        return _array(labels)[chances.argmax(1)]

    @_as_value_error()
    def predict_proba(self, X: Any) -> np.ndarray:
        """[inputs, classes] in the order of `classes_`, given that each input has one of them."""
        self._check_fitted()
        chances, learnt = self._probabilities(X)
        labels = self._with_declared(learnt)
        return np.pad(chances, [(0, 0), (0, len(labels) - len(learnt))])[:, _order(labels)]

    @_as_value_error()
    def score(self, X: Any, y: Any) -> float:
        """The accuracy, from 0 to 1."""
        self._check_fitted()
        return self.evaluate(X, _targets(y))["accuracy"] / 100

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted."""
        labels = self._with_declared(self._labels())
        return _array(labels)[_order(labels)]

    @property
    def n_features_in_(self) -> int:
        """The size of a vector. Only a classifier of vectors has it."""
        if (width := self._width()) is None:
            raise AttributeError("Only a classifier that has learnt vectors has n_features_in_.")
        return width

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"folder": self.folder, "model": self.model}

    def set_params(self, **params: Any) -> Self:
        require(params.keys() <= self.get_params().keys(), "The parameters are folder and model.")
        vars(self).update(params)
        if params:
            self._attach()
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self._labels())

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        inputs = InputTags(string=True)
        return Tags("classifier", TargetTags(True), None, ClassifierTags(), input_tags=inputs)

    def _with_declared(self, learnt: list[Any]) -> list[Any]:
        keys = {*map(key_of, learnt)}
        return learnt + [label for label in self._declared() if key_of(label) not in keys]

    def _check_fitted(self) -> None:
        if not self._labels():
            from lljax.classifier.sklearn_errors import NotFittedError

            where = "The classifier" if self.folder is None else self.folder
            raise NotFittedError(f"{where} has no classes. Give it examples with `fit` or `learn`.")


def _targets(y: Any) -> list[Any]:
    """The labels in `y`, checked as scikit-learn checks a classifier's targets."""
    require(y is not None, "Classifier requires y to be passed, but the target y is None.")
    if hasattr(y, "__array__") and (y := np.asarray(y)).shape[1:] == (1,):
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        y = y[:, 0]
    labels = as_labels(y)
    floats = {label for label in labels if isinstance(label, float)}
    require(all(map(math.isfinite, floats)), "A label is infinite. Fix it, or drop the example.")
    require(
        sum(not each.is_integer() for each in floats) <= max(_MOST_FRACTIONS, len(labels) / 2),
        "The labels are continuous, as a regression's are. Cut them into classes.",
    )
    return labels


def _array(labels: list[Any]) -> np.ndarray:
    return np.array(labels, object if any(isinstance(label, str) for label in labels) else None)


def _order(labels: list[Any]) -> list[int]:
    return sorted(range(len(labels)), key=lambda n: (isinstance(labels[n], str), labels[n]))
