"""The instances' leading principal components, and clusters among them."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from sklearn.utils.extmath import randomized_svd, row_norms

from akt_pmil.auto._blocks import Matrix, centre_bags, largest_size, map_bags, map_rows
from akt_pmil.auto._scaling import Scaling
from akt_pmil.auto._training import Training
from akt_pmil.bags import Array

_RANK = 48
_COVARIANCE_ROWS, _COVARIANCE_COLUMNS = 30_000, 1100


@dataclass(frozen=True, eq=False)
class Projection:
    scaling: Scaling
    axes: Array

    _stored: ClassVar = {"scaling": Scaling, "axes": "n_columns n_axes"}

    def __call__(self, X: Matrix) -> Array:
        return self.scaling.times(X, self.axes)


def fit_projection(data: Training) -> Projection:
    """Find the principal axes. Big bags are centred first, to leave out shifts between them."""
    scaling = data.scaling("standard")
    width, dtype = len(scaling.factor), scaling.columns.dtype
    if width <= _RANK:
        axes = np.eye(width)
    elif data.is_sparse or width > _COVARIANCE_COLUMNS:
        axes = randomized_svd(scaling(data.sample), _RANK, n_iter=2, random_state=data.rng())[2].T
    else:
        size, covariance = largest_size(data.sizes, _COVARIANCE_ROWS), np.zeros((width, width))
        steps = np.ceil(data.sizes / size).astype(int)
        sample = [bag[::step] for bag, step in zip(data.bags, steps, strict=True)]
        for part in map_bags(scaling, sample):
            X = centre_bags(part) if data.has_big_bags else part.X
            covariance += X.T @ X
        variances, axes = eigh(covariance, subset_by_index=[width - _RANK, width - 1])
        axes *= variances > 1e-9 * variances[-1]  # any other axis is arbitrary
    return Projection(scaling, np.ascontiguousarray(axes, dtype))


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
        # Discrete features give ties, which rounding error must not decide.
        nearest = (closeness(X, centres) - 1e-11 * np.arange(len(centres), dtype=X.dtype)).argmax(1)
        _, clusters, counts = np.unique(nearest, return_inverse=True, return_counts=True)
        shares = 1 / counts[clusters]
        centres = sparse.csr_array((shares, (clusters, np.arange(len(X)))), dtype=X.dtype) @ X
    return centres
