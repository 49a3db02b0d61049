"""Clusters of embeddings."""

import warnings

import numpy as np


def k_means(points: np.ndarray, clusters: int, seed: int) -> np.ndarray:
    """The centroids, of which there are no more than points."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    # It warns when there are fewer distinct points than clusters, which only leaves some empty.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return KMeans(min(clusters, len(points)), random_state=seed).fit(points).cluster_centers_
