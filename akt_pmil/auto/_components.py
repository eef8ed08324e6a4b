"""The instances' leading principal components, and clusters among them."""

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from sklearn.utils.extmath import randomized_svd, row_norms

from akt_pmil.auto._blocks import largest_size, map_bags, map_rows
from akt_pmil.auto._scaling import Scaling
from akt_pmil.auto._training import Training
from akt_pmil.bags import Array

_RANK = 48
_COVARIANCE_ROWS, _COVARIANCE_COLUMNS = 30_000, 1100


def principal_axes(data: Training, scaling: Scaling) -> Array:
    """Return the axes as columns. Big bags are centred first, to leave out shifts between them."""
    width, dtype = len(scaling.factor), scaling.factor.dtype
    if width <= _RANK:
        return np.eye(width, dtype=dtype)
    if data.is_sparse or width > _COVARIANCE_COLUMNS:
        axes = randomized_svd(scaling(data.sample), _RANK, n_iter=2, random_state=data.rng())[2]
        return np.ascontiguousarray(axes.T)
    size, covariance = largest_size(data.sizes, _COVARIANCE_ROWS), np.zeros((width, width), dtype)
    for part in map_bags(scaling, [bag[:: -(-bag.shape[0] // size)] for bag in data.bags]):
        X = part.X - part.spread(part.mean(part.X).astype(dtype)) if data.has_big_bags else part.X
        covariance += X.T @ X
    return np.ascontiguousarray(eigh(covariance, subset_by_index=[width - _RANK, width - 1])[1])


def closeness(X: Array, points: Array, width: float = 1.0) -> Array:
    """Return ``(‖x‖² − ‖x − point‖²) / width``."""
    result = X @ (2 / width * points.T)
    result -= row_norms(points, squared=True) / width
    return result


def gaps(X: Array, points: Array) -> Array:
    """Return each row's squared distance from the nearest point."""
    nearest = map_rows(lambda part: closeness(part, points).max(axis=1), X)
    return row_norms(X, squared=True) - nearest


def k_means(X: Array, n_clusters: int, rng: np.random.RandomState) -> Array:
    """Take a few of Lloyd's steps. Unlike scikit-learn's, they do not depend on the threads."""
    X = X[rng.permutation(len(X))[: 40 * n_clusters]]
    _, distinct = np.unique(X[: 10 * n_clusters].round(5), axis=0, return_index=True)
    centres = X[np.sort(distinct)[: min(n_clusters, max(len(X) // 3, 2))]]
    for _ in range(5):
        nearest = map_rows(lambda part, points=centres: closeness(part, points).argmax(axis=1), X)
        _, clusters, counts = np.unique(nearest, return_inverse=True, return_counts=True)
        shares = 1 / counts[clusters]
        centres = sparse.csr_array((shares, (clusters, np.arange(len(X)))), dtype=X.dtype) @ X
    return centres
