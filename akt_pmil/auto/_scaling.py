"""The ways in which the views scale features. None of them fills in a sparse matrix."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from akt_pmil._system import compiled
from akt_pmil.auto._blocks import Matrix, dense, map_bags
from akt_pmil.bags import Array


@dataclass(frozen=True, eq=False)
class Columns:
    """Selects features, and gives them one container and precision however they came."""

    indices: Array
    is_sparse: bool
    is_single: bool

    def __call__(self, X: Matrix) -> Matrix:
        if len(self.indices) < X.shape[1]:
            X = X[:, self.indices]
        X = X.astype(np.float32 if self.is_single else np.float64, copy=False)
        return sparse.csr_array(X) if self.is_sparse else np.ascontiguousarray(dense(X))


@dataclass(frozen=True, eq=False)
class Scaling:
    """``gain · squash((x − offset) · factor)``. Sparse features are not shifted."""

    columns: Columns
    offset: Array
    factor: Array
    squash: str = ""  # "asinh" or "sqrt" of each value, or "unit" for rows of unit length
    gain: float = 1.0

    def __call__(self, X: Matrix) -> Matrix:
        X = self.columns(X)
        if self.columns.is_sparse:
            X = X.copy()
            X.data *= self.factor[X.indices]
            values = X.data
        else:
            X = values = X - self.offset
            X *= self.factor
        if self.squash == "asinh":
            np.arcsinh(values, out=values)
        elif self.squash in ("sqrt", "sqrtunit"):
            np.copysign(np.sqrt(np.abs(values)), values, out=values)
        if self.squash in ("unit", "sqrtunit"):
            normalize(X, copy=False)
        values *= self.gain
        return X


def summarise(bags: list[Matrix], columns: Columns) -> Array:
    """Return each feature's minimum, maximum, mean and deviation, as (4, n_bags, n_features)."""
    dtype = np.float32 if columns.is_single else np.float64
    summary, start = np.empty((4, len(bags), len(columns.indices)), dtype), 0
    for part in map_bags(columns, bags):
        summary[:, start : start + len(part)] = _summarise(dense(part.X), part.offsets)
        start += len(part)
    return summary


@compiled()
def _summarise(X: Array, offsets: Array) -> Array:
    summary = np.zeros((4, len(offsets) - 1, X.shape[1]))
    for bag in range(len(offsets) - 1):
        # Sums about the first instance lose no digits to a large offset.
        first, size = X[offsets[bag]], offsets[bag + 1] - offsets[bag]
        low, high = first.copy(), first.copy()
        total, squares = np.zeros(len(first)), np.zeros(len(first))
        for row in range(offsets[bag] + 1, offsets[bag + 1]):
            for column in range(len(first)):
                value = X[row, column]
                low[column], high[column] = min(low[column], value), max(high[column], value)
                step = np.float64(value) - first[column]
                total[column] += step
                squares[column] += step * step
        for column in range(len(first)):
            shift = total[column] / size
            summary[0, bag, column], summary[1, bag, column] = low[column], high[column]
            summary[2, bag, column] = first[column] + shift
            summary[3, bag, column] = np.sqrt(max(squares[column] / size - shift**2, 0.0))
    return summary
