"""Clusters of embeddings."""

import warnings

import numpy as np


def k_means(points: np.ndarray, clusters: int, seed: int) -> np.ndarray:
    """Clusters points with scikit-learn's k-means.

    Args:
        points: The points, as an array [points, dimensions].
        clusters: The number of clusters. It is lowered to the number of points if there are fewer.
        seed: The random seed for the first centroids.

    Returns:
        The centroids, as an array [clusters, dimensions].

    Example:
        >>> import numpy as np
        >>> from lljax.analysis.clusters import k_means
        >>> sorted(k_means(np.array([[0.0], [2.0], [10.0]]), clusters=2, seed=0).tolist())
        [[1.0], [10.0]]
    """
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    # It warns when there are fewer distinct points than clusters, which only leaves some empty.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return KMeans(min(clusters, len(points)), random_state=seed).fit(points).cluster_centers_
