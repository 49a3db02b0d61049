"""Docid rows taken straight from the model's view of each document, with no training.

A feature is an array [width] or, for an indexer with several views, [views, width].
"""

from collections.abc import Callable, Sequence

import numpy as np

from lljax.data import Document
from lljax.models.trees import Params
from lljax.training.logs import progress_bar

_CHUNK = 128  # Documents whose windows are held at once.
_CONTEXT = 0.7  # The weight of a document's mean in the row of each of its windows.


class Moments:
    """The running mean and covariance of features."""

    def __init__(self) -> None:
        self.count, self._total, self._outer = 0, np.zeros(1), np.zeros(1)

    def add(self, features: np.ndarray) -> None:
        columns = np.ascontiguousarray(np.moveaxis(features, 0, -1), np.float64)
        self.count += len(features)
        self._total = self._total + columns.sum(axis=-1)
        self._outer = self._outer + columns @ columns.mT

    def whitening(self, shrinkage: float) -> Params:
        """`mean` and `whitening`, with this share of the mean variance added to each variance."""
        mean = self._total / self.count
        covariance = self._outer / self.count - mean[..., :, None] * mean[..., None, :]
        variances, axes = np.linalg.eigh(covariance)
        floor = shrinkage * variances.mean(axis=-1, keepdims=True) + 1e-12
        whitening = (axes / np.sqrt(np.maximum(variances, 0) + floor)[..., None, :]) @ axes.mT
        return {"mean": mean.astype(np.float32), "whitening": whitening.astype(np.float32)}


def unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def whiten(head: Params, features: np.ndarray) -> np.ndarray:
    """Features as whitened unit vectors [features, views, width]."""
    centred = (features - head["mean"]).reshape(len(features), -1, features.shape[-1])
    return unit_length((centred.swapaxes(0, 1) @ head["whitening"]).swapaxes(0, 1))


def imprint(
    documents: Sequence[Document],
    windows: Callable[[Sequence[str]], tuple[np.ndarray, np.ndarray]],
    features: Callable[[np.ndarray], np.ndarray],
    head: Params | None,
    shrinkage: float,
    lead: float = 0.0,
    window_rows: bool = False,
) -> Params:
    """Returns a head with a new row for each document: the whitened mean feature of its windows.

    Args:
        documents: The new documents.
        windows: Cuts texts into inputs, and says which text each came from.
        features: The indexer's features for inputs.
        head: The head so far. Without one, the mean and the whitening come from these windows.
        shrinkage: The share of the mean variance that is added to each before whitening.
        lead: A document's window n weighs n ** -lead in its mean.
        window_rows: Whether each window gets a row: its own feature, plus most of its document's.
    """
    means, moments, of_windows = [], Moments(), []
    with progress_bar("imprint", len(documents), "doc") as bar:
        for start in range(0, len(documents), _CHUNK):
            texts = [document.content for document in documents[start : start + _CHUNK]]
            inputs, owners = windows(texts)
            found = features(inputs).astype(np.float64)
            for own in (found[owners == index] for index in range(len(texts))):
                means.append(np.average(own, 0, np.arange(1.0, len(own) + 1) ** -lead))
                if window_rows:
                    of_windows.append(own.astype(np.float32))
            if head is None:
                moments.add(found)
            bar.update(len(texts))

    head = head or moments.whitening(shrinkage)
    rows = whiten(head, np.array(means))
    if window_rows:
        pairs = zip(of_windows, rows, strict=True)
        rows = np.concatenate(
            [unit_length(whiten(head, own) + _CONTEXT * row) for own, row in pairs]
        )
        head = head | {
            "windows": np.array([*head.get("windows", ()), *map(len, of_windows)], np.int32)
        }
    rows = rows.reshape(len(rows), -1).astype(np.float32)
    return head | {"rows": np.concatenate([head.get("rows", rows[:0]), rows])}
