"""Selecting, scaling and summarising features, without filling in a sparse matrix."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from akt_pmil.auto._blocks import BagList, Matrix, dense, map_bags, reduce_bags
from akt_pmil.bags import Array, slices


@dataclass(frozen=True, eq=False)
class Columns:
    """Selects features, and converts them to one format (dense or CSR) and one dtype."""

    n_features: int
    indices: Array
    is_sparse: bool
    is_single: bool  # single precision: float32

    @property
    def dtype(self) -> type:
        return np.float32 if self.is_single else np.float64

    def __call__(self, X: Matrix) -> Matrix:
        if len(self.indices) < self.n_features:
            X = X[:, self.indices]
        X = X.astype(self.dtype, copy=False)
        return sparse.csr_array(X) if self.is_sparse else np.ascontiguousarray(dense(X))


@dataclass(frozen=True, eq=False)
class Scaling:
    """``(x − offset) · factor``, and then, if ``length`` is positive, rows of that norm.

    Sparse features are not shifted. Before their rows are normalised, they take a square root,
    as is usual for counts of words.
    """

    columns: Columns
    offset: Array
    factor: Array
    length: float

    def __call__(self, X: Matrix) -> Matrix:
        X = self.columns(X)
        if not self.columns.is_sparse:
            X = X - self.offset
            X *= self.factor
            if self.length:
                X *= self._to_length(X)[:, None]
            return X
        X = X.copy()
        X.sum_duplicates()
        X.data *= self.factor[X.indices]
        if self.length:
            X.data = np.copysign(np.sqrt(np.abs(X.data)), X.data)
            X.data *= np.repeat(self._to_length(X), np.diff(X.indptr))
        return X

    def times(self, X: Matrix, coef: Array) -> Array:
        """Return ``self(X) @ coef``. For dense float32 it is quicker to scale ``coef``."""
        if self.columns.is_sparse or self.length or not self.columns.is_single:
            return self(X) @ coef
        scaled = self.factor[:, None] * coef
        return self.columns(X) @ scaled - self.offset @ scaled

    def _to_length(self, X: Matrix) -> Array:
        return self.length / np.maximum(row_norms(X), 1e-6)


def summarise(bags: BagList, columns: Columns) -> Iterator[Array]:
    """Yield each feature's minimum, maximum, mean and deviation, in blocks (n_bags, 4, width)."""
    return (reduce_bags(_summarise, part) for part in map_bags(lambda X: dense(columns(X)), bags))


def _summarise(bags: Array) -> Array:
    # Sums about the first instance lose no digits to a large offset.
    first, size = bags[:, :1].astype(float), bags.shape[1]
    total, squares = np.zeros((2, len(bags), bags.shape[2]))
    for rows in slices(size, 128):  # so that the float64 steps stay in the processor's cache
        steps = bags[:, rows] - first
        total += steps.sum(axis=1)
        squares += np.einsum("bij,bij->bj", steps, steps)
    shift = total / size
    mean, deviation = first[:, 0] + shift, np.sqrt((squares / size - shift**2).clip(0))
    return np.stack([bags.min(axis=1), bags.max(axis=1), mean, deviation], axis=1, dtype=bags.dtype)
